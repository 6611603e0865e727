/* From JSON to a Definition: the keys of each step, then the rules between steps. */
#include "definition/definition.h"

#include "definition/reader.h"
#include "engine/json.h"

#define MAX_STEP_NAME 40
#define MAX_ATTEMPTS 1000000
#define ATTEMPTS_BEFORE_PIVOT 10
#define ATTEMPTS_WITH_NO_WAY_BACK 50

#define COMMON_KEYS "name", "state", "when", "pivot", "stale_after", NULL

static const char *const *const KeysOfKind[] = {
    [STEP_QUEUE] =
        (const char *const[]){"queue", "action", "lookup", "undo", "undo_lookup", "args", "timeout", "retry",
                              "undo_retry", "pending_for", "review_after", COMMON_KEYS},
    [STEP_FUNCTION] = (const char *const[]){"function", "undo", "args", "retry", "undo_retry", COMMON_KEYS},
    [STEP_HOLD] = (const char *const[]){"hold", "ttl", COMMON_KEYS},
    [STEP_CONFIRM] = (const char *const[]){"confirm", "on_lost", COMMON_KEYS},
    [STEP_WAIT] = (const char *const[]){"wait", COMMON_KEYS},
    [STEP_SLEEP] = (const char *const[]){"sleep", COMMON_KEYS},
    [STEP_PARALLEL] = (const char *const[]){"parallel", COMMON_KEYS},
};

typedef struct Parser {
    StepPlan steps[MAX_STEPS];
    StepSpec specs[MAX_STEPS];
    Reader readers[MAX_STEPS];
    int count;
    int pivot;
} Parser;

static int FindStep(const Parser *parser, const char *name, int before)
{
    for (int index = 0; index < before; index++) {
        if (strcmp(parser->steps[index].name, name) == 0)
            return index;
    }
    return NO_STEP;
}

static bool IsKeyOfSomeKind(const char *key)
{
    for (int kind = 0; kind < (int)lengthof(KeysOfKind); kind++) {
        for (const char *const *known = KeysOfKind[kind]; *known != NULL; known++) {
            if (strcmp(*known, key) == 0)
                return true;
        }
    }
    return false;
}

/* In a step with no kind, a key that no kind has is probably the misspelt one. */
static const char *KeyToBlameForKind(const Reader *reader)
{
    JsonbIterator *fields = JsonbIteratorInit(reader->object->val.binary.data);
    JsonbValue value;
    char *key;

    while (JsonNextField(&fields, &key, &value)) {
        if (!IsKeyOfSomeKind(key))
            return key;
    }
    return "queue";
}

static StepKind ReadKind(const Reader *reader)
{
    const char *hint =
        psprintf("Give each step exactly one of: %s.", ListChoices(StepKindNames, lengthof(StepKindNames)));
    int found = -1;

    for (int kind = 0; kind < (int)lengthof(StepKindNames); kind++) {
        if (JsonField(reader->object, StepKindNames[kind]) == NULL)
            continue;
        if (found >= 0)
            RefuseKey(reader, StepKindNames[kind],
                      psprintf("the step is already a \"%s\" step", StepKindNames[found]), hint);
        found = kind;
    }
    if (found < 0)
        RefuseKey(reader, KeyToBlameForKind(reader), "the step has no kind", hint);
    return (StepKind)found;
}

static const char *ReadStepName(const Parser *parser, const Reader *reader, int index)
{
    const char *name = ReadName(reader, "name");

    if (name == NULL && JsonField(reader->object, "parallel") != NULL)
        name = psprintf("parallel_%d", index + 1);
    if (name == NULL)
        RefuseKey(reader, "name", "is missing", "Reports and views know a step by its name.");
    if (name[0] < 'a' || name[0] > 'z' || strlen(name) > MAX_STEP_NAME ||
        name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")] != '\0')
        RefuseKey(reader, "name", psprintf("\"%s\" is not a step name", name),
                  "A name matches [a-z][a-z0-9_]{0,39}.");
    if (FindStep(parser, name, index) != NO_STEP)
        RefuseKey(reader, "name", psprintf("another step is named \"%s\"", name),
                  "Give each step its own name.");
    return name;
}

static const char *ReadState(const Reader *reader)
{
    const char *state = ReadName(reader, "state");
    int status;

    if (state != NULL && CheckChoice("state", state, StatusNames, lengthof(StatusNames), &status) == NULL)
        RefuseKey(reader, "state", psprintf("\"%s\" is a status", state),
                  "Choose a name that cannot be mistaken for the saga's status.");
    return state;
}

static void ReadRetry(const Reader *step, const char *key, int defaultAttempts, CommandPlan *plan)
{
    Reader reader;

    plan->attempts = defaultAttempts;
    plan->delay = USECS_PER_SEC;
    plan->maxDelay = 5 * USECS_PER_MINUTE;
    if (!ReadObject(step, key, &reader))
        return;
    RefuseUnknownKeys(&reader, (const char *const[]){"attempts", "delay", "max_delay", NULL});

    JsonbValue *given = JsonField(reader.object, "attempts");
    int64 attempts = defaultAttempts;

    if (given != NULL && (!JsonInteger(given, &attempts) || attempts < 1 || attempts > MAX_ATTEMPTS))
        RefuseKey(&reader, "attempts", "must be a whole number from 1 to 1000000",
                  "The first execution counts, so 1 means no retry.");
    plan->attempts = (int32)attempts;
    plan->delay = ReadDuration(&reader, "delay", plan->delay);
    plan->maxDelay = ReadDuration(&reader, "max_delay", Max(plan->maxDelay, plan->delay));
}

static void ReadUndo(const Reader *reader, bool isReversible, StepPlan *step, StepSpec *spec)
{
    JsonbValue *undo = JsonField(reader->object, "undo");

    if (undo == NULL && isReversible)
        RefuseKey(reader, "undo", "is missing from a step before the pivot",
                  "Name its undo, write \"undo\": null if it has no effect, or mark the first step that "
                  "cannot be undone with \"pivot\": true.");
    step->hasUndo = undo != NULL && undo->type != jbvNull;
    if (step->hasUndo && undo->type != jbvString)
        RefuseKey(reader, "undo", "must be a string or null",
                  "Name the undo, or write \"undo\": null if the step has no effect.");
    if (step->hasUndo && !isReversible)
        RefuseKey(reader, "undo", "the pivot and later steps are never undone",
                  "Remove the undo, or move the pivot.");
    if (step->hasUndo)
        spec->undo.action = ReadName(reader, "undo");
    else if (JsonField(reader->object, "undo_lookup") != NULL)
        RefuseKey(reader, "undo_lookup", "the step has no undo", "Remove the key, or name an undo.");
    else if (JsonField(reader->object, "undo_retry") != NULL)
        RefuseKey(reader, "undo_retry", "the step has no undo", "Remove the key, or name an undo.");
}

/* What queue and function steps share. */
static void ReadCall(Parser *parser, int index)
{
    const Reader *reader = &parser->readers[index];
    StepPlan *step = &parser->steps[index];
    StepSpec *spec = &parser->specs[index];
    bool isAfterPivot = parser->pivot != NO_STEP && parser->pivot < index;
    JsonbValue *args = JsonField(reader->object, "args");
    const char *complaint = args == NULL ? NULL : CompileTemplate(args, &spec->args);

    if (complaint != NULL)
        RefuseKey(
            reader, "args", complaint,
            "A string that begins with $ is a path, so pass a text such as \"$5\" in the input. " PATH_HINT);
    step->hasArgs = args != NULL;
    ReadUndo(reader, parser->pivot == NO_STEP, step, spec);
    ReadRetry(reader, "retry", isAfterPivot ? ATTEMPTS_WITH_NO_WAY_BACK : ATTEMPTS_BEFORE_PIVOT,
              &step->forward);
    ReadRetry(reader, "undo_retry", ATTEMPTS_WITH_NO_WAY_BACK, &step->undo);
}

static const char *ReadLookup(const Reader *reader, const char *key, const StepSpec *spec)
{
    const char *lookup = ReadName(reader, key);

    if (lookup != NULL && (strcmp(lookup, spec->forward.action) == 0 ||
                           (spec->undo.action != NULL && strcmp(lookup, spec->undo.action) == 0)))
        RefuseKey(reader, key, psprintf("\"%s\" is also an action that has an effect", lookup),
                  "Give the lookup its own action, so that no worker executes it by mistake.");
    return lookup;
}

static void ReadQueueStep(Parser *parser, int index)
{
    const Reader *reader = &parser->readers[index];
    StepPlan *step = &parser->steps[index];
    StepSpec *spec = &parser->specs[index];
    const char *action = ReadName(reader, "action");

    ReadCall(parser, index);
    spec->queue = ReadName(reader, "queue");
    spec->forward.action = action != NULL ? action : step->name;
    if (step->hasUndo && strcmp(spec->undo.action, spec->forward.action) == 0)
        RefuseKey(
            reader, "undo", psprintf("\"%s\" is also the step's action", spec->undo.action),
            "Give the undo its own action, so that no worker repeats the effect instead of taking it back.");
    spec->forward.lookup = ReadLookup(reader, "lookup", spec);
    spec->undo.lookup = ReadLookup(reader, "undo_lookup", spec);
    step->forward.hasLookup = spec->forward.lookup != NULL;
    step->undo.hasLookup = spec->undo.lookup != NULL;
    step->duration = ReadDuration(reader, "timeout", 30 * USECS_PER_SEC);
    step->pendingFor = ReadDuration(reader, "pending_for", 30 * USECS_PER_DAY);
    step->reviewAfter = ReadDuration(reader, "review_after", USECS_PER_DAY);
}

static void ReadConfirmStep(Parser *parser, int index)
{
    static const char *const policies[] = {
        [ON_LOST_COMPENSATE] = "compensate", [ON_LOST_REHOLD] = "rehold", [ON_LOST_REVIEW] = "review"};
    const Reader *reader = &parser->readers[index];
    const char *name = ReadName(reader, "confirm");
    int hold = FindStep(parser, name, parser->steps[index].stage);

    if (hold == NO_STEP || parser->steps[hold].kind != STEP_HOLD)
        RefuseKey(reader, "confirm", psprintf("\"%s\" is not an earlier hold step", name),
                  "Name a step that has \"hold\" and finishes before this one starts.");
    if (parser->steps[hold].partner != NO_STEP)
        RefuseKey(reader, "confirm", psprintf("hold \"%s\" already has a confirm", name),
                  "Every hold needs exactly one confirm.");
    if (parser->pivot != NO_STEP)
        RefuseKey(reader, "confirm", "must come before the pivot",
                  "A lost hold has to be able to turn the saga back.");
    parser->steps[index].partner = hold;
    parser->steps[hold].partner = index;
    parser->steps[hold].onLost = (OnLost)ReadChoice(reader, "on_lost", policies, lengthof(policies));
}

static void ReadPivot(Parser *parser, int index)
{
    const Reader *reader = &parser->readers[index];

    if (!ReadFlag(reader, "pivot"))
        return;
    if (parser->steps[index].kind == STEP_PARALLEL || parser->steps[index].stage != index)
        RefuseKey(reader, "pivot", "neither a parallel step nor a branch can be the pivot",
                  "Put the pivot before or after the parallel step.");
    if (parser->pivot != NO_STEP)
        RefuseKey(reader, "pivot",
                  psprintf("step \"%s\" is already the pivot", parser->steps[parser->pivot].name),
                  "Mark only the first step that cannot be undone.");
    parser->pivot = index;
}

/* A misspelt result is caught here, and not in the middle of an order. */
static void NoteResultsRead(Parser *parser, int index, const char *key, const SagaPath *path)
{
    StepSpec *spec = &parser->specs[index];
    int stage = parser->steps[index].stage;
    ListCell *cell;

    if (path == NULL)
        return;
    if (path->readsAnyResult)
        spec->resultsRead = bms_add_range(spec->resultsRead, 0, stage - 1);
    foreach (cell, path->resultNames) {
        int source = FindStep(parser, lfirst(cell), stage);

        if (source == NO_STEP)
            RefuseKey(&parser->readers[index], key,
                      psprintf("path \"%s\" reads the result of no earlier step", Excerpt(path->source)),
                      "A step can read the results of steps that finish before it starts.");
        if (parser->steps[source].kind == STEP_PARALLEL)
            RefuseKey(&parser->readers[index], key,
                      psprintf("path \"%s\" reads the result of a parallel step, which has none",
                               Excerpt(path->source)),
                      "Each branch has its own result, at $.results.BRANCH.");
        spec->resultsRead = bms_add_member(spec->resultsRead, source);
    }
    foreach (cell, path->enteredResults) {
        StepKind kind = parser->steps[FindStep(parser, lfirst(cell), stage)].kind;

        if (kind == STEP_HOLD || kind == STEP_CONFIRM || kind == STEP_SLEEP)
            RefuseKey(&parser->readers[index], key,
                      psprintf("path \"%s\" reads into the result of a %s step, which is always null",
                               Excerpt(path->source), StepKindNames[kind]),
                      "Only queue, function and wait steps have a result. A hold's items are in the input.");
    }
}

static void ReadKindKeys(Parser *parser, int index)
{
    const Reader *reader = &parser->readers[index];
    StepPlan *step = &parser->steps[index];
    StepSpec *spec = &parser->specs[index];

    switch (step->kind) {
    case STEP_QUEUE:
        ReadQueueStep(parser, index);
        break;
    case STEP_FUNCTION:
        ReadCall(parser, index);
        spec->forward.action = ReadName(reader, "function");
        break;
    case STEP_HOLD:
        spec->items = ReadPath(reader, "hold");
        spec->undo.action = "release";
        step->hasUndo = true;
        step->duration = ReadDuration(reader, "ttl", 15 * USECS_PER_MINUTE);
        break;
    case STEP_CONFIRM:
        ReadConfirmStep(parser, index);
        break;
    case STEP_WAIT:
    case STEP_SLEEP:
        step->duration = ReadDuration(reader, StepKindNames[step->kind], 0);
        break;
    case STEP_PARALLEL:
        if (step->stage != index)
            RefuseKey(reader, "parallel", "cannot be nested",
                      "List all the branches in the outer parallel step.");
        break;
    }
}

/* Returns its index. A branch names its parallel step as the stage. */
static int ReadStep(Parser *parser, const JsonbValue *object, int stage)
{
    if (parser->count == MAX_STEPS)
        ereport(
            ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("saga definition has too many steps"),
            errdetail("The limit is %d, counting each parallel step and each of its branches.", MAX_STEPS),
            errhint("Split the work into several sagas."));

    int index = parser->count++;
    Reader *reader = &parser->readers[index];
    StepPlan *step = &parser->steps[index];
    StepSpec *spec = &parser->specs[index];
    ListCell *cell;

    *reader = (Reader){.object = object, .place = psprintf("step %d", index + 1)};
    step->name = ReadStepName(parser, reader, index);
    reader->place = psprintf("step \"%s\"", step->name);
    step->kind = ReadKind(reader);
    RefuseUnknownKeys(reader, KeysOfKind[step->kind]);

    step->stage = stage == NO_STEP ? index : stage;
    step->partner = NO_STEP;
    step->state = ReadState(reader);
    spec->forward.name = step->name;
    spec->undo.name = psprintf("%s.undo", step->name);
    spec->staleAfter = ReadDuration(reader, "stale_after", 0);
    spec->condition = ReadPath(reader, "when");
    step->hasCondition = spec->condition != NULL;
    spec->isConditional = step->hasCondition || parser->steps[step->stage].hasCondition;
    ReadPivot(parser, index);
    ReadKindKeys(parser, index);

    NoteResultsRead(parser, index, "when", spec->condition);
    NoteResultsRead(parser, index, "hold", spec->items);
    foreach (cell, spec->args != NULL ? spec->args->paths : NIL)
        NoteResultsRead(parser, index, "args", lfirst(cell));
    return index;
}

static JsonbValue *ReadStepList(const Reader *reader, const char *key)
{
    JsonbValue *list = JsonField(reader->object, key);
    bool isGood = JsonIsArray(list) && JsonLength(list) > 0;

    for (int i = 0; isGood && i < JsonLength(list); i++)
        isGood = JsonIsObject(JsonElement(list, i));
    if (!isGood)
        RefuseKey(
            reader, key, "must be an array of at least one step",
            "A step is an object, such as {\"name\": \"receipt\", \"queue\": \"mail\", \"undo\": null}.");
    return list;
}

static void ReadSteps(Parser *parser, const Reader *top)
{
    JsonbValue *steps = ReadStepList(top, "steps");

    for (int i = 0; i < JsonLength(steps); i++) {
        int index = ReadStep(parser, JsonElement(steps, i), NO_STEP);

        if (parser->steps[index].kind != STEP_PARALLEL)
            continue;

        JsonbValue *branches = ReadStepList(&parser->readers[index], "parallel");

        for (int j = 0; j < JsonLength(branches); j++)
            ReadStep(parser, JsonElement(branches, j), index);
        parser->steps[index].branches = JsonLength(branches);
    }
}

static void CheckHoldsAreConfirmed(const Parser *parser)
{
    for (int index = 0; index < parser->count; index++) {
        if (parser->steps[index].kind == STEP_HOLD && parser->steps[index].partner == NO_STEP)
            RefuseKey(
                &parser->readers[index], "hold", "no step confirms it",
                psprintf("Add a step with \"confirm\": \"%s\" before the pivot.", parser->steps[index].name));
    }
}

/* A wait may end early, so only the sleeps before it are sure to use up time. */
static void CheckDeadlineCoversWaits(const Parser *parser, Micros deadline)
{
    int last = parser->pivot == NO_STEP ? parser->count - 1 : parser->pivot;
    Micros stageStart = 0;
    Micros stageEnd = 0;

    for (int index = 0; index <= last; index++) {
        const StepPlan *step = &parser->steps[index];

        if (step->stage == index)
            stageStart = stageEnd;
        if (step->kind != STEP_WAIT && step->kind != STEP_SLEEP)
            continue;

        Micros end = stageStart + step->duration;

        if (end > deadline || (end == deadline && step->kind == STEP_SLEEP))
            RefuseKey(&parser->readers[index], StepKindNames[step->kind], "outlasts the saga's deadline",
                      "Raise \"deadline\", which is 1 day by default.");
        if (step->kind == STEP_SLEEP && !parser->specs[index].isConditional)
            stageEnd = Max(stageEnd, end);
    }
}

/* {locale: {phase: text}}, for saga_explain. */
static void CheckMessages(const Reader *top)
{
    static const char *const phases[] = {"processing", "confirmed",   "checking", "undoing",
                                         "undone",     "undo_failed", NULL};
    Reader messages;
    Reader locale;
    JsonbValue value;
    char *key;

    if (!ReadObject(top, "messages", &messages))
        return;

    JsonbIterator *locales = JsonbIteratorInit(messages.object->val.binary.data);

    while (JsonNextField(&locales, &key, &value) && ReadObject(&messages, key, &locale)) {
        RefuseUnknownKeys(&locale, phases);
        for (const char *const *phase = phases; *phase != NULL; phase++) {
            JsonbValue *text = JsonField(locale.object, *phase);

            if (text != NULL && text->type != jbvString)
                RefuseKey(&locale, *phase, "must be a string", "Put the message in double quotes.");
        }
    }
}

static void *CopyOf(const void *source, Size size)
{
    return memcpy(palloc(size), source, size);
}

Definition *ParseDefinition(Jsonb *json)
{
    static const char *const undoPolicies[] = {"continue", "stop"};
    Reader top = {.object = JsonRoot(json)};

    if (!JsonIsObject(top.object))
        ereport(ERROR, errcode(ERRCODE_SAGA_INVALID_DEFINITION),
                errmsg("invalid saga definition: not a JSON object"),
                errhint("A definition looks like {\"steps\": [...]}."));
    RefuseUnknownKeys(&top, (const char *const[]){"steps", "deadline", "on_undo_failure", "publish",
                                                  "dead_letter", "messages", NULL});

    Definition *definition = palloc0(sizeof(Definition));
    Parser *parser = palloc0(sizeof(Parser));

    definition->plan.deadline = ReadDuration(&top, "deadline", USECS_PER_DAY);
    definition->plan.stopOnUndoFailure =
        ReadChoice(&top, "on_undo_failure", undoPolicies, lengthof(undoPolicies)) == 1;
    definition->publishTopic = ReadName(&top, "publish");
    definition->deadLetterTopic = ReadName(&top, "dead_letter");
    CheckMessages(&top);

    parser->pivot = NO_STEP;
    ReadSteps(parser, &top);
    CheckHoldsAreConfirmed(parser);
    CheckDeadlineCoversWaits(parser, definition->plan.deadline);

    definition->plan.stepCount = parser->count;
    definition->plan.pivot = parser->pivot;
    definition->plan.steps = CopyOf(parser->steps, sizeof(StepPlan) * parser->count);
    definition->specs = CopyOf(parser->specs, sizeof(StepSpec) * parser->count);
    pfree(parser);
    return definition;
}
