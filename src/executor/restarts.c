#include "executor/restarts.h"

#include "executor/command.h"
#include "executor/sweep.h"
#include "storage/activation.h"
#include "storage/orphans.h"

const char *SagaIdIn(const char *effectId)
{
    int64 token;
    int step;

    if (!ReadEffectId(effectId, &token, &step))
        return NULL;
    for (const char *dash = strchr(effectId, '-'); dash != NULL; dash = strchr(dash + 1, '-')) {
        const char *id = pnstrdup(effectId, dash - effectId);

        if (TokenIsOf(token, id))
            return id;
    }
    return NULL;
}

Problem *OrphanInTheWay(const char *sagaId)
{
    const char *effectId = FindOrphanOf(sagaId);

    if (effectId == NULL)
        return NULL;
    return MakeProblem(ERRCODE_SAGA_ID_REUSED,
                       psprintf("Its effect \"%s\" stands at the provider.", effectId),
                       "Take that back and reconcile, or give a new order a new id.",
                       "saga \"%s\" ran in the time that a restore has lost", sagaId);
}

TimestampTz LatestLostSince(void)
{
    const List *times = FindLostTimes();

    return times == NIL ? DT_NOEND : ((const LostTime *)llast(times))->since;
}

bool MayYetClaim(const char *sagaId, TimestampTz lostSince)
{
    SagaRow saga = FindSaga(sagaId, true);

    return saga.definitionId != 0 && saga.finishedAt == 0 && !WasStartedAfter(sagaId, lostSince);
}

void HaltRestarts(const List *sagaIds, bool endsTransaction)
{
    Sweep sweep = {.context = CurrentMemoryContext, .endsTransaction = endsTransaction};
    const List *restarts = sagaIds == NIL ? NIL : LockRestarts(sagaIds, LatestLostSince());

    foreach_ptr (const char, id, restarts) {
        ErrorData error = {
            .sqlerrcode = ERRCODE_SAGA_ID_REUSED,
            .message =
                psprintf("A saga with this id ran in the time that a restore has lost, and its effect \"%s\" "
                         "stands. Going on could charge or ship the order again. Find out what became of the "
                         "order before you retry.",
                         FindOrphanOf(id))};

        HaltQuietly(&sweep, id, &error);
    }
}
