#include "storage/cases.h"

#include "commands/trigger.h"
#include "utils/rel.h"

#include "pg/engine.h"
#include "pg/query.h"
#include "storage/history.h"

void InsertCase(const SagaRow *saga, const char *command, const char *kind)
{
    static KeptQuery query = {.sql = "INSERT INTO saga.review_case (saga_id, command, kind, opened_version, "
                                     "opened_at) VALUES ($1, $2, $3, $4, $5)"};

    RUN(&query, TextValue(saga->id), TextValue(command), TextValue(kind), BigintValue(saga->version),
        TimeValue(saga->updatedAt));
}

void CloseCase(const SagaRow *saga, const char *command, const char *kind, const char *resolution)
{
    static KeptQuery query = {
        .sql = "UPDATE saga.review_case SET closed_version = $4, closed_at = $5, resolution = $6 "
               "WHERE saga_id = $1 AND command = $2 AND kind = $3 AND closed_version IS NULL"};

    RUN(&query, TextValue(saga->id), TextValue(command), TextValue(kind), BigintValue(saga->version),
        TimeValue(saga->updatedAt), TextValue(resolution));
}

/* Fires for each new case: every late report that matters opens one. */
PG_FUNCTION_INFO_V1(saga_note_reopened);
Datum saga_note_reopened(PG_FUNCTION_ARGS)
{
    static KeptQuery note = {
        .sql =
            "INSERT INTO saga.reopened SELECT saga_id FROM saga.history WHERE " IS_START " AND data IS NULL "
            "AND ordinal = (SELECT ordinal FROM saga.saga WHERE saga_id = $1) AND saga_id = $1 ON CONFLICT "
            "DO NOTHING"};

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
