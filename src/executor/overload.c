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
    List *laterQueues;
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
        verdict->laterQueues = laterQueues;
        verdict->admission = (Admission){0};
        verdict->reachedAt = verdict->standsUntil = 0;
    }
    return verdict;
}

/* How many more sagas the queue can be sent. */
static int64 RoomIn(const char *queue, TimestampTz now)
{
    Offer oldest;

    if (!FindLongestWaiting((Lane){.queue = queue}, now, &oldest) || !IsBehind(&oldest, now))
        return MAX_BATCH;

    /* Only claims made while that one waited count: a queue that is worked once a night is not slow. */
    Pace pace = PaceSince(queue, oldest.dueAt);

    if (pace.micros == 0 || pace.micros < Min(TimeOf(&oldest) / BEHIND_SHARE, USECS_PER_SEC))
        return MAX_BATCH;

    int64 capacity = (int64)Min(
        (double)pace.claimed / (double)pace.micros * (double)TimeOf(&oldest) / BACKLOG_SHARE, PG_INT32_MAX);

    return capacity - CountBacklog(queue, oldest.dueAt, now, capacity);
}

static void Reconsider(Verdict *verdict, TimestampTz now)
{
    TimestampTz began = GetCurrentTimestamp();
    Admission admission = {.room = MAX_BATCH};
    ListCell *cell;
    Offer oldest;

    foreach (cell, verdict->laterQueues) {
        const LaterQueue *later = lfirst(cell);
        int64 room = RoomIn(later->name, now);

        if (room <= 0)
            admission.heldDefinitions = list_concat(admission.heldDefinitions, later->definitionIds);
        else if (room < admission.room)
            admission.room = (int)room;
    }
    admission.isCrowded = admission.room < MAX_BATCH || admission.heldDefinitions != NIL ||
                          (FindLongestWaiting((Lane){verdict->queue, true}, now, &oldest) &&
                           now - oldest.dueAt > TimeOf(&oldest) / CROWDED_SHARE);

    MemoryContext previous = MemoryContextSwitchTo(CatalogContext());

    admission.heldDefinitions = list_copy(admission.heldDefinitions);
    MemoryContextSwitchTo(previous);
    list_free(verdict->admission.heldDefinitions);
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
