/* The event triggers: a table is dropped or renamed, or gains or loses a partition. */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/namespace.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "utils/acl.h"

#include "attach/attachment.h"
#include "pg/catalog.h"
#include "pg/engine.h"
#include "pg/problem.h"

/* Whatever else is wrong with the statement is for PostgreSQL to say. */
static void CheckRemoval(const RangeVar *name, const char *action)
{
    Oid relation = RangeVarGetRelid(name, NoLock, true);
    Oid owner = OwnerOfRelation(relation);
    Relation table = OidIsValid(owner) && has_privs_of_role(GetUserId(), owner)
                         ? try_relation_open(relation, AccessShareLock)
                         : NULL;

    if (table == NULL)
        return;

    List *attachments = AttachmentReadAll(table);

    relation_close(table, AccessShareLock);
    foreach_ptr (const Attachment, attachment, attachments)
        CheckNoSagaNeeds(attachment, action);
}

static void BeforeDrop(const DropStmt *drop)
{
    foreach_ptr (List, name, drop->removeType == OBJECT_TABLE ? drop->objects : NIL)
        CheckRemoval(makeRangeVarFromNameList(name), "drop");
}

static void BeforeAlter(const AlterTableStmt *alter)
{
    foreach_ptr (const AlterTableCmd, change, alter->cmds) {
        if (change->subtype == AT_DetachPartition)
            CheckRemoval(castNode(PartitionCmd, change->def)->name, "detach");
    }
}

SQL_FUNCTION(saga_before_removal)
{
    const Node *statement = EventTriggerOf(fcinfo)->parsetree;

    if (IsRestoringDump() || creating_extension || !AttachExists(NULL))
        PG_RETURN_VOID();
    if (IsA(statement, AlterTableStmt)) {
        BeforeAlter((const AlterTableStmt *)statement);
        PG_RETURN_VOID();
    }
    if (IsA(statement, DropStmt))
        BeforeDrop((const DropStmt *)statement);
    RememberAttachedNames();
    PG_RETURN_VOID();
}

static bool MayChangePartitions(const Node *statement)
{
    if (IsA(statement, CreateStmt) || IsA(statement, CreateForeignTableStmt))
        return ((const CreateStmt *)statement)->partbound != NULL;
    /* Its CREATE TABLE fires no event of its own. */
    if (IsA(statement, CreateSchemaStmt))
        return ((const CreateSchemaStmt *)statement)->schemaElts != NIL;
    if (!IsA(statement, AlterTableStmt))
        return false;

    foreach_ptr (const AlterTableCmd, change, ((const AlterTableStmt *)statement)->cmds) {
        if (change->subtype == AT_AttachPartition || change->subtype == AT_DetachPartition ||
            change->subtype == AT_DetachPartitionFinalize)
            return true;
    }
    return false;
}

SQL_FUNCTION(saga_partitions_change)
{
    /* A dump brings its own triggers, and would fail on finding them there. */
    if (MayChangePartitions(EventTriggerOf(fcinfo)->parsetree) && !IsRestoringDump() && AttachExists(NULL))
        TendPartitions();
    PG_RETURN_VOID();
}
