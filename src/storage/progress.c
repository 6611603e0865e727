#include "storage/progress.h"

#include "miscadmin.h"

#define HISTORY_OF_SAGA                                                                                      \
    "saga.saga s JOIN saga.history h ON h.ordinal = s.ordinal AND h.saga_id = $1 WHERE s.saga_id = $1"

Progress FindProgress(const char *sagaId)
{
    QueryResult found =
        RUN_SQL("SELECT version, (SELECT root_id FROM saga.child WHERE parent_id = $1 LIMIT 1) "
                "FROM saga.saga WHERE saga_id = $1",
                TextValue(sagaId));
    Progress progress = {0};

    if (found.count == 1)
        progress = (Progress){ResultBigint(found, 0, 0), ResultText(found, 0, 1)};
    ResultFree(found);
    return progress;
}

int64 FindLatestRenewal(const char *sagaId)
{
    return ResultBigint(RUN_SQL("SELECT max(h.version) FROM " HISTORY_OF_SAGA
                                " AND h.event IN ('amended', 'migrated', 'resolved_retry')",
                                TextValue(sagaId)),
                        0, 0);
}

bool HasReachedState(const char *sagaId, const List *states, int64 since)
{
    QueryResult found = RUN_SQL(
        "SELECT FROM " HISTORY_OF_SAGA " AND h.state = ANY ($2) AND (h.version >= $3 OR EXISTS "
        "(SELECT FROM saga.step p WHERE p.definition_id = s.definition_id AND p.state = h.state)) LIMIT 1",
        TextValue(sagaId), TextListValue(states), BigintValue(since));

    ResultFree(found);
    return found.count > 0;
}

Jsonb *ReadExplanation(const char *sagaId, const char *locale)
{
    QueryResult found = RUN_SQL("SELECT saga.explanation($1, $2)", TextValue(sagaId), TextValue(locale));
    Jsonb *explanation = DatumGetJsonbPCopy(ResultDatum(found, 0, 0));

    ResultFree(found);
    return explanation;
}

bool TransactionHoldsSagaRows(void)
{
    return RUN_SQL("SELECT FROM pg_locks l WHERE l.pid = $1 AND l.locktype = 'relation' AND l.mode <> "
                   "'AccessShareLock' "
                   "AND (l.relation = ANY ('{saga.saga, saga.outbox, saga.stock, saga.hold}'::regclass[]) "
                   "OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = l.relation "
                   "AND tgfoid = 'saga.attached_row()'::regprocedure)) LIMIT 1",
                   IntValue(MyProcPid))
               .count > 0;
}
