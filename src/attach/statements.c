/*
 * Runs SQL on a user's table, as its owner. Callers write the text afresh from
 * the table's present names, and plans are kept by that text, so a rename can
 * never leave one pointing at another table.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/plancache.h"
#include "utils/snapmgr.h"

#include "attach/attachment.h"
#include "pg/engine.h"

#define MAX_KEPT_PLANS 256
#define NOT_RUNNING (-1)

typedef struct KeptPlan {
    SPIPlanPtr plan;
    char sql[FLEXIBLE_ARRAY_MEMBER];
} KeptPlan;

static List *keptPlans;

/* The trigger depth from which the innermost of our statements was run. */
static int runningAtDepth = NOT_RUNNING;

int TriggerDepth(void)
{
    return DatumGetInt32(OidFunctionCall0(F_PG_TRIGGER_DEPTH));
}

bool FiredByOurStatement(void)
{
    return runningAtDepth != NOT_RUNNING && TriggerDepth() == runningAtDepth + 1;
}

char *TableSql(const Attachment *attachment)
{
    return psprintf("%s%s", attachment->isPartitioned ? "" : "ONLY ",
                    quote_qualified_identifier(get_namespace_name(get_rel_namespace(attachment->relation)),
                                               get_rel_name(attachment->relation)));
}

const char *ColumnSql(const Attachment *attachment, AttrNumber column)
{
    return quote_identifier(get_attname(attachment->relation, column, false));
}

static bool PlanFits(const KeptPlan *kept, const char *sql, const Oid *types, int count)
{
    if (strcmp(kept->sql, sql) != 0 || SPI_getargcount(kept->plan) != count)
        return false;
    for (int i = 0; i < count; i++)
        if (SPI_getargtypeid(kept->plan, i) != types[i])
            return false;
    return true;
}

static pg_noinline SPIPlanPtr FindPlan(const char *sql, Oid *types, int count)
{
    foreach_ptr (const KeptPlan, known, keptPlans)
        if (PlanFits(known, sql, types, count))
            return known->plan;

    while (list_length(keptPlans) >= MAX_KEPT_PLANS && runningAtDepth == NOT_RUNNING) {
        KeptPlan *oldest = linitial(keptPlans);

        keptPlans = list_delete_first(keptPlans);
        SPI_freeplan(oldest->plan);
        pfree(oldest);
    }

    SPIPlanPtr plan = SPI_prepare_cursor(sql, count, types, CURSOR_OPT_GENERIC_PLAN);
    if (!plan || SPI_keepplan(plan) != 0)
        elog(ERROR, "could not prepare \"%s\"", sql);

    MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
    size_t size = strlen(sql) + 1;
    KeptPlan *kept = palloc(offsetof(KeptPlan, sql) + size);

    kept->plan = plan;
    memcpy(kept->sql, sql, size);
    keptPlans = lappend(keptPlans, kept);
    MemoryContextSwitchTo(caller);
    return plan;
}

/*
 * A plan made while the table was small would scan it long after it has grown.
 * Planning comes apart from running so that the table's triggers plan as usual.
 */
static void PlanThroughIndex(SPIPlanPtr plan)
{
    bool couldScan = enable_seqscan;

    enable_seqscan = false;
    PG_TRY();
    {
        ReleaseCachedPlan(SPI_plan_get_cached_plan(plan), CurrentResourceOwner);
    }
    PG_FINALLY();
    {
        enable_seqscan = couldScan;
    }
    PG_END_TRY();
}

static int Execute(SPIPlanPtr plan, Datum *datums)
{
    if (!IsolationUsesXactSnapshot())
        return SPI_execute_plan(plan, datums, NULL, false, 0);

    /* As for a foreign key: writing a row that the transaction cannot see fails, and is not skipped. */
    CommandCounterIncrement();
    Snapshot latest = GetLatestSnapshot();
    return SPI_execute_snapshot(plan, datums, NULL, latest, GetTransactionSnapshot(), false, true, 0);
}

Value ReadStateValue(const Attachment *attachment, const char *string)
{
    Oid type;
    int32 modifier;
    Oid collation;
    Oid input;
    Oid inputParameter;

    get_atttypetypmodcoll(attachment->relation, attachment->stateColumn, &type, &modifier, &collation);
    getTypeInputInfo(type, &input, &inputParameter);
    return DatumValue(type,
                      OidInputFunctionCall(input, unconstify(char *, string), inputParameter, modifier));
}

QueryResult RunAsTableOwner(const Attachment *attachment, const char *sql, const Value *values, int count)
{
    MemoryContext caller = CurrentMemoryContext;
    Oid *types = palloc(sizeof(Oid) * count);
    Datum *datums = palloc(sizeof(Datum) * count);
    Impersonation impersonation;
    Oid user;
    int securityContext;

    ImpersonationBegin(&impersonation, attachment->owner, attachment->searchPath);

    /* A policy forced on the owner would hide a tenant's row from the worker that reports on it. */
    GetUserIdAndSecContext(&user, &securityContext);
    SetUserIdAndSecContext(user, securityContext | SECURITY_NOFORCE_RLS);

    for (int i = 0; i < count; i++) {
        Value value = values[i];

        if (value.type == UNKNOWNOID)
            value = ReadStateValue(attachment, DatumGetCString(value.datum));
        types[i] = value.type;
        datums[i] = value.datum;
    }

    SPIPlanPtr plan = FindPlan(sql, types, count);
    int outerDepth = runningAtDepth;

    PlanThroughIndex(plan);
    runningAtDepth = TriggerDepth();
    PG_TRY();
    {
        if (Execute(plan, datums) < 0)
            elog(ERROR, "could not run \"%s\"", sql);
    }
    PG_FINALLY();
    {
        runningAtDepth = outerDepth;
    }
    PG_END_TRY();

    QueryResult result = {.count = SPI_processed, .table = SPI_tuptable};

    ImpersonationEnd(&impersonation);
    MemoryContextSwitchTo(caller);
    return result;
}
