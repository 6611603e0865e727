/* Sweeps some sagas, so that one that fails or is huge does not keep the others from being swept. */
#include "driver/sweep.h"

#include "miscadmin.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "engine/engine.h"

#define MEMORY_BUDGET ((Size)16 * 1024 * 1024)

/* Longer than deadlock_timeout's default, so that a deadlock is still named as one. */
#define LOOP_LOCK_TIMEOUT "2s"
#define SHORT_LOCK_TIMEOUT "10ms"

typedef struct Batch {
    Sweep *sweep;
    char **ids;
    int count;
    const ErrorData *error; /* to halt its one saga for */

    int tried; /* less than the count if memory ran short */
    int changed;
} Batch;

static bool IsLoop(const Sweep *sweep)
{
    return sweep->searchPath != NULL;
}

static void LimitLockWaits(const Sweep *sweep)
{
    if (IsLoop(sweep) && (sweep->hasTimedOutOnLock || LockTimeout == 0))
        set_config_option("lock_timeout", sweep->hasTimedOutOnLock ? SHORT_LOCK_TIMEOUT : LOOP_LOCK_TIMEOUT,
                          PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

void SweepNoteError(Sweep *sweep, const ErrorData *error)
{
    sweep->hasTimedOutOnLock |= error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE;
    LimitLockWaits(sweep);
}

bool IsPassingError(const ErrorData *error)
{
    int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

    return IsLostRace(error) || category == ERRCODE_INSUFFICIENT_RESOURCES ||
           category == ERRCODE_SYSTEM_ERROR || category == ERRCODE_CONNECTION_EXCEPTION ||
           error->sqlerrcode == ERRCODE_OBJECT_IN_USE ||
           (category == ERRCODE_OPERATOR_INTERVENTION && !IsCallersBusiness(error));
}

static bool FireDeferredChecks(void *argument)
{
    const Sweep *sweep = argument;
    Impersonation impersonation;

    ImpersonationBegin(&impersonation, GetUserId(), sweep->searchPath);
    SPI_execute("SET CONSTRAINTS ALL IMMEDIATE", false, 0);
    ImpersonationEnd(&impersonation);
    return false;
}

/* Otherwise one saga's deferred constraint would fail every commit of the loop. */
void SweepCheckDeferred(const Sweep *sweep)
{
    ErrorData *error = IsLoop(sweep) ? TryEverything(FireDeferredChecks, unconstify(Sweep *, sweep)) : NULL;

    if (error != NULL)
        ReThrowError(error);
}

static void NoteOutcome(Batch *batch, const Run *run)
{
    Sweep *sweep = batch->sweep;

    if (run->hasPostponedCall && sweep->callsUntil == 0) {
        MemoryContext previous = MemoryContextSwitchTo(sweep->context);

        sweep->postponed = lappend(sweep->postponed, pstrdup(run->id));
        MemoryContextSwitchTo(previous);
        return;
    }
    sweep->hasLeftWork |= run->hasPostponedCall && sweep->calls > 0;
    batch->changed += run->hasPostponedCall ? run->saga.version > run->storedVersion : run->needsWrite;
}

static bool SweepBatch(void *argument)
{
    Batch *batch = argument;
    Engine engine;
    Road road;

    /* Entered anew, so that each batch gives its memory back. */
    EngineEnter(&engine);
    LimitLockWaits(batch->sweep);
    RoadBegin(&road, batch->count, (CallOptions){.skipsLocked = true});
    for (int i = 0; i < batch->count; i++)
        road.runs[road.count++] = (Run){.id = batch->ids[i], .isMoving = true};
    LoadRuns(&road);
    DropUnloadedRuns(&road);

    int loaded = road.count;

    road.sweep = batch->sweep;
    road.memoryLimit = MemoryContextMemAllocated(CurrentMemoryContext, true) + MEMORY_BUDGET;
    road.now = EngineNow();
    RoadTravel(&road);
    StoreRuns(&road);
    if (road.count > 0)
        SweepCheckDeferred(batch->sweep);
    for (int i = 0; i < road.count; i++)
        NoteOutcome(batch, &road.runs[i]);
    while (batch->tried < batch->count &&
           (road.count == loaded || batch->ids[batch->tried] != road.runs[road.count].id))
        batch->tried++;
    EngineLeave(&engine);
    return true;
}

static bool HaltBatch(void *argument)
{
    Batch *batch = argument;

    batch->changed = HaltSaga(batch->sweep, batch->ids[0], batch->error);
    return true;
}

/* saga_sweep_loop has no caller to hand a lost race to. */
static void PassOnToCaller(const Sweep *sweep, ErrorData *error)
{
    if (IsCallersBusiness(error) && !(IsLoop(sweep) && IsLostRace(error)))
        ReThrowError(error);
}

/* A saga that is not halted stays due, so the next sweep tries again, and saga_health shows one that never
 * gets through. */
static int SetAside(Batch *batch, ErrorData *error)
{
    batch->error = error;
    if (!IsPassingError(error))
        error = TryEverything(HaltBatch, batch);
    if (error == NULL)
        return batch->changed;
    PassOnToCaller(batch->sweep, error);
    ereport(LOG, errcode(error->sqlerrcode),
            IsLostRace(error) ? errmsg("the sweep lost a race for saga \"%s\"", batch->ids[0])
                              : errmsg("the sweep will try saga \"%s\" again after an error with SQLSTATE %s",
                                       batch->ids[0], unpack_sql_state(error->sqlerrcode)),
            errhidestmt(true));
    return 0;
}

static int SweepAfterError(Batch *batch, ErrorData *error)
{
    int half = batch->count / 2;

    PassOnToCaller(batch->sweep, error);
    SweepNoteError(batch->sweep, error);
    if (half == 0)
        return SetAside(batch, error);

    int changed = SweepSagas(batch->sweep, batch->ids, half);

    return changed + SweepSagas(batch->sweep, batch->ids + half, batch->count - half);
}

int SweepSagas(Sweep *sweep, char **ids, int count)
{
    int changed = 0;

    for (int first = 0; first < count;) {
        Batch batch = {.sweep = sweep, .ids = ids + first, .count = count - first};
        int calls = sweep->calls;
        ErrorData *error = TryEverything(SweepBatch, &batch);

        if (error != NULL) {
            sweep->calls = calls;
            return changed + SweepAfterError(&batch, error);
        }
        changed += batch.changed;
        first += batch.tried;
    }
    return changed;
}
