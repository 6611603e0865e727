#include "executor/overload.h"

#include "pg/catalog.h"
#include "pg/problem.h"
#include "storage/definitions.h"
#include "storage/queues.h"

/* Shares of the time that a command has from being due until it can no longer be claimed. */
#define BEHIND_SHARE 20 /* after a twentieth, its queue's pace is measured */
#define CROWDED_SHARE 5 /* after a fifth, first calls go newest first */
#define BACKLOG_SHARE 2 /* a queue is full when its backlog would take half */

/* A verdict stands for thirty times what it took to reach, within these bounds. */
#define REST_FACTOR 30
#define LEAST_REST (INT64CONST(20) * 1000)
#define MOST_REST USECS_PER_SEC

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

bool IsBehind(const Offer *offer, TimestampTz now)
{
    return now - offer->dueAt > TimeOf(offer) / BEHIND_SHARE;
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

/* How many more sagas the queue can be sent. Those that would not get through its backlog are held. */
static int64 RoomIn(LaterQueue *queue, TimestampTz now)
{
    Offer oldest;

    queue->heldBefore = DT_NOBEGIN;
    if (!FindLongestWaiting((QueuePart){.queue = queue->name}, now, &oldest) || !IsBehind(&oldest, now))
        return MAX_BATCH;

    /* Only claims made while that one waited count: a queue that is worked once a night is not slow. */
    Pace pace = PaceSince(queue->name, oldest.dueAt);
    int64 time = TimeOf(&oldest);

    if (pace.micros == 0 || pace.micros < Min(time / BEHIND_SHARE, USECS_PER_SEC))
        return MAX_BATCH;

    double microsPerSaga = (double)pace.micros / (double)pace.claimed * queue->calls;
    int64 capacity = (int64)Min((double)time / microsPerSaga / BACKLOG_SHARE, PG_INT32_MAX);
    int64 backlog = CountBacklog(queue->name, oldest.dueAt, now, capacity);

    queue->heldBefore = backlog >= capacity
                            ? DT_NOEND
                            : now - (time - (int64)((double)backlog * microsPerSaga)) / BACKLOG_SHARE;
    return capacity - backlog;
}

static void Reconsider(Verdict *verdict, TimestampTz now)
{
    TimestampTz began = GetCurrentTimestamp();
    Admission admission = {.room = MAX_BATCH, .laterQueues = verdict->admission.laterQueues};
    ListCell *cell;
    Offer oldest;

    foreach (cell, admission.laterQueues) {
        LaterQueue *later = lfirst(cell);
        int64 room = RoomIn(later, now);

        if (room > 0 && room < admission.room)
            admission.room = (int)room;
        admission.isCrowded |= room < MAX_BATCH;
    }
    if (!admission.isCrowded && FindLongestWaiting((QueuePart){verdict->queue, true}, now, &oldest))
        admission.isCrowded = now - oldest.dueAt > TimeOf(&oldest) / CROWDED_SHARE;
    verdict->admission = admission;
    verdict->reachedAt = now;
    verdict->standsUntil =
        now + Min(Max((GetCurrentTimestamp() - began) * REST_FACTOR, LEAST_REST), MOST_REST);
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
