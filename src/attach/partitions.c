/* Calls saga.tend_partitions() whenever the partitions of an attached table may change. */
#include "postgres.h"

#include "commands/event_trigger.h"

#include "attach/attachment.h"
#include "pg/engine.h"

void TendPartitions(void)
{
    static KeptQuery tend = {.sql = "SELECT saga.tend_partitions()"};
    Engine engine;

    EngineEnter(&engine);
    QueryRun(&tend, NULL, 0);
    EngineLeave(&engine);
}

static bool MayChangePartitions(const Node *statement)
{
    ListCell *cell;

    if (IsA(statement, CreateStmt) || IsA(statement, CreateForeignTableStmt))
        return ((const CreateStmt *)statement)->partbound != NULL;
    /* Its CREATE TABLE fires no event of its own. */
    if (IsA(statement, CreateSchemaStmt))
        return ((const CreateSchemaStmt *)statement)->schemaElts != NIL;
    if (!IsA(statement, AlterTableStmt))
        return false;

    foreach (cell, ((const AlterTableStmt *)statement)->cmds) {
        AlterTableType change = lfirst_node(AlterTableCmd, cell)->subtype;

        if (change == AT_AttachPartition || change == AT_DetachPartition ||
            change == AT_DetachPartitionFinalize)
            return true;
    }
    return false;
}

PG_FUNCTION_INFO_V1(saga_partitions_change);
Datum saga_partitions_change(PG_FUNCTION_ARGS)
{
    if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
        ereport(ERROR, errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
                errmsg("function must be called by an event trigger"));

    /* A dump brings its own triggers, and would fail on finding them there. */
    if (MayChangePartitions(((EventTriggerData *)fcinfo->context)->parsetree) && !IsRestoringDump() &&
        AttachExists(NULL))
        TendPartitions();
    PG_RETURN_VOID();
}
