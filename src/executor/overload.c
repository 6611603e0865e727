#include "executor/overload.h"

#include "executor/family_queues.h"
#include "executor/later_queue.h"
#include "pg/catalog.h"
#include "pg/problem.h"
#include "storage/slow_queues.h"
#include "storage/waiting.h"

#define CROWDED_SHARE 5 /* after a fifth of their time, first calls go newest first */

/* That a verdict stands. */
#define LEAST_REST (INT64CONST(20) * 1000)
#define MOST_REST (3 * USECS_PER_SEC)

/* All of them together take a tenth of a session's time, but none stands for over a twentieth of a call's. */
#define TIME_SHARE_OF_VERDICTS 10
#define STALE_SHARE 20

typedef struct Verdict {
    char queue[MAX_ID_BYTES + 1];
    Admission admission;
    TimestampTz reachedAt;
    TimestampTz standsUntil;
    bool isCostly; /* later queues were asked */
} Verdict;

typedef struct CostlyVerdicts {
    int32 key; /* 0 */
    int count;
} CostlyVerdicts;

static Verdict *VerdictOn(const char *queue)
{
    static Cache cache = {.entrySize = sizeof(Verdict)};
    Verdict *verdict = CacheFind(&cache, queue);

    if (verdict == NULL) {
        List *laterQueues = AddFamilyQueues(FindLaterQueues(queue, CatalogContext()), queue);

        verdict = CacheAdd(&cache, queue);
        verdict->admission = (Admission){.laterQueues = laterQueues};
        verdict->reachedAt = verdict->standsUntil = 0;
        verdict->isCostly = false;
    }
    return verdict;
}

/*
 * Whether a remembered pace limits all the sagas that need the queue. It admits only the newest first calls,
 * and the slow start of a far queue only the overdue, so the two together would admit none.
 */
static bool IsPacedByAnother(const LaterQueue *queue, const List *laterQueues)
{
    foreach_ptr (const LaterQueue, other, laterQueues) {
        if (other->isRemembered && other->heldBefore != DT_NOBEGIN &&
            list_difference_int(queue->definitionIds, other->definitionIds) == NIL)
            return true;
    }
    return false;
}

/* A queue without room holds back only the sagas that need it, so it does not limit the claim. */
static void AskLaterQueues(Admission *admission, const char *queue, const Offer *oldest, TimestampTz now)
{
    int measuredRoom = MAX_BATCH;
    int64 patience = NEVER;
    int64 excused = 0;
    Offer newest = *oldest;

    FindWaiting((QueuePart){queue, true}, true, now, &newest);
    MeasureWidths(admission->laterQueues, queue, now);
    foreach_ptr (LaterQueue, later, admission->laterQueues)
        later->room = RoomIn(later, AllowanceAt(later, &newest, now), &newest, now);
    foreach_ptr (LaterQueue, later, admission->laterQueues) {
        Allowance allowed = AllowanceAt(later, &newest, now);
        int room = later->room;

        if (!later->isMeasured && allowed.isFar && IsPacedByAnother(later, admission->laterQueues)) {
            later->heldBefore = DT_NOBEGIN;
            continue;
        }
        if (later->needsTrial && CountWaiting((QueuePart){queue, true}, now, room + 1) > room)
            BeginTrial(later->name, now, now + allowed.life, later->mayBeSkipped);
        if (room > 0)
            admission->room = Min(admission->room, room);
        if (room > 0 && later->isMeasured)
            measuredRoom = Min(measuredRoom, room);
        admission->goesFirst |= room > 0 && room < MAX_BATCH && later->isMeasured && later->isOwn;
        admission->holdsBack |= later->heldBefore != DT_NOBEGIN;
        if (!later->isMeasured && room < MAX_BATCH)
            patience = Min(patience, Min(allowed.patience, TimeOf(oldest) * 3 / 4));
        if (!later->isMeasured && allowed.isFar)
            excused = Max(excused, Min(allowed.patience * 3 / 2, (allowed.patience + TimeOf(oldest)) / 2));
    }

    /* Calls that may only have been held back are no sign that this queue is short of workers. */
    admission->isCrowded &= now - oldest->dueAt > excused;
    if (now - oldest->dueAt >= patience) {
        admission->overdueAt = now - Max(patience, 1);
        admission->overdueRoom = measuredRoom;
    }
}

/* Returns how many of this session's verdicts are costly now. A cache, so that it is emptied with them. */
static int NoteCost(Verdict *verdict, bool isCostly)
{
    static Cache cache = {.entrySize = sizeof(CostlyVerdicts), .isById = true};
    CostlyVerdicts *costly = CacheFind(&cache, &(int32){0});

    if (costly == NULL) {
        costly = CacheAdd(&cache, &(int32){0});
        costly->count = 0;
    }
    costly->count += isCostly - verdict->isCostly;
    verdict->isCostly = isCostly;
    return costly->count;
}

/* With hundreds of busy queues, each verdict would otherwise lapse before the claim had reached the last. */
static int64 RestAmong(int verdicts, TimestampTz began, const Offer *oldest)
{
    return Min((GetCurrentTimestamp() - began) * verdicts * TIME_SHARE_OF_VERDICTS,
               TimeOf(oldest) / STALE_SHARE);
}

static void Reconsider(Verdict *verdict, TimestampTz now)
{
    TimestampTz began = GetCurrentTimestamp();
    Admission admission = {.room = MAX_BATCH, .laterQueues = verdict->admission.laterQueues};
    Offer oldest;
    bool isWaiting = FindWaiting((QueuePart){verdict->queue, true}, false, now, &oldest);
    bool isCostly = isWaiting && admission.laterQueues != NIL;
    int costlyCount = isCostly || verdict->isCostly ? NoteCost(verdict, isCostly) : 0;

    verdict->reachedAt = verdict->standsUntil = now;
    admission.isCrowded = isWaiting && now - oldest.dueAt > TimeOf(&oldest) / CROWDED_SHARE;
    if (isCostly)
        AskLaterQueues(&admission, verdict->queue, &oldest, now);
    verdict->admission = admission;
    if (isWaiting)
        verdict->standsUntil +=
            Max(RestAfter(began, LEAST_REST, Min(MOST_REST, BehindAfter(TimeOf(&oldest)))),
                costlyCount > 1 ? RestAmong(costlyCount, began, &oldest) : 0);
    else if (admission.laterQueues == NIL)
        verdict->standsUntil += RestAfter(began, LEAST_REST, USECS_PER_SEC);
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
    Admission *admission = &VerdictOn(queue)->admission;

    admission->room -= count;
    admission->overdueRoom -= count;
}
