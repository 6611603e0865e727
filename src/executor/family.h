/*
 * Parents and children. Whoever moves a child holds its root's lock first, so a family never deadlocks.
 * What its members have to say to each other runs as further batches of the same call.
 */
#pragma once

#include "executor/batch.h"

/* children.c */
extern char *ChildId(const char *rootId, const char *parentId, const StepPlan *step, int item, int number);
extern bool ChildHasTurnedBack(const char *id);
extern void PerformForFamily(Batch *batch, LockedSaga *locked, Action action);
extern void ApplyNews(Batch *batch, LockedSaga *parent, Request *request, Decision *decision);

/* collect.c */
typedef struct ItemsChildren {
    const ChildLink *latest; /* or NULL */
    const ChildLink *succeeded;
} ItemsChildren;

extern LockedSaga ReadChild(const char *id);
extern ItemsChildren *ChildrenByItem(const LockedSaga *parent, int step, int *count);
extern void CollectChildren(Batch *batch, LockedSaga *parent, Action action);
extern bool CountedAmountWouldChange(LockedSaga *child, const Definition *definition, Jsonb *input);
extern bool AmountsWouldChange(const LockedSaga *parent, int step, const List *inputs);

/* follow_ups.c: LockRoots gives each child its link, and marks it busy if its root is. */
extern void LockRoots(Batch *batch);
extern Request *AddFollowUp(List **list, const char *sagaId, const ChildLink *link, Event event);
extern void RunFollowUps(Batch *batch);
