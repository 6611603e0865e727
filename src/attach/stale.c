/* For saga_health: the sagas whose rows do not show their state. */
#include "postgres.h"

#include "access/table.h"
#include "funcapi.h"
#include "storage/lmgr.h"

#include "attach/attachment.h"
#include "pg/engine.h"
#include "pg/problem.h"

/* A saga that has moved since it was read only seems stale, so each is read again after its row. */
static void ReturnStale(const Attachment *attachment, const ReturnSetInfo *set)
{
    static KeptQuery recent = {
        .sql =
            "SELECT saga_id, $1, state, version FROM (SELECT * FROM saga.saga WHERE wake_at IS NOT NULL "
            "UNION ALL "
            "(SELECT * FROM saga.saga WHERE finished_at IS NOT NULL ORDER BY finished_at DESC LIMIT 1000)) s "
            "WHERE definition_id = ANY (ARRAY(SELECT definition_id FROM saga.definition WHERE name = $1)) "
            "ORDER BY saga_id",
        .readsLatest = true};
    static KeptQuery unmoved = {.sql = "SELECT saga_id FROM saga.saga WHERE saga_id = $1 AND version = $2",
                                .readsLatest = true};
    QueryResult found = RUN(&recent, TextValue(attachment->definition));
    AttachedSaga *sagas = palloc_extended(sizeof(AttachedSaga) * found.count, MCXT_ALLOC_HUGE);
    ListCell *cell;

    for (uint64 row = 0; row < found.count; row++)
        sagas[row] = (AttachedSaga){.sagaId = ResultText(found, row, 0),
                                    .definition = attachment->definition,
                                    .state = ResultText(found, row, 2)};
    foreach (cell, SagasWithStaleRows(attachment, sagas, (int)found.count)) {
        /* An id is the first field of a saga. */
        const AttachedSaga *saga =
            bsearch(&lfirst(cell), sagas, found.count, sizeof(AttachedSaga), pg_qsort_strcmp);
        QueryResult again = RUN(&unmoved, TextValue(saga->sagaId), ResultValue(found, saga - sagas, 3));

        if (again.count > 0)
            tuplestore_puttuple(set->setResult, again.table->vals[0]);
        ResultFree(again);
    }
}

/* It waits for no table: a migration that has one locked must not silence the other checks. */
PG_FUNCTION_INFO_V1(saga_stale_rows);
Datum saga_stale_rows(PG_FUNCTION_ARGS)
{
    Oid relation = PG_GETARG_OID(0);
    Engine engine;

    InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
    if (!ConditionalLockRelationOid(relation, AccessShareLock))
        return (Datum)0;
    EngineEnter(&engine);

    Relation table = try_table_open(relation, NoLock);

    if (table != NULL) {
        const Attachment *attachment = AttachmentRead(table, TextArgument(fcinfo, 1));

        table_close(table, NoLock);
        if (attachment != NULL && attachment->stateColumn != InvalidAttrNumber)
            ReturnStale(attachment, (ReturnSetInfo *)fcinfo->resultinfo);
    }
    EngineLeave(&engine);
    return (Datum)0;
}
