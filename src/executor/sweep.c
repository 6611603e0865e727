/* Finds the timers, leases and holds that are due. */
#include "executor/sweep.h"

#include "lib/qunique.h"

#include "storage/queue_head.h"
#include "executor/overload.h"
#include "pg/engine.h"

#define CALLS_BUDGET USECS_PER_SEC

void SweepBegin(Sweep *sweep)
{
    *sweep = (Sweep){.context = sweep->context,
                     .searchPath = sweep->searchPath,
                     .hasTimedOutOnLock = sweep->hasTimedOutOnLock && sweep->hasLeftWork,
                     .dueBy = EngineNow(),
                     .position = DT_NOBEGIN};
}

static QueryResult FindDueSagas(const Sweep *sweep, int limit)
{
    static KeptQuery query = {
        .sql = "(SELECT saga_id, due_at FROM saga.outbox WHERE " IS_LEASE " AND due_at BETWEEN $4 AND $1 "
               "AND saga_id NOT IN (SELECT unnest($3)) ORDER BY due_at LIMIT $2) UNION ALL "
               "(SELECT saga_id, wake_at FROM saga.saga WHERE wake_at BETWEEN $5 AND $1 "
               "AND saga_id NOT IN (SELECT unnest($3)) ORDER BY wake_at LIMIT $2) ORDER BY 2 LIMIT $2"};
    char **tried = palloc(sizeof(char *) * list_length(sweep->tried));
    bool isFirst = sweep->position == DT_NOBEGIN;

    for (int i = 0; i < list_length(sweep->tried); i++)
        tried[i] = list_nth(sweep->tried, i);
    if (isFirst)
        LaneReconsider(LEASE_LANE);

    TimestampTz head = isFirst ? LaneHead(LEASE_LANE, sweep->dueBy) : sweep->position;
    QueryResult due =
        RUN(&query, TimeValue(sweep->dueBy), BigintValue(limit),
            TextArrayValue(tried, list_length(sweep->tried)), TimeValue(head), TimeValue(sweep->position));

    if (isFirst)
        LaneIsClearUpTo(LEASE_LANE,
                        due.count == 0 ? sweep->dueBy : DatumGetTimestampTz(ResultDatum(due, 0, 1)));
    return due;
}

/* A saga that is passed over stays due, and must not be found again. */
static void MovePast(Sweep *sweep, QueryResult due)
{
    TimestampTz last = DatumGetTimestampTz(ResultDatum(due, due.count - 1, 1));
    MemoryContext previous = MemoryContextSwitchTo(sweep->context);

    if (last != sweep->position) {
        list_free_deep(sweep->tried);
        sweep->tried = NIL;
        sweep->position = last;
    }
    for (uint64 row = 0; row < due.count; row++) {
        if (DatumGetTimestampTz(ResultDatum(due, row, 1)) == last)
            sweep->tried = lappend(sweep->tried, ResultText(due, row, 0));
    }
    MemoryContextSwitchTo(previous);
}

static int SweepInIdOrder(Sweep *sweep, char **ids, int count)
{
    qsort(ids, count, sizeof(char *), pg_qsort_strcmp);
    return SweepSagas(sweep, ids, (int)qunique(ids, count, sizeof(char *), pg_qsort_strcmp));
}

int SweepTimers(Sweep *sweep, int limit)
{
    int changed = -1;
    Engine engine;

    EngineEnter(&engine);

    QueryResult due = FindDueSagas(sweep, limit);
    char **ids = palloc(sizeof(char *) * due.count);

    for (uint64 row = 0; row < due.count; row++)
        ids[row] = ResultText(due, row, 0);
    if (due.count > 0) {
        MovePast(sweep, due);
        changed = SweepInIdOrder(sweep, ids, (int)due.count);
    }
    EngineLeave(&engine);
    return changed;
}

void SweepBeginCalls(Sweep *sweep, int64 micros)
{
    sweep->callsUntil = GetCurrentTimestamp() + Max(micros, CALLS_BUDGET);
}

int SweepCalls(Sweep *sweep, int first, int count)
{
    Engine engine;

    EngineEnter(&engine);

    char **ids = palloc(sizeof(char *) * count);

    for (int i = 0; i < count; i++)
        ids[i] = list_nth(sweep->postponed, first + i);

    int changed = SweepInIdOrder(sweep, ids, count);

    EngineLeave(&engine);
    return changed;
}

/* Returns whether it was time to. */
static bool NoteSweep(void)
{
    static KeptQuery query = {
        .sql = "WITH noted AS (UPDATE saga.last_sweep SET swept_at = $1 WHERE is_only_row = ("
               "SELECT is_only_row FROM saga.last_sweep "
               "WHERE swept_at NOT BETWEEN $1 - interval '5 seconds' AND $1 + interval '5 seconds' "
               "FOR NO KEY UPDATE SKIP LOCKED) RETURNING 1), "
               "first AS (INSERT INTO saga.last_sweep SELECT true, $1 WHERE NOT EXISTS (SELECT FROM "
               "saga.last_sweep) "
               "AND pg_try_advisory_xact_lock(hashtext('saga.last_sweep')) ON CONFLICT DO NOTHING) "
               "TABLE noted"};

    return RUN(&query, TimeValue(EngineNow())).count > 0;
}

int SweepHolds(int limit)
{
    PendingStock stock = {0};
    Engine engine;

    EngineEnter(&engine);

    int expired = ExpireHolds(&stock, limit);

    StockWrite(&stock);
    if (NoteSweep())
        ForgetOldLoad(EngineNow());
    EngineLeave(&engine);
    return expired;
}

/* A saga that is locked, or woke with nothing to do, does not count towards max_count. */
PG_FUNCTION_INFO_V1(saga_sweep);
Datum saga_sweep(PG_FUNCTION_ARGS)
{
    int limit = CountArgument(fcinfo, 0, "max_count");
    Sweep sweep = {.context = CurrentMemoryContext};
    int changed = 0;

    RefuseInsideStepFunction("saga_sweep");
    SweepBegin(&sweep);
    while (changed + list_length(sweep.postponed) < limit) {
        int more = SweepTimers(&sweep, limit - changed - list_length(sweep.postponed));

        if (more < 0)
            break;
        changed += more;
    }
    SweepBeginCalls(&sweep, 0);
    if (sweep.postponed != NIL)
        changed += SweepCalls(&sweep, 0, list_length(sweep.postponed));
    /* After the sagas, which may wait for stock. */
    PG_RETURN_INT32(changed + SweepHolds(limit - changed));
}
