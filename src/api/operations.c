/* saga_pause, saga_resume, saga_erase and saga_purge. */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/fmgrprotos.h"

#include "machine/words.h"
#include "pg/engine.h"
#include "pg/problem.h"
#include "storage/definitions.h"
#include "storage/children.h"
#include "storage/queues.h"
#include "storage/sagas.h"
#include "storage/activation.h"

/* A misspelt name would leave an operator believing that the calls have stopped. */
static Datum SetPaused(FunctionCallInfo fcinfo, bool isPaused)
{
    char *queue = IdArgument(fcinfo, 0, "queue");
    Engine engine = EngineEnter();
    const char *others = ListQueuesUnlessUsed(queue);

    if (others != NULL)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("no definition uses queue \"%s\"", queue),
                *others != '\0' ? errhint("The queues are: %s.", others) : 0);

    bool changed =
        isPaused ? PauseQueue(queue, GetUserNameFromId(GetUserId(), false), EngineNow()) : ResumeQueue(queue);

    EngineLeave(&engine);
    PG_RETURN_BOOL(changed);
}

SQL_FUNCTION(saga_pause)
{
    return SetPaused(fcinfo, true);
}

SQL_FUNCTION(saga_resume)
{
    return SetPaused(fcinfo, false);
}

/* The lock keeps a late report from reopening the saga, or adding data to it, meanwhile. */
static bool LockAndErase(const char *id)
{
    SagaRow saga = {.id = id};

    LockSagas(&(SagaRow *){&saga}, 1, false);
    if (saga.definitionId == 0)
        ereport(ERROR, errcode(ERRCODE_SAGA_NOT_FOUND), errmsg("saga \"%s\" does not exist", id));
    if (!StatusIsFinished(saga.status))
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("cannot erase saga \"%s\" before it has finished", id),
                errdetail("It is %s, and its commands still need its data.", StatusNames[saga.status]),
                errhint("Wait for it to end, or use saga_cancel() or saga_resolve()."));
    return EraseSaga(&saga);
}

/* A family goes whole, since a parent has its children's inputs and results. */
SQL_FUNCTION(saga_erase)
{
    char *id = IdArgument(fcinfo, 0, "saga_id");
    Engine engine = EngineEnter();
    const List *own = FindChildLinks(list_make1(id));
    const char *rootId = own == NIL ? id : ((const ChildLink *)linitial(own))->rootId;
    bool wasBlanked = LockAndErase(rootId);

    foreach_ptr (const ChildLink, link, FindDescendants(rootId))
        wasBlanked |= LockAndErase(link->id);
    EngineLeave(&engine);
    PG_RETURN_BOOL(wasBlanked);
}

/* Unlike other durations it has no upper limit: the law may ask for ten years. */
static TimestampTz CutoffArgument(FunctionCallInfo fcinfo, int position)
{
    RaiseIfProblem(CheckGiven("older_than", !PG_ARGISNULL(position)));

    TimestampTz now = EngineNow();
    TimestampTz cutoff = DatumGetTimestampTz(
        DirectFunctionCall2(timestamptz_mi_interval, TimestampTzGetDatum(now), PG_GETARG_DATUM(position)));

    if (cutoff > now)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("older_than must not be negative"));
    return cutoff;
}

SQL_FUNCTION(saga_purge)
{
    TimestampTz cutoff = CutoffArgument(fcinfo, 0);
    int maxCount = CountArgument(fcinfo, 1, "max_count");
    Engine engine = EngineEnter();
    int purged = DatabaseIsActive() ? Purge(cutoff, maxCount) : 0;

    EngineLeave(&engine);
    PG_RETURN_INT32(purged);
}
