/* The SQL-callable functions that return saga_result: arguments in, requests to the executor, rows out. */
#include "postgres.h"

#include "utils/builtins.h"

#include "executor/requests.h"
#include "pg/engine.h"
#include "pg/json.h"
#include "pg/result.h"

#define RESULT_COLUMNS 6

typedef void (*ElementReader)(const JsonbValue *element, Request *request);

/* Keeps a request's first problem. */
static void Note(Request *request, Problem *problem)
{
    if (request->problem == NULL)
        request->problem = problem;
}

static void CheckStart(Request *request)
{
    request->event.kind = EVENT_START;
    Note(request, CheckId("definition", request->definition));
    Note(request, CheckId("saga_id", request->sagaId));
    Note(request, CheckGiven("input", request->data != NULL));
    Note(request, CheckJson("input", request->data));
    Note(request, CheckJson("meta", request->meta));
}

static void CheckReport(Request *request, const char *outcome, bool namesAttempt)
{
    int choice = 0;

    Note(request, CheckId("saga_id", request->sagaId));
    Note(request, CheckId("command", request->command));
    Note(request, CheckChoice("outcome", outcome, OutcomeNames, OUTCOMES, &choice));
    Note(request, CheckJson("result", request->data));
    if (namesAttempt && request->event.attempt < 1)
        Note(request, MakeProblem(ERRCODE_INVALID_PARAMETER_VALUE, NULL,
                                  "Pass the attempt that saga_claim() returned, or NULL.",
                                  "attempt must be at least 1"));
    if (request->idempotencyKey != NULL)
        Note(request, CheckId("idempotency_key", request->idempotencyKey));
    if (request->eventId != NULL)
        Note(request, CheckId("event_id", request->eventId));
    request->event.kind = EVENT_REPORT;
    request->event.outcome = (Outcome)choice;
}

static void FillResult(const Request *request, Value columns[RESULT_COLUMNS])
{
    bool hasFailed = request->problem != NULL;
    Disposition failure = request->isRefused ? DISPOSITION_REFUSED : DISPOSITION_INVALID;

    *columns++ = TextValue(request->sagaId);
    *columns++ = TextValue(DispositionNames[hasFailed ? failure : request->disposition]);
    *columns++ = TextValue(hasFailed ? NULL : StatusNames[request->status]);
    *columns++ = TextValue(hasFailed ? NULL : request->state);
    *columns++ = TextValue(hasFailed ? request->problem->message : request->reason);
    *columns = NullIf(hasFailed, BigintValue(request->version));
}

/* A lease would run out and be asked about again, but an event that was acknowledged never comes twice. */
static bool TookEvent(const Request *request)
{
    return request->eventId != NULL && request->problem == NULL;
}

static Datum CallOne(FunctionCallInfo fcinfo, Executor execute, Request *request)
{
    Value columns[RESULT_COLUMNS];
    Engine engine;

    RaiseIfProblem(request->problem);
    EngineEnter(&engine);
    execute(request, 1, (CallOptions){.endsTransaction = CallEndsTransaction(fcinfo)});
    RaiseIfProblem(request->problem);

    MemoryContextSwitchTo(engine.callerContext);
    FillResult(request, columns);
    EngineLeave(&engine);
    if (TookEvent(request))
        MakeCommitDurable();
    return ResultRow(fcinfo, columns, RESULT_COLUMNS);
}

static Datum CallMany(FunctionCallInfo fcinfo, const char *what, ElementReader readElement, Executor execute)
{
    Engine engine;

    RaiseIfProblem(CheckGiven(what, !PG_ARGISNULL(0)));
    InitMaterializedSRF(fcinfo, 0);
    EngineEnter(&engine);

    const JsonbValue *elements = JsonRoot(PG_GETARG_JSONB_P(0));

    if (!JsonIsArray(elements))
        RaiseIfProblem(WrongType(what, "a JSON array", elements,
                                 "Each element is an object with the argument names of the single call."));

    int count = JsonLength(elements);

    RaiseIfProblem(CheckCount(psprintf("the number of %s", what), count));

    Request *requests = palloc0(sizeof(Request) * count);

    for (int i = 0; i < count; i++) {
        const JsonbValue *element = JsonElement(elements, i);

        if (JsonIsObject(element))
            readElement(element, &requests[i]);
        else
            Note(&requests[i], WrongType("each element", "an object", element, NULL));
    }
    ExecuteDespiteRefusals(
        execute, requests, count,
        (CallOptions){.skipsLocked = SkipsLocked, .endsTransaction = CallEndsTransaction(fcinfo)});

    bool tookEvent = false;

    for (int i = 0; i < count; i++) {
        Value columns[RESULT_COLUMNS];

        tookEvent |= TookEvent(&requests[i]);
        FillResult(&requests[i], columns);
        ReturnNext(fcinfo, columns, RESULT_COLUMNS);
    }
    EngineLeave(&engine);
    if (tookEvent)
        MakeCommitDurable();
    return (Datum)0;
}

/* Finds each named argument's value in one pass. One that is left out stays NULL. */
static void ReadArguments(const JsonbValue *element, const char *const *names, JsonbValue **values,
                          Request *request)
{
    const char *unknown = JsonFields(element, names, values);

    if (unknown != NULL)
        Note(request, MakeProblem(ERRCODE_INVALID_PARAMETER_VALUE, NULL, NULL, "unknown argument \"%s\"",
                                  Excerpt(unknown)));
}

/* In an element, JSON null stands for SQL NULL. */
static bool IsGiven(const JsonbValue *value)
{
    return value != NULL && value->type != jbvNull;
}

static const char *TextOf(const JsonbValue *value, const char *name, Request *request)
{
    if (IsGiven(value) && value->type != jbvString)
        Note(request, WrongType(name, "a string", value, NULL));
    return JsonString(value);
}

static const char *IdOf(const JsonbValue *value, const char *name, Request *request)
{
    char *id = NULL;

    if (IsGiven(value))
        Note(request, ReadId(name, value, &id));
    return id;
}

static Jsonb *JsonbOf(JsonbValue *value)
{
    return IsGiven(value) ? JsonbValueToJsonb(value) : NULL;
}

static void ReadStart(const JsonbValue *element, Request *request)
{
    enum {
        DEFINITION,
        SAGA,
        INPUT,
        META,
        ARGUMENTS
    };
    static const char *const names[] = {"definition", "saga_id", "input", "meta", NULL};
    JsonbValue *values[ARGUMENTS] = {0};

    ReadArguments(element, names, values, request);
    request->sagaId = IdOf(values[SAGA], names[SAGA], request);
    request->definition = TextOf(values[DEFINITION], names[DEFINITION], request);
    request->data = values[INPUT] == NULL ? JsonFinish(&(JsonObject){0}) : JsonbOf(values[INPUT]);
    request->meta = JsonbOf(values[META]);
    CheckStart(request);
}

/* A final answer is never turned away for a delay that it does not need. */
static void ReadRetryAfter(const JsonbValue *value, Request *request)
{
    Outcome outcome = request->event.outcome;
    Problem *problem = value->type == jbvString
                           ? ParseDuration("retry_after", JsonString(value), 0, &request->event.retryAfter)
                           : WrongType("retry_after", "a string such as \"30 seconds\"", value, NULL);

    request->event.hasRetryAfter = problem == NULL;
    if (outcome == OUTCOME_RETRY || outcome == OUTCOME_UNKNOWN || outcome == OUTCOME_PENDING)
        Note(request, problem);
}

static void ReadReport(const JsonbValue *element, Request *request)
{
    enum {
        SAGA,
        COMMAND,
        OUTCOME,
        RESULT,
        ATTEMPT,
        KEY,
        EVENT,
        RETRY_AFTER,
        ARGUMENTS
    };
    static const char *const names[] = {"saga_id",         "command",  "outcome",     "result", "attempt",
                                        "idempotency_key", "event_id", "retry_after", NULL};
    JsonbValue *values[ARGUMENTS] = {0};

    ReadArguments(element, names, values, request);
    request->sagaId = IdOf(values[SAGA], names[SAGA], request);
    request->command = TextOf(values[COMMAND], names[COMMAND], request);
    request->data = JsonbOf(values[RESULT]);
    request->idempotencyKey = TextOf(values[KEY], names[KEY], request);
    request->eventId = IdOf(values[EVENT], names[EVENT], request);
    if (IsGiven(values[ATTEMPT]))
        Note(request, ReadInteger(names[ATTEMPT], values[ATTEMPT], &request->event.attempt));
    CheckReport(request, TextOf(values[OUTCOME], names[OUTCOME], request), IsGiven(values[ATTEMPT]));
    if (IsGiven(values[RETRY_AFTER]))
        ReadRetryAfter(values[RETRY_AFTER], request);
}

PG_FUNCTION_INFO_V1(saga_start);
Datum saga_start(PG_FUNCTION_ARGS)
{
    Request request = {.definition = TextArgument(fcinfo, 0),
                       .sagaId = TextArgument(fcinfo, 1),
                       .data = JsonbArgument(fcinfo, 2),
                       .meta = JsonbArgument(fcinfo, 3)};

    CheckStart(&request);
    return CallOne(fcinfo, StartSagas, &request);
}

PG_FUNCTION_INFO_V1(saga_start_many);
Datum saga_start_many(PG_FUNCTION_ARGS)
{
    return CallMany(fcinfo, "sagas", ReadStart, StartSagas);
}

PG_FUNCTION_INFO_V1(saga_advance);
Datum saga_advance(PG_FUNCTION_ARGS)
{
    Request request = {.sagaId = TextArgument(fcinfo, 0),
                       .command = TextArgument(fcinfo, 1),
                       .data = JsonbArgument(fcinfo, 3),
                       .event.attempt = PG_ARGISNULL(4) ? 0 : PG_GETARG_INT64(4),
                       .idempotencyKey = TextArgument(fcinfo, 5),
                       .eventId = TextArgument(fcinfo, 6),
                       .event.hasRetryAfter = !PG_ARGISNULL(7)};

    CheckReport(&request, TextArgument(fcinfo, 2), !PG_ARGISNULL(4));
    if (request.event.hasRetryAfter)
        request.event.retryAfter = DurationArgument(fcinfo, 7, "retry_after", 0);
    return CallOne(fcinfo, MoveSagas, &request);
}

PG_FUNCTION_INFO_V1(saga_advance_many);
Datum saga_advance_many(PG_FUNCTION_ARGS)
{
    return CallMany(fcinfo, "reports", ReadReport, MoveSagas);
}

/* What cancel, resolve and assign share. */
static Request DecisionRequest(FunctionCallInfo fcinfo, EventKind kind, int notePosition, int versionPosition)
{
    Request request = {.sagaId = IdArgument(fcinfo, 0, "saga_id"),
                       .note = TextArgument(fcinfo, notePosition),
                       .event = {.kind = kind, .checksVersion = !PG_ARGISNULL(versionPosition)}};

    if (request.event.checksVersion)
        request.event.expectedVersion = PG_GETARG_INT64(versionPosition);
    RaiseIfProblem(CheckNote("note", request.note));
    return request;
}

PG_FUNCTION_INFO_V1(saga_cancel);
Datum saga_cancel(PG_FUNCTION_ARGS)
{
    Request request = DecisionRequest(fcinfo, EVENT_CANCEL, 1, 2);

    return CallOne(fcinfo, MoveSagas, &request);
}

PG_FUNCTION_INFO_V1(saga_resolve);
Datum saga_resolve(PG_FUNCTION_ARGS)
{
    Request request = DecisionRequest(fcinfo, EVENT_RESOLVE, 3, 5);
    int resolution = 0;

    request.command = IdArgument(fcinfo, 1, "command");
    request.data = JsonbArgument(fcinfo, 4);
    Note(&request,
         CheckChoice("resolution", TextArgument(fcinfo, 2), ResolutionNames, RESOLUTIONS, &resolution));
    Note(&request, CheckJson("result", request.data));
    /* Drivers give a missing value as JSON null. */
    if (request.data != NULL && JsonRoot(request.data)->type == jbvNull && resolution != RESOLUTION_SUCCEEDED)
        request.data = NULL;
    if (request.note == NULL || request.note[strspn(request.note, " \t\r\n")] == '\0')
        Note(&request, MakeProblem(request.note == NULL ? ERRCODE_NULL_VALUE_NOT_ALLOWED
                                                        : ERRCODE_INVALID_PARAMETER_VALUE,
                                   NULL, "Say what you checked, for whoever reads the history.",
                                   "a resolution needs a note"));
    request.event.resolution = (Resolution)resolution;
    return CallOne(fcinfo, MoveSagas, &request);
}

PG_FUNCTION_INFO_V1(saga_assign);
Datum saga_assign(PG_FUNCTION_ARGS)
{
    Request request = DecisionRequest(fcinfo, EVENT_ASSIGN, 2, 3);

    request.owner = PG_ARGISNULL(1) ? NULL : IdArgument(fcinfo, 1, "owner");
    return CallOne(fcinfo, MoveSagas, &request);
}

PG_FUNCTION_INFO_V1(saga_reject);
Datum saga_reject(PG_FUNCTION_ARGS)
{
    const char *message = TextArgument(fcinfo, 0);

    ereport(ERROR, errcode(ERRCODE_SAGA_REJECTED), errmsg("%s", message != NULL ? message : "rejected"));
    PG_RETURN_VOID();
}
