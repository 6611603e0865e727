/* saga_sweep_loop: one sweep after another, each in many short transactions. */
#include "postgres.h"

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "executor/sweep.h"
#include "executor/wake.h"
#include "pg/errors.h"

#define SAGAS_A_COMMIT 100
#define PERIOD USECS_PER_SEC
/* For how long past run_for a sweep that is under way may go on. */
#define OVERRUN (10 * USECS_PER_SEC)

typedef struct Loop {
    Sweep sweep;
    MemoryContext scratch;
    TimestampTz end;
    int first; /* of the postponed sagas that are next */
    int count;
    int changed; /* by the latest transaction; -1 if it found nothing, or failed */
} Loop;

static bool FireTimers(void *argument)
{
    Loop *loop = argument;

    loop->changed = SweepTimers(&loop->sweep, SAGAS_A_COMMIT, SAGAS_A_COMMIT);
    /* After the sagas, which may wait for stock. */
    loop->sweep.hasLeftWork |= SweepHolds(SAGAS_A_COMMIT) == SAGAS_A_COMMIT;
    return true;
}

static bool CallFunctions(void *argument)
{
    Loop *loop = argument;

    loop->changed = SweepCalls(&loop->sweep, loop->first, loop->count);
    return true;
}

/* A passing error is no reason to stop until pg_cron's next minute. */
static void InTransaction(Loop *loop, bool (*work)(void *))
{
    MemoryContextSwitchTo(loop->scratch);
    PushActiveSnapshot(GetTransactionSnapshot());

    ErrorData *error = TryEverything(work, loop);

    PopActiveSnapshot();
    if (error != NULL && !IsPassingError(error))
        ReThrowError(error);
    if (error != NULL)
        loop->changed = -1;
    SPI_commit();
    MemoryContextReset(loop->scratch);
}

/* Returns how many sagas it changed. */
static int64 FireAllTimers(Loop *loop)
{
    int64 changed = 0;

    do {
        InTransaction(loop, FireTimers);
        changed += Max(loop->changed, 0);
    } while (loop->changed >= 0 && GetCurrentTimestamp() < loop->end + OVERRUN);
    return changed;
}

/* Batches grow only while calls are quick, since a slow one keeps its whole batch locked. */
static void CallFunctionsInTime(Loop *loop)
{
    Sweep *sweep = &loop->sweep;

    loop->first = loop->count = 0;
    while (loop->first < list_length(sweep->postponed)) {
        if (loop->first > 0 && GetCurrentTimestamp() >= sweep->callsUntil) {
            sweep->hasLeftWork |= sweep->calls > 0;
            return;
        }
        loop->count =
            Min(Min(2 * loop->count + 1, SAGAS_A_COMMIT), list_length(sweep->postponed) - loop->first);
        InTransaction(loop, CallFunctions);
        loop->first += loop->count;
    }
}

/* Returns when to begin the next. */
static TimestampTz SweepOnce(Loop *loop)
{
    TimestampTz began = GetCurrentTimestamp();

    MemoryContextReset(loop->sweep.context);
    SweepBegin(&loop->sweep);

    int64 changed = FireAllTimers(loop);
    int64 took = GetCurrentTimestamp() - began;

    /* Every sweep finds the postponed sagas anew, so calls get at least as much time as that took. */
    loop->sweep.callsUntil = GetCurrentTimestamp() + Max(took, CALLS_BUDGET);
    CallFunctionsInTime(loop);
    if (loop->sweep.hasLeftWork)
        return began;
    /* Passing over a great many locked sagas must not take all of a core. */
    return began + Max(PERIOD, changed == 0 ? 2 * took : 0);
}

static MemoryContext NewContext(void)
{
    return AllocSetContextCreate(CurrentMemoryContext, "saga_ext sweep", ALLOCSET_SMALL_SIZES);
}

void SweepFor(int64 micros)
{
    TimestampTz end = GetCurrentTimestamp() + micros;

    SPI_connect_ext(SPI_OPT_NONATOMIC);

    Loop loop = {.sweep = {.context = NewContext(),
                           .searchPath = pstrdup(namespace_search_path),
                           .endsTransaction = true},
                 .scratch = NewContext(),
                 .end = end};

    do {
        TimestampTz next = SweepOnce(&loop);

        for (int64 left; (left = Min(next, end) - GetCurrentTimestamp()) > 0;)
            SleepFor(left);
    } while (GetCurrentTimestamp() < end);
    SPI_finish();
}
