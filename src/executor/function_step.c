/* Runs a user's function as a step: in a subtransaction, as the role that defined the saga. */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "executor/batch.h"
#include "executor/command.h"
#include "executor/journal.h"
#include "executor/sweep.h"
#include "pg/engine.h"
#include "pg/errors.h"
#include "pg/json.h"

/* The batches that are in the middle of a function step, innermost first. */
typedef struct Caller {
    const Batch *batch;
    const LockedSaga *locked;
    const struct Caller *outer;
} Caller;

static const Caller *Callers;

typedef struct Call {
    Oid role;
    Oid function;
    bool undo;
    const char *searchPath;
    int64 timeLimit; /* or 0 */
    Jsonb *command;
    Jsonb *result;
    bool readsAsRefusal;
} Call;

/* Those sagas are half written, so a nested call would read the past. */
Problem *CheckNotReentered(const char *sagaId)
{
    for (const Caller *caller = Callers; caller != NULL; caller = caller->outer) {
        const LockedSaga *locked = FindInBatch(caller->batch, sagaId);

        if (locked == caller->locked)
            return MakeProblem(ERRCODE_SAGA_REENTRY, NULL,
                               "Return a result to go on, or call saga_reject() to turn back.",
                               "a function step cannot call back into its own saga \"%s\"", sagaId);
        if (locked != NULL)
            return MakeProblem(
                ERRCODE_SAGA_REENTRY, NULL, "The sweep runs the step again.",
                "could not reach saga \"%s\" from a function step, as the same call is moving it", sagaId);
    }
    return NULL;
}

void RefuseInsideStepFunction(const char *function)
{
    if (Callers != NULL)
        ereport(ERROR, errcode(ERRCODE_SAGA_REENTRY), errmsg("a function step cannot call %s()", function));
}

static bool IsWord(const char *string, const char *word)
{
    return string != NULL && pg_strcasecmp(string, word) == 0;
}

/* A function may pass on what one of the hold functions said. */
static bool NamesSuccess(const char *outcome, bool undo)
{
    return IsWord(outcome, OutcomeNames[OUTCOME_SUCCEEDED]) ||
           (undo ? IsWord(outcome, "released") : IsWord(outcome, "held") || IsWord(outcome, "confirmed"));
}

/* As a function that was written for HTTP would say it. The worker's postgres connector has the same rule. */
static bool ReadsAsRefusal(const JsonbValue *result, bool undo)
{
    const char *string = JsonString(result);
    JsonbIterator *members = JsonIsObject(result) ? JsonbIteratorInit(result->val.binary.data) : NULL;
    char *key;
    JsonbValue value;
    Datum decoded = 0;

    while (members != NULL && JsonNextField(&members, &key, &value)) {
        if (IsWord(key, "outcome") && !NamesSuccess(JsonString(&value), undo))
            return true;
        if ((IsWord(key, "success") || IsWord(key, "ok")) &&
            !(value.type == jbvBool ? value.val.boolean : IsWord(JsonString(&value), "true")))
            return true;
    }
    if (string == NULL)
        return result->type == jbvBool && !result->val.boolean;
    for (int outcome = OUTCOME_SUCCEEDED + 1; outcome < OUTCOMES; outcome++)
        if (IsWord(string, OutcomeNames[outcome]))
            return true;
    return strchr("{\"f", string[strspn(string, " \t\r\n")]) != NULL &&
           TryFunctionCall(jsonb_in, 1, &(Datum){CStringGetDatum(string)}, &decoded) == NULL &&
           ReadsAsRefusal(JsonRoot(DatumGetJsonbP(decoded)), undo);
}

static bool Invoke(void *argument)
{
    Call *call = argument;
    Impersonation impersonation;
    FmgrInfo function;
    LOCAL_FCINFO(info, 1);

    /* Even a STABLE function must see what earlier steps wrote. */
    CommandCounterIncrement();
    PushActiveSnapshot(GetTransactionSnapshot());
    ImpersonationBegin(&impersonation, call->role, call->searchPath);

    fmgr_info(call->function, &function);
    InitFunctionCallInfoData(*info, &function, 1, InvalidOid, NULL, NULL);
    info->args[0] = (NullableDatum){.value = JsonbPGetDatum(call->command)};

    Datum result = FunctionCallInvoke(info);

    call->result = info->isnull ? NULL : DatumGetJsonbPCopy(result);
    ImpersonationEnd(&impersonation);
    PopActiveSnapshot();
    RaiseIfProblem(CheckJson("the function's result", call->result));
    call->readsAsRefusal = call->result != NULL && ReadsAsRefusal(JsonRoot(call->result), call->undo);
    return !call->readsAsRefusal;
}

static ErrorData *InvokeFor(const Batch *batch, const LockedSaga *locked, Call *call)
{
    Caller caller = {.batch = batch, .locked = locked, .outer = Callers};
    ErrorData *volatile error = NULL;
    bool wasCutOff = false;

    Callers = &caller;
    PG_TRY();
    {
        error = call->timeLimit > 0 ? TryWithin(call->timeLimit, Invoke, call, &wasCutOff)
                                    : TryEverything(Invoke, call);
    }
    PG_FINALLY();
    {
        Callers = caller.outer;
    }
    PG_END_TRY();
    if (wasCutOff) {
        error->message = psprintf("the sweep cancelled the function after %.1f seconds",
                                  (double)call->timeLimit / USECS_PER_SEC);
        return error;
    }
    /* A lock that the function would not wait for is its own failure, and is retried like any other. */
    if (error != NULL && IsCallersBusiness(error) && error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE)
        ReThrowError(error);
    return error;
}

Answer CallStepFunction(Batch *batch, LockedSaga *locked, Action action, Jsonb **data)
{
    const Definition *definition = locked->definition;
    Call call = {.undo = action.undo, .searchPath = definition->row.searchPath};
    const char *complaint =
        ResolveStepFunction(definition, action.step, action.undo, &call.role, &call.function);

    if (complaint != NULL) {
        *data = ErrorBody(complaint);
        return ANSWER_BROKEN;
    }

    if (batch->sweep != NULL && (call.timeLimit = SweepCallLimit(batch->sweep, batch)) == 0) {
        locked->hasPostponedCall = true;
        return ANSWER_POSTPONED;
    }
    /* The function may want stock that this call has given back, or read the cases. */
    NoteStockLocks(batch);
    StockWrite(&batch->stock);
    WriteCases(&batch->history);
    call.command = CommandJson(locked, action.step, action.undo,
                               CommandOf(&locked->saga, action.step, action.undo)->attempt + 1);

    const ErrorData *error = InvokeFor(batch, locked, &call);

    pfree(call.command);
    if (error != NULL && batch->sweep != NULL)
        SweepNoteError(batch->sweep, error);
    if (call.readsAsRefusal) {
        *data = ErrorBody("the function's result reads as a refusal, so it was rolled back; to refuse, call "
                          "saga_reject(), and otherwise rename the field");
        return ANSWER_BROKEN;
    }
    *data = error == NULL ? call.result : BodyOfError(error);
    if (error == NULL)
        return ANSWER_DONE;
    return error->sqlerrcode == ERRCODE_SAGA_REJECTED ? ANSWER_REFUSED : ANSWER_FAILED;
}
