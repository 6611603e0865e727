#include "executor/overload.h"

#include "definition/definition.h"
#include "pg/catalog.h"
#include "pg/problem.h"
#include "storage/definitions.h"
#include "storage/queues.h"

/* Shares of the time that a command has from being due until it can no longer be claimed. */
#define BEHIND_SHARE 20     /* after a twentieth, its queue's pace is measured */
#define CROWDED_SHARE 5     /* after a fifth, first calls go newest first */
#define BACKLOG_SHARE 2     /* a queue is full when its backlog would take half */
#define UNDER_WAY_PART 0.66 /* or all on their way to it, this much of a saga's whole time */
#define PACE_LIVES 3        /* a pace counts for so many times that whole time */

#define LEAST_REST (INT64CONST(20) * 1000) /* that a verdict stands */

typedef struct Verdict {
    char queue[MAX_ID_BYTES + 1];
    Admission admission;
    TimestampTz reachedAt;
    TimestampTz standsUntil;
} Verdict;

static int64 TimeOf(const Offer *offer)
{
    return MachineClaimLimit(offer) - offer->dueAt;
}

static int64 BehindAfter(int64 time)
{
    return Min(time / BEHIND_SHARE, 5 * USECS_PER_SEC);
}

bool IsBehind(const Offer *offer, TimestampTz now)
{
    return now - offer->dueAt > BehindAfter(TimeOf(offer));
}

static Verdict *VerdictOn(const char *queue)
{
    static Cache cache = {.entrySize = sizeof(Verdict)};
    Verdict *verdict = CacheFind(&cache, queue);

    if (verdict == NULL) {
        List *laterQueues = FindLaterQueues(queue, CatalogContext());

        verdict = CacheAdd(&cache, queue);
        verdict->admission = (Admission){.laterQueues = laterQueues};
        verdict->reachedAt = verdict->standsUntil = 0;
    }
    return verdict;
}

/* The shortest hold of those definitions, or NEVER. */
static int64 ShortestHold(const List *definitionIds)
{
    int64 shortest = NEVER;
    ListCell *cell;

    foreach (cell, definitionIds) {
        const SagaPlan *plan = &DefinitionById(lfirst_int(cell))->plan;

        for (int step = 0; step < plan->stepCount; step++)
            if (plan->steps[step].kind == STEP_HOLD)
                shortest = Min(shortest, plan->steps[step].duration);
    }
    return shortest;
}

/*
 * How many more sagas the queue can be sent, from the newest back. Those that would not get through its
 * backlog are held. Its pace still counts when it has caught up, or all that were held would come at once.
 */
static int64 RoomIn(LaterQueue *queue, const Offer *newest, TimestampTz now)
{
    Offer oldest = *newest;
    TimestampTz busySince =
        FindWaiting((QueuePart){queue->name, false}, false, now, &oldest) ? oldest.dueAt : now;
    int64 hold = ShortestHold(queue->definitionIds);
    int64 life = Max(TimeOf(&oldest), Min(hold, newest->deadline - newest->dueAt));
    int64 enough = Min(BehindAfter(life), USECS_PER_SEC);
    Pace pace = PaceSince(queue->name, busySince, life);

    if (pace.micros < enough)
        pace = PaceSince(queue->name, now - PACE_LIVES * life, BehindAfter(life));
    queue->heldBefore = DT_NOBEGIN;
    if (pace.micros == 0 || pace.micros < enough)
        return MAX_BATCH;

    double microsPerSaga = (double)pace.micros / (double)pace.claimed * queue->calls;
    int64 age = now - newest->dueAt;
    int64 wait = (TimeOf(&oldest) - age) / BACKLOG_SHARE;

    /*
     * A first call's limit leaves time for the steps after this queue, unless the hold is confirmed before
     * it. The queue must still get behind, for its pace to be measured.
     */
    if (oldest.claimBy != NEVER || hold == NEVER)
        wait = Min(wait, Max(TimeOf(newest) * 3 / 4, 3 * BehindAfter(life)) - age);

    double most = Min(Max(life - age, 0) * UNDER_WAY_PART / microsPerSaga + 1, PG_INT32_MAX);
    Backlog backlog = CountBacklog(queue->name, now - life, (int64)most);
    double room = Min(most - (double)backlog.all, (double)wait / microsPerSaga + 1 - (double)backlog.near);

    queue->heldBefore = room < 1 ? DT_NOEND : newest->dueAt - (int64)(room * microsPerSaga);
    return (int64)Max(room, 0);
}

static void Reconsider(Verdict *verdict, TimestampTz now)
{
    TimestampTz began = GetCurrentTimestamp();
    Admission admission = {.room = MAX_BATCH, .laterQueues = verdict->admission.laterQueues};
    QueuePart firstCalls = {verdict->queue, true};
    ListCell *cell;
    Offer call;

    if (admission.laterQueues != NIL && !FindWaiting(firstCalls, true, now, &call)) {
        verdict->admission = admission;
        verdict->standsUntil = now;
        return;
    }
    foreach (cell, admission.laterQueues) {
        int64 room = RoomIn(lfirst(cell), &call, now);

        if (room > 0 && room < admission.room)
            admission.room = (int)room;
        admission.isCrowded |= room < MAX_BATCH;
    }
    if (!admission.isCrowded && FindWaiting(firstCalls, false, now, &call))
        admission.isCrowded = now - call.dueAt > TimeOf(&call) / CROWDED_SHARE;
    verdict->admission = admission;
    verdict->reachedAt = now;
    verdict->standsUntil = now + RestAfter(began, LEAST_REST, USECS_PER_SEC);
}

Admission AdmissionTo(const char *queue, TimestampTz now)
{
    Verdict *verdict = VerdictOn(queue);

    if (now < verdict->reachedAt || now >= verdict->standsUntil || verdict->admission.room <= 0)
        Reconsider(verdict, now);
    return verdict->admission;
}

void NoteAdmitted(const char *queue, int count)
{
    VerdictOn(queue)->admission.room -= count;
}
