#include "pg/errors.h"

#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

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

bool IsPassingError(const ErrorData *error)
{
    int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

    return IsLostRace(error) || category == ERRCODE_INSUFFICIENT_RESOURCES ||
           category == ERRCODE_SYSTEM_ERROR || category == ERRCODE_CONNECTION_EXCEPTION ||
           error->sqlerrcode == ERRCODE_OBJECT_IN_USE ||
           (category == ERRCODE_OPERATOR_INTERVENTION && !IsCallersBusiness(error));
}

static Size BytesInUse(MemoryContext context)
{
    MemoryContextCounters counters = {0};

    context->methods->stats(context, NULL, NULL, &counters, false);
    return counters.totalspace - counters.freespace;
}

/*
 * PostgreSQL keeps a committed subtransaction's 8 kB of memory until the transaction ends, unless it is
 * untouched or reset. Any statement trigger, such as guard_write, touches it and then frees what it took.
 */
static void CommitSubtransaction(Size bytesAtStart)
{
    if (CurTransactionContext->firstchild == NULL && BytesInUse(CurTransactionContext) == bytesAtStart)
        MemoryContextReset(CurTransactionContext);
    ReleaseCurrentSubTransaction();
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
        Size bytesAtStart = BytesInUse(CurTransactionContext);

        if (work(argument))
            CommitSubtransaction(bytesAtStart);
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

typedef struct Conversion {
    PGFunction function;
    FunctionCallInfo call;
    Datum *result;
} Conversion;

static bool Convert(void *argument)
{
    const Conversion *conversion = argument;

    *conversion->result = conversion->function(conversion->call);
    return true;
}

ErrorData *TryFunctionCall(PGFunction function, int argumentCount, const Datum *arguments, Datum *result)
{
    LOCAL_FCINFO(call, 4);

    InitFunctionCallInfoData(*call, NULL, argumentCount, InvalidOid, NULL, NULL);
    for (int i = 0; i < argumentCount; i++)
        call->args[i] = (NullableDatum){.value = arguments[i]};

    ErrorData *error = TryEverything(Convert, &(Conversion){function, call, result});

    if (error != NULL && !IsAboutData(error->sqlerrcode))
        ReThrowError(error);
    return error;
}
