/* For saga_health: the sagas whose rows do not show their state. */
#include "postgres.h"

#include "access/table.h"
#include "storage/lmgr.h"

#include "attach/attachment.h"
#include "pg/engine.h"
#include "pg/problem.h"
#include "pg/result.h"
#include "storage/sagas.h"

/* A saga that has moved since it was read only seems stale, so each is read again after its row. */
static void ReturnStale(FunctionCallInfo fcinfo, const Attachment *attachment)
{
    int count;
    const SagaState *sagas = StatesOfRecentSagas(attachment->definition, 1000, &count);

    foreach_ptr (const char, id, SagasWithStaleRows(attachment, sagas, count)) {
        /* An id is the first field of a state. */
        const SagaState *saga = bsearch(&id, sagas, count, sizeof(SagaState), pg_qsort_strcmp);

        if (FindSaga(saga->sagaId, true).version == saga->version)
            RETURN_NEXT(fcinfo, TextValue(saga->sagaId));
    }
}

/* It waits for no table: a migration that has one locked must not silence the other checks. */
SQL_FUNCTION(saga_stale_rows)
{
    Oid relation = PG_GETARG_OID(0);

    InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
    if (!ConditionalLockRelationOid(relation, AccessShareLock))
        return (Datum)0;
    Engine engine = EngineEnter();
    Relation table = try_table_open(relation, NoLock);

    if (table != NULL) {
        const Attachment *attachment = AttachmentRead(table, TextArgument(fcinfo, 1));

        table_close(table, NoLock);
        if (attachment != NULL && attachment->stateColumn != InvalidAttrNumber)
            ReturnStale(fcinfo, attachment);
    }
    EngineLeave(&engine);
    return (Datum)0;
}
