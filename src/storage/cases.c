#include "storage/history.h"

#include "commands/trigger.h"
#include "utils/rel.h"

#include "pg/engine.h"
#include "pg/problem.h"
#include "pg/query.h"

void AddCaseChange(PendingHistory *pending, const SagaRow *saga, const char *command, const char *kind,
                   const char *resolution)
{
    /* A case may open and close in one call. */
    if (resolution != NULL && pending->openedCases.count > 0)
        WriteCases(pending);
    ADD_ROW(resolution == NULL ? &pending->openedCases : &pending->closedCases, TextValue(saga->id),
            TextValue(command), TextValue(kind), BigintValue(saga->version), TimeValue(saga->updatedAt),
            TextValue(resolution));
}

void WriteCases(PendingHistory *pending)
{
    static KeptQuery closing = {
        .sql =
            "UPDATE saga.review_case c SET closed_version = r.version, closed_at = r.at, resolution = r.how "
            "FROM %s AS r (id, command, kind, version, at, how), LATERAL (SELECT ctid FROM saga.review_case "
            "WHERE saga_id = r.id AND command = r.command AND kind = r.kind AND closed_version IS NULL "
            "OFFSET 0) o WHERE c.ctid = o.ctid"};
    static KeptQuery opening = {
        .sql = "INSERT INTO saga.review_case (saga_id, command, kind, opened_version, opened_at, resolution) "
               "SELECT * FROM %s AS r"};

    QueryRunRows(&closing, &pending->closedCases);
    QueryRunRows(&opening, &pending->openedCases);
    pending->closedCases = pending->openedCases = (Rows){0};
}

/* Fires for each new case: every late report that matters opens one. */
SQL_FUNCTION(saga_note_reopened)
{
    const TriggerData *call = TriggerOf(fcinfo, true);

    /* The cases that a restore inserts may be older than the erasure. */
    if (!QueryIsRunning())
        return PointerGetDatum(NULL);

    TupleDesc columns = RelationGetDescr(call->tg_relation);
    Engine engine = EngineEnter();

    RUN_SQL("INSERT INTO saga.reopened SELECT saga_id FROM saga.history WHERE " IS_START " AND data IS NULL "
            "AND ordinal = (SELECT ordinal FROM saga.saga WHERE saga_id = $1) AND saga_id = $1 ON CONFLICT "
            "DO NOTHING",
            TextValue(SPI_getvalue(call->tg_trigtuple, columns, SPI_fnumber(columns, "saga_id"))));
    EngineLeave(&engine);
    return PointerGetDatum(NULL);
}
