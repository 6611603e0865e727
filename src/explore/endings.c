/* Where a story ends, and what tells one ending from another. */
#include <stdio.h>

#include "family.h"

bool FamilyIsFinished(const Family *family)
{
    for (const World *world = family->members; world < family->backup; world++) {
        if (IsStarted(world) && !StatusIsFinished(world->saga.status))
            return false;
    }
    return family->shared->deliveryCount == 0;
}

/* The others may have to wait for the one that is under review. */
bool FamilyIsAtRest(const Family *family)
{
    for (const World *world = family->members; world < family->backup; world++) {
        if (world->saga.status == STATUS_NEEDS_REVIEW)
            return true;
    }
    return FamilyIsFinished(family);
}

static bool IsStill(const World *world)
{
    const SagaPlan *plan = &world->model->plan;
    Action action;

    if (world->outside->messageCount > 0 || MachineWakeAt(plan, &world->saga) <= NOW ||
        MachineNextAction(plan, &world->saga, NOW, &action))
        return false;
    for (int step = 0; step < plan->stepCount; step++) {
        const Step *state = &world->saga.steps[step];
        bool isUnderWay = state->forward.phase == PHASE_AWAITING_AMENDMENT ||
                          (state->forward.phase == PHASE_OPEN && !state->forward.blocked) ||
                          (state->undo.phase == PHASE_OPEN && !state->undo.blocked);

        if (LedgerHas(&world->ledgers[step], false, ENTRY_PENDING) ||
            LedgerHas(&world->ledgers[step], true, ENTRY_PENDING) ||
            (isUnderWay && !IsAtRest(&world->saga) && plan->steps[step].kind != STEP_SAGA &&
             plan->steps[step].kind != STEP_PARALLEL))
            return false;
    }
    return true;
}

bool IsEnding(const Family *family)
{
    if (!FamilyIsAtRest(family) || family->shared->deliveryCount > 0)
        return false;
    for (const World *world = family->members; world < family->backup; world++) {
        if (IsStarted(world) && !IsStill(world))
            return false;
    }
    return true;
}

static uint16_t CasesBelow(const World *root, int step)
{
    uint16_t cases = 0;

    FOR_EACH_CHILD(child, root, step)
    {
        for (const World *world = child; world < root + child->role->end; world++) {
            for (int index = 0; index < world->model->plan.stepCount; index++)
                cases |= world->saga.steps[index].forward.cases | world->saga.steps[index].undo.cases;
        }
    }
    return cases;
}

/* Fills in all that tells one ending from another. */
void ReadEnding(const Family *family, Ending *ending)
{
    const World *root = family->members;
    char label[LABEL_SIZE];
    const char *reason = MachineReason(&root->model->plan, &root->saga, label);

    ending->status = root->saga.status;
    (void)snprintf(ending->reason, LABEL_SIZE, "%s", reason != NULL ? reason : "");
    for (int step = 0; step < root->model->plan.stepCount; step++) {
        ending->isStanding[step] = EffectStands(root, step);
        ending->cases[step][false] = root->saga.steps[step].forward.cases;
        ending->cases[step][true] = root->saga.steps[step].undo.cases;
        ending->childCases[step] = CasesBelow(root, step);
    }
}
