#include "storage/inspection.h"

#include "pg/query.h"

List *FindLeases(const SagaRow *saga)
{
    QueryResult found = RUN_SQL("SELECT step_number - 1, undo, attempt, claimed_at, due_at FROM saga.outbox "
                                "WHERE ordinal = $1 AND saga_id = $2 AND claimed_at IS NOT NULL",
                                BigintValue(saga->ordinal), TextValue(saga->id));
    List *leases = NIL;

    for (uint64 row = 0; row < found.count; row++) {
        OutboxRow *lease = palloc(sizeof(OutboxRow));

        *lease = (OutboxRow){.step = ResultInt(found, row, 0),
                             .undo = ResultBool(found, row, 1),
                             .attempt = ResultInt(found, row, 2),
                             .claimedAt = ResultBigint(found, row, 3),
                             .dueAt = ResultBigint(found, row, 4)};
        leases = lappend(leases, lease);
    }
    return leases;
}

int64 FindPayloadVersion(const SagaRow *saga, int step, int32 key)
{
    QueryResult found = RUN_SQL("SELECT version FROM saga.payload WHERE saga_id = $1 AND step_number = $2 "
                                "AND key_number <= $3 ORDER BY key_number DESC, version DESC LIMIT 1",
                                TextValue(saga->id), IntValue(step + 1), IntValue(key));

    return found.count == 0 ? 0 : ResultBigint(found, 0, 0);
}
