#include "pg/engine.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "tcop/pquery.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "pg/catalog.h"
#include "pg/compat.h"
#include "pg/problem.h"
#include "pg/query.h"
#include "pg/spelling.h"

#define MAX_TIME_SHIFT (MAX_DURATION * 4.0)

bool SkipsLocked;
uint64 EngineCallsEnded;
static char *TimeShiftSetting;
static int64 TimeShift;
static bool ClockIsStopped;
static void (*OnEnter)(void);

static void SetSearchPath(const char *path)
{
    set_config_option("search_path", path, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

Engine EngineEnter(void)
{
    Engine engine = {.callerContext = CurrentMemoryContext, .settingsLevel = NewGUCNestLevel()};

    /* On every call, since a kept plan is parsed again under whatever path is in force. */
    SetSearchPath("pg_catalog, pg_temp");
    QueryConnect();
    CatalogRefresh();
    OnEnter();
    return engine;
}

void EngineOnEnter(void (*work)(void))
{
    OnEnter = work;
}

void EngineLeave(Engine *engine)
{
    EngineCallsEnded++;
    SPI_finish();
    AtEOXact_GUC(true, engine->settingsLevel);
    MemoryContextSwitchTo(engine->callerContext);
}

TimestampTz EngineNow(void)
{
    return (ClockIsStopped ? PgStartTime : GetCurrentTimestamp()) + TimeShift;
}

static bool CheckTimeShift(char **setting, void **extra, GucSource source pg_attribute_unused())
{
    Interval interval;

    if (!ParseInterval(**setting == '\0' ? "0" : *setting, &interval)) {
        GUC_check_errdetail("The value must be an interval, such as \"90 seconds\".");
        return false;
    }

    const char *doubt = DurationDoubt(*setting);

    if (doubt != NULL) {
        GUC_check_errdetail("It is not a clear duration: %s.", doubt);
        return false;
    }

    double shift = IntervalMicros(&interval);

    if (shift < -MAX_TIME_SHIFT || shift > MAX_TIME_SHIFT) {
        GUC_check_errdetail("The clock can be shifted by at most 20 years.");
        return false;
    }
    *extra = SettingExtraAllocate(sizeof(int64));
    if (*extra == NULL)
        return false;
    *(int64 *)*extra = (int64)shift;
    return true;
}

static void AssignTimeShift(const char *setting pg_attribute_unused(), void *extra)
{
    TimeShift = *(int64 *)extra;
}

void EngineDefineSettings(void)
{
    DefineCustomStringVariable("saga.time_shift",
                               "Added to the clock of saga_ext, so that tests can skip time.", NULL,
                               &TimeShiftSetting, "0", PGC_SUSET, 0, CheckTimeShift, AssignTimeShift, NULL);
    DefineCustomBoolVariable("saga.clock_stopped", "For our own tests: only saga.time_shift moves the clock.",
                             NULL, &ClockIsStopped, false, PGC_SUSET, GUC_NO_SHOW_ALL | GUC_DISALLOW_IN_FILE,
                             NULL, NULL, NULL);
    DefineCustomBoolVariable("saga.skip_locked",
                             "Makes saga_advance_many refuse a report on a locked saga rather than wait.",
                             NULL, &SkipsLocked, false, PGC_USERSET, 0, NULL, NULL, NULL);
    MarkGUCPrefixReserved("saga");
}

/* With SECURITY_LOCAL_USERID_CHANGE, SET ROLE and RESET ROLE cannot lead out of the role. */
void ImpersonationBegin(Impersonation *saved, Oid role, const char *searchPath)
{
    GetUserIdAndSecContext(&saved->savedUser, &saved->savedContext);
    SetUserIdAndSecContext(role, saved->savedContext | SECURITY_LOCAL_USERID_CHANGE);
    saved->settingsLevel = NewGUCNestLevel();
    SetSearchPath(searchPath);
}

/* Also takes back any setting that the user's code changed. */
void ImpersonationEnd(Impersonation *saved)
{
    AtEOXact_GUC(false, saved->settingsLevel);
    SetUserIdAndSecContext(saved->savedUser, saved->savedContext);
}

/* Unless it is named, pg_temp comes first, and a caller's temporary table could stand in for a real one. */
char *CallerSearchPath(void)
{
    bool isEmpty = namespace_search_path[strspn(namespace_search_path, " \t")] == '\0';

    return psprintf("%s, pg_temp", isEmpty ? "pg_catalog" : namespace_search_path);
}

/* Every dump begins with these two settings. Its rows are old, and their sagas come with them. */
bool IsRestoringDump(void)
{
    return !check_function_bodies && namespace_search_path[0] == '\0';
}

/* A cursor of PL/pgSQL is a portal too, but has another text than the client sent. */
bool CallEndsTransaction(FunctionCallInfo fcinfo)
{
    const QueryDesc *query = ActivePortal != NULL ? ActivePortal->queryDesc : NULL;

    return !IsTransactionBlock() && !IsSubTransaction() && query != NULL &&
           ActivePortal->strategy == PORTAL_ONE_SELECT &&
           query->estate->es_query_cxt == fcinfo->flinfo->fn_mcxt && debug_query_string != NULL &&
           strcmp(debug_query_string, query->sourceText) == 0;
}

void MakeCommitDurable(void)
{
    ForceSyncCommit();
    if (synchronous_commit < SYNCHRONOUS_COMMIT_REMOTE_WRITE)
        set_config_option("synchronous_commit", "on", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0,
                          false);
}
