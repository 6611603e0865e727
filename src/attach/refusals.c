/* Business rows that refuse their state: finding them, and saying so without quoting them. */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "attach/attachment.h"
#include "machine/words.h"
#include "pg/engine.h"
#include "pg/errors.h"
#include "pg/problem.h"

/*
 * A constraint's detail quotes the row, and a trigger's message can. The message is logged and may be stored,
 * so a trigger's own becomes the detail, for which the log can be given another text.
 */
void RaiseWithoutRow(ErrorData *error, const char *table, bool callerMayRead)
{
    bool isConstraint = error->constraint_name != NULL || error->sqlerrcode == ERRCODE_NOT_NULL_VIOLATION;
    bool isRaisedByUser =
        strcmp(error->domain, PG_TEXTDOMAIN("postgres")) != 0 || error->sqlerrcode == ERRCODE_SAGA_REJECTED;
    bool isOurs = ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_TO_CATEGORY(ERRCODE_SAGA_NOT_FOUND);

    if (IsCallersBusiness(error) && !isRaisedByUser)
        ReThrowError(error);
    error->detail = error->detail_log = error->hint = error->internalquery = NULL;
    error->context = pstrdup("writing the state of a saga to its attached table");
    if (isRaisedByUser || !(isConstraint || isOurs)) {
        error->detail = callerMayRead ? error->message : NULL;
        error->detail_log = pstrdup("Its own message may quote a row, and is not logged.");
        error->message = psprintf(
            "%s%s raised SQLSTATE %s",
            error->constraint_name ? psprintf("constraint \"%s\"", error->constraint_name) : "a trigger",
            table ? psprintf(" of table \"%s\"", table) : "", unpack_sql_state(error->sqlerrcode));
    }
    ReThrowError(error);
}

void RaiseCaughtWithoutRow(MemoryContext context, const char *table, bool callerMayRead)
{
    MemoryContextSwitchTo(context);

    ErrorData *error = CopyErrorData();

    FlushErrorState();
    RaiseWithoutRow(error, table, callerMayRead);
}

bool MayReadAll(const Attachment *attachment, Oid role)
{
    return pg_class_aclcheck(attachment->relation, role, ACL_SELECT) == ACLCHECK_OK &&
           check_enable_rls(attachment->relation, role, true) != RLS_ENABLED;
}

void RunHidingRows(const Attachment *attachment, const char *sql, const Value *values, int count)
{
    MemoryContext context = CurrentMemoryContext;
    const Attachment *outer = WritingTo;
    const char *table = get_rel_name(attachment->relation);
    bool callerMayRead = MayReadAll(attachment, GetUserId());

    WatchDeferredConstraints();
    WritingTo = attachment;
    PG_TRY();
    {
        RunAsTableOwner(attachment, sql, values, count);
    }
    PG_CATCH();
    {
        WritingTo = outer;
        RaiseCaughtWithoutRow(context, table, callerMayRead);
    }
    PG_END_TRY();
    WritingTo = outer;
}

/*
 * SET CONSTRAINTS takes every constraint of a name in its schema. So a name is left to the commit if another
 * owner uses it, whose trigger must not run as this one, or a constraint that must not become deferred.
 */
void CheckDeferredConstraints(const Attachment *attachment)
{
    static KeptQuery query = {
        .sql =
            "WITH RECURSIVE part (relation) AS (SELECT $1"
            "  UNION ALL SELECT inhrelid FROM part JOIN pg_inherits ON inhparent = relation)"
            " SELECT string_agg(DISTINCT format('%s.%I', c.connamespace::regnamespace, c.conname), ', ')"
            " FROM part JOIN pg_trigger t ON tgrelid = relation JOIN pg_constraint c ON c.oid = tgconstraint"
            " WHERE tginitdeferred AND has_schema_privilege($2, c.connamespace, 'USAGE') AND NOT EXISTS ("
            "  SELECT FROM pg_constraint other WHERE (conname, connamespace) = (c.conname, c.connamespace)"
            "  AND NOT (condeferred AND (SELECT relowner FROM pg_class WHERE oid = conrelid) = $2))"};

    if (!attachment->mayDeferChecks)
        return;

    QueryResult found = RUN(&query, DatumValue(OIDOID, ObjectIdGetDatum(attachment->relation)),
                            DatumValue(OIDOID, ObjectIdGetDatum(attachment->owner)));
    const char *names = ResultText(found, 0, 0);

    ResultFree(found);
    if (names == NULL)
        return;
    RunHidingRows(attachment, psprintf("SET CONSTRAINTS %s IMMEDIATE", names), NULL, 0);
    RunAsTableOwner(attachment, psprintf("SET CONSTRAINTS %s DEFERRED", names), NULL, 0);
}

static void TryInHalves(StateWrites writes, ErrorData **errors)
{
    ErrorData *error = TryInSubtransaction(AttachWriteStatesWork, &writes);
    int half = writes.count / 2;

    if (error != NULL && half == 0) {
        *errors = error;
    } else if (error != NULL) {
        TryInHalves((StateWrites){writes.sagas, half, writes.checksDeferred}, errors);
        TryInHalves((StateWrites){writes.sagas + half, writes.count - half, writes.checksDeferred},
                    errors + half);
    }
}

ErrorData **AttachTryStates(StateWrites writes)
{
    ErrorData **errors = palloc0(sizeof(ErrorData *) * writes.count);

    if (writes.count > 0)
        TryInHalves(writes, errors);
    return errors;
}

static void PassOverFinished(const SagaState *saga, ErrorData *error, int64 *passedOver)
{
    if (IsPassingError(error) || (strcmp(saga->state, StatusNames[STATUS_COMPLETED]) != 0 &&
                                  strcmp(saga->state, StatusNames[STATUS_CANCELLED]) != 0))
        ReThrowError(error);
    if ((*passedOver)++ == 0)
        ereport(WARNING, errcode(error->sqlerrcode),
                errmsg("the row of finished saga \"%s\" refused its state, and is left as it is: %s",
                       saga->sagaId, error->message));
}

/* A page at a time, since finished sagas may be many. */
void CatchUpAllRows(const char *definition, bool checksDeferred)
{
    char last[MAX_ID_BYTES + 1] = "";
    StateWrites writes = {.checksDeferred = checksDeferred};
    int64 passedOver = 0;

    do {
        Engine engine = EngineEnter();

        writes.sagas = StatesOfSagasAfter(last, definition, 1000, &writes.count);

        ErrorData **errors = AttachTryStates(writes);

        for (int i = 0; i < writes.count; i++)
            if (errors[i] != NULL)
                PassOverFinished(&writes.sagas[i], errors[i], &passedOver);
        if (writes.count > 0)
            strlcpy(last, writes.sagas[writes.count - 1].sagaId, sizeof(last));
        EngineLeave(&engine);
    } while (writes.count > 0);
    if (passedOver > 1)
        ereport(WARNING, errmsg("in all, the rows of " INT64_FORMAT " finished sagas are left as they are",
                                passedOver));
}
