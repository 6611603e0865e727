/* What stays the same in every state: the family's places, and their plans in the model's time. */
#include "family.h"

#define SPARE_MESSAGES (4 * MAX_FAULTS)

static void ScaleCommand(CommandPlan *plan)
{
    plan->delay = plan->maxDelay = SPAN;
    if (plan->attempts > MAX_MODEL_ATTEMPTS)
        plan->attempts = MAX_MODEL_ATTEMPTS;
}

static void ScaleStep(StepPlan *step, Micros deadline)
{
    if (!step->isTimedByPath)
        step->duration = step->kind == STEP_HOLD && step->duration >= deadline ? DEADLINE_AHEAD : SPAN;
    step->pendingFor = step->reviewAfter = step->rejectWait = SPAN;
    ScaleCommand(&step->forward);
    ScaleCommand(&step->undo);
}

static Model *ModelOf(const SagaPlan *plan, int stepRoom, const ExploreOptions *options)
{
    Model *model = options->resize(NULL, sizeof(Model) + plan->stepCount * sizeof(StepPlan));
    StepPlan *steps = (StepPlan *)(model + 1);

    *model = (Model){.original = plan,
                     .plan = *plan,
                     .hasOperators = options->hasOperators,
                     .tracksPayloads = (options->changes & CHANGE_AMEND) || options->otherVersion != NULL,
                     .changes = options->changes,
                     .stepRoom = stepRoom,
                     .maxMessages = 2 * stepRoom + SPARE_MESSAGES};
    model->plan.steps = steps;
    model->plan.deadline = DEADLINE_AHEAD - NOW;
    for (int index = 0; index < plan->stepCount; index++) {
        steps[index] = plan->steps[index];
        ScaleStep(&steps[index], plan->deadline);
        model->tracksPayloads |= steps[index].maxRejections > 0;
    }
    return model;
}

static void AddRole(Cast *cast, Role role, const SagaPlan *plan, const ExploreOptions *options);

static void AddChildren(Cast *cast, int parent, int step, const ExploreOptions *options)
{
    const SagaPlan *plan = cast->roles[parent].model->original;

    for (int item = 0; item < ItemCount(&plan->steps[step]); item++) {
        const SagaPlan *next = options->childPlan(plan, step, 0);

        for (int alternative = 0; next != NULL; alternative++) {
            const SagaPlan *child = next;

            next = options->childPlan(plan, step, alternative + 1);
            AddRole(cast,
                    (Role){.parent = parent,
                           .step = step,
                           .item = item,
                           .alternative = alternative,
                           .hasAlternative = next != NULL},
                    child, options);
        }
    }
}

static void AddRole(Cast *cast, Role role, const SagaPlan *plan, const ExploreOptions *options)
{
    const SagaPlan *other = role.parent == NOBODY ? options->otherVersion : NULL;
    int stepRoom = other != NULL && other->stepCount > plan->stepCount ? other->stepCount : plan->stepCount;

    cast->isTooLarge |= cast->count == MAX_MEMBERS;
    if (cast->isTooLarge)
        return;
    role.member = cast->count++;
    role.model = ModelOf(plan, stepRoom, options);
    if (other != NULL) {
        role.model->otherVersion = ModelOf(other, stepRoom, options);
        role.model->otherVersion->otherVersion = role.model;
        role.model->otherVersion->isOtherVersion = true;
    }
    cast->roles[role.member] = role;
    for (int step = 0; step < plan->stepCount; step++) {
        if (plan->steps[step].kind == STEP_SAGA)
            AddChildren(cast, role.member, step, options);
    }
    cast->roles[role.member].end = cast->count;
}

void CastInit(Cast *cast, const ExploreOptions *options)
{
    *cast = (Cast){0};
    AddRole(cast, (Role){.parent = NOBODY, .step = NO_STEP}, options->plan, options);
}

void CastFree(Cast *cast, const ExploreOptions *options)
{
    for (int member = 0; member < cast->count; member++) {
        if (cast->roles[member].model->otherVersion != NULL)
            options->resize(cast->roles[member].model->otherVersion, 0);
        options->resize(cast->roles[member].model, 0);
    }
}
