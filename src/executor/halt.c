/* Takes a saga that the sweep cannot process out of its way, and shows it to a person. */
#include "executor/sweep.h"

#include "miscadmin.h"

#include "attach/attach.h"
#include "pg/engine.h"
#include "participant/events.h"

typedef struct RowWrite {
    const Sweep *sweep;
    AttachedSaga saga;
} RowWrite;

static bool WriteBusinessRow(void *argument)
{
    RowWrite *write = argument;

    AttachLockRows(&write->saga, 1, true);
    if (!write->saga.isBusy)
        AttachWriteStates(&write->saga, 1);
    SweepCheckDeferred(write->sweep);
    return true;
}

/* The business row may be the very thing that failed. It then catches up when the case is resolved. */
static void Announce(const Sweep *sweep, const char *id)
{
    static KeptQuery find = {
        .sql = "SELECT d.name, d.definition ->> 'publish', s.version, s.reason, (SELECT h.state <> s.state "
               "FROM saga.history h WHERE h.ordinal = s.ordinal AND h.saga_id = $1 AND h.version = s.version "
               "- 1) "
               "FROM saga.saga s JOIN saga.definition d USING (definition_id) WHERE s.saga_id = $1"};
    QueryResult found = RUN(&find, TextValue(id));

    if (found.count == 0 || !DatumGetBool(ResultDatum(found, 0, 4)))
        return;

    RowWrite write = {.sweep = sweep,
                      .saga = {.sagaId = id,
                               .definition = ResultText(found, 0, 0),
                               .state = StatusNames[STATUS_NEEDS_REVIEW]}};
    const char *topic = ResultText(found, 0, 1);

    if (topic != NULL)
        EmitEvent(topic, id,
                  StateEvent(id, write.saga.definition, DatumGetInt64(ResultDatum(found, 0, 2)),
                             STATUS_NEEDS_REVIEW, write.saga.state, ResultText(found, 0, 3)),
                  NULL);

    ErrorData *error = AttachExists(write.saga.definition) ? TryEverything(WriteBusinessRow, &write) : NULL;

    if (error != NULL && IsCallersBusiness(error) && !IsLostRace(error))
        ReThrowError(error);
}

/*
 * This is plain SQL because what failed may be reading the saga's state or its definition.
 * Its leases stay, since the machine may not have noted them yet.
 */
bool HaltSaga(const Sweep *sweep, const char *id, const ErrorData *error)
{
    static KeptQuery query = {
        .sql = "WITH halted AS (UPDATE saga.saga SET halted = true, status = 'NEEDS_REVIEW', "
               "state = 'NEEDS_REVIEW', version = version + 1, updated_at = $2, wake_at = 'infinity' "
               "WHERE saga_id = (SELECT saga_id FROM saga.saga WHERE saga_id = $1 AND finished_at IS NULL "
               "AND NOT halted FOR NO KEY UPDATE SKIP LOCKED) RETURNING *), "
               "entry AS (INSERT INTO saga.history (ordinal, saga_id, version, occurred_at, was_lookup, "
               "event, status, state, reason, owner, actor, step_changes, data) "
               "SELECT ordinal, saga_id, version, $2, false, 'halted', status, state, reason, owner, "
               "$3, '', $4 FROM halted) "
               "INSERT INTO saga.review_case (saga_id, command, kind, opened_version, opened_at) "
               "SELECT saga_id, '" WHOLE_SAGA "', 'error', version, $2 FROM halted"};
    static KeptQuery withdraw = {.sql =
                                     "DELETE FROM saga.outbox WHERE " ROWS_OF_SAGA " AND claimed_at IS NULL"};
    static KeptQuery park = {.sql = "UPDATE saga.outbox SET lane = NULL WHERE " ROWS_OF_SAGA};

    if (RUN(&query, TextValue(id), TimeValue(EngineNow()), TextValue(GetUserNameFromId(GetUserId(), false)),
            JsonbDatumValue(BodyOfError(error)))
            .count == 0)
        return false;
    RUN(&withdraw, TextValue(id));
    RUN(&park, TextValue(id));
    Announce(sweep, id);
    ereport(WARNING, errcode(error->sqlerrcode),
            errmsg("the sweep could not process saga \"%s\", and opened a case", id),
            errhint("The view saga_data has the error. Mend its cause, then resolve command \"" WHOLE_SAGA
                    "\" with \"retry\"."));
    return true;
}
