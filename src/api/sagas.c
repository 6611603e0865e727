/* The SQL-callable functions that return saga_result: arguments in, requests to the executor, rows out. */
#include "postgres.h"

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
    *columns++ = TextValue(hasFailed                  ? request->problem->message
                           : request->refusal != NULL ? request->refusal
                                                      : request->reason);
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

    RaiseIfProblem(request->problem);
    Engine engine = EngineEnter();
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
    RaiseIfProblem(CheckGiven(what, !PG_ARGISNULL(0)));
    InitMaterializedSRF(fcinfo, 0);
    Engine engine = EngineEnter();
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

static void CheckArgumentNames(const JsonbValue *element, const char *const *names, Request *request)
{
    const char *unknown = JsonUnknownKey(element, names);

    if (unknown != NULL)
        Note(request, MakeProblem(ERRCODE_INVALID_PARAMETER_VALUE, NULL, NULL, "unknown argument \"%s\"",
                                  Excerpt(unknown)));
}

static const char *TextOf(const JsonbValue *element, const char *name, Request *request)
{
    const JsonbValue *value = JsonGivenField(element, name);

    if (value != NULL && value->type != jbvString)
        Note(request, WrongType(name, "a string", value, NULL));
    return JsonString(value);
}

static const char *IdOf(const JsonbValue *element, const char *name, Request *request)
{
    const JsonbValue *value = JsonGivenField(element, name);
    char *id = NULL;

    if (value != NULL)
        Note(request, ReadId(name, value, &id));
    return id;
}

static Jsonb *JsonbOf(const JsonbValue *element, const char *name)
{
    JsonbValue *value = JsonGivenField(element, name);

    return value != NULL ? JsonbValueToJsonb(value) : NULL;
}

static void ReadStart(const JsonbValue *element, Request *request)
{
    static const char *const names[] = {"definition", "saga_id", "input", "meta", NULL};

    CheckArgumentNames(element, names, request);
    request->sagaId = IdOf(element, "saga_id", request);
    request->definition = TextOf(element, "definition", request);
    request->data =
        JsonField(element, "input") == NULL ? JsonFinish(&(JsonObject){0}) : JsonbOf(element, "input");
    request->meta = JsonbOf(element, "meta");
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
    static const char *const names[] = {"saga_id",         "command",  "outcome",     "result", "attempt",
                                        "idempotency_key", "event_id", "retry_after", NULL};
    const JsonbValue *attempt = JsonGivenField(element, "attempt");
    const JsonbValue *retryAfter = JsonGivenField(element, "retry_after");

    CheckArgumentNames(element, names, request);
    request->sagaId = IdOf(element, "saga_id", request);
    request->command = TextOf(element, "command", request);
    request->data = JsonbOf(element, "result");
    request->idempotencyKey = TextOf(element, "idempotency_key", request);
    request->eventId = IdOf(element, "event_id", request);
    if (attempt != NULL)
        Note(request, ReadInteger("attempt", attempt, &request->event.attempt));
    CheckReport(request, TextOf(element, "outcome", request), attempt != NULL);
    if (retryAfter != NULL)
        ReadRetryAfter(retryAfter, request);
}

SQL_FUNCTION(saga_start)
{
    Request request = {.definition = TextArgument(fcinfo, 0),
                       .sagaId = TextArgument(fcinfo, 1),
                       .data = JsonbArgument(fcinfo, 2),
                       .meta = JsonbArgument(fcinfo, 3)};

    CheckStart(&request);
    return CallOne(fcinfo, StartSagas, &request);
}

SQL_FUNCTION(saga_start_many)
{
    return CallMany(fcinfo, "sagas", ReadStart, StartSagas);
}

SQL_FUNCTION(saga_advance)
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

SQL_FUNCTION(saga_advance_many)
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

static void RequireNote(Request *request, const char *what, const char *hint)
{
    if (request->note == NULL || request->note[strspn(request->note, " \t\r\n")] == '\0')
        Note(request, MakeProblem(request->note == NULL ? ERRCODE_NULL_VALUE_NOT_ALLOWED
                                                        : ERRCODE_INVALID_PARAMETER_VALUE,
                                  NULL, hint, "%s needs a note", what));
}

SQL_FUNCTION(saga_amend)
{
    Request request = DecisionRequest(fcinfo, EVENT_AMEND, 2, 3);

    request.data = JsonbArgument(fcinfo, 1);
    Note(&request, CheckGiven("patch", request.data != NULL));
    Note(&request, CheckJson("patch", request.data));
    if (request.data != NULL && JsonIsEncodedTwice(JsonRoot(request.data)))
        Note(&request, WrongType("patch", "a JSON object", JsonRoot(request.data), ENCODED_TWICE_HINT));
    return CallOne(fcinfo, AmendSaga, &request);
}

SQL_FUNCTION(saga_migrate)
{
    Request request = DecisionRequest(fcinfo, EVENT_MIGRATE, 2, 3);

    Note(&request, CheckGiven("version", !PG_ARGISNULL(1)));
    RequireNote(&request, "a migration", "Say why, for whoever reads the history.");
    request.toVersion = PG_GETARG_INT32(1);
    return CallOne(fcinfo, MoveSagas, &request);
}

SQL_FUNCTION(saga_cancel)
{
    Request request = DecisionRequest(fcinfo, EVENT_CANCEL, 1, 2);

    return CallOne(fcinfo, MoveSagas, &request);
}

SQL_FUNCTION(saga_resolve)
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
    RequireNote(&request, "a resolution", "Say what you checked, for whoever reads the history.");
    request.event.resolution = (Resolution)resolution;
    return CallOne(fcinfo, MoveSagas, &request);
}

SQL_FUNCTION(saga_assign)
{
    Request request = DecisionRequest(fcinfo, EVENT_ASSIGN, 2, 3);

    request.owner = PG_ARGISNULL(1) ? NULL : IdArgument(fcinfo, 1, "owner");
    return CallOne(fcinfo, MoveSagas, &request);
}

SQL_FUNCTION(saga_reject)
{
    const char *message = TextArgument(fcinfo, 0);

    ereport(ERROR, errcode(ERRCODE_SAGA_REJECTED), errmsg("%s", message != NULL ? message : "rejected"));
    PG_RETURN_VOID();
}
