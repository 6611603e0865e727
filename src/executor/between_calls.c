#include "executor/between_calls.h"

#include "storage/backlog.h"

/* Returns false if the plan has no wait or sleep between two calls, up to its pivot. */
static bool FindOpenRest(const SagaPlan *plan, const Saga *saga, int *found)
{
    bool hasCalled = saga->parent.directive.hasBegun;
    bool hasRested = false;
    bool hasRestBetween = false;
    int open = NO_STEP;

    for (int step = 0; step < (plan->pivot != NO_STEP ? plan->pivot + 1 : plan->stepCount); step++) {
        if (plan->steps[step].kind == STEP_QUEUE || plan->steps[step].kind == STEP_SAGA) {
            hasCalled = true;
            hasRestBetween = hasRested;
            *found = open;
        } else if (hasCalled && IsWaitOrSleep(&plan->steps[step])) {
            hasRested = true;
            open = saga->steps[step].forward.phase == PHASE_OPEN ? step : open;
        }
    }
    return hasRestBetween;
}

void StoreBetweenCalls(const Batch *batch)
{
    BetweenCalls changes = {0};

    for (const LockedSaga *locked = batch->sagas; locked < batch->sagas + batch->count; locked++) {
        const Saga *saga = &locked->saga;
        int step = NO_STEP;

        /* A revised saga may have a row from its earlier definition. */
        if (locked->needsWrite && (FindOpenRest(&locked->definition->plan, saga, &step) || saga->isRevised))
            SetBetweenCalls(&changes, &locked->row, saga->turnedBack || saga->halted ? NO_STEP : step);
    }
    WriteBetweenCalls(&changes);
}
