#include "executor/await.h"

#include "access/twophase.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "utils/memutils.h"

#include "executor/wake.h"
#include "pg/json.h"
#include "pg/problem.h"
#include "storage/progress.h"

/* A standby's replay wakes nobody, and neither does COMMIT PREPARED. */
static int64 LongestSleep(void)
{
    if (RecoveryInProgress())
        return USECS_PER_SEC / 40;
    return max_prepared_xacts > 0 ? USECS_PER_SEC : 5 * USECS_PER_SEC;
}

static void RefuseFutileWait(const char *sagaId)
{
    if (IsolationUsesXactSnapshot())
        ereport(
            ERROR, errcode(ERRCODE_INVALID_TRANSACTION_STATE),
            errmsg("saga_await() cannot wait in a REPEATABLE READ or SERIALIZABLE transaction"),
            errdetail("Such a transaction would never see saga \"%s\" change.", sagaId),
            errhint("Call it in a transaction of its own, begun with BEGIN ISOLATION LEVEL READ COMMITTED."));
    if (TransactionIdIsValid(GetTopTransactionIdIfAny()) && TransactionHoldsSagaRows())
        ereport(ERROR, errcode(ERRCODE_INVALID_TRANSACTION_STATE),
                errmsg("saga_await() cannot wait in a transaction that has changed or locked sagas, stock or "
                       "attached rows"),
                errdetail("Saga \"%s\" may be unable to move until this transaction ends.", sagaId),
                errhint("Commit first, then call saga_await()."));
}

static bool HasNews(Jsonb *explanation)
{
    const char *phase = JsonString(JsonField(JsonRoot(explanation), "phase"));

    return strcmp(phase, "processing") != 0 && strcmp(phase, "checking") != 0;
}

typedef struct Waiter {
    const Await *await;
    int64 statesSince;
    char rootId[MAX_ID_BYTES + 1]; /* once that is watched too */
    int64 seenVersion;
    Jsonb *explanation;
    MemoryContext scratch; /* holds the latest look's explanation */
} Waiter;

/* Returns whether the wait is over. */
static bool Look(Waiter *waiter)
{
    const Await *await = waiter->await;
    Progress progress = FindProgress(await->sagaId);

    /* A child's change gives its parent no new version. */
    if (progress.version == waiter->seenVersion && progress.rootId == NULL)
        return false;
    waiter->seenVersion = progress.version;
    if (progress.rootId != NULL && waiter->rootId[0] == '\0') {
        strlcpy(waiter->rootId, progress.rootId, sizeof(waiter->rootId));
        WatchSaga(waiter->rootId);
    }
    MemoryContextReset(waiter->scratch);

    /* Before the explanation, so that it is never older than the state that ended the wait. */
    bool hasReached =
        await->states != NIL && HasReachedState(await->sagaId, await->states, waiter->statesSince);

    waiter->explanation = ReadExplanation(await->sagaId, await->locale);
    return hasReached || HasNews(waiter->explanation);
}

Jsonb *AwaitSaga(const Await *await)
{
    /* Not EngineNow(): a caller's patience is real time. */
    TimestampTz end = GetCurrentTimestamp() + await->maxWait;
    Waiter waiter = {.await = await,
                     .seenVersion = -1,
                     .scratch =
                         AllocSetContextCreate(CurrentMemoryContext, "saga_ext await", ALLOCSET_SMALL_SIZES)};

    /* Before the first look, so that no commit falls between the two. */
    WatchSaga(await->sagaId);
    if (await->states != NIL)
        waiter.statesSince = FindLatestRenewal(await->sagaId);

    MemoryContext previous = MemoryContextSwitchTo(waiter.scratch);
    bool isOver = Look(&waiter) || await->maxWait == 0;

    if (!isOver)
        RefuseFutileWait(await->sagaId);
    while (!isOver) {
        int64 left = end - GetCurrentTimestamp();

        SleepFor(Max(Min(left, LongestSleep()), 0));
        isOver = Look(&waiter) || GetCurrentTimestamp() >= end;
    }
    MemoryContextSwitchTo(previous);
    UnwatchSaga(await->sagaId);
    if (waiter.rootId[0] != '\0')
        UnwatchSaga(waiter.rootId);
    return waiter.explanation;
}
