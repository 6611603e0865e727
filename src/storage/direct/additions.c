/*
 * The access methods know no triggers, checks or defaults. Our own tables need none of them on these
 * writes, but an audit, a foreign key or pg_repack may add some, and those must not be passed over.
 */
#include "storage/direct/parts.h"

#include "catalog/dependency.h"
#include "catalog/pg_proc.h"
#include "commands/trigger.h"
#include "executor/nodeModifyTable.h"
#include "rewrite/rewriteHandler.h"
#include "utils/lsyscache.h"

typedef struct Additions {
    ResultRelInfo *target;
    TransitionCaptureState *capture;
    ExprState **defaults; /* by position */
} Additions;

/* They keep others from writing. UpdateSagas checks each transition itself. */
static bool IsGuard(Relation relation, const Trigger *trigger)
{
    return get_func_namespace(trigger->tgfoid) == RelationGetNamespace(relation) &&
           OidIsValid(getExtensionOfObject(ProcedureRelationId, trigger->tgfoid));
}

static bool IsAddedColumn(Relation relation, const Layout *layout, int position)
{
    for (int i = 0; i < layout->width; i++) {
        if (layout->positions[i] == position)
            return false;
    }
    return !TupleDescAttr(RelationGetDescr(relation), position - 1)->attisdropped;
}

bool HasAdditions(Relation relation, const Layout *layout)
{
    TupleDesc columns = RelationGetDescr(relation);
    bool hasAny = columns->constr != NULL && columns->constr->num_check > 0;

    for (int position = 1; position <= columns->natts; position++)
        hasAny |= IsAddedColumn(relation, layout, position);
    for (int i = 0; relation->trigdesc != NULL && i < relation->trigdesc->numtriggers; i++)
        hasAny |= !IsGuard(relation, &relation->trigdesc->triggers[i]);
    return hasAny;
}

static CmdType CommandFor(TableUse use)
{
    return use == TO_INSERT ? CMD_INSERT : use == TO_UPDATE ? CMD_UPDATE : CMD_DELETE;
}

static ExprState **PrepareDefaults(Table *table)
{
    TupleDesc columns = RelationGetDescr(table->relation);
    ExprState **defaults = palloc0(sizeof(ExprState *) * columns->natts);

    for (int i = 0; i < columns->natts && table->use == TO_INSERT; i++) {
        if (IsAddedColumn(table->relation, table->layout, i + 1) &&
            !TupleDescAttr(columns, i)->attgenerated) {
            Expr *value = (Expr *)build_column_default(table->relation, i + 1);

            defaults[i] = value == NULL ? NULL : ExecPrepareExpr(value, table->executor);
        }
    }
    return defaults;
}

void BeginAdditions(Table *table)
{
    EState *executor = ExecutorOf(table);
    MemoryContext previous = MemoryContextSwitchTo(executor->es_query_cxt);
    Additions *additions = table->additions = palloc0(sizeof(Additions));
    ResultRelInfo *target = additions->target = makeNode(ResultRelInfo);

    InitResultRelInfo(target, table->relation, 0, NULL, 0);
    executor->es_opened_result_relations = list_make1(target);
    for (int i = 0; target->ri_TrigDesc != NULL && i < target->ri_TrigDesc->numtriggers; i++) {
        Trigger *trigger = &target->ri_TrigDesc->triggers[i]; /* a copy */

        if (IsGuard(table->relation, trigger))
            trigger->tgenabled = TRIGGER_DISABLED;
        /* No statement names the columns, so UPDATE OF fires for any. */
        trigger->tgnattr = 0;
    }
    additions->defaults = PrepareDefaults(table);
    AfterTriggerBeginQuery();
    additions->capture =
        MakeTransitionCaptureState(target->ri_TrigDesc, table->layout->oid, CommandFor(table->use));
    MemoryContextSwitchTo(previous);
    if (table->use == TO_INSERT)
        ExecBSInsertTriggers(executor, target);
    else if (table->use == TO_UPDATE)
        ExecBSUpdateTriggers(executor, target);
    else
        ExecBSDeleteTriggers(executor, target);
}

static bool FireBeforeRow(const Table *table, ItemPointer old, TupleTableSlot *row)
{
    ResultRelInfo *target = table->additions->target;
    const TriggerDesc *triggers = target->ri_TrigDesc;

    if (triggers == NULL)
        return true;
    if (old == NULL)
        return !triggers->trig_insert_before_row || ExecBRInsertTriggers(table->executor, target, row);
    if (row == NULL)
        return !triggers->trig_delete_before_row || FireBeforeDelete(table->executor, target, old);
    return !triggers->trig_update_before_row || FireBeforeUpdate(table->executor, target, old, row);
}

void BeforeRow(Table *table, ItemPointer old, TupleTableSlot *row)
{
    const Additions *additions = table->additions;
    TupleDesc columns = RelationGetDescr(table->relation);
    ExprContext *context = GetPerTupleExprContext(table->executor);

    ResetExprContext(context);
    for (int i = 0; i < columns->natts && row != NULL; i++) {
        if (additions->defaults[i] != NULL)
            row->tts_values[i] =
                ExecEvalExprSwitchContext(additions->defaults[i], context, &row->tts_isnull[i]);
    }
    if (row != NULL)
        ExecMaterializeSlot(row);
    if (!FireBeforeRow(table, old, row))
        ereport(ERROR, errcode(ERRCODE_TRIGGERED_ACTION_EXCEPTION),
                errmsg("a trigger on table saga.%s skipped a change that saga_ext needs", table->spec->name));
    if (row == NULL || columns->constr == NULL)
        return;
    /* As for an insert, which computes them all. */
    if (columns->constr->has_generated_stored)
        ExecComputeStoredGenerated(additions->target, table->executor, row, CMD_INSERT);
    ExecConstraints(additions->target, row, table->executor);
}

void AfterRow(Table *table, ItemPointer old, TupleTableSlot *row)
{
    const Additions *additions = table->additions;

    if (old == NULL)
        ExecARInsertTriggers(table->executor, additions->target, row, NIL, additions->capture);
    else if (row == NULL)
        ExecARDeleteTriggers(table->executor, additions->target, old, NULL, additions->capture, false);
    else
        ExecARUpdateTriggers(table->executor, additions->target, NULL, NULL, old, NULL, row, NIL,
                             additions->capture, false);
}

void EndAdditions(Table *table)
{
    const Additions *additions = table->additions;

    if (table->use == TO_INSERT)
        ExecASInsertTriggers(table->executor, additions->target, additions->capture);
    else if (table->use == TO_UPDATE)
        ExecASUpdateTriggers(table->executor, additions->target, additions->capture);
    else
        ExecASDeleteTriggers(table->executor, additions->target, additions->capture);
    AfterTriggerEndQuery(table->executor);
    ExecCloseResultRelations(table->executor);
    ExecResetTupleTable(table->executor->es_tupleTable, false);
}
