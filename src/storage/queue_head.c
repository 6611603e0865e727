#include "storage/queue_head.h"

#include "executor/instrument.h"
#include "utils/hsearch.h"

#include "pg/catalog.h"
#include "pg/problem.h"
#include "pg/query.h"

/* Costs are counted in buffers, so that a busy machine behaves like an idle one. */
#define CHEAP_BUFFERS 24
#define AFFORDABLE_BUFFERS 500

/* A command is due as of its transaction's clock, and appears only at the commit. */
#define COMMIT_LAG (INT64CONST(50) * 1000)

/* Looking for the true head gets at most a thirtieth of the time, within these bounds. */
#define REST_FACTOR 30
#define LEAST_REST (INT64CONST(200) * 1000)
#define MOST_REST (10 * USECS_PER_SEC)

#define MAX_QUEUES 10000

typedef struct Lane {
    TimestampTz head;        /* DT_NOBEGIN while scans from the start are cheap */
    TimestampTz lookAgainAt; /* by the real clock */
    int64 buffers;
} Lane;

typedef struct Queue {
    char name[MAX_ID_BYTES + 1];
    bool isPaused;
    Lane lanes[2]; /* by LaneId.hasFirstCalls */
} Queue;

static HTAB *Queues;
static uint64 Epoch;

static Queue *QueueOf(const char *name)
{
    static KeptQuery paused = {.sql = "SELECT FROM saga.paused_queue WHERE queue = $1", .readsLatest = true};

    if (Epoch != CatalogEpoch()) {
        HASHCTL options = {.keysize = MAX_ID_BYTES + 1, .entrysize = sizeof(Queue), .hcxt = CatalogContext()};

        Queues = hash_create("saga_ext lanes", 8, &options, HASH_ELEM | HASH_STRINGS | HASH_CONTEXT);
        Epoch = CatalogEpoch();
    }

    Queue *queue = hash_search(Queues, name, HASH_FIND, NULL);

    if (queue == NULL) {
        bool isPaused = RUN(&paused, TextValue(name)).count > 0;

        queue = hash_search(Queues, name, HASH_ENTER, NULL);
        queue->isPaused = isPaused;
        queue->lanes[false] = queue->lanes[true] = (Lane){.head = DT_NOBEGIN};
        if (hash_get_num_entries(Queues) > MAX_QUEUES)
            CatalogForget();
    }
    return queue;
}

static Lane *LaneOf(LaneId id)
{
    return &QueueOf(id.name)->lanes[id.hasFirstCalls];
}

bool QueueIsPaused(const char *queue)
{
    return QueueOf(queue)->isPaused;
}

static int64 BuffersUsed(void)
{
    return pgBufferUsage.shared_blks_hit + pgBufferUsage.shared_blks_read;
}

static void FindTrueHead(LaneId id, Lane *lane, TimestampTz now)
{
    static KeptQuery query = {
        .sql = "SELECT due_at FROM saga.outbox WHERE lane = $1 AND is_first_call = $3 AND due_at <= $2 AND "
               "(lane = '' OR " CLAIMABLE_AT("$2") ") ORDER BY due_at LIMIT 1"};
    /* Planning reads buffers too, so the first run proves nothing. */
    bool isMeasured = query.plan != NULL && SPI_plan_is_valid(query.plan);
    TimestampTz began = GetCurrentTimestamp();
    int64 before = BuffersUsed();
    QueryResult first = RUN(&query, TextValue(id.name), TimeValue(now), BoolValue(id.hasFirstCalls));
    TimestampTz ended = GetCurrentTimestamp();
    TimestampTz head = first.count == 1 ? DatumGetTimestampTz(ResultDatum(first, 0, 0)) : now;

    lane->buffers = isMeasured ? BuffersUsed() - before : 0;
    lane->head = lane->buffers <= CHEAP_BUFFERS ? DT_NOBEGIN : head - COMMIT_LAG;
    lane->lookAgainAt =
        isMeasured ? ended + Min(Max((ended - began) * REST_FACTOR, LEAST_REST), MOST_REST) : 0;
    ResultFree(first);
}

TimestampTz LaneHead(LaneId id, TimestampTz now)
{
    Lane *lane = LaneOf(id);

    if (GetCurrentTimestamp() >= lane->lookAgainAt || lane->head > now)
        FindTrueHead(id, lane, now);
    return lane->head;
}

int64 LaneBlindFor(LaneId id)
{
    const Lane *lane = LaneOf(id);

    return lane->head == DT_NOBEGIN ? PG_INT64_MAX : Max(lane->lookAgainAt - GetCurrentTimestamp(), 0);
}

void LaneIsClearUpTo(LaneId id, TimestampTz time)
{
    Lane *lane = LaneOf(id);

    if (lane->head != DT_NOBEGIN)
        lane->head = Max(lane->head, time - COMMIT_LAG);
}

bool LaneReconsider(LaneId id)
{
    Lane *lane = LaneOf(id);

    if (lane->head == DT_NOBEGIN || lane->buffers > AFFORDABLE_BUFFERS)
        return false;
    lane->head = DT_NOBEGIN;
    return true;
}
