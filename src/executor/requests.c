/* Reports, cancels, resolutions and assignments: requests to sagas that exist. */
#include "postgres.h"

#include "executor/batch.h"
#include "executor/command.h"
#include "executor/family.h"
#include "executor/journal.h"
#include "pg/engine.h"
#include "storage/events.h"

uint64 BatchesMoved;

static bool IsAddressable(const StepPlan *step, bool undo, EventKind kind)
{
    bool takesReports = step->kind == STEP_QUEUE || (step->kind == STEP_WAIT && !undo);

    return (!undo || step->hasUndo) && (kind != EVENT_REPORT || takesReports) &&
           (kind != EVENT_EXTEND || step->kind == STEP_QUEUE);
}

static Problem *NoSuchCommand(const LockedSaga *locked, const Request *request)
{
    const Definition *definition = locked->definition;
    const char **names = palloc0(sizeof(char *) * 2 * definition->plan.stepCount);

    for (int index = 0; index < 2 * definition->plan.stepCount; index++) {
        if (IsAddressable(&definition->plan.steps[index / 2], index % 2, request->event.kind))
            names[index] = CommandSpecOf(definition, index / 2, index % 2)->name;
    }

    const char *choices = ListChoices(names, 2 * definition->plan.stepCount);

    return MakeProblem(
        ERRCODE_SAGA_COMMAND_NOT_FOUND,
        psprintf("It runs version %d of definition \"%s\".", definition->row.version, definition->row.name),
        *choices == '\0' ? "Only queue and wait steps take reports." : psprintf("Use one of: %s.", choices),
        "saga \"%s\" has no command \"%s\"", locked->row.id, request->command);
}

static Problem *FindCommand(const LockedSaga *locked, Request *request)
{
    Event *event = &request->event;
    const SagaPlan *plan = &locked->definition->plan;
    const char *dot = strchr(request->command, '.');

    event->step = NO_STEP;
    event->undo = dot != NULL;
    if (event->kind == EVENT_RESOLVE && strcmp(request->command, WHOLE_SAGA) == 0)
        return NULL;

    for (int step = 0; step < plan->stepCount; step++) {
        if (strcmp(CommandSpecOf(locked->definition, step, event->undo)->name, request->command) == 0 &&
            IsAddressable(&plan->steps[step], event->undo, event->kind)) {
            event->step = step;
            return NULL;
        }
    }
    return NoSuchCommand(locked, request);
}

static void ApplyReport(Batch *batch, LockedSaga *locked, const Request *request, Event event,
                        Decision *decision)
{
    const Command *command = CommandOf(&locked->saga, event.step, event.undo);
    uint8 before[sizeof(Command)];

    event.key = KeyNamedBy(locked, event.step, event.undo, request->idempotencyKey);
    memcpy(before, command, sizeof(before));
    Decide(batch, locked, event, request, request->data, decision);
    /* Even a duplicate can tell which attempt succeeded. */
    locked->needsWrite |= memcmp(before, (const uint8 *)command, sizeof(before)) != 0;
}

void AnswerRequest(Request *request, const SagaRow *row)
{
    request->status = row->status;
    request->state = row->state;
    request->reason = row->reason;
    request->version = row->version;
}

void ApplyRequest(Batch *batch, LockedSaga *locked, Request *request)
{
    Event event = request->event;
    Decision decision;

    if (request->problem != NULL)
        return;

    if (event.kind == EVENT_REPORT)
        ApplyReport(batch, locked, request, event, &decision);
    else if (event.kind == EVENT_AMEND)
        ApplyAmendment(batch, locked, request, &decision);
    else if (event.kind == EVENT_MIGRATE)
        ApplyMigration(batch, locked, request, &decision);
    else if (event.kind == EVENT_NEWS)
        ApplyNews(batch, locked, request, &decision);
    else
        Decide(batch, locked, event, request, request->data, &decision);
    if (request->problem != NULL)
        return;

    request->disposition = decision.disposition;
    request->leaseEnd = decision.leaseEnd;
    locked->needsWrite |= decision.disposition == DISPOSITION_APPLIED;
    if (decision.refusal != NULL && request->refusal == NULL)
        request->refusal = decision.refusedStep == NULL
                               ? decision.refusal
                               : psprintf("Step \"%s\" %s", decision.refusedStep, decision.refusal);
    if (decision.disposition == DISPOSITION_INVALID)
        request->problem = MakeProblem(ERRCODE_SAGA_RESOLUTION_REFUSED, decision.refusal,
                                       "The views saga_cases and saga_steps show where the saga stands.",
                                       "cannot resolve \"%s\" of saga \"%s\" as \"%s\"", request->command,
                                       locked->row.id, ResolutionNames[event.resolution]);
}

/* Finds each request's command, and whether its event_id is new. Neither depends on where the saga stands. */
static void ReceiveRequests(const Batch *batch, int requestCount)
{
    Receipt *receipts = palloc(sizeof(Receipt) * requestCount);
    int count = 0;

    for (const LockedSaga *locked = batch->sagas; locked < batch->sagas + batch->count; locked++) {
        for (int i = 0; i < locked->requests.count; i++) {
            Request *request = locked->requests.all[i];

            if (request->command != NULL)
                request->problem = FindCommand(locked, request);
            request->event.hasEventId = request->eventId != NULL;
            if (request->problem == NULL && request->event.hasEventId)
                receipts[count++] = (Receipt){request->sagaId, request->command, request->eventId,
                                              &request->event.seenBefore};
        }
    }
    ReceiveReports(receipts, count, batch->now);
}

void MoveBatch(Batch *batch, Request **sorted, int count)
{
    for (int i = 0; i < count; i++) {
        if (i == 0 || strcmp(sorted[i]->sagaId, sorted[i - 1]->sagaId) != 0)
            batch->sagas[batch->count++] =
                (LockedSaga){.row.id = sorted[i]->sagaId, .requests.all = &sorted[i]};
        batch->sagas[batch->count - 1].requests.count++;
    }

    BatchesMoved++;
    LoadSagas(batch);
    batch->now = EngineNow();
    ReceiveRequests(batch, count);
    PrepareAmendments(batch);
    RunBatch(batch);
    StoreBatch(batch);
}

void MoveSagas(Request *requests, int count, CallOptions options)
{
    Request **sorted = RequestsInIdOrder(requests, &count);
    Batch batch;

    BatchBegin(&batch, count, options);
    MoveBatch(&batch, sorted, count);
}
