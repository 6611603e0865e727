/*
 * The search, one layer for each number of faults and breadth first within it.
 * A state is thus first met by its shortest story, and is walked only once.
 */
#include <stdio.h>
#include <string.h>

#include "store.h"
#include "family.h"

#define MOVES_BETWEEN_QUESTIONS 256

typedef struct Node {
    Trail parent; /* NO_MEMBER for a start */
    Move move;
    uint16_t depth;
    uint8_t faults;
    bool canRest : 1;   /* can finish or reach review, with no operator and no further fault */
    bool canFinish : 1; /* with operators */
} Node;

/* A move within the present layer that is no fault. */
typedef struct Edge {
    Trail from;
    Trail to : 31;
    bool isByOperator : 1;
} Edge;

typedef struct EndingNote {
    Trail trail;
    unsigned participants;
} EndingNote;

struct Explorer {
    ExploreOptions options;
    Findings findings;
    Cast cast;
    Budget budget;
    ByteSet states;
    ByteSet endings;
    Growing edges;
    int faults;
    Trail layerStart;
    Node brokenNode; /* a move can break a promise on its way to a known state */

    Family before;
    Family after;
    Family reread;
    Move *moves;
    uint8_t *bytes;
};

/* Stands for brokenNode. */
#define BROKEN_TRAIL (NO_MEMBER - 1)

static Node *NodeOf(Explorer *explorer, Trail trail)
{
    return trail == BROKEN_TRAIL ? &explorer->brokenNode : ByteSetNote(&explorer->states, trail);
}

static bool IsStopped(const Explorer *explorer)
{
    return explorer->findings.end != SEARCH_COMPLETE;
}

static bool MayGoOn(Explorer *explorer)
{
    if (explorer->options.mayGoOn != NULL && !explorer->options.mayGoOn(explorer->options.argument))
        explorer->findings.end = SEARCH_INTERRUPTED;
    return !IsStopped(explorer);
}

static void FindBroken(Explorer *explorer, const char *promise, Node node)
{
    explorer->brokenNode = node;
    explorer->findings.end = SEARCH_BROKEN_PROMISE;
    explorer->findings.brokenPromise = promise;
    explorer->findings.brokenAt = BROKEN_TRAIL;
}

static void Load(Explorer *explorer, Family *family, Trail trail)
{
    size_t size;

    if (trail == NO_MEMBER)
        FamilyInit(family, &explorer->cast, family->members);
    else
        FamilyDecode(family, ByteSetMember(&explorer->states, trail, &size));
}

/* NOLINTBEGIN(bugprone-suspicious-memory-comparison): the steps were zeroed, padding and all */
static bool AreTheSame(const World *world, const Saga *reread)
{
    const Saga *saga = &world->saga;

    return saga->backCause == reread->backCause && saga->backStep == reread->backStep &&
           saga->turnedBack == reread->turnedBack && saga->pivotPassed == reread->pivotPassed &&
           saga->isRevised == reread->isRevised && saga->isCatchingUp == reread->isCatchingUp &&
           memcmp(saga->steps, reread->steps, world->model->stepRoom * sizeof(Step)) == 0;
}
/* NOLINTEND(bugprone-suspicious-memory-comparison) */

static void CheckNewState(Explorer *explorer)
{
    bool isReadable = FamilyDecode(&explorer->reread, explorer->bytes);

    for (int member = 0; member < explorer->cast.count; member++) {
        World *world = &explorer->after.members[member];

        if (IsStarted(world))
            CheckState(world);
        Promise(world, isReadable && AreTheSame(world, &explorer->reread.members[member].saga),
                "The saga does not come back from its stored form.");
    }
}

static void NoteEnding(Explorer *explorer, Trail trail)
{
    size_t stepCount = explorer->after.members->model->plan.stepCount;
    Ending ending;
    uint8_t key[sizeof ending];

    ReadEnding(&explorer->after, &ending);

    size_t size = (size_t)snprintf((char *)key, sizeof key, "%d%s", ending.status, ending.reason) + 1;

    memcpy(key + size, ending.isStanding, stepCount);
    memcpy(key + size + stepCount, ending.cases, stepCount * sizeof *ending.cases);
    size += stepCount + stepCount * sizeof *ending.cases;
    memcpy(key + size, ending.childCases, stepCount * sizeof *ending.childCases);
    size += stepCount * sizeof *ending.childCases;

    uint32_t member = ByteSetAdd(&explorer->endings, &explorer->budget, key, size);

    if (member == NO_MEMBER) {
        explorer->findings.end = SEARCH_OUT_OF_MEMORY;
        return;
    }

    EndingNote *note = ByteSetNote(&explorer->endings, member);

    if (note->participants == 0)
        note->trail = trail;
    note->participants |= 1U << explorer->after.members->outside->participant;
}

static void NoteEdge(Explorer *explorer, Trail from, Move move, Trail to)
{
    bool isByOperator = move.kind == MOVE_RESOLVE || move.kind == MOVE_RESUME || move.kind == MOVE_AMEND;
    Node *node = NodeOf(explorer, from);

    if (to < explorer->layerStart) {
        node->canFinish = true;
        node->canRest |= !isByOperator;
        return;
    }

    Edge *edge = GrowingExtend(&explorer->edges, &explorer->budget, sizeof *edge);

    if (edge == NULL)
        explorer->findings.end = SEARCH_OUT_OF_MEMORY;
    else
        *edge = (Edge){.from = from, .to = to, .isByOperator = isByOperator};
}

/* The state that it starts from must be loaded. */
static void Walk(Explorer *explorer, Trail from, Move move)
{
    Family *after = &explorer->after;
    Node node = {.parent = from,
                 .move = move,
                 .depth = from == NO_MEMBER ? 0 : NodeOf(explorer, from)->depth + 1,
                 .faults = (uint8_t)explorer->faults};

    MakeMove(after, &explorer->before, move);

    size_t size = FamilyEncode(after, explorer->bytes);
    Trail unseen = explorer->states.count;
    Trail to = ByteSetAdd(&explorer->states, &explorer->budget, explorer->bytes, size);

    if (to == unseen) {
        node.canRest = FamilyIsAtRest(after);
        node.canFinish = !explorer->options.hasOperators || FamilyIsFinished(after);
        *NodeOf(explorer, to) = node;
        CheckNewState(explorer);
    }

    if (after->brokenPromise != NULL)
        FindBroken(explorer, after->brokenPromise, node);
    else if (to == NO_MEMBER)
        explorer->findings.end = SEARCH_OUT_OF_MEMORY;
    else if (from != NO_MEMBER && to != from && !move.isFault)
        NoteEdge(explorer, from, move, to);
    if (to == unseen && !IsStopped(explorer) && IsEnding(after))
        NoteEnding(explorer, to);
}

static void Expand(Explorer *explorer, Trail from, bool byFaults)
{
    Load(explorer, &explorer->before, from);

    int count = ListMoves(&explorer->before, explorer->moves);

    for (int index = 0; index < count && !IsStopped(explorer); index++) {
        if (explorer->moves[index].isFault != byFaults)
            continue;
        if (++explorer->findings.moves % MOVES_BETWEEN_QUESTIONS != 0 || MayGoOn(explorer))
            Walk(explorer, from, explorer->moves[index]);
    }
}

/* Merges, by depth, the faults from the last layer with the other moves from this one. */
static void WalkLayer(Explorer *explorer, Trail lastLayerStart)
{
    Trail seed = lastLayerStart;
    Trail next = explorer->layerStart;

    while (!IsStopped(explorer) && (seed < explorer->layerStart || next < explorer->states.count)) {
        bool isSeedsTurn =
            seed < explorer->layerStart && (next == explorer->states.count ||
                                            NodeOf(explorer, seed)->depth <= NodeOf(explorer, next)->depth);

        Expand(explorer, isSeedsTurn ? seed++ : next++, isSeedsTurn);
    }
}

/* Most edges lead to later states, so few passes from the back are needed. */
static bool SpreadWaysOut(Explorer *explorer)
{
    const Edge *edges = explorer->edges.data;
    bool hasSpread = false;

    for (size_t index = explorer->edges.size / sizeof(Edge); index-- > 0;) {
        Node *from = NodeOf(explorer, edges[index].from);
        const Node *to = NodeOf(explorer, edges[index].to);

        if (to->canRest && !from->canRest && !edges[index].isByOperator)
            hasSpread = from->canRest = true;
        if (to->canFinish && !from->canFinish)
            hasSpread = from->canFinish = true;
    }
    return hasSpread;
}

static void CheckWaysOut(Explorer *explorer)
{
    while (SpreadWaysOut(explorer) && MayGoOn(explorer))
        continue;
    explorer->edges.size = 0;

    for (Trail trail = explorer->layerStart; trail < explorer->states.count && !IsStopped(explorer);
         trail++) {
        const Node *node = NodeOf(explorer, trail);

        if (!node->canRest)
            FindBroken(explorer, "From here the saga can neither finish nor reach review.", *node);
        else if (!node->canFinish)
            FindBroken(explorer, "From here not even an operator can finish the saga.", *node);
    }
}

static void Search(Explorer *explorer)
{
    Trail lastLayerStart = 0;

    for (int participant = 0; participant < PARTICIPANTS && !IsStopped(explorer); participant++) {
        if (explorer->options.participants & (1U << participant))
            Walk(explorer, NO_MEMBER, (Move){.kind = MOVE_START, .choice = participant});
    }
    for (; explorer->faults <= explorer->options.maxFaults; explorer->faults++) {
        WalkLayer(explorer, lastLayerStart);
        if (!IsStopped(explorer))
            CheckWaysOut(explorer);
        if (IsStopped(explorer))
            return;
        explorer->findings.faultsCovered = explorer->faults;
        lastLayerStart = explorer->layerStart;
        explorer->layerStart = explorer->states.count;
    }
}

Explorer *Explore(const ExploreOptions *options, Findings *findings)
{
    Explorer *explorer = options->resize(NULL, sizeof *explorer);
    Cast *cast = &explorer->cast;
    int maxMoves = 0;

    *explorer = (Explorer){.options = *options,
                           .findings = {.faultsCovered = -1},
                           .budget = {.resize = options->resize, .bytesLeft = options->maxBytes},
                           .states = {.noteSize = sizeof(Node)},
                           .endings = {.noteSize = sizeof(EndingNote)}};
    CastInit(cast, options);
    for (int member = 0; member < cast->count; member++)
        maxMoves += MaxMovesOf(cast->roles[member].model);
    FamilyInit(&explorer->before, cast, options->resize(NULL, FamilySize(cast)));
    FamilyInit(&explorer->after, cast, options->resize(NULL, FamilySize(cast)));
    FamilyInit(&explorer->reread, cast, options->resize(NULL, FamilySize(cast)));
    explorer->moves = options->resize(NULL, maxMoves * sizeof(Move));
    explorer->bytes = options->resize(NULL, FamilyEncodedSizeLimit(cast));

    if (cast->isTooLarge)
        explorer->findings.end = SEARCH_FAMILY_TOO_LARGE;
    else
        Search(explorer);
    explorer->findings.states = explorer->states.count;
    explorer->findings.endings = explorer->endings.count;
    *findings = explorer->findings;
    return explorer;
}

void ExplorerEnding(Explorer *explorer, uint32_t index, Ending *ending)
{
    const EndingNote *note = ByteSetNote(&explorer->endings, index);

    Load(explorer, &explorer->after, note->trail);
    ReadEnding(&explorer->after, ending);
    ending->participants = note->participants;
    ending->faults = NodeOf(explorer, note->trail)->faults;
    ending->trail = note->trail;
}

Participant ExplorerTell(Explorer *explorer, Trail trail, void (*hear)(const char *line, void *argument),
                         void *argument)
{
    int length = NodeOf(explorer, trail)->depth + 1;
    Move *moves = explorer->options.resize(NULL, length * sizeof(Move));
    char line[LINE_SIZE];

    for (int place = length - 1; place >= 0; place--) {
        moves[place] = NodeOf(explorer, trail)->move;
        trail = NodeOf(explorer, trail)->parent;
    }

    Load(explorer, &explorer->before, NO_MEMBER);
    for (int place = 0; place < length; place++) {
        MakeMove(&explorer->after, &explorer->before, moves[place]);
        DescribeMove(&explorer->before, moves[place], &explorer->after, line);
        hear(line, argument);
        FamilyCopy(&explorer->before, &explorer->after);
    }
    explorer->options.resize(moves, 0);
    return explorer->after.members->outside->participant;
}

void ExplorerFree(Explorer *explorer)
{
    void *(*resize)(void *, size_t) = explorer->options.resize;
    void *blocks[] = {explorer->before.members, explorer->after.members, explorer->reread.members,
                      explorer->moves, explorer->bytes};

    ByteSetFree(&explorer->states, &explorer->budget);
    ByteSetFree(&explorer->endings, &explorer->budget);
    GrowingFree(&explorer->edges, &explorer->budget);
    for (size_t index = 0; index < sizeof blocks / sizeof *blocks; index++)
        resize(blocks[index], 0);
    CastFree(&explorer->cast, &explorer->options);
    resize(explorer, 0);
}
