#include "storage/queue_head.h"

#include "executor/instrument.h"

#include "pg/catalog.h"
#include "pg/problem.h"
#include "pg/query.h"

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

static void FindTrueHead(QueuePart part, Head *head, TimestampTz now)
{
    static KeptQuery query = {
        .sql = "SELECT due_at FROM saga.outbox WHERE lane = $1 AND is_first_call = $3 AND due_at <= $2 AND "
               "(lane = '' OR " CLAIMABLE_AT("$2") ") ORDER BY due_at LIMIT 1"};
    /* Planning reads buffers too, so the first run proves nothing. */
    bool isMeasured = query.plan != NULL && SPI_plan_is_valid(query.plan);
    TimestampTz began = GetCurrentTimestamp();
    int64 before = BuffersUsed();
    QueryResult first = RUN(&query, TextValue(part.queue), TimeValue(now), BoolValue(part.hasFirstCalls));
    TimestampTz dueAt = first.count == 1 ? DatumGetTimestampTz(ResultDatum(first, 0, 0)) : now;

    head->buffers = isMeasured ? BuffersUsed() - before : 0;
    head->dueAt = head->buffers <= CHEAP_BUFFERS ? DT_NOBEGIN : dueAt - COMMIT_LAG;
    head->lookAgainAt = isMeasured ? began + RestAfter(began, LEAST_REST, MOST_REST) : 0;
    ResultFree(first);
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
