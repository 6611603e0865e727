/*
 * A deferred constraint fires after our write has returned, where we cannot catch its error. So the write
 * notes the deferrable triggers of the tables that it touches, and hooks reword what those raise.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "attach/attachment.h"

typedef struct Watch {
    Oid relation;
    Oid trigger;
    Oid function;
    NameData constraint;
    NameData attached;
    bool clientMayRead;
} Watch;

const Attachment *WritingTo;

/* They last until another transaction writes: a procedure's failed COMMIT is reported in the next one. */
static List *watches;
static TransactionId watchedIn;

static ExecutorEnd_hook_type nextEnd;
static needs_fmgr_hook_type nextNeeds;
static fmgr_hook_type nextCall;
static emit_log_hook_type nextEmit;

static List *Watches(void)
{
    TransactionId current = GetTopTransactionIdIfAny();

    if (TransactionIdIsValid(current) && current != watchedIn) {
        list_free_deep(watches);
        watches = NIL;
    }
    return watches;
}

static void AddWatch(Oid relation, const Trigger *trigger)
{
    Watch watch = {.relation = relation,
                   .trigger = trigger->tgoid,
                   .function = trigger->tgfoid,
                   .clientMayRead = MayReadAll(WritingTo, GetOuterUserId())};
    ListCell *cell;

    namestrcpy(&watch.constraint, get_constraint_name(trigger->tgconstraint));
    namestrcpy(&watch.attached, get_rel_name(WritingTo->relation));
    foreach (cell, Watches()) {
        Watch *known = lfirst(cell);

        if (known->trigger == trigger->tgoid) {
            known->clientMayRead &= watch.clientMayRead;
            return;
        }
    }

    MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

    watches = lappend(watches, memcpy(palloc(sizeof(watch)), &watch, sizeof(watch)));
    watchedIn = GetTopTransactionId();
    MemoryContextSwitchTo(caller);
}

static void WatchTables(const List *targets)
{
    ListCell *cell;

    foreach (cell, targets) {
        const ResultRelInfo *target = lfirst(cell);

        for (int i = 0; target->ri_TrigDesc != NULL && i < target->ri_TrigDesc->numtriggers; i++)
            if (target->ri_TrigDesc->triggers[i].tgdeferrable)
                AddWatch(RelationGetRelid(target->ri_RelationDesc), &target->ri_TrigDesc->triggers[i]);
    }
}

static void OnExecutorEnd(QueryDesc *query)
{
    (void)Watches();
    if (WritingTo != NULL) {
        WatchTables(query->estate->es_opened_result_relations);
        WatchTables(query->estate->es_tuple_routing_result_relations);
    }
    nextEnd(query);
}

static bool NeedsHook(Oid function)
{
    ListCell *cell;

    foreach (cell, Watches())
        if (((Watch *)lfirst(cell))->function == function)
            return true;
    return nextNeeds != NULL && nextNeeds(function);
}

/* A user's trigger function. Of tables that share it, the one that may not be read decides. */
static void OnCall(FmgrHookEventType event, FmgrInfo *function, Datum *private)
{
    const Watch *found = NULL;
    ListCell *cell;

    if (nextCall != NULL)
        nextCall(event, function, private);
    foreach (cell, event == FHET_ABORT && WritingTo == NULL ? Watches() : NIL) {
        const Watch *watch = lfirst(cell);

        if (watch->function == function->fn_oid && (found == NULL || found->clientMayRead) &&
            AfterTriggerPendingOnRel(watch->relation))
            found = watch;
    }
    if (found != NULL)
        RaiseCaughtWithoutRow(CurTransactionContext, NameStr(found->attached), found->clientMayRead);
}

/* PostgreSQL's own keys are checked by functions that have no hook. Only their detail has values. */
static void OnReport(ErrorData *error)
{
    ListCell *cell;

    foreach (cell, error->constraint_name != NULL && error->detail_log == NULL ? Watches() : NIL)
        if (strcmp(NameStr(((Watch *)lfirst(cell))->constraint), error->constraint_name) == 0)
            error->detail = NULL;
    if (nextEmit != NULL)
        nextEmit(error);
}

void WatchDeferredConstraints(void)
{
    if (nextEnd != NULL)
        return;
    nextEnd = ExecutorEnd_hook != NULL ? ExecutorEnd_hook : standard_ExecutorEnd;
    nextNeeds = needs_fmgr_hook;
    nextCall = fmgr_hook;
    nextEmit = emit_log_hook;
    ExecutorEnd_hook = OnExecutorEnd;
    needs_fmgr_hook = NeedsHook;
    fmgr_hook = OnCall;
    emit_log_hook = OnReport;
}
