/* The triggers on an attached table. */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "utils/datum.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "attach/attachment.h"
#include "executor/inserts.h"
#include "pg/engine.h"
#include "pg/problem.h"

static void RefuseStrangeCall(void)
{
    ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
            errmsg("function must be called by a trigger that saga_attach() made"));
}

static TriggerData *CheckTriggerCall(FunctionCallInfo fcinfo, bool forEachRow)
{
    TriggerData *call = (TriggerData *)fcinfo->context;

    if (!CALLED_AS_TRIGGER(fcinfo) || call->tg_trigger->tgnargs < 1 ||
        (TRIGGER_FIRED_FOR_ROW(call->tg_event) != 0) != forEachRow)
        RefuseStrangeCall();
    return call;
}

static bool ColumnChanged(const TriggerData *call, AttrNumber column)
{
    if (column == InvalidAttrNumber)
        return false;

    Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(call->tg_relation), column - 1);
    bool wasNull;
    bool isNull;
    Datum before = slot_getattr(call->tg_trigslot, column, &wasNull);
    Datum after = slot_getattr(call->tg_newslot, column, &isNull);

    if (wasNull || isNull)
        return wasNull != isNull;
    return !datum_image_eq(before, after, attribute->attbyval, attribute->attlen);
}

static bool StateWrittenByOthers(const TriggerData *call, const Attachment *attachment)
{
    return ColumnChanged(call, attachment->stateColumn) && !FiredByOurStatement();
}

static void RefuseStateWrite(const TriggerData *call, const Attachment *attachment)
{
    ereport(ERROR, errcode(ERRCODE_SAGA_WRITE_REFUSED),
            errmsg("cannot change column \"%s\" of table \"%s\"",
                   get_attname(attachment->relation, attachment->stateColumn, false),
                   RelationGetRelationName(call->tg_relation)),
            errdetail("It shows the state of a saga of definition \"%s\".", attachment->definition),
            attachment->ignoresWrites
                ? errhint("Another trigger on the table changed it.")
                : errhint("Move the saga with saga_cancel() or saga_advance(). If the application saves "
                          "every column, attach the table with on_write => 'ignore'."),
            errtablecol(call->tg_relation, attachment->stateColumn));
}

static HeapTuple BeforeUpdate(const TriggerData *call, const Attachment *attachment)
{
    if (!attachment || !StateWrittenByOthers(call, attachment))
        return call->tg_newtuple;
    if (!attachment->ignoresWrites)
        RefuseStateWrite(call, attachment);

    int column = attachment->stateColumn;
    bool isNull;
    Datum kept = slot_getattr(call->tg_trigslot, column, &isNull);

    return heap_modify_tuple_by_cols(call->tg_newtuple, RelationGetDescr(call->tg_relation), 1, &column,
                                     &kept, &isNull);
}

static void AfterUpdate(const TriggerData *call, Attachment *attachment)
{
    /* BeforeUpdate cannot see what the table's other triggers do. */
    if (StateWrittenByOthers(call, attachment))
        RefuseStateWrite(call, attachment);
    if (!ColumnChanged(call, attachment->idColumn))
        return;

    CheckSagaKeepsRow(attachment, call->tg_trigslot, "change the key of a row of");

    char *sagaId = SagaIdOfRow(attachment, call->tg_newslot);

    if (sagaId && attachment->stateColumn != InvalidAttrNumber) {
        Engine engine = EngineEnter();
        CatchUpRows(attachment->definition, list_make1(sagaId));
        EngineLeave(&engine);
    }
}

static void AfterDelete(const TriggerData *call, Attachment *attachment)
{
    bool isMoving = HeapTupleHeaderIndicatesMovedPartitions(call->tg_trigtuple->t_data);

    CheckSagaKeepsRow(attachment, call->tg_trigslot,
                      isMoving ? "change the key of a row of" : "delete a row of");
    if (isMoving)
        RowLeftPartition(attachment, call->tg_trigtuple);
}

SQL_FUNCTION(saga_attached_row)
{
    TriggerData *call = CheckTriggerCall(fcinfo, true);
    Attachment *attachment = AttachmentRead(call->tg_relation, call->tg_trigger->tgargs[0]);

    if (!TRIGGER_FIRED_AFTER(call->tg_event))
        return PointerGetDatum(TRIGGER_FIRED_BY_UPDATE(call->tg_event) ? BeforeUpdate(call, attachment)
                                                                       : call->tg_trigtuple);
    if (!attachment)
        return PointerGetDatum(NULL);

    if (TRIGGER_FIRED_BY_UPDATE(call->tg_event))
        AfterUpdate(call, attachment);
    else if (TRIGGER_FIRED_BY_DELETE(call->tg_event))
        AfterDelete(call, attachment);
    else if (!IsRestoringDump())
        RowInserted(attachment, call->tg_relation, call->tg_trigslot, call->tg_trigtuple);
    return PointerGetDatum(NULL);
}

SQL_FUNCTION(saga_attached_partition)
{
    if (!CALLED_AS_TRIGGER(fcinfo))
        RefuseStrangeCall();
    foreach_ptr (const Attachment, attachment,
                 AttachmentReadAll(((TriggerData *)fcinfo->context)->tg_relation)) {
        /* One that is divided further leaves it to its own partitions. */
        if (!attachment->isPartitioned)
            CheckNoSagaNeeds(attachment, "truncate");
    }
    return PointerGetDatum(NULL);
}

static void BeforeInsert(const TriggerData *call, const Attachment *attachment)
{
    if (IsRestoringDump()) {
        if (attachment->startsOnInsert)
            ereport(NOTICE, errmsg("rows restored into table \"%s\" start no sagas",
                                   RelationGetRelationName(call->tg_relation)));
        return;
    }

    /* A batch is opened only if the trigger that closes it will fire too. */
    const Trigger *closer = AttachmentTrigger(call->tg_relation, attachment->definition,
                                              TRIGGER_TYPE_STATEMENT, TRIGGER_TYPE_AFTER);

    if (closer && closer->tgenabled == call->tg_trigger->tgenabled)
        InsertsBegin(attachment);
}

SQL_FUNCTION(saga_attached_statement)
{
    TriggerData *call = CheckTriggerCall(fcinfo, false);
    const char *definition = call->tg_trigger->tgargs[0];

    if (TRIGGER_FIRED_AFTER(call->tg_event)) {
        InsertsEnd(RelationGetRelid(call->tg_relation), definition);
        return PointerGetDatum(NULL);
    }

    Attachment *attachment = AttachmentRead(call->tg_relation, definition);

    if (!attachment)
        ereport(WARNING, errcode(ERRCODE_SAGA_ATTACHMENT),
                errmsg("table \"%s\" is no longer attached to definition \"%s\"",
                       RelationGetRelationName(call->tg_relation), definition),
                errdetail("One of the attachment's columns or triggers was dropped."),
                errhint("Call saga_attach() again, or saga_detach()."));
    else if (TRIGGER_FIRED_BY_TRUNCATE(call->tg_event))
        CheckNoSagaNeeds(attachment, "truncate");
    else if (TRIGGER_FIRED_BY_INSERT(call->tg_event))
        BeforeInsert(call, attachment);
    return PointerGetDatum(NULL);
}
