#include "storage/queue_head.h"

#include "access/transam.h"
#include "executor/instrument.h"
#include "utils/snapmgr.h"

#include "pg/catalog.h"
#include "pg/engine.h"
#include "pg/problem.h"
#include "storage/hot_tables.h"

/* Costs are counted in buffers, so that a busy machine behaves like an idle one. */
#define CHEAP_BUFFERS 24
#define AFFORDABLE_BUFFERS 500

/* A command is due as of its transaction's clock, and appears only at the commit. */
#define COMMIT_LAG (INT64CONST(50) * 1000)

/* How long before it is written a new row can be due. */
#define MOST_BACKDATING (INT64CONST(500) * 1000)

/* Between two looks for the true head, and how many times as long as a look that is. */
#define LEAST_REST (INT64CONST(200) * 1000)
#define MOST_REST (10 * USECS_PER_SEC)
#define CALM_RESTS 200

/* The floor rests on the clock, which can be set back. So now and then a look begins at the very start. */
#define LEAST_FLOOR_LIFE USECS_PER_SEC
#define MOST_FLOOR_LIFE (10 * USECS_PER_MINUTE)
#define FLOOR_RESTS 1000

typedef struct Head {
    TimestampTz floor; /* no live row is before it, or can come there; DT_NOBEGIN while scans are cheap */
    TimestampTz dueAt; /* where scans start */
    bool skipsRows;    /* that is, past the floor */
    int64 buffers;     /* that a scan from the floor took */

    /* Once all transactions before that one have ended, no row can come before that time. */
    TransactionId nextTransaction;
    TimestampTz nextFloor;

    /* By the real clock. */
    TimestampTz lookAgainAt;
    TimestampTz floorEndsAt;
} Head;

typedef struct QueueHeads {
    char queue[MAX_ID_BYTES + 1];
    Head heads[2]; /* by QueuePart.hasFirstCalls */
} QueueHeads;

static Head *HeadOf(QueuePart part)
{
    static Cache cache = {.entrySize = sizeof(QueueHeads)};
    QueueHeads *entry = CacheFind(&cache, part.queue);

    if (entry == NULL) {
        entry = CacheAdd(&cache, part.queue);
        entry->heads[false] = entry->heads[true] = (Head){.floor = DT_NOBEGIN, .dueAt = DT_NOBEGIN};
    }
    return &entry->heads[part.hasFirstCalls];
}

static int64 BuffersUsed(void)
{
    return pgBufferUsage.shared_blks_hit + pgBufferUsage.shared_blks_read;
}

void SeekPart(Cursor *outbox, QueuePart part, TimestampTz from, TimestampTz until)
{
    SEEK(outbox, EQUALS(OUTBOX_LANE, TextValue(part.queue)),
         EQUALS(OUTBOX_IS_FIRST_CALL, BoolValue(part.hasFirstCalls)),
         AT_LEAST(OUTBOX_DUE_AT, TimeValue(from)), AT_MOST(OUTBOX_DUE_AT, TimeValue(until)));
}

Micros LimitOf(Value time)
{
    return time.isNull ? NEVER : DatumGetTimestampTz(time.datum);
}

bool MayClaimAt(const Cursor *outbox, TimestampTz now)
{
    return MachineMayClaim(&(Offer){.deadline = LimitOf(CursorPeek(outbox, OUTBOX_DEADLINE)),
                                    .claimBy = LimitOf(CursorPeek(outbox, OUTBOX_HOLD_EXPIRES_AT))},
                           now);
}

bool NextClaimable(Cursor *outbox, TimestampTz now)
{
    while (CursorNext(outbox)) {
        if (MayClaimAt(outbox, now))
            return true;
    }
    return false;
}

TimestampTz EarliestDueOfNewRow(void)
{
    return EngineNow() - MOST_BACKDATING;
}

/* Returns false if a transaction that was running at the last look still is. */
static bool RaiseFloor(Head *head, TimestampTz firstLive, TimestampTz now)
{
    if (TransactionIdIsValid(head->nextTransaction)) {
        if (TransactionIdPrecedes(GetActiveSnapshot()->xmin, head->nextTransaction))
            return false;
        head->floor = Max(head->floor, Min(firstLive, head->nextFloor));
    }
    head->nextTransaction = ReadNextTransactionId();
    head->nextFloor = now - MOST_BACKDATING;
    return true;
}

static void FindTrueHead(QueuePart part, Head *head, TimestampTz now)
{
    Table *table = TableOpen(&OutboxTable, TO_READ);
    Cursor *cursor = CursorOn(table);
    bool isFromStart = GetCurrentTimestamp() >= head->floorEndsAt || head->dueAt > now;

    if (isFromStart)
        head->floor = DT_NOBEGIN;
    if (head->nextFloor > now)
        head->nextTransaction = InvalidTransactionId;

    /* Opening an index may read buffers of the catalog, so the count begins after that. */
    SeekPart(cursor, part, head->floor, now);

    TimestampTz began = GetCurrentTimestamp();
    int64 before = BuffersUsed();
    bool isFound = CursorNext(cursor);
    TimestampTz firstLive = isFound ? CursorBigint(cursor, OUTBOX_DUE_AT) : now;

    if (isFound && *part.queue != '\0' && !MayClaimAt(cursor, now))
        isFound = NextClaimable(cursor, now);

    TimestampTz firstWanted = isFound ? CursorBigint(cursor, OUTBOX_DUE_AT) : now;
    int64 took = GetCurrentTimestamp() - began;

    head->buffers = BuffersUsed() - before;
    head->skipsRows = head->buffers > CHEAP_BUFFERS;
    if (!head->skipsRows)
        head->nextTransaction = InvalidTransactionId;

    bool isCalm = head->skipsRows && RaiseFloor(head, firstLive, now) && !isFromStart;

    head->dueAt = head->skipsRows ? Max(head->floor, firstWanted - COMMIT_LAG) : head->floor;
    head->lookAgainAt =
        began + RestAfter(began, isCalm ? Max(took * CALM_RESTS, LEAST_REST) : LEAST_REST, MOST_REST);
    if (isFromStart)
        head->floorEndsAt = began + Min(Max(took * FLOOR_RESTS, LEAST_FLOOR_LIFE), MOST_FLOOR_LIFE);
    TableClose(table);
}

TimestampTz QueueHead(QueuePart part, TimestampTz now)
{
    Head *head = HeadOf(part);

    if (GetCurrentTimestamp() >= head->lookAgainAt || head->dueAt > now)
        FindTrueHead(part, head, now);
    return head->dueAt;
}

int64 QueueHeadHidesFor(QueuePart part)
{
    const Head *head = HeadOf(part);

    return head->skipsRows ? Max(head->lookAgainAt - GetCurrentTimestamp(), 0) : PG_INT64_MAX;
}

void AdvanceQueueHead(QueuePart part, TimestampTz time)
{
    Head *head = HeadOf(part);

    if (head->skipsRows)
        head->dueAt = Max(head->dueAt, time - COMMIT_LAG);
}

bool ForgetQueueHead(QueuePart part)
{
    Head *head = HeadOf(part);

    if (!head->skipsRows || head->buffers > AFFORDABLE_BUFFERS)
        return false;
    head->dueAt = head->floor;
    head->skipsRows = false;
    return true;
}
