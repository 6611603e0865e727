#include "pg/engine.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "pg/compat.h"
#include "pg/catalog.h"
#include "pg/problem.h"
#include "pg/query.h"
#include "pg/spelling.h"

#define MAX_TIME_SHIFT (MAX_DURATION * 4.0)

static char *TimeShiftSetting;
static int64 TimeShift;

static void SetSearchPath(const char *path)
{
    set_config_option("search_path", path, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

void EngineEnter(Engine *engine)
{
    engine->callerContext = CurrentMemoryContext;
    engine->settingsLevel = NewGUCNestLevel();
    /* On every call, since a kept plan is parsed again under whatever path is in force. */
    SetSearchPath("pg_catalog, pg_temp");
    QueryConnect();
    CatalogRefresh();
}

void EngineLeave(Engine *engine)
{
    SPI_finish();
    AtEOXact_GUC(true, engine->settingsLevel);
    MemoryContextSwitchTo(engine->callerContext);
}

TimestampTz EngineNow(void)
{
    return GetCurrentTimestamp() + TimeShift;
}

PG_FUNCTION_INFO_V1(saga_now);
Datum saga_now(PG_FUNCTION_ARGS)
{
    PG_RETURN_TIMESTAMPTZ(EngineNow());
}

static bool CheckTimeShift(char **setting, void **extra, GucSource source pg_attribute_unused())
{
    Interval *interval;
    ErrorData *error = TryParseInterval(**setting == '\0' ? "0" : *setting, &interval);

    if (error != NULL) {
        GUC_check_errdetail("The value must be an interval, such as \"90 seconds\".");
        return false;
    }

    const char *doubt = DurationDoubt(*setting);

    if (doubt != NULL) {
        GUC_check_errdetail("It is not a clear duration: %s.", doubt);
        return false;
    }

    double shift = IntervalMicros(interval);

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

bool IsLostRace(const ErrorData *error)
{
    return error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED ||
           error->sqlerrcode == ERRCODE_T_R_SERIALIZATION_FAILURE ||
           error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE;
}

/* The SQLSTATE alone does not tell: a foreign server's timeout has the same one. */
static bool IsCancellation(const ErrorData *error)
{
    return ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_OPERATOR_INTERVENTION &&
           error->funcname != NULL && strcmp(error->funcname, "ProcessInterrupts") == 0;
}

bool IsCallersBusiness(const ErrorData *error)
{
    return IsLostRace(error) || IsCancellation(error);
}

ErrorData *TryEverything(bool (*work)(void *), void *argument)
{
    MemoryContext context = CurrentMemoryContext;
    ResourceOwner owner = CurrentResourceOwner;
    ErrorData *volatile error = NULL;

    BeginInternalSubTransaction(NULL);
    MemoryContextSwitchTo(context);
    PG_TRY();
    {
        if (work(argument))
            ReleaseCurrentSubTransaction();
        else
            RollbackAndReleaseCurrentSubTransaction();
    }
    PG_CATCH();
    {
        MemoryContextSwitchTo(context);
        error = CopyErrorData();
        FlushErrorState();
        RollbackAndReleaseCurrentSubTransaction();
    }
    PG_END_TRY();
    MemoryContextSwitchTo(context);
    CurrentResourceOwner = owner;
    return error;
}

ErrorData *TryInSubtransaction(bool (*work)(void *), void *argument)
{
    ErrorData *error = TryEverything(work, argument);

    if (error != NULL && IsCallersBusiness(error))
        ReThrowError(error);
    return error;
}

static bool IsAboutData(int code)
{
    int category = ERRCODE_TO_CATEGORY(code);

    return category == ERRCODE_DATA_EXCEPTION || category == ERRCODE_FEATURE_NOT_SUPPORTED ||
           category == ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION ||
           category == ERRCODE_PROGRAM_LIMIT_EXCEEDED;
}

ErrorData *TryFunctionCall(PGFunction function, int argumentCount, const Datum *arguments, Datum *result)
{
    MemoryContext context = CurrentMemoryContext;
    ErrorData *volatile error = NULL;
    LOCAL_FCINFO(call, 4);

    InitFunctionCallInfoData(*call, NULL, argumentCount, InvalidOid, NULL, NULL);
    for (int i = 0; i < argumentCount; i++)
        call->args[i] = (NullableDatum){.value = arguments[i]};

    PG_TRY();
    {
        *result = function(call);
    }
    PG_CATCH();
    {
        if (!IsAboutData(geterrcode()))
            PG_RE_THROW();
        MemoryContextSwitchTo(context);
        error = CopyErrorData();
        FlushErrorState();
    }
    PG_END_TRY();
    return error;
}
