/* The rules that a new definition must meet. Loading never comes here, so they are free to grow stricter. */
#include "postgres.h"

#include "definition/definition.h"
#include "definition/reader.h"
#include "pg/json.h"
#include "pg/spelling.h"

#define MAX_STEP_NAME 40
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_"

typedef struct Validator {
    const SagaPlan *plan;
    const StepSpec *specs;
    bool isStored;
} Validator;

static void ComplainAt(const Validator *validator, const char *place, const char *key, const char *complaint,
                       const char *hint)
{
    if (!validator->isStored)
        RefuseKey(&(Reader){.place = place}, key, complaint, hint);
    ereport(WARNING, errcode(ERRCODE_WARNING),
            errmsg("stored saga definition has a mistake: %s: %s", KeyPlace(place, key), complaint),
            errdetail("It keeps the meaning that it had. A changed definition must correct this."),
            hint ? errhint("%s", hint) : 0);
}

static void Complain(const Validator *validator, int index, const char *key, const char *complaint,
                     const char *hint)
{
    ComplainAt(validator, psprintf("step \"%s\"", validator->plan->steps[index].name), key, complaint, hint);
}

static bool HasKey(const StepSpec *spec, const char *key)
{
    return JsonField(spec->source, key) != NULL;
}

static bool IsSame(const char *left, const char *right)
{
    return left != NULL && right != NULL && strcmp(left, right) == 0;
}

/* "$." at the start, or a root of the document anywhere. Neither "$5" nor "paid in $." has one. */
static bool MentionsPath(const char *text)
{
    static const char *const roots[] = {"input", "results", "id"};

    if (strncmp(SkipBlanks(text), "$.", 2) == 0)
        return true;
    for (const char *dollar = strchr(text, '$'); dollar != NULL; dollar = strchr(dollar + 1, '$')) {
        const char *word = dollar + 1 + strspn(dollar + 1, ".{[\"'");

        for (int i = 0; i < (int)lengthof(roots); i++) {
            size_t length = strlen(roots[i]);

            if (word > dollar + 1 && strncmp(word, roots[i], length) == 0 &&
                strspn(word + length, NAME_CHARACTERS) == 0)
                return true;
        }
    }
    return false;
}

static void CheckText(const Validator *validator, const KeyText *written)
{
    const char *complaint = NULL;
    const char *hint = NULL;
    int64 micros;

    if (written->kind == TEXT_DURATION) {
        const Problem *problem = ParseDuration("the value", written->text, MIN_DURATION, &micros);

        if (problem != NULL) {
            complaint = problem->message;
            hint = problem->hint;
        }
    } else if (MentionsPath(written->text)) {
        complaint = psprintf("\"%s\" has a path, and this key takes only fixed text", Excerpt(written->text));
        hint = "To choose by the input, write a step for each "
               "choice, with \"when\".";
    } else if (written->kind == TEXT_NAME && NameDoubt(written->text) != NULL) {
        complaint = psprintf("\"%s\" %s", Excerpt(written->text), NameDoubt(written->text));
        hint = "Remove that character. Names are matched exactly.";
    }
    if (complaint != NULL)
        ComplainAt(validator, written->place, written->key, complaint, hint);
}

static void CheckNames(const Validator *validator, int index)
{
    const StepPlan *step = &validator->plan->steps[index];
    const char *name = step->name;
    int status;

    if (name[0] < 'a' || name[0] > 'z' || strlen(name) > MAX_STEP_NAME ||
        name[strspn(name, NAME_CHARACTERS)] != '\0')
        ComplainAt(validator, psprintf("step %d", index + 1), "name",
                   psprintf("\"%s\" is not a step name", name), "A name matches [a-z][a-z0-9_]{0,39}.");
    if (step->state != NULL &&
        CheckChoice("state", step->state, StatusNames, lengthof(StatusNames), &status) == NULL)
        Complain(validator, index, "state", psprintf("\"%s\" is a status", step->state),
                 "Choose a name that cannot be mistaken for the saga's status.");
}

static bool IsBeforePivot(const SagaPlan *plan, int index)
{
    return plan->pivot == NO_STEP || index < plan->pivot;
}

static void CheckUndo(const Validator *validator, int index)
{
    static const char *const undoKeys[] = {"undo_lookup", "undo_retry", "undo_always"};
    const StepSpec *spec = &validator->specs[index];
    bool hasUndo = validator->plan->steps[index].hasUndo;
    bool isReversible = IsBeforePivot(validator->plan, index);

    if (isReversible && !HasKey(spec, "undo"))
        Complain(validator, index, "undo", "is missing from a step before the pivot",
                 "Name its undo, write \"undo\": null if it has no effect, or mark the first step that "
                 "cannot be undone with \"pivot\": true.");
    if (hasUndo && !isReversible)
        Complain(validator, index, "undo", "the pivot and later steps are never undone",
                 "Remove the undo, or move the pivot.");
    for (int i = 0; i < (int)lengthof(undoKeys); i++) {
        if (!hasUndo && HasKey(spec, undoKeys[i]))
            Complain(validator, index, undoKeys[i], "the step has no undo",
                     "Remove the key, or name an undo.");
    }
}

static void CheckLookup(const Validator *validator, int index, const char *key, const char *lookup)
{
    const StepSpec *spec = &validator->specs[index];

    if (IsSame(lookup, spec->forward.action) || IsSame(lookup, spec->undo.action))
        Complain(validator, index, key, psprintf("\"%s\" is also an action that has an effect", lookup),
                 "Give the lookup its own action, so that no worker executes it by mistake.");
}

static void CheckActions(const Validator *validator, int index)
{
    const StepSpec *spec = &validator->specs[index];

    if (IsSame(spec->undo.action, spec->forward.action))
        Complain(
            validator, index, "undo", psprintf("\"%s\" is also the step's action", spec->undo.action),
            "Give the undo its own action, so that no worker repeats the effect instead of taking it back.");
    CheckLookup(validator, index, "lookup", spec->forward.lookup);
    CheckLookup(validator, index, "undo_lookup", spec->undo.lookup);
}

/* Text that was meant as a path would reach the provider as it stands. */
static void CheckArgsText(const Validator *validator, int index, const Template *args)
{
    JsonbIterator *iterator = JsonbIteratorInit(&args->shape->root);
    JsonbIteratorToken token;
    JsonbValue value;

    while ((token = JsonbIteratorNext(&iterator, &value, false)) != WJB_DONE) {
        bool isText = (token == WJB_VALUE || token == WJB_ELEM) && !IsPathValue(&value);
        const char *text = isText ? JsonString(&value) : NULL;

        if (text != NULL && MentionsPath(text))
            Complain(validator, index, "args",
                     psprintf("\"%s\" looks like a path, but would be sent as text", Excerpt(text)),
                     "A path is a whole value that begins with exactly \"$\", \"lax $\" or \"strict $\". "
                     "Text that has a path in it must come from the input.");
    }
}

static StepKind KindOfStep(const SagaPlan *plan, const char *name)
{
    int index = 0;

    while (strcmp(plan->steps[index].name, name) != 0)
        index++;
    return plan->steps[index].kind;
}

static void CheckResultsRead(const Validator *validator, int index, const SagaPath *path)
{
    const char *key = PathKey(&validator->specs[index], path);

    foreach_ptr (const char, name, path->resultNames) {
        if (KindOfStep(validator->plan, name) == STEP_PARALLEL)
            Complain(validator, index, key,
                     psprintf("path \"%s\" reads the result of a parallel step, which has none",
                              Excerpt(path->source)),
                     "Each branch has its own result, at $.results.BRANCH.");
    }
    foreach_ptr (const char, name, path->enteredResults) {
        StepKind kind = KindOfStep(validator->plan, name);

        if (kind == STEP_HOLD || kind == STEP_CONFIRM || kind == STEP_SLEEP)
            Complain(
                validator, index, key,
                psprintf("path \"%s\" reads into the result of a %s step, which is always null",
                         Excerpt(path->source), StepKindNames[kind]),
                "Only queue, function, wait and saga steps have a result. A hold's items are in the input.");
    }
}

static void CheckStep(const Validator *validator, int index)
{
    const StepPlan *step = &validator->plan->steps[index];
    const StepSpec *spec = &validator->specs[index];

    if (step->kind == STEP_QUEUE || step->kind == STEP_FUNCTION)
        CheckUndo(validator, index);
    if (step->kind == STEP_QUEUE)
        CheckActions(validator, index);
    if (step->kind == STEP_HOLD && step->partner == NO_STEP)
        Complain(validator, index, "hold", "no step confirms it",
                 psprintf("Add a step with \"confirm\": \"%s\" before the pivot.", step->name));
    if (step->kind == STEP_CONFIRM && !IsBeforePivot(validator->plan, index))
        Complain(validator, index, "confirm", "must come before the pivot",
                 "A lost hold has to be able to turn the saga back.");
    if (step->isOptional && index == validator->plan->pivot)
        Complain(validator, index, "optional", "the pivot cannot be passed over",
                 "Mark a later step as the pivot.");
    if (step->kind == STEP_SAGA && !step->hasEach && HasKey(spec, "require"))
        Complain(validator, index, "require", "the step has no \"each\"",
                 "Remove the key. Of a list of alternatives, one is always enough.");
    if (IsSame(step->state, STANDING_BY_STATE))
        Complain(validator, index, "state", "is the state of a child that stands by", "Choose another name.");
    if (spec->args != NULL)
        CheckArgsText(validator, index, spec->args);
    foreach_ptr (const SagaPath, path, spec->paths)
        CheckResultsRead(validator, index, path);
}

/* A wait may end early, so only the sleeps before it are sure to use up time. */
static void CheckDeadlineCoversWaits(const Validator *validator)
{
    const SagaPlan *plan = validator->plan;
    int last = plan->pivot == NO_STEP ? plan->stepCount - 1 : plan->pivot;
    Micros stageStart = 0;
    Micros stageEnd = 0;

    for (int index = 0; index <= last; index++) {
        const StepPlan *step = &plan->steps[index];

        if (step->stage == index)
            stageStart = stageEnd;
        if (step->kind != STEP_WAIT && step->kind != STEP_SLEEP)
            continue;

        Micros end = stageStart + step->duration;

        if (end > plan->deadline || (end == plan->deadline && step->kind == STEP_SLEEP))
            Complain(validator, index, StepKindNames[step->kind], "outlasts the saga's deadline",
                     "Raise \"deadline\", which is 1 day by default.");
        if (step->kind == STEP_SLEEP && !validator->specs[index].isConditional)
            stageEnd = Max(stageEnd, end);
    }
}

void ValidateDefinition(const Definition *definition, bool isStored)
{
    Validator validator = {.plan = &definition->plan, .specs = definition->specs, .isStored = isStored};

    for (int index = 0; index < definition->plan.stepCount; index++)
        CheckNames(&validator, index);
    foreach_ptr (const KeyText, written, definition->texts)
        CheckText(&validator, written);
    for (int index = 0; index < definition->plan.stepCount; index++)
        CheckStep(&validator, index);
    if (definition->deadline == NULL)
        CheckDeadlineCoversWaits(&validator);
}
