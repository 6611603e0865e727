#include "storage/queue_head.h"

#include "executor/instrument.h"

#include "pg/catalog.h"
#include "pg/problem.h"
#include "storage/hot_tables.h"

/* Costs are counted in buffers, so that a busy machine behaves like an idle one. */
#define CHEAP_BUFFERS 24
#define AFFORDABLE_BUFFERS 500

/* A command is due as of its transaction's clock, and appears only at the commit. */
#define COMMIT_LAG (INT64CONST(50) * 1000)

/* Between two looks for the true head. */
#define LEAST_REST (INT64CONST(200) * 1000)
#define MOST_REST (10 * USECS_PER_SEC)

typedef struct Head {
    TimestampTz dueAt;       /* DT_NOBEGIN while scans from the start are cheap */
    TimestampTz lookAgainAt; /* by the real clock */
    int64 buffers;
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
        entry->heads[false] = entry->heads[true] = (Head){.dueAt = DT_NOBEGIN};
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

static void FindTrueHead(QueuePart part, Head *head, TimestampTz now)
{
    Table *table = TableOpen(&OutboxTable, TO_READ);
    Cursor *cursor = CursorOn(table);

    /* Opening an index may read buffers of the catalog, so the count begins after that. */
    SeekPart(cursor, part, DT_NOBEGIN, now);

    TimestampTz began = GetCurrentTimestamp();
    int64 before = BuffersUsed();
    bool isFound = *part.queue == '\0' ? CursorNext(cursor) : NextClaimable(cursor, now);
    TimestampTz dueAt = isFound ? CursorBigint(cursor, OUTBOX_DUE_AT) : now;

    head->buffers = BuffersUsed() - before;
    head->dueAt = head->buffers <= CHEAP_BUFFERS ? DT_NOBEGIN : dueAt - COMMIT_LAG;
    head->lookAgainAt = began + RestAfter(began, LEAST_REST, MOST_REST);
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

    return head->dueAt == DT_NOBEGIN ? PG_INT64_MAX : Max(head->lookAgainAt - GetCurrentTimestamp(), 0);
}

void AdvanceQueueHead(QueuePart part, TimestampTz time)
{
    Head *head = HeadOf(part);

    if (head->dueAt != DT_NOBEGIN)
        head->dueAt = Max(head->dueAt, time - COMMIT_LAG);
}

bool ForgetQueueHead(QueuePart part)
{
    Head *head = HeadOf(part);

    if (head->dueAt == DT_NOBEGIN || head->buffers > AFFORDABLE_BUFFERS)
        return false;
    head->dueAt = DT_NOBEGIN;
    return true;
}
