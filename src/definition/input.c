/* Refuses at the start an input that would open a case in the middle. */
#include "definition/definition.h"

#include "stock/items.h"

typedef struct InputCheck {
    const char *sagaId;
    Jsonb *input;
    Jsonb *document; /* built on first use */
} InputCheck;

static Problem *CheckPath(InputCheck *check, const char *step, const SagaPath *path, bool isHold)
{
    JsonbValue *value;
    Items items;

    if (path == NULL || PathReadsResults(path))
        return NULL;
    if (check->document == NULL)
        check->document = PathDocument(check->sagaId, check->input, NULL);

    const char *complaint = EvaluatePath(path, check->document, &value);

    if (complaint != NULL)
        return MakeProblem(ERRCODE_SAGA_INVALID_INPUT, NULL,
                           "Add the value to the input, or begin the path with \"lax\" if it is optional.",
                           "invalid input for step \"%s\" of saga \"%s\": %s", step, check->sagaId,
                           complaint);

    Problem *problem = isHold ? ReadItems(value, &items) : NULL;

    if (problem == NULL)
        return NULL;
    return MakeProblem(problem->code == ERRCODE_PROGRAM_LIMIT_EXCEEDED ? problem->code
                                                                       : ERRCODE_SAGA_INVALID_INPUT,
                       problem->detail, problem->hint, "invalid input for step \"%s\" of saga \"%s\": %s",
                       step, check->sagaId, problem->message);
}

Problem *CheckInput(const Definition *definition, const char *sagaId, Jsonb *input)
{
    InputCheck check = {.sagaId = sagaId, .input = input};
    Problem *problem = NULL;

    for (int index = 0; index < definition->plan.stepCount && problem == NULL; index++) {
        const StepSpec *spec = &definition->specs[index];
        List *paths = spec->args != NULL ? spec->args->paths : NIL;

        if (spec->isConditional)
            continue;
        problem = CheckPath(&check, spec->forward.name, spec->items, true);
        for (int i = 0; i < list_length(paths) && problem == NULL; i++)
            problem = CheckPath(&check, spec->forward.name, list_nth(paths, i), false);
    }
    return problem;
}
