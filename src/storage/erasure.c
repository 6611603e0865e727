/* saga_erase: every place that can hold what a customer, a provider or an operator wrote. */
#include "postgres.h"

#include "commands/trigger.h"
#include "utils/rel.h"

#include "pg/engine.h"
#include "pg/problem.h"
#include "pg/query.h"

static KeptQuery erasures[] = {
    {.sql = "UPDATE saga.history SET data = NULL, meta = NULL, note = NULL "
            "WHERE " ROWS_OF_SAGA " AND num_nonnulls(data, meta, note) > 0"},
    {.sql = "UPDATE saga.payload SET payload = NULL WHERE saga_id = $1 AND payload IS NOT NULL"},

    /* The answers of participants that live in this database. */
    {.sql = "UPDATE saga.effect SET result = NULL, undo_result = NULL "
            "WHERE effect_id = ANY (ARRAY(SELECT saga.effect_id(s.saga_id, s.token, p.step_number, p.name) "
            "                             FROM saga.saga s JOIN saga.step p USING (definition_id) "
            "                             WHERE s.saga_id = $1)) "
            "AND num_nonnulls(result, undo_result) > 0"},

    /* Its dead letters and replies that no relay has taken yet. */
    {.sql = "UPDATE saga.event SET payload = payload - '{payload,result,meta}'::text[] "
            "WHERE key = $1 AND payload ->> 'saga_id' = $1 AND payload ?| '{payload,result,meta}'"},

    {.sql = "DELETE FROM saga.reopened WHERE saga_id = $1"},
};

/* The lock keeps a late report from reopening the saga, or adding data to it, meanwhile. */
static void LockFinishedSaga(const char *sagaId)
{
    static KeptQuery lock = {.sql = "SELECT wake_at IS NULL, status FROM saga.saga WHERE saga_id = $1 "
                                    "FOR NO KEY UPDATE"};
    QueryResult saga = RUN(&lock, TextValue(sagaId));

    if (saga.count == 0)
        ereport(ERROR, errcode(ERRCODE_SAGA_NOT_FOUND), errmsg("saga \"%s\" does not exist", sagaId));
    if (!DatumGetBool(ResultDatum(saga, 0, 0)))
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("cannot erase saga \"%s\" before it has finished", sagaId),
                errdetail("It is %s, and its commands still need its data.", ResultText(saga, 0, 1)),
                errhint("Wait for it to end, or use saga_cancel() or saga_resolve()."));
}

PG_FUNCTION_INFO_V1(saga_erase);
Datum saga_erase(PG_FUNCTION_ARGS)
{
    static KeptQuery keepDigest = {
        .sql =
            "INSERT INTO saga.erased_input SELECT saga_id, saga.input_digest(token, data) FROM saga.history "
            "WHERE " ROWS_OF_SAGA " AND version = 1 AND data IS NOT NULL"};
    const char *sagaId = IdArgument(fcinfo, 0, "saga_id");
    uint64 blanked = 0;
    Engine engine;

    EngineEnter(&engine);
    LockFinishedSaga(sagaId);
    RUN(&keepDigest, TextValue(sagaId));
    for (size_t index = 0; index < lengthof(erasures); index++)
        blanked += RUN(&erasures[index], TextValue(sagaId)).count;
    EngineLeave(&engine);
    PG_RETURN_BOOL(blanked > 0);
}

/* Fires for each new case: every late report that matters opens one. */
PG_FUNCTION_INFO_V1(saga_note_reopened);
Datum saga_note_reopened(PG_FUNCTION_ARGS)
{
    static KeptQuery note = {.sql = "INSERT INTO saga.reopened SELECT saga_id FROM saga.history "
                                    "WHERE " ROWS_OF_SAGA
                                    " AND version = 1 AND data IS NULL ON CONFLICT DO NOTHING"};

    if (!CALLED_AS_TRIGGER(fcinfo))
        elog(ERROR, "saga.note_reopened must be called by a trigger");

    /* The cases that a restore inserts may be older than the erasure. */
    if (!QueryIsRunning())
        return PointerGetDatum(NULL);

    const TriggerData *call = (TriggerData *)fcinfo->context;
    TupleDesc columns = RelationGetDescr(call->tg_relation);
    Engine engine;

    EngineEnter(&engine);
    RUN(&note, TextValue(SPI_getvalue(call->tg_trigtuple, columns, SPI_fnumber(columns, "saga_id"))));
    EngineLeave(&engine);
    return PointerGetDatum(NULL);
}
