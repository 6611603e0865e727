/* The _many calls, which take a JSON array with an object for each saga. */
#include "api/calls.h"

#include "pg/engine.h"
#include "pg/json.h"
#include "pg/result.h"

typedef void (*ElementReader)(const JsonbValue *element, Request *request);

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
            NoteProblem(&requests[i], WrongType("each element", "an object", element, NULL));
    }
    ExecuteDespiteRefusals(execute, requests, count, BatchOptions(fcinfo));
    ReturnResults(fcinfo, requests, count);

    bool tookEvent = TookEvent(requests, count);

    EngineLeave(&engine);
    if (tookEvent)
        MakeCommitDurable();
    return (Datum)0;
}

static void CheckArgumentNames(const JsonbValue *element, const char *const *names, Request *request)
{
    const char *unknown = JsonUnknownKey(element, names);

    if (unknown != NULL)
        NoteProblem(request, MakeProblem(ERRCODE_INVALID_PARAMETER_VALUE, NULL, NULL,
                                         "unknown argument \"%s\"", Excerpt(unknown)));
}

static const char *TextOf(const JsonbValue *element, const char *name, Request *request)
{
    const JsonbValue *value = JsonGivenField(element, name);

    if (value != NULL && value->type != jbvString)
        NoteProblem(request, WrongType(name, "a string", value, NULL));
    return JsonString(value);
}

static const char *IdOf(const JsonbValue *element, const char *name, Request *request)
{
    const JsonbValue *value = JsonGivenField(element, name);
    char *id = NULL;

    if (value != NULL)
        NoteProblem(request, ReadId(name, value, &id));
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
        NoteProblem(request, ReadInteger("attempt", attempt, &request->event.attempt));
    CheckReport(request, TextOf(element, "outcome", request), attempt != NULL);
    if (retryAfter != NULL)
        NoteRetryAfter(
            request, retryAfter->type == jbvString
                         ? ParseDuration("retry_after", JsonString(retryAfter), 0, &request->event.retryAfter)
                         : WrongType("retry_after", "a string such as \"30 seconds\"", retryAfter, NULL));
}

SQL_FUNCTION(saga_start_many)
{
    return CallMany(fcinfo, "sagas", ReadStart, StartSagas);
}

SQL_FUNCTION(saga_advance_many)
{
    return CallMany(fcinfo, "reports", ReadReport, MoveSagas);
}
