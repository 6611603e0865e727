#include "api/calls.h"

#include "pg/engine.h"
#include "pg/result.h"

void NoteProblem(Request *request, Problem *problem)
{
    if (request->problem == NULL)
        request->problem = problem;
}

void CheckStart(Request *request)
{
    request->event.kind = EVENT_START;
    NoteProblem(request, CheckId("definition", request->definition));
    NoteProblem(request, CheckId("saga_id", request->sagaId));
    NoteProblem(request, CheckGiven("input", request->data != NULL));
    NoteProblem(request, CheckJson("input", request->data));
    NoteProblem(request, CheckJson("meta", request->meta));
}

void CheckReport(Request *request, const char *outcome, bool namesAttempt)
{
    int choice = 0;

    NoteProblem(request, CheckId("saga_id", request->sagaId));
    NoteProblem(request, CheckId("command", request->command));
    NoteProblem(request, CheckChoice("outcome", outcome, OutcomeNames, OUTCOMES, &choice));
    NoteProblem(request, CheckJson("result", request->data));
    if (namesAttempt && request->event.attempt < 1)
        NoteProblem(request, MakeProblem(ERRCODE_INVALID_PARAMETER_VALUE, NULL,
                                         "Pass the attempt that saga_claim() returned, or NULL.",
                                         "attempt must be at least 1"));
    if (request->idempotencyKey != NULL)
        NoteProblem(request, CheckId("idempotency_key", request->idempotencyKey));
    if (request->eventId != NULL)
        NoteProblem(request, CheckId("event_id", request->eventId));
    request->event.kind = EVENT_REPORT;
    request->event.outcome = (Outcome)choice;
}

/* A final answer is never turned away for a delay that it does not need. */
void NoteRetryAfter(Request *request, Problem *problem)
{
    Outcome outcome = request->event.outcome;

    request->event.hasRetryAfter = problem == NULL;
    if (outcome == OUTCOME_RETRY || outcome == OUTCOME_UNKNOWN || outcome == OUTCOME_PENDING)
        NoteProblem(request, problem);
}

void FillResult(const Request *request, Value columns[RESULT_COLUMNS])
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

void ReturnResults(FunctionCallInfo fcinfo, const Request *requests, int count)
{
    Value columns[RESULT_COLUMNS];

    for (int i = 0; i < count; i++) {
        FillResult(&requests[i], columns);
        ReturnNext(fcinfo, columns, RESULT_COLUMNS);
    }
}

/* A lease would run out and be asked about again, but an event that was acknowledged never comes twice. */
bool TookEvent(const Request *requests, int count)
{
    for (int i = 0; i < count; i++) {
        if (requests[i].eventId != NULL && requests[i].problem == NULL)
            return true;
    }
    return false;
}

CallOptions BatchOptions(FunctionCallInfo fcinfo)
{
    return (CallOptions){.skipsLocked = SkipsLocked, .endsTransaction = CallEndsTransaction(fcinfo)};
}
