/*
 * From JSON to a Definition. Stored definitions pass through here at every load, so this refuses only
 * what has no meaning, and must never become stricter or read a key in another way. Rules go in validate.c.
 */
#include "postgres.h"

#include "definition/keys.h"
#include "pg/catalog.h"
#include "pg/json.h"

#define ATTEMPTS_BEFORE_PIVOT 10
#define ATTEMPTS_WITH_NO_WAY_BACK 50

#define COMMON_KEYS "name", "state", "when", "pivot", "stale_after", NULL

static const char *const *const KeysOfKind[] = {
    [STEP_QUEUE] = (const char *const[]){"queue", "action", "lookup", "undo", "undo_lookup", "args",
                                         "timeout", "retry", "undo_retry", "undo_always", "pending_for",
                                         "review_after", "on_reject", "optional", "expose", COMMON_KEYS},
    [STEP_FUNCTION] = (const char *const[]){"function", "undo", "args", "retry", "undo_retry", "on_reject",
                                            "optional", "expose", COMMON_KEYS},
    [STEP_HOLD] = (const char *const[]){"hold", "ttl", "on_reject", "expose", COMMON_KEYS},
    [STEP_CONFIRM] = (const char *const[]){"confirm", "on_lost", COMMON_KEYS},
    [STEP_WAIT] = (const char *const[]){"wait", "args", "on_timeout", "expose", COMMON_KEYS},
    [STEP_SLEEP] = (const char *const[]){"sleep", COMMON_KEYS},
    [STEP_PARALLEL] = (const char *const[]){"parallel", COMMON_KEYS},
    [STEP_SAGA] = (const char *const[]){"saga", "each", "require", "args", "optional", "expose", COMMON_KEYS},
};

typedef struct Parser {
    StepPlan steps[MAX_STEPS];
    StepSpec specs[MAX_STEPS];
    Reader readers[MAX_STEPS];
    List **texts;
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
    if (FindStep(parser, name, index) != NO_STEP)
        RefuseKey(reader, "name", psprintf("another step is named \"%s\"", name),
                  "Give each step its own name.");
    return name;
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

    plan->attempts =
        ReadCount(&reader, "attempts", defaultAttempts, "The first execution counts, so 1 means no retry.");
    plan->delay = ReadDuration(&reader, "delay", plan->delay);
    plan->maxDelay = ReadDuration(&reader, "max_delay", Max(plan->maxDelay, plan->delay));
}

static void ReadUndo(const Reader *reader, StepPlan *step, StepSpec *spec)
{
    JsonbValue *undo = JsonField(reader->object, "undo");

    step->hasUndo = undo != NULL && undo->type != jbvNull;
    if (step->hasUndo && undo->type != jbvString)
        RefuseType(reader, "undo", "a string or null",
                   "Name the undo, or write \"undo\": null if the step has no effect.");
    if (step->hasUndo)
        spec->undo.action = ReadName(reader, "undo");
}

/* What queue and function steps share. */
static void ReadCall(Parser *parser, int index)
{
    const Reader *reader = &parser->readers[index];
    StepPlan *step = &parser->steps[index];
    StepSpec *spec = &parser->specs[index];
    bool isAfterPivot = parser->pivot != NO_STEP && parser->pivot < index;

    step->hasArgs = ReadArgs(reader, spec);
    ReadUndo(reader, step, spec);
    ReadRetry(reader, "retry", isAfterPivot ? ATTEMPTS_WITH_NO_WAY_BACK : ATTEMPTS_BEFORE_PIVOT,
              &step->forward);
    ReadRetry(reader, "undo_retry", ATTEMPTS_WITH_NO_WAY_BACK, &step->undo);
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
    spec->forward.lookup = ReadName(reader, "lookup");
    spec->undo.lookup = ReadName(reader, "undo_lookup");
    step->undoAlways = ReadFlag(reader, "undo_always");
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

static void NoteResultsRead(Parser *parser, int index, const SagaPath *path)
{
    StepSpec *spec = &parser->specs[index];
    int stage = parser->steps[index].stage;

    if (path->readsAnyResult)
        spec->resultsRead = bms_add_range(spec->resultsRead, 0, stage - 1);
    foreach_ptr (const char, name, path->resultNames) {
        int source = FindStep(parser, name, stage);

        if (source == NO_STEP)
            RefuseKey(&parser->readers[index], PathKey(spec, path),
                      psprintf("path \"%s\" reads the result of no earlier step", Excerpt(path->source)),
                      "A step can read the results of steps that finish before it starts.");
        spec->resultsRead = bms_add_member(spec->resultsRead, source);
    }
    for (int source = -1; (source = bms_next_member(spec->resultsRead, source)) >= 0;)
        parser->steps[source].isResultRead = true;
    if (path->readsItem && (spec->each == NULL || strcmp(PathKey(spec, path), "args") != 0))
        RefuseKey(&parser->readers[index], PathKey(spec, path),
                  psprintf("path \"%s\" must begin with $.id, $.input or $.results", Excerpt(path->source)),
                  "Only the \"args\" of a step with \"each\" can read $.item.");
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
        step->duration = ReadTime(reader, "ttl", 15 * USECS_PER_MINUTE, &spec->time);
        break;
    case STEP_CONFIRM:
        ReadConfirmStep(parser, index);
        break;
    case STEP_WAIT:
    case STEP_SLEEP:
        step->duration = ReadTime(reader, StepKindNames[step->kind], 0, &spec->time);
        step->hasArgs = ReadArgs(reader, spec);
        break;
    case STEP_SAGA:
        ReadChildren(reader, step, spec);
        step->hasUndo = parser->pivot == NO_STEP;
        break;
    case STEP_PARALLEL:
        if (step->stage != index)
            RefuseKey(reader, "parallel", "cannot be nested",
                      "List all the branches in the outer parallel step.");
        break;
    case STEP_KINDS:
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

    *reader = (Reader){.object = object, .place = psprintf("step %d", index + 1), .texts = parser->texts};
    step->name = ReadStepName(parser, reader, index);
    reader->place = psprintf("step \"%s\"", step->name);
    step->kind = ReadKind(reader);
    RefuseUnknownKeys(reader, KeysOfKind[step->kind]);

    step->stage = stage == NO_STEP ? index : stage;
    step->partner = NO_STEP;
    step->state = ReadName(reader, "state");
    spec->source = object;
    spec->forward.name = step->name;
    spec->undo.name = psprintf("%s.undo", step->name);
    spec->staleAfter = ReadDuration(reader, "stale_after", 0);
    spec->condition = ReadPath(reader, "when");
    step->hasCondition = spec->condition != NULL;
    spec->isConditional = step->hasCondition || parser->steps[step->stage].hasCondition;
    ReadPivot(parser, index);
    ReadKindKeys(parser, index);
    ReadFailureKeys(reader, step);
    ReadExpose(reader);
    step->isTimedByPath = spec->time != NULL;

    spec->paths = spec->args != NULL ? list_copy(spec->args->paths) : NIL;
    if (spec->items != NULL)
        spec->paths = lcons(spec->items, spec->paths);
    if (spec->time != NULL)
        spec->paths = lcons(spec->time, spec->paths);
    if (spec->each != NULL)
        spec->paths = lcons(spec->each, spec->paths);
    if (spec->condition != NULL)
        spec->paths = lcons(spec->condition, spec->paths);
    foreach_ptr (const SagaPath, path, spec->paths) {
        NoteResultsRead(parser, index, path);
        /* The condition comes first, so nothing else has been counted yet. */
        if (path == spec->condition)
            step->stepsRead = Max(bms_prev_member(spec->resultsRead, -1) + 1, 0);
    }
    return index;
}

static JsonbValue *ReadStepList(const Reader *reader, const char *key)
{
    JsonbValue *list = JsonField(reader->object, key);
    const char *hint =
        "A step is an object, such as {\"name\": \"receipt\", \"queue\": \"mail\", \"undo\": null}.";

    if (!JsonIsArray(list) || JsonLength(list) == 0)
        RefuseType(reader, key, "an array of at least one step", hint);
    for (int i = 0; i < JsonLength(list); i++) {
        const JsonbValue *step = JsonElement(list, i);

        if (!JsonIsObject(step))
            RefuseKey(reader, key,
                      psprintf("element %d must be an object, not %s", i + 1, JsonTypePhrase(step)), hint);
    }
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

/* {locale: {phase: text}}, for saga_explain. */
static void ReadMessages(const Reader *top)
{
    static const char *const phases[] = {"processing", "confirmed",   "checking",        "undoing",
                                         "undone",     "undo_failed", "action_required", NULL};
    Reader messages;
    Reader locale;
    JsonbValue value;
    char *key;

    if (!ReadObject(top, "messages", &messages))
        return;

    JsonbIterator *locales = JsonbIteratorInit(messages.object->val.binary.data);

    while (JsonNextField(&locales, &key, &value) && ReadObject(&messages, key, &locale)) {
        NoteText(&messages, key, TEXT_NAME, key);
        RefuseUnknownKeys(&locale, phases);
        for (const char *const *phase = phases; *phase != NULL; phase++)
            ReadMessage(&locale, *phase);
    }
}

Definition *DecodeDefinition(Jsonb *json)
{
    static const char *const undoPolicies[] = {"continue", "stop"};
    Definition *definition = palloc0(sizeof(Definition));
    Reader top = {.object = JsonRoot(json), .texts = &definition->texts};

    if (!JsonIsObject(top.object))
        ereport(ERROR, errcode(ERRCODE_SAGA_INVALID_DEFINITION),
                errmsg("invalid saga definition: must be a JSON object, not %s", JsonTypePhrase(top.object)),
                errhint("%s", JsonIsEncodedTwice(top.object)
                                  ? ENCODED_TWICE_HINT
                                  : "A definition looks like {\"steps\": [...]}."));
    RefuseUnknownKeys(&top,
                      (const char *const[]){"steps", "deadline", "on_undo_failure", "publish", "dead_letter",
                                            "messages", "labels", "amount", "currency", NULL});

    Parser *parser = palloc0(sizeof(Parser));

    definition->plan.deadline = ReadTime(&top, "deadline", USECS_PER_DAY, &definition->deadline);
    RefuseUnlessReadsInput(&top, "deadline", definition->deadline);
    ReadFacts(&top, definition);
    definition->plan.stopOnUndoFailure =
        ReadChoice(&top, "on_undo_failure", undoPolicies, lengthof(undoPolicies)) == 1;
    definition->publishTopic = ReadName(&top, "publish");
    definition->deadLetterTopic = ReadName(&top, "dead_letter");
    ReadMessages(&top);

    parser->pivot = NO_STEP;
    parser->texts = top.texts;
    ReadSteps(parser, &top);

    definition->plan.stepCount = parser->count;
    definition->plan.pivot = parser->pivot;
    definition->plan.steps = CopyOf(parser->steps, sizeof(StepPlan) * parser->count);
    definition->specs = CopyOf(parser->specs, sizeof(StepSpec) * parser->count);
    pfree(parser);
    return definition;
}
