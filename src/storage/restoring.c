/* Triggers that make the database inactive as a dump is loaded, in the transaction that brings the first
 * rows. */
#include "postgres.h"

#include "commands/extension.h"
#include "miscadmin.h"
#include "utils/rel.h"

#include "pg/engine.h"
#include "pg/problem.h"
#include "pg/query.h"
#include "storage/activation.h"

static bool IsLoadingDump(void)
{
    return !QueryIsRunning() && IsRestoringDump() && !creating_extension && !IsBinaryUpgrade;
}

/* A sweep since CREATE EXTENSION would hide the lost time, and its row is in the way of the dump's. */
static void ForgetLastSweep(void)
{
    QueryRun(KEPT(.sql = "SELECT pg_advisory_xact_lock(hashtext('saga.last_sweep'))"), NULL, 0);
    QueryRun(KEPT(.sql = "DELETE FROM saga.last_sweep"), NULL, 0);
}

static void NoteRestore(const char *table)
{
    Engine engine = EngineEnter();

    if (WhyInactive() != INACTIVE_AFTER_DUMP) {
        /* In a parallel restore only the first may forget: the dump's own row can come at any time after. */
        LockActivation(true);
        if (FindInactivity() != INACTIVE_AFTER_DUMP) {
            ForgetLastSweep();
            BeginInactivity(INACTIVE_AFTER_DUMP, NULL);
        }
    }
    if (strcmp(table, "last_sweep") == 0)
        ForgetLastSweep();
    EngineLeave(&engine);
}

SQL_FUNCTION(saga_note_restore)
{
    const TriggerData *trigger = TriggerOf(fcinfo, false);

    if (IsLoadingDump())
        NoteRestore(RelationGetRelationName(trigger->tg_relation));
    return PointerGetDatum(NULL);
}

/* For pg_restore --disable-triggers, which takes a superuser. This runs before PostgreSQL checks that. */
SQL_FUNCTION(saga_note_restore_without_triggers)
{
    const Node *statement = EventTriggerOf(fcinfo)->parsetree;

    if (IsLoadingDump() && IsA(statement, AlterTableStmt)) {
        const AlterTableStmt *alter = (const AlterTableStmt *)statement;

        if (linitial_node(AlterTableCmd, alter->cmds)->subtype == AT_DisableTrigAll &&
            alter->relation->schemaname != NULL && strcmp(alter->relation->schemaname, "saga") == 0 &&
            superuser())
            NoteRestore(alter->relation->relname);
    }
    PG_RETURN_VOID();
}
