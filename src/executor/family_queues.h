/* For overload: the queues that a saga needs through its children. */
#pragma once

#include "definition/definition.h"
#include "storage/backlog.h"

/* The steps before this one can still be undone, or are the pivot. */
static inline int EndOfPivot(const SagaPlan *plan)
{
    return plan->pivot != NO_STEP ? plan->pivot + 1 : plan->stepCount;
}

/* Itself, or through its children up to their pivots. */
extern bool StepCalls(const Definition *definition, int step, const char *queue);

/* Both allocate in the catalog's context. */
extern List *AddFamilyQueues(List *laterQueues, const char *firstQueue);
extern FamilyWays FamilyWaysTo(const char *queue);

/* Sets the width of each later queue, from the inputs of the sagas that wait for their first calls. */
extern void MeasureWidths(const List *laterQueues, const char *firstQueue, TimestampTz now);
