/* The calls on one saga: arguments in, a request to the executor, a saga_result out. */
#include "postgres.h"

#include "api/calls.h"
#include "pg/engine.h"
#include "pg/json.h"
#include "pg/result.h"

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
    if (TookEvent(request, 1))
        MakeCommitDurable();
    return ResultRow(fcinfo, columns, RESULT_COLUMNS);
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
        NoteProblem(request, MakeProblem(request->note == NULL ? ERRCODE_NULL_VALUE_NOT_ALLOWED
                                                               : ERRCODE_INVALID_PARAMETER_VALUE,
                                         NULL, hint, "%s needs a note", what));
}

SQL_FUNCTION(saga_amend)
{
    Request request = DecisionRequest(fcinfo, EVENT_AMEND, 2, 3);

    request.data = JsonbArgument(fcinfo, 1);
    NoteProblem(&request, CheckGiven("patch", request.data != NULL));
    NoteProblem(&request, CheckJson("patch", request.data));
    if (request.data != NULL && JsonIsEncodedTwice(JsonRoot(request.data)))
        NoteProblem(&request,
                    WrongType("patch", "a JSON object", JsonRoot(request.data), ENCODED_TWICE_HINT));
    return CallOne(fcinfo, AmendSaga, &request);
}

SQL_FUNCTION(saga_migrate)
{
    Request request = DecisionRequest(fcinfo, EVENT_MIGRATE, 2, 3);

    NoteProblem(&request, CheckGiven("version", !PG_ARGISNULL(1)));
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
    NoteProblem(&request, CheckChoice("resolution", TextArgument(fcinfo, 2), ResolutionNames, RESOLUTIONS,
                                      &resolution));
    NoteProblem(&request, CheckJson("result", request.data));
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
