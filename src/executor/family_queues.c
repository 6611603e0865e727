#include "executor/family_queues.h"

#include "pg/catalog.h"

typedef struct Call {
    const char *queue;
    bool mayBeSkipped; /* under a "when", or in a later alternative */
} Call;

static List *AddCalls(List *calls, const Definition *definition, int step, bool mayBeSkipped)
{
    const StepSpec *spec = &definition->specs[step];

    mayBeSkipped |= spec->isConditional;
    if (definition->plan.steps[step].kind == STEP_QUEUE) {
        Call *call = palloc(sizeof(Call));

        *call = (Call){spec->queue, mayBeSkipped};
        return lappend(calls, call);
    }
    for (int alternative = 0; alternative < list_length(spec->children); alternative++) {
        const Definition *child = ChildDefinition(definition, step, alternative);

        for (int own = 0; own < EndOfPivot(&child->plan); own++)
            calls = AddCalls(calls, child, own, mayBeSkipped || alternative > 0);
    }
    return calls;
}

/* Counts those that are sure to be made, or else is 1 if any may be. */
static int CountCalls(const List *calls, const char *queue, bool *mayBeSkipped)
{
    int all = 0;
    int sure = 0;

    foreach_ptr (const Call, call, calls) {
        all += strcmp(call->queue, queue) == 0;
        sure += strcmp(call->queue, queue) == 0 && !call->mayBeSkipped;
    }
    *mayBeSkipped = sure == 0;
    return Max(sure, Min(all, 1));
}

bool StepCalls(const Definition *definition, int step, const char *queue)
{
    List *calls = AddCalls(NIL, definition, step, false);
    bool mayBeSkipped;
    int count = CountCalls(calls, queue, &mayBeSkipped);

    list_free_deep(calls);
    return count > 0;
}

/* The calls of the stages after the first that calls the queue. */
static List *CallsAfter(const Definition *definition, const char *queue)
{
    const StepPlan *steps = definition->plan.steps;
    int first = NO_STEP;
    List *calls = NIL;

    for (int step = 0; step < EndOfPivot(&definition->plan); step++) {
        if (first == NO_STEP && StepCalls(definition, step, queue))
            first = step;
        else if (first != NO_STEP && steps[step].stage != steps[first].stage)
            calls = AddCalls(calls, definition, step, false);
    }
    return calls;
}

static LaterQueue *NamedQueue(List **queues, const char *name)
{
    foreach_ptr (LaterQueue, known, *queues) {
        if (strcmp(known->name, name) == 0)
            return known;
    }

    LaterQueue *added = palloc0(sizeof(LaterQueue));

    added->name = name;
    *queues = lappend(*queues, added);
    return added;
}

List *AddFamilyQueues(List *laterQueues, const char *firstQueue)
{
    const List *ids = FindAllParentDefinitionIds();

    for (int i = 0; i < list_length(ids); i++) {
        const List *calls = CallsAfter(DefinitionById(list_nth_int(ids, i)), firstQueue);
        MemoryContext previous = MemoryContextSwitchTo(CatalogContext());

        foreach_ptr (const Call, call, calls) {
            if (strcmp(call->queue, firstQueue) == 0)
                continue;

            LaterQueue *later = NamedQueue(&laterQueues, call->queue);
            bool mayBeSkipped;
            int count = CountCalls(calls, call->queue, &mayBeSkipped);

            later->definitionIds = list_append_unique_int(later->definitionIds, list_nth_int(ids, i));
            later->calls = Max(later->calls, count);
            later->mayBeSkipped |= mayBeSkipped;
        }
        MemoryContextSwitchTo(previous);
    }
    foreach_ptr (LaterQueue, later, laterQueues)
        later->ways = FamilyWaysTo(later->name);
    return laterQueues;
}

static List *AddOtherQueues(List *names, const List *calls, const char *queue)
{
    foreach_ptr (const Call, call, calls) {
        bool isKnown = strcmp(call->queue, queue) == 0;

        foreach_ptr (const char, name, names)
            isKnown |= strcmp(call->queue, name) == 0;
        if (!isKnown)
            names = lappend(names, unconstify(char *, call->queue));
    }
    return names;
}

FamilyWays FamilyWaysTo(const char *queue)
{
    const List *ids = FindAllParentDefinitionIds();
    FamilyWays ways = {0};

    for (int i = 0; i < list_length(ids); i++) {
        const Definition *parent = DefinitionById(list_nth_int(ids, i));
        int last = EndOfPivot(&parent->plan) - 1;
        List *earlier = NIL;

        while (last >= 0 && !StepCalls(parent, last, queue))
            last--;
        if (last < 0)
            continue;
        for (int step = 0; step < last; step++)
            earlier = AddCalls(earlier, parent, step, false);

        MemoryContext previous = MemoryContextSwitchTo(CatalogContext());

        ways.parentIds = lappend_int(ways.parentIds, parent->row.id);
        ways.lastSteps = lappend_int(ways.lastSteps, last + 1);
        ways.earlierQueues = AddOtherQueues(ways.earlierQueues, earlier, queue);
        MemoryContextSwitchTo(previous);
    }
    return ways;
}

/* Every item is taken to be like the first. A list that comes from a result counts as one item. */
static double WidthOf(const Definition *definition, const char *id, Jsonb *input, const char *queue)
{
    double widest = 1;

    for (int step = 0; input != NULL && step < EndOfPivot(&definition->plan); step++) {
        const StepSpec *spec = &definition->specs[step];

        if (spec->children == NIL || !StepCalls(definition, step, queue))
            continue;

        const Definition *child = ChildDefinition(definition, step, 0);
        Jsonb *document = PathDocument(id, input, NULL);
        JsonbValue *items = NULL;
        List *inputs = NIL;
        double width = 1;

        if (spec->each != NULL && EvaluatePath(spec->each, document, &items) == NULL && JsonIsArray(items))
            width = JsonLength(items);
        if (child->row.childIds != NIL && RenderChildInputs(spec, document, &inputs) == NULL && inputs != NIL)
            width *= WidthOf(child, id, linitial(inputs), queue);
        widest = Max(widest, width);
    }
    return widest;
}

void MeasureWidths(const List *laterQueues, const char *firstQueue, TimestampTz now)
{
    const List *roots = NIL;

    foreach_ptr (LaterQueue, later, laterQueues) {
        double sum = 0;
        int count = 0;

        later->width = 1;
        if (later->ways.parentIds == NIL)
            continue;
        if (roots == NIL)
            roots = FindWaitingRoots(firstQueue, now);
        foreach_ptr (const WaitingRoot, root, roots) {
            if (!list_member_int(later->definitionIds, root->definitionId))
                continue;
            sum += WidthOf(DefinitionById(root->definitionId), root->id, root->input, later->name);
            count++;
        }
        if (count > 0)
            later->width = sum / count;
    }
}
