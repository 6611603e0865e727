/* saga_pause and saga_resume. saga_claim reads the table that they write. */
#include "postgres.h"

#include "miscadmin.h"

#include "pg/engine.h"
#include "pg/problem.h"
#include "pg/query.h"

/* A misspelt name would leave an operator believing that the calls have stopped. */
static void CheckQueueIsUsed(const char *queue)
{
    static KeptQuery findQueue = {
        .sql = "SELECT bool_or(queue = $1), string_agg(DISTINCT queue, ', ' ORDER BY queue) "
               "FROM saga.step"};
    QueryResult found = RUN(&findQueue, TextValue(queue));

    if (DatumGetBool(ResultDatum(found, 0, 0)))
        return;

    const char *queues = ResultText(found, 0, 1);

    ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("no definition uses queue \"%s\"", queue),
            queues ? errhint("The queues are: %s.", queues) : 0);
}

PG_FUNCTION_INFO_V1(saga_pause);
Datum saga_pause(PG_FUNCTION_ARGS)
{
    static KeptQuery pause = {.sql = "INSERT INTO saga.paused_queue (queue, paused_at, paused_by) "
                                     "VALUES ($1, $2, $3) ON CONFLICT DO NOTHING"};
    const char *queue = IdArgument(fcinfo, 0, "queue");
    const char *actor = GetUserNameFromId(GetUserId(), false);
    Engine engine;

    EngineEnter(&engine);
    CheckQueueIsUsed(queue);

    bool changed = RUN(&pause, TextValue(queue), TimeValue(EngineNow()), TextValue(actor)).count > 0;

    EngineLeave(&engine);
    PG_RETURN_BOOL(changed);
}

PG_FUNCTION_INFO_V1(saga_resume);
Datum saga_resume(PG_FUNCTION_ARGS)
{
    static KeptQuery resume = {.sql = "DELETE FROM saga.paused_queue WHERE queue = $1"};
    const char *queue = IdArgument(fcinfo, 0, "queue");
    Engine engine;

    EngineEnter(&engine);
    CheckQueueIsUsed(queue);

    bool changed = RUN(&resume, TextValue(queue)).count > 0;

    EngineLeave(&engine);
    PG_RETURN_BOOL(changed);
}
