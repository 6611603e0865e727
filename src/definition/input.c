/* Refuses at the start an input that would open a case in the middle. */
#include "definition/definition.h"

#include "engine/json.h"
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
    if (JsonString(JsonRoot(check->input)) != NULL)
        return Refuse(check, ERRCODE_SAGA_INVALID_INPUT, "The whole input is one JSON string.",
                      "If your driver encoded it twice, pass the object itself.", complaint);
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
    ListCell *cell;

    foreach (cell, args != NULL ? args->paths : NIL) {
        JsonbValue *value;
        Problem *problem = Evaluate(check, lfirst(cell), &value);
        const char *complaint = value == NULL ? NULL : CountTowardsPayload(lfirst(cell), value, &size);

        if (problem != NULL)
            return problem;
        if (complaint != NULL)
            return Refuse(check, ERRCODE_PROGRAM_LIMIT_EXCEEDED, NULL,
                          "Keep large values in a table of your own, and pass their key.", complaint);
    }
    return NULL;
}

Problem *CheckInput(const Definition *definition, const char *sagaId, Jsonb *input)
{
    InputCheck check = {.sagaId = sagaId, .input = input};
    Problem *problem = NULL;

    for (int index = 0; index < definition->plan.stepCount && problem == NULL; index++) {
        const StepSpec *spec = &definition->specs[index];

        if (spec->isConditional)
            continue;
        check.step = spec->forward.name;
        problem = CheckItems(&check, spec->items);
        if (problem == NULL)
            problem = CheckArgs(&check, spec->args);
    }
    if (check.document != NULL)
        pfree(check.document);
    return problem;
}
