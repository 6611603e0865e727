/* saga_sweep and saga_sweep_loop: timers, leases and holds that are due. */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "lib/qunique.h"
#include "miscadmin.h"
#include "nodes/parsenodes.h"
#include "pgstat.h"
#include "storage/latch.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "attach/attach.h"
#include "driver/lanes.h"
#include "driver/road.h"
#include "engine/engine.h"

#define LOOP_BATCH 100
#define LOOP_PERIOD USECS_PER_SEC
/* Longer than deadlock_timeout's default, so that a deadlock is still named as one. */
#define LOOP_LOCK_TIMEOUT "2s"
#define SHORT_LOCK_TIMEOUT "10ms"

/* saga_sweep_loop has no caller to hand an error to, so it must get past each one by itself. */
typedef struct Loop {
    char *searchPath; /* the one under which it commits */
    bool mayHaveMore;
} Loop;

/* Sagas to sweep, in id order. */
typedef struct Batch {
    char **ids;
    int count;
    Loop *loop; /* or NULL */
    int handled;
} Batch;

static void SetLockTimeout(const char *timeout)
{
    set_config_option("lock_timeout", timeout, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

/* Many sagas may want the same lock, and nothing commits until the pass ends. */
void SweepNoteError(const ErrorData *error)
{
    if (error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE)
        SetLockTimeout(SHORT_LOCK_TIMEOUT);
}

/* It waits for no saga and no business row: whoever has one locked delays only that saga. */
static void LockFreeSagas(Road *road, const Batch *batch)
{
    static KeptQuery query = {
        .sql = "SELECT r.n, s.definition_id FROM %s AS r (n, id), LATERAL (SELECT definition_id "
               "FROM saga.saga WHERE saga_id = r.id FOR NO KEY UPDATE SKIP LOCKED) s"};
    Rows ids = {0};

    for (int i = 0; i < batch->count; i++)
        ADD_ROW(&ids, IntValue(i), TextValue(batch->ids[i]));

    QueryResult locked = QueryRunRows(&query, &ids);
    AttachedSaga *sagas = palloc(sizeof(AttachedSaga) * locked.count);

    for (uint64 row = 0; row < locked.count; row++)
        sagas[row] =
            (AttachedSaga){.sagaId = batch->ids[DatumGetInt32(ResultDatum(locked, row, 0))],
                           .definition = DefinitionById(DatumGetInt32(ResultDatum(locked, row, 1)))->name};
    if (locked.count > 0 && AttachExists(NULL))
        AttachLockRows(sagas, (int)locked.count, true);
    for (uint64 row = 0; row < locked.count; row++) {
        if (!sagas[row].isBusy)
            road->runs[road->count++] = (Run){.id = sagas[row].sagaId, .isMoving = true};
    }
}

static bool FireDeferredChecks(void *argument)
{
    const Loop *loop = argument;
    Impersonation impersonation;

    ImpersonationBegin(&impersonation, GetUserId(), loop->searchPath);
    SPI_execute("SET CONSTRAINTS ALL IMMEDIATE", false, 0);
    ImpersonationEnd(&impersonation);
    return false;
}

static bool SweepBatch(void *argument)
{
    Batch *batch = argument;
    Road road;
    int handled = 0;

    RoadBegin(&road, batch->count);
    road.isSweep = true;
    road.isLoop = batch->loop != NULL;
    LockFreeSagas(&road, batch);
    LoadRuns(&road);
    road.now = EngineNow();
    RoadTravel(&road);
    StoreRuns(&road);
    for (int i = 0; i < road.count; i++)
        handled += road.runs[i].needsWrite;

    /* Otherwise one saga's deferred constraint would fail every commit of the loop. */
    if (batch->loop != NULL && handled > 0) {
        ErrorData *error = TryEverything(FireDeferredChecks, batch->loop);

        if (error != NULL)
            ReThrowError(error);
    }
    batch->handled = handled;
    return true;
}

/*
 * Takes a saga out of the sweep's way and shows it to a person. This is plain
 * SQL because what failed may be reading the saga's state, or writing its
 * business row. Its leases stay, since the machine may not have noted them yet.
 */
static int Halt(const char *id, const ErrorData *error)
{
    static KeptQuery query = {
        .sql = "WITH halted AS (UPDATE saga.saga SET halted = true, status = 'NEEDS_REVIEW', "
               "state = 'NEEDS_REVIEW', version = version + 1, updated_at = $2, wake_at = 'infinity' "
               "WHERE saga_id = (SELECT saga_id FROM saga.saga WHERE saga_id = $1 AND finished_at IS NULL "
               "AND NOT halted FOR NO KEY UPDATE SKIP LOCKED) RETURNING *), "
               "entry AS (INSERT INTO saga.history (ordinal, saga_id, version, occurred_at, was_lookup, "
               "event, status, state, reason, owner, actor, step_changes, data) "
               "SELECT ordinal, saga_id, version, $2, false, 'halted', status, state, reason, owner, "
               "$3, '', $4 FROM halted) "
               "INSERT INTO saga.review_case (saga_id, command, kind, opened_version, opened_at) "
               "SELECT saga_id, '" WHOLE_SAGA "', 'error', version, $2 FROM halted"};
    static KeptQuery withdraw = {.sql =
                                     "DELETE FROM saga.outbox WHERE " ROWS_OF_SAGA " AND claimed_at IS NULL"};
    static KeptQuery park = {.sql = "UPDATE saga.outbox SET lane = NULL WHERE " ROWS_OF_SAGA};

    if (RUN(&query, TextValue(id), TimeValue(EngineNow()), TextValue(GetUserNameFromId(GetUserId(), false)),
            JsonbDatumValue(BodyOfError(error)))
            .count == 0)
        return 0;
    RUN(&withdraw, TextValue(id));
    RUN(&park, TextValue(id));
    ereport(WARNING, errcode(error->sqlerrcode),
            errmsg("the sweep could not process saga \"%s\", and opened a case", id),
            errhint("The view saga_data has the error. Mend its cause, then resolve command \"" WHOLE_SAGA
                    "\" with \"retry\"."));
    return 1;
}

/* It stays due, so the next pass tries again, and saga_health shows one that never wins. */
static int PassOver(const char *id, const ErrorData *error)
{
    ereport(LOG, errcode(error->sqlerrcode), errmsg("the sweep lost a race for saga \"%s\"", id),
            errhidestmt(true));
    return 0;
}

/* One saga that fails must not keep the others from being swept. */
static int SweepSagas(char **ids, int count, Loop *loop)
{
    Batch batch = {.ids = ids, .count = count, .loop = loop};
    ErrorData *error = TryEverything(SweepBatch, &batch);

    if (error == NULL)
        return batch.handled;
    if (IsCallersBusiness(error) && (loop == NULL || !IsLostRace(error)))
        ReThrowError(error);
    SweepNoteError(error);
    if (count == 1)
        return IsLostRace(error) ? PassOver(ids[0], error) : Halt(ids[0], error);

    int handled = SweepSagas(ids, count / 2, loop);

    return handled + SweepSagas(ids + count / 2, count - count / 2, loop);
}

/* Returns how many it found. Those already tried are busy elsewhere. */
static int FindDueSagas(char **ids, int tried, int limit)
{
    static KeptQuery query = {
        .sql = "(SELECT saga_id, due_at FROM saga.outbox WHERE lane = '' AND due_at BETWEEN $4 AND $1 "
               "AND saga_id NOT IN (SELECT unnest($3)) ORDER BY due_at LIMIT $2) UNION ALL "
               "(SELECT saga_id, wake_at FROM saga.saga WHERE wake_at <= $1 "
               "AND saga_id NOT IN (SELECT unnest($3)) ORDER BY wake_at LIMIT $2) ORDER BY 2 LIMIT $2"};
    TimestampTz now = EngineNow();

    LaneReconsider(LEASE_LANE);

    QueryResult due = RUN(&query, TimeValue(now), BigintValue(limit), TextArrayValue(ids, tried),
                          TimeValue(LaneHead(LEASE_LANE, now)));

    if (tried == 0)
        LaneIsClearUpTo(LEASE_LANE, due.count == 0 ? now : DatumGetTimestampTz(ResultDatum(due, 0, 1)));
    for (uint64 row = 0; row < due.count; row++)
        ids[tried + row] = ResultText(due, row, 0);
    qsort(ids + tried, due.count, sizeof(char *), pg_qsort_strcmp);
    return (int)qunique(ids + tried, due.count, sizeof(char *), pg_qsort_strcmp);
}

static void NoteSweep(void)
{
    static KeptQuery query = {
        .sql =
            "WITH noted AS (UPDATE saga.last_sweep SET swept_at = $1 WHERE is_only_row = (SELECT is_only_row "
            "FROM saga.last_sweep WHERE swept_at NOT BETWEEN $1 - interval '5 seconds' AND $1 + interval '5 "
            "seconds' "
            "FOR NO KEY UPDATE SKIP LOCKED)) "
            "INSERT INTO saga.last_sweep SELECT true, $1 WHERE NOT EXISTS (SELECT FROM saga.last_sweep) "
            "AND pg_try_advisory_xact_lock(hashtext('saga.last_sweep')) ON CONFLICT DO NOTHING"};

    RUN(&query, TimeValue(EngineNow()));
}

/* A saga that was busy, or woke with nothing to do, does not count; so many may be looked at in one call. */
#define MAX_PASSED_OVER 1000

static int Sweep(int limit, Loop *loop)
{
    Stockroom stock = {0};
    int handled = 0;
    int tried = 0;
    int found = 1;
    Engine engine;

    RefuseInsideStepFunction("saga_sweep");
    EngineEnter(&engine);

    char **ids = palloc(sizeof(char *) * (2 * limit + MAX_PASSED_OVER));

    while (found > 0 && handled < limit && tried - handled < MAX_PASSED_OVER) {
        found = FindDueSagas(ids, tried, limit - handled);
        if (found > 0)
            handled += SweepSagas(ids + tried, found, loop);
        tried += found;
    }
    /* After the sagas, which may wait for stock. */
    handled += ExpireHolds(&stock, limit - handled);
    StockWrite(&stock);
    NoteSweep();
    EngineLeave(&engine);

    if (loop != NULL)
        loop->mayHaveMore = handled == limit || found > 0;
    return handled;
}

PG_FUNCTION_INFO_V1(saga_sweep);
Datum saga_sweep(PG_FUNCTION_ARGS)
{
    PG_RETURN_INT32(Sweep(CountArgument(fcinfo, 0, "max_count"), NULL));
}

static bool SweepOnce(void *argument)
{
    int settingsLevel = NewGUCNestLevel();

    if (LockTimeout == 0)
        SetLockTimeout(LOOP_LOCK_TIMEOUT);
    Sweep(LOOP_BATCH, argument);
    AtEOXact_GUC(true, settingsLevel);
    return true;
}

/* Returns whether to sweep again at once. A lost race is no reason to stop until pg_cron's next minute. */
static bool SweepDespiteRaces(void)
{
    Loop loop = {.searchPath = pstrdup(namespace_search_path)};

    PushActiveSnapshot(GetTransactionSnapshot());

    ErrorData *error = TryEverything(SweepOnce, &loop);

    PopActiveSnapshot();
    if (error != NULL && !IsLostRace(error))
        ReThrowError(error);
    return loop.mayHaveMore;
}

static void SleepUntil(TimestampTz time)
{
    long left;

    while ((left = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), time)) > 0) {
        (void)WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, left, PG_WAIT_EXTENSION);
        ResetLatch(MyLatch);
        CHECK_FOR_INTERRUPTS();
    }
}

PG_FUNCTION_INFO_V1(saga_sweep_loop);
Datum saga_sweep_loop(PG_FUNCTION_ARGS)
{
    TimestampTz end = GetCurrentTimestamp() + DurationArgument(fcinfo, 0, "run_for", 0);

    if (fcinfo->context == NULL || !IsA(fcinfo->context, CallContext) ||
        ((CallContext *)fcinfo->context)->atomic)
        ereport(ERROR, errcode(ERRCODE_INVALID_TRANSACTION_TERMINATION),
                errmsg("saga_sweep_loop() cannot run inside a transaction block"),
                errhint("Send the CALL as a statement of its own, or use saga_sweep()."));

    SPI_connect_ext(SPI_OPT_NONATOMIC);

    MemoryContext pass = AllocSetContextCreate(CurrentMemoryContext, "saga_ext sweep", ALLOCSET_SMALL_SIZES);

    do {
        TimestampTz began = GetCurrentTimestamp();

        MemoryContextSwitchTo(pass);

        bool mayHaveMore = SweepDespiteRaces();

        SPI_commit();
        MemoryContextReset(pass);
        if (!mayHaveMore)
            SleepUntil(Min(began + LOOP_PERIOD, end));
    } while (GetCurrentTimestamp() < end);

    SPI_finish();
    PG_RETURN_VOID();
}
