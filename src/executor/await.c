#include "executor/await.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "utils/memutils.h"

#include "executor/wake.h"
#include "pg/json.h"
#include "pg/problem.h"
#include "storage/progress.h"

/* COMMIT PREPARED wakes nobody, and neither does a standby's replay. */
#define LOOK_EVERY USECS_PER_SEC
#define LOOK_EVERY_ON_STANDBY (25 * INT64CONST(1000))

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
    int64 seenVersion;
    char rootId[MAX_ID_BYTES + 1]; /* once that is watched too */
} Waiter;

/* Returns NULL while the wait goes on. */
static Jsonb *Look(Waiter *waiter, bool isLast)
{
    const Await *await = waiter->await;
    Progress progress = FindProgress(await->sagaId);

    /* A child's change gives its parent no new version. */
    if (!isLast && progress.version == waiter->seenVersion && progress.rootId == NULL)
        return NULL;
    waiter->seenVersion = progress.version;
    if (progress.rootId != NULL && waiter->rootId[0] == '\0') {
        strlcpy(waiter->rootId, progress.rootId, sizeof(waiter->rootId));
        WatchSaga(waiter->rootId);
    }

    /* Before the explanation, so that it is never older than the state that ended the wait. */
    bool hasReached =
        await->states != NIL && HasReachedState(await->sagaId, await->states, waiter->statesSince);
    Jsonb *explanation = ReadExplanation(await->sagaId, await->locale);

    return isLast || hasReached || HasNews(explanation) ? explanation : NULL;
}

Jsonb *AwaitSaga(const Await *await)
{
    /* Not EngineNow(): a caller's patience is real time. */
    TimestampTz end = GetCurrentTimestamp() + await->maxWait;
    MemoryContext scratch =
        AllocSetContextCreate(CurrentMemoryContext, "saga_ext await", ALLOCSET_SMALL_SIZES);
    Waiter waiter = {.await = await, .seenVersion = -1};
    Jsonb *explanation;

    /* Before the first look, so that no commit falls between the two. */
    WatchSaga(await->sagaId);
    if (await->states != NIL)
        waiter.statesSince = FindLatestRenewal(await->sagaId);

    MemoryContext previous = MemoryContextSwitchTo(scratch);

    explanation = Look(&waiter, await->maxWait == 0);
    if (explanation == NULL)
        RefuseFutileWait(await->sagaId);
    while (explanation == NULL) {
        int64 left = end - GetCurrentTimestamp();

        MemoryContextReset(scratch);
        if (left > 0)
            SleepFor(Min(left, RecoveryInProgress() ? LOOK_EVERY_ON_STANDBY : LOOK_EVERY));
        explanation = Look(&waiter, GetCurrentTimestamp() >= end);
    }
    MemoryContextSwitchTo(previous);
    UnwatchSaga(await->sagaId);
    if (waiter.rootId[0] != '\0')
        UnwatchSaga(waiter.rootId);
    return explanation;
}
