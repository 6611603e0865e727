/* Sweeps some sagas, so that one that fails or is huge does not keep the others from being swept. */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "executor/sweep.h"
#include "pg/engine.h"
#include "pg/errors.h"

#define MEMORY_BUDGET ((Size)16 * 1024 * 1024)

/* Longer than deadlock_timeout's default, so that a deadlock is still named as one. */
#define LOOP_LOCK_TIMEOUT "2s"
#define SHORT_LOCK_TIMEOUT "10ms"

typedef struct Attempt {
    Sweep *sweep;
    char **ids;
    int count;
    const ErrorData *error; /* to halt its one saga for */

    int tried; /* less than the count if memory ran short, and 0 if there was no room for all */
    int changed;
} Attempt;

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
        RaiseWithoutRow(error, error->table_name, false);
}

static void NoteOutcome(Attempt *attempt, const LockedSaga *locked)
{
    Sweep *sweep = attempt->sweep;

    if (locked->hasPostponedCall && sweep->callsUntil == 0) {
        MemoryContext previous = MemoryContextSwitchTo(sweep->context);

        sweep->postponed = lappend(sweep->postponed, pstrdup(locked->row.id));
        MemoryContextSwitchTo(previous);
        sweep->room--;
        return;
    }
    sweep->hasLeftWork |= locked->hasPostponedCall && sweep->calls > 0;
    attempt->changed +=
        locked->hasPostponedCall ? locked->saga.version > locked->loadedVersion : locked->needsWrite;
}

static bool SweepAttempt(void *argument)
{
    Attempt *attempt = argument;
    Batch batch;

    /* Entered anew, so that each batch gives its memory back. */
    Engine engine = EngineEnter();
    LimitLockWaits(attempt->sweep);
    BatchBegin(&batch, attempt->count,
               (CallOptions){.skipsLocked = true, .endsTransaction = attempt->sweep->endsTransaction});
    for (int i = 0; i < attempt->count; i++)
        batch.sagas[batch.count++] = (LockedSaga){.row.id = attempt->ids[i], .isMoving = true};
    LoadSagas(&batch);

    int loaded = batch.count;

    /* Rolled back, so that it keeps no lock on sagas that it will not get to. */
    if (loaded > attempt->sweep->room) {
        EngineLeave(&engine);
        return false;
    }
    attempt->sweep->hasOneSaga = attempt->count == 1;
    batch.sweep = attempt->sweep;
    batch.memoryLimit = MemoryContextMemAllocated(CurrentMemoryContext, true) + MEMORY_BUDGET;
    batch.now = EngineNow();
    RunBatch(&batch);
    StoreBatch(&batch);
    if (batch.count > 0)
        SweepCheckDeferred(attempt->sweep);
    for (int i = 0; i < batch.count; i++)
        NoteOutcome(attempt, &batch.sagas[i]);
    while (attempt->tried < attempt->count &&
           (batch.count == loaded || attempt->ids[attempt->tried] != batch.sagas[batch.count].row.id))
        attempt->tried++;
    EngineLeave(&engine);
    return true;
}

static bool HaltAttempt(void *argument)
{
    Attempt *attempt = argument;

    attempt->changed = HaltSaga(attempt->sweep, attempt->ids[0], attempt->error);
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
static int SetAside(Attempt *attempt, ErrorData *error)
{
    attempt->error = error;
    if (!IsPassingError(error))
        error = TryEverything(HaltAttempt, attempt);
    if (error == NULL) {
        attempt->sweep->room -= attempt->changed;
        return attempt->changed;
    }
    PassOnToCaller(attempt->sweep, error);
    ereport(LOG, errcode(error->sqlerrcode),
            IsLostRace(error) ? errmsg("the sweep lost a race for saga \"%s\"", attempt->ids[0])
                              : errmsg("the sweep will try saga \"%s\" again after an error with SQLSTATE %s",
                                       attempt->ids[0], unpack_sql_state(error->sqlerrcode)),
            errhidestmt(true));
    return 0;
}

static int SweepInParts(const Attempt *attempt, int size)
{
    int changed = 0;

    for (int first = 0; first < attempt->count; first += size)
        changed += SweepSagas(attempt->sweep, attempt->ids + first, Min(size, attempt->count - first));
    return changed;
}

static int SweepAfterError(Attempt *attempt, ErrorData *error)
{
    PassOnToCaller(attempt->sweep, error);
    SweepNoteError(attempt->sweep, error);
    if (attempt->count == 1)
        return SetAside(attempt, error);
    /* Halving would wait for a slow row again and again. */
    return SweepInParts(attempt, error->sqlerrcode == ERRCODE_QUERY_CANCELED ? 1 : (attempt->count + 1) / 2);
}

int SweepSagas(Sweep *sweep, char **ids, int count)
{
    int changed = 0;

    for (int first = 0; first < count && sweep->room > 0 && !SweepIsOutOfTime();) {
        Attempt attempt = {.sweep = sweep, .ids = ids + first, .count = count - first};
        int calls = sweep->calls;
        ErrorData *error = TryEverything(SweepAttempt, &attempt);

        if (error != NULL) {
            sweep->calls = calls;
            return changed + SweepAfterError(&attempt, error);
        }
        if (attempt.tried == 0)
            return changed + SweepInParts(&attempt, (attempt.count + 1) / 2);
        changed += attempt.changed;
        sweep->room -= attempt.changed;
        first += attempt.tried;
    }
    return changed;
}
