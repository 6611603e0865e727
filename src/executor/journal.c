#include "executor/journal.h"

#include "common/pg_prng.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "executor/command.h"
#include "machine/pack.h"
#include "participant/events.h"
#include "pg/json.h"
#include "storage/activation.h"

typedef struct PendingEvent {
    const char *topic;
    const char *key;
    Jsonb *payload;
} PendingEvent;

Jsonb *ErrorBody(const char *message)
{
    JsonObject body = {0};

    JsonPutText(&body, "message", message);
    return JsonFinish(&body);
}

Jsonb *BodyOfError(const ErrorData *error)
{
    const char *message = error->message != NULL ? error->message : "";
    int length = (int)strnlen(message, MAX_NOTE_BYTES + MAX_MULTIBYTE_CHAR_LEN);
    JsonObject body = {0};

    JsonPutText(&body, "message", pnstrdup(message, pg_mbcliplen(message, length, MAX_NOTE_BYTES)));
    if (error->sqlerrcode != ERRCODE_SAGA_REJECTED)
        JsonPutText(&body, "sqlstate", pstrdup(unpack_sql_state(error->sqlerrcode)));
    return JsonFinish(&body);
}

static void Publish(Batch *batch, const LockedSaga *locked, const char *topic, Jsonb *payload)
{
    PendingEvent *event = palloc(sizeof(PendingEvent));

    *event = (PendingEvent){.topic = topic, .key = locked->row.id, .payload = payload};
    batch->events = lappend(batch->events, event);
}

Jsonb *StateEvent(const SagaRow *row, const char *definition)
{
    JsonObject payload = {0};

    JsonPutText(&payload, "saga_id", row->id);
    JsonPutText(&payload, "definition", definition);
    JsonPutInteger(&payload, "version", row->version);
    JsonPutText(&payload, "status", StatusNames[row->status]);
    JsonPutText(&payload, "state", row->state);
    JsonPutText(&payload, "reason", row->reason);
    return JsonFinish(&payload);
}

static void NoteCaseChange(Batch *batch, LockedSaga *locked, const Definition *definition, const Event *event,
                           CaseChange change)
{
    const char *command =
        change.step == NO_STEP ? WHOLE_SAGA : CommandSpecOf(definition, change.step, change.undo)->name;
    const char *resolution = change.byOperator ? ResolutionNames[event->resolution] : "settled";

    AddCaseChange(&batch->history, &locked->row, command, CaseKindNames[change.kind],
                  change.opens ? NULL : resolution);
    if (change.opens && change.kind == CASE_UNDO_FAILED && locked->definition->deadLetterTopic != NULL)
        Publish(batch, locked, locked->definition->deadLetterTopic,
                CommandJson(locked, change.step, true, locked->saga.steps[change.step].undo.attempt));
}

static void AddEntry(Batch *batch, LockedSaga *locked, const Request *request, const Decision *decision,
                     Jsonb *data)
{
    uint8 changes[STEP_CHANGES_SIZE];
    size_t size =
        MachinePackChanges(&locked->saga, locked->definition->plan.stepCount, locked->stepStatuses, changes);
    HistoryEntry entry = {
        .event = decision->entry,
        .actor = batch->actor,
        .stepChanges = cstring_to_text_with_len((char *)changes, (int)size),
        .disposition =
            decision->disposition == DISPOSITION_APPLIED ? NULL : DispositionNames[decision->disposition],
        .command = decision->step == NO_STEP
                       ? NULL
                       : CommandSpecOf(locked->definition, decision->step, decision->undo)->name,
        .isMigration = locked->earlierDefinition != NULL,
        .attempt = decision->attempt,
        .wasLookup = decision->wasLookup,
        .data = data,
        .note = request != NULL ? request->note : NULL};

    if (request != NULL && request->event.kind == EVENT_START)
        entry.meta = request->meta;
    foreach_ptr (const OutboxRow, row, locked->row.outbox) {
        if (row->step == decision->step && row->undo == decision->undo && row->claimedAt != 0) {
            entry.claimedAt = row->claimedAt;
            entry.worker = row->worker;
        }
    }
    AddHistory(&batch->history, &locked->row, &entry);
}

bool FollowVersion(LockedSaga *locked, TimestampTz now)
{
    SagaRow *row = &locked->row;
    char buffer[LABEL_SIZE];
    const char *label = MachineState(&locked->definition->plan, &locked->saga, buffer);
    bool isNewState = row->state == NULL || strcmp(label, row->state) != 0;

    if (isNewState)
        row->state = pstrdup(label);
    label = MachineReason(&locked->definition->plan, &locked->saga, buffer);
    row->reason = label == NULL ? NULL : pstrdup(label);
    row->version = locked->saga.version;
    row->status = locked->saga.status;
    row->halted = locked->saga.halted;
    row->deadline = locked->saga.deadline;
    row->updatedAt = now;
    if (!StatusIsFinished(row->status))
        row->finishedAt = 0;
    else if (row->finishedAt == 0)
        row->finishedAt = now;
    return isNewState;
}

void Journal(Batch *batch, LockedSaga *locked, const Event *event, const Request *request, Jsonb *data,
             const Decision *decision)
{
    bool isNewState = event->kind == EVENT_START || FollowVersion(locked, batch->now);

    if (event->kind == EVENT_ASSIGN)
        locked->row.owner = request->owner;
    if (data != NULL)
        locked->values.results = RememberValue(locked->values.results, locked->saga.version, data);
    AddEntry(batch, locked, request, decision, data);
    if (isNewState && locked->definition->publishTopic != NULL)
        Publish(batch, locked, locked->definition->publishTopic,
                StateEvent(&locked->row, locked->definition->row.name));
    for (int i = 0; i < decision->caseChangeCount; i++)
        NoteCaseChange(batch, locked,
                       i < decision->earlierCaseChanges ? locked->earlierDefinition : locked->definition,
                       event, decision->caseChanges[i]);
}

/* A child that is started now may have run in the lost time, unless its root is new too. */
static bool WasStartedAfterRestore(const LockedSaga *locked)
{
    const ChildLink *link = locked->link;

    if (locked->row.ordinal <= InactiveSince() || (locked->saga.parent.exists && link == NULL))
        return false;
    return WasStartedAfter(link != NULL ? link->rootId : locked->row.id, InactiveSince());
}

void Decide(Batch *batch, LockedSaga *locked, Event event, const Request *request, Jsonb *data,
            Decision *decision)
{
    CHECK_FOR_INTERRUPTS();
    event.now = batch->now;
    event.isInactive = !DatabaseIsActive();
    event.isAfterRestore = event.isInactive && WasStartedAfterRestore(locked);
    event.jitter = pg_prng_uint32(&pg_global_prng_state);
    event.hasResult = data != NULL;
    MachineDecide(&locked->definition->plan, &locked->saga, &event, decision);

    if (decision->entry != NULL || event.kind == EVENT_ANSWER)
        locked->needsWrite = locked->isMoving = true;
    if (decision->entry != NULL)
        Journal(batch, locked, &event, request, data, decision);
}

void JournalWrite(Batch *batch)
{
    WriteHistory(&batch->history);
    foreach_ptr (const PendingEvent, event, batch->events)
        EmitEvent(event->topic, event->key, event->payload, NULL);
}

void NoteFacts(Batch *batch, LockedSaga *locked)
{
    SagaFacts facts = FactsOf(locked->definition, locked->row.id, SagaInput(locked));

    AddFacts(&batch->history.facts, locked->row.id, &facts);
}
