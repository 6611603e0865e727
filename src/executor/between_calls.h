/* Keeps track of the sagas that are on their way to a queue, with no command in the outbox to show for it. */
#pragma once

#include "executor/batch.h"

static inline bool IsWaitOrSleep(const StepPlan *step)
{
    return step->kind == STEP_WAIT || step->kind == STEP_SLEEP;
}

extern void StoreBetweenCalls(const Batch *batch);
