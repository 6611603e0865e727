/* Moves every saga of a batch as far as it can go. */
#include "driver/road.h"

#include "miscadmin.h"
#include "utils/memutils.h"

void RoadBegin(Road *road, int capacity, CallOptions options)
{
    *road = (Road){.runs = palloc0(sizeof(Run) * capacity),
                   .options = options,
                   .actor = TextValue(GetUserNameFromId(GetUserId(), false))};
}

/* Requests for one saga keep the order in which they were given. */
static int CompareRequests(const void *left, const void *right)
{
    const Request *first = *(Request *const *)left;
    const Request *second = *(Request *const *)right;
    int order = strcmp(first->sagaId, second->sagaId);

    return order != 0 ? order : (first > second) - (first < second);
}

Request **RequestsInIdOrder(Request *requests, int *count)
{
    Request **sorted = palloc(sizeof(Request *) * *count);
    int kept = 0;

    for (int i = 0; i < *count; i++) {
        if (requests[i].problem == NULL)
            requests[i].problem = CheckNotReentered(requests[i].sagaId);
        if (requests[i].problem == NULL)
            sorted[kept++] = &requests[i];
    }
    qsort(sorted, kept, sizeof(Request *), CompareRequests);
    *count = kept;
    return sorted;
}

void AnswerRequest(const Run *run, Request *request)
{
    char buffer[LABEL_SIZE];
    const char *reason = MachineReason(&run->definition->plan, &run->saga, buffer);

    request->status = run->saga.status;
    request->state = run->state;
    request->reason = reason == NULL ? NULL : pstrdup(reason);
    request->version = run->saga.version;
}

static bool FireTimer(Road *road, Run *run)
{
    Decision decision;

    Decide(road, run, (Event){.kind = EVENT_TIMER}, NULL, NULL, &decision);
    return decision.entry != NULL;
}

/* Returns false if it stopped to wait for stock. */
static bool Proceed(Road *road, Run *run)
{
    Action action;

    for (;;) {
        while (run->isMoving) {
            if (road->sweep != NULL && FireTimer(road, run))
                continue;
            if (!MachineNextAction(&run->definition->plan, &run->saga, road->now, &action))
                run->isMoving = false;
            else if (!Perform(road, run, action))
                return false;
        }
        if (run->unanswered != NULL)
            AnswerRequest(run, run->unanswered);
        run->unanswered = NULL;
        if (run->nextRequest == run->requestCount)
            return true;
        run->unanswered = run->requests[run->nextRequest++];
        ApplyRequest(road, run, run->unanswered);
    }
}

/* The last unit goes to the element that was given first. A sweep has no requests, and keeps id order. */
static int CompareArrivals(const ListCell *left, const ListCell *right)
{
    const Run *first = lfirst(left);
    const Run *second = lfirst(right);

    if (first->unanswered != second->unanswered)
        return first->unanswered < second->unanswered ? -1 : 1;
    return (first > second) - (first < second);
}

bool RoadIsFull(const Road *road)
{
    return road->sweep != NULL && MemoryContextMemAllocated(CurrentMemoryContext, true) > road->memoryLimit;
}

/* Sagas that want stock are served together, so that the batch locks its SKUs in one order. */
void RoadTravel(Road *road)
{
    List *waiting = NIL;

    for (int i = 0; i < road->count; i++) {
        if (i > 0 && RoadIsFull(road))
            road->count = i;
        else if (!Proceed(road, &road->runs[i]))
            waiting = lappend(waiting, &road->runs[i]);
    }
    while (waiting != NIL) {
        List *served = waiting;
        ListCell *cell;

        list_sort(served, CompareArrivals);
        ServeStock(road, served);
        waiting = NIL;
        foreach (cell, served) {
            if (!Proceed(road, lfirst(cell)))
                waiting = lappend(waiting, lfirst(cell));
        }
    }
}
