/* Refuses at the start an input that would open a case in the middle. */
#include "executor/batch.h"

#include "miscadmin.h"

#include "executor/family.h"
#include "pg/json.h"
#include "stock/items.h"

typedef struct InputCheck {
    const char *sagaId;
    Jsonb *input;
    Jsonb *document; /* built on first use */
    const char *step;
} InputCheck;

static Problem *Refuse(const InputCheck *check, int code, const char *detail, const char *hint,
                       const char *complaint)
{
    return MakeProblem(code == ERRCODE_PROGRAM_LIMIT_EXCEEDED ? code : ERRCODE_SAGA_INVALID_INPUT, detail,
                       hint, "invalid input for step \"%s\" of saga \"%s\": %s", check->step, check->sagaId,
                       complaint);
}

static Jsonb *DocumentOf(InputCheck *check)
{
    if (check->document == NULL)
        check->document = PathDocument(check->sagaId, check->input, NULL);
    return check->document;
}

/* Leaves the value NULL if it cannot be known yet. */
static Problem *Evaluate(InputCheck *check, const SagaPath *path, JsonbValue **value)
{
    *value = NULL;
    if (path == NULL || PathReadsResults(path) || path->readsItem)
        return NULL;

    const char *complaint = EvaluatePath(path, DocumentOf(check), value);

    if (complaint == NULL)
        return NULL;
    return Refuse(check, ERRCODE_SAGA_INVALID_INPUT, NULL,
                  "A path must find exactly one value. Begin it with \"lax\" if the value is optional.",
                  complaint);
}

static Problem *CheckItems(InputCheck *check, const SagaPath *path)
{
    JsonbValue *value;
    Problem *problem = Evaluate(check, path, &value);
    Items items;

    if (value == NULL)
        return problem;
    problem = ReadItems(value, &items);
    return problem == NULL ? NULL
                           : Refuse(check, problem->code, problem->detail, problem->hint, problem->message);
}

static Problem *CheckArgs(InputCheck *check, const Template *args)
{
    Size size = 0;

    foreach_ptr (const SagaPath, path, args != NULL ? args->paths : NIL) {
        JsonbValue *value;
        Problem *problem = Evaluate(check, path, &value);
        const char *complaint = value == NULL ? NULL : CountTowardsPayload(path, value, &size);

        if (problem != NULL)
            return problem;
        if (complaint != NULL)
            return Refuse(check, ERRCODE_PROGRAM_LIMIT_EXCEEDED, NULL,
                          "Keep large values in a table of your own, and pass their key.", complaint);
    }
    return NULL;
}

/* A step that may be skipped need not have its time, but one that is given must be good. */
static Problem *CheckTime(InputCheck *check, const StepSpec *spec)
{
    JsonbValue *value;
    Problem *problem = Evaluate(check, spec->time, &value);
    GivenTime time;

    if (value == NULL || (spec->isConditional && value->type == jbvNull))
        return spec->isConditional ? NULL : problem;

    const char *complaint = ReadGivenTime(spec->time, value, &time);

    return complaint == NULL ? NULL : Refuse(check, ERRCODE_SAGA_INVALID_INPUT, NULL, NULL, complaint);
}

Problem *CheckChildInputs(const Definition *parent, int step, const char *parentId, const List *inputs)
{
    InputCheck check = {.sagaId = parentId, .step = parent->plan.steps[step].name};

    check_stack_depth();
    for (int item = 0; item < list_length(inputs); item++) {
        const char *id = ChildId(parentId, parentId, &parent->plan.steps[step], item, 1);
        Problem *problem = CheckJson("a child's input", list_nth(inputs, item));

        for (int i = 0; problem == NULL && i < list_length(parent->specs[step].children); i++)
            problem = CheckInput(ChildDefinition(parent, step, i), id, list_nth(inputs, item));
        if (problem != NULL)
            return Refuse(&check, problem->code, problem->detail, problem->hint, problem->message);
    }
    return NULL;
}

static Problem *CheckChildren(InputCheck *check, const Definition *definition, int step)
{
    List *inputs;

    if (definition->specs[step].children == NIL || !bms_is_empty(definition->specs[step].resultsRead))
        return NULL;

    const char *complaint = RenderChildInputs(&definition->specs[step], DocumentOf(check), &inputs);

    return complaint != NULL ? Refuse(check, ERRCODE_SAGA_INVALID_INPUT, NULL, NULL, complaint)
                             : CheckChildInputs(definition, step, check->sagaId, inputs);
}

static Problem *CheckTopLevel(InputCheck *check, const Definition *definition)
{
    GivenTime time;
    SagaFacts facts;
    const char *complaint =
        definition->deadline == NULL ? NULL : EvaluateTime(definition->deadline, DocumentOf(check), &time);

    if (complaint != NULL)
        complaint = psprintf("\"deadline\": %s", complaint);
    else if (definition->facts != NIL)
        complaint = EvaluateFacts(definition->facts, DocumentOf(check), &facts);
    return complaint == NULL ? NULL
                             : MakeProblem(ERRCODE_SAGA_INVALID_INPUT, NULL, NULL,
                                           "invalid input for saga \"%s\": %s", check->sagaId, complaint);
}

TimestampTz GivenDeadline(const Definition *definition, const char *sagaId, Jsonb *input, TimestampTz start,
                          TimestampTz now)
{
    GivenTime time;

    if (definition->deadline == NULL ||
        EvaluateTime(definition->deadline, PathDocument(sagaId, input, NULL), &time) != NULL)
        return 0;
    return EndOfTime(time, start, now);
}

SagaFacts FactsOf(const Definition *definition, const char *sagaId, Jsonb *input)
{
    SagaFacts facts;
    Jsonb *document = PathDocument(sagaId, input, NULL);

    EvaluateFacts(definition->facts, document, &facts);
    pfree(document);
    return facts;
}

/* Of every step, since a lax path would find nothing in a string, and its step would be skipped. */
static Problem *CheckEncoding(const InputCheck *check, const JsonbValue *input, const StepSpec *spec)
{
    foreach_ptr (const SagaPath, path, spec->paths) {
        const char *complaint = CheckPathEncoding(path, "input", input);

        if (complaint != NULL)
            return Refuse(check, ERRCODE_SAGA_INVALID_INPUT, NULL, ENCODED_TWICE_HINT, complaint);
        if (input->type == jbvString && PathReadsKeyOfInput(path))
            return Refuse(
                check, ERRCODE_SAGA_INVALID_INPUT, NULL, "Pass a JSON object.",
                psprintf("path \"%s\" needs an object, and the input is a string", Excerpt(path->source)));
    }
    return NULL;
}

Problem *CheckInput(const Definition *definition, const char *sagaId, Jsonb *input)
{
    InputCheck check = {.sagaId = sagaId, .input = input};
    const JsonbValue *root = JsonRoot(input);
    Problem *problem = NULL;

    if (JsonIsEncodedTwice(root))
        return MakeProblem(ERRCODE_SAGA_INVALID_INPUT, NULL, ENCODED_TWICE_HINT,
                           "invalid input for saga \"%s\": it is %s", sagaId, JsonTypePhrase(root));
    for (int index = 0; index < definition->plan.stepCount && problem == NULL; index++) {
        const StepSpec *spec = &definition->specs[index];

        check.step = spec->forward.name;
        problem = CheckEncoding(&check, root, spec);
        if (problem == NULL && spec->time != NULL)
            problem = CheckTime(&check, spec);
        if (problem != NULL || spec->isConditional)
            continue;
        problem = CheckItems(&check, spec->items);
        if (problem == NULL)
            problem = CheckArgs(&check, spec->args);
        if (problem == NULL)
            problem = CheckChildren(&check, definition, index);
    }
    if (problem == NULL)
        problem = CheckTopLevel(&check, definition);
    if (check.document != NULL)
        pfree(check.document);
    return problem;
}
