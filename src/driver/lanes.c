#include "driver/lanes.h"

#include "executor/instrument.h"
#include "utils/hsearch.h"

#include "engine/catalog.h"
#include "engine/problem.h"
#include "engine/query.h"

/* Costs are counted in buffers, so that a busy machine behaves like an idle one. */
#define CHEAP_BUFFERS 24
#define AFFORDABLE_BUFFERS 500

/* A command is due as of its transaction's clock, and appears only at the commit. */
#define COMMIT_LAG (INT64CONST(50) * 1000)

/* Looking for the true head gets at most a thirtieth of the time, within these bounds. */
#define REST_FACTOR 30
#define LEAST_REST (INT64CONST(200) * 1000)
#define MOST_REST (10 * USECS_PER_SEC)

#define MAX_LANES 10000

typedef struct Lane {
    char name[MAX_ID_BYTES + 1];
    bool isPaused;
    TimestampTz head;        /* DT_NOBEGIN while scans from the start are cheap */
    TimestampTz lookAgainAt; /* by the real clock */
    int64 buffers;
} Lane;

static HTAB *Lanes;
static uint64 Epoch;

static Lane *LaneOf(const char *name)
{
    static KeptQuery paused = {.sql = "SELECT FROM saga.paused_queue WHERE queue = $1", .readsLatest = true};

    if (Epoch != CatalogEpoch()) {
        HASHCTL options = {.keysize = MAX_ID_BYTES + 1, .entrysize = sizeof(Lane), .hcxt = CatalogContext()};

        Lanes = hash_create("saga_ext lanes", 8, &options, HASH_ELEM | HASH_STRINGS | HASH_CONTEXT);
        Epoch = CatalogEpoch();
    }

    Lane *lane = hash_search(Lanes, name, HASH_FIND, NULL);

    if (lane == NULL) {
        bool isPaused = RUN(&paused, TextValue(name)).count > 0;

        lane = hash_search(Lanes, name, HASH_ENTER, NULL);
        lane->isPaused = isPaused;
        lane->head = DT_NOBEGIN;
        lane->lookAgainAt = 0;
        lane->buffers = 0;
        if (hash_get_num_entries(Lanes) > MAX_LANES)
            CatalogForget();
    }
    return lane;
}

bool QueueIsPaused(const char *queue)
{
    return LaneOf(queue)->isPaused;
}

static int64 BuffersUsed(void)
{
    return pgBufferUsage.shared_blks_hit + pgBufferUsage.shared_blks_read;
}

static void FindTrueHead(Lane *lane, TimestampTz now)
{
    static KeptQuery query = {
        .sql =
            "SELECT due_at FROM saga.outbox WHERE lane = $1 AND due_at <= $2 AND (lane = '' OR " CLAIMABLE_AT(
                "$2") ") ORDER BY due_at LIMIT 1"};
    /* Planning reads buffers too, so the first run proves nothing. */
    bool isMeasured = query.plan != NULL && SPI_plan_is_valid(query.plan);
    TimestampTz began = GetCurrentTimestamp();
    int64 before = BuffersUsed();
    QueryResult first = RUN(&query, TextValue(lane->name), TimeValue(now));
    TimestampTz ended = GetCurrentTimestamp();
    TimestampTz head = first.count == 1 ? DatumGetTimestampTz(ResultDatum(first, 0, 0)) : now;

    lane->buffers = isMeasured ? BuffersUsed() - before : 0;
    lane->head = lane->buffers <= CHEAP_BUFFERS ? DT_NOBEGIN : head - COMMIT_LAG;
    lane->lookAgainAt =
        isMeasured ? ended + Min(Max((ended - began) * REST_FACTOR, LEAST_REST), MOST_REST) : 0;
    ResultFree(first);
}

TimestampTz LaneHead(const char *name, TimestampTz now)
{
    Lane *lane = LaneOf(name);

    if (GetCurrentTimestamp() >= lane->lookAgainAt || lane->head > now)
        FindTrueHead(lane, now);
    return lane->head;
}

int64 LaneBlindFor(const char *name)
{
    const Lane *lane = LaneOf(name);

    return lane->head == DT_NOBEGIN ? PG_INT64_MAX : Max(lane->lookAgainAt - GetCurrentTimestamp(), 0);
}

void LaneIsClearUpTo(const char *name, TimestampTz time)
{
    Lane *lane = LaneOf(name);

    if (lane->head != DT_NOBEGIN)
        lane->head = Max(lane->head, time - COMMIT_LAG);
}

bool LaneReconsider(const char *name)
{
    Lane *lane = LaneOf(name);

    if (lane->head == DT_NOBEGIN || lane->buffers > AFFORDABLE_BUFFERS)
        return false;
    lane->head = DT_NOBEGIN;
    return true;
}
