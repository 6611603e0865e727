/* A plan in the model's time, and what may be done to its sagas. */
#include "world.h"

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

Model *NewModel(const ExploreOptions *options)
{
    const SagaPlan *other = options->otherVersion;
    int stepRoom = options->plan->stepCount;

    if (other != NULL && other->stepCount > stepRoom)
        stepRoom = other->stepCount;

    Model *model = ModelOf(options->plan, stepRoom, options);

    if (other != NULL) {
        model->otherVersion = ModelOf(other, stepRoom, options);
        model->otherVersion->otherVersion = model;
        model->otherVersion->isOtherVersion = true;
    }
    return model;
}

void FreeModel(Model *model, const ExploreOptions *options)
{
    if (model->otherVersion != NULL)
        options->resize(model->otherVersion, 0);
    options->resize(model, 0);
}
