/* Refuses at the start an input that would open a case in the middle. */
#include "executor/batch.h"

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

/* Leaves the value NULL if it cannot be known yet. */
static Problem *Evaluate(InputCheck *check, const SagaPath *path, JsonbValue **value)
{
    *value = NULL;
    if (path == NULL || PathReadsResults(path))
        return NULL;
    if (check->document == NULL)
        check->document = PathDocument(check->sagaId, check->input, NULL);

    const char *complaint = EvaluatePath(path, check->document, value);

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
        if (problem != NULL || spec->isConditional)
            continue;
        problem = CheckItems(&check, spec->items);
        if (problem == NULL)
            problem = CheckArgs(&check, spec->args);
    }
    if (check.document != NULL)
        pfree(check.document);
    return problem;
}
