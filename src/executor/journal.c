/* Puts each event to the machine, and turns its decision into history, cases and published events. */
#include "executor/batch.h"

#include "common/pg_prng.h"
#include "miscadmin.h"

#include "executor/command.h"
#include "pg/json.h"
#include "participant/events.h"

typedef struct PendingEvent {
    const char *topic;
    const char *key;
    Jsonb *payload;
} PendingEvent;

static void Publish(Batch *batch, const LockedSaga *locked, const char *topic, Jsonb *payload)
{
    PendingEvent *event = palloc(sizeof(PendingEvent));

    *event = (PendingEvent){.topic = topic, .key = locked->id, .payload = payload};
    batch->events = lappend(batch->events, event);
}

Jsonb *StateEvent(const char *sagaId, const char *definition, int64 version, Status status, const char *state,
                  const char *reason)
{
    JsonObject payload = {0};

    JsonPutText(&payload, "saga_id", sagaId);
    JsonPutText(&payload, "definition", definition);
    JsonPutInteger(&payload, "version", version);
    JsonPutText(&payload, "status", StatusNames[status]);
    JsonPutText(&payload, "state", state);
    JsonPutText(&payload, "reason", reason);
    return JsonFinish(&payload);
}

static const char *CommandName(const LockedSaga *locked, int step, bool undo)
{
    return step == NO_STEP ? NULL : CommandSpecOf(locked->definition, step, undo)->name;
}

/* Cases are rare, and one may open and close in a single call, so each is written at once. */
static void WriteCaseChange(Batch *batch, LockedSaga *locked, const Event *event, CaseChange change)
{
    static KeptQuery open = {
        .sql = "INSERT INTO saga.review_case (saga_id, command, kind, opened_version, opened_at) "
               "VALUES ($1, $2, $3, $4, $5)"};
    static KeptQuery close = {
        .sql = "UPDATE saga.review_case SET closed_version = $4, closed_at = $5, resolution = $6 "
               "WHERE saga_id = $1 AND command = $2 AND kind = $3 AND closed_version IS NULL"};
    const char *command = change.step == NO_STEP ? WHOLE_SAGA : CommandName(locked, change.step, change.undo);
    Value values[] = {TextValue(locked->id),
                      TextValue(command),
                      TextValue(CaseKindNames[change.kind]),
                      BigintValue(locked->saga.version),
                      TimeValue(batch->now),
                      TextValue(change.byOperator ? ResolutionNames[event->resolution] : "settled")};

    QueryRun(change.opens ? &open : &close, values, (int)lengthof(values) - change.opens);
    if (change.opens && change.kind == CASE_UNDO_FAILED && locked->definition->deadLetterTopic != NULL)
        Publish(batch, locked, locked->definition->deadLetterTopic,
                CommandJson(locked, change.step, true, locked->saga.steps[change.step].undo.attempt));
}

static Value TakeStepChanges(LockedSaga *locked)
{
    uint8 bytes[STEP_CHANGES_SIZE];
    size_t size =
        MachinePackChanges(&locked->saga, locked->definition->plan.stepCount, locked->stepStatuses, bytes);

    return DatumValue(BYTEAOID, PointerGetDatum(cstring_to_text_with_len((char *)bytes, (int)size)));
}

/* The lease that the entry is about, if there is one. */
static const OutboxRow *LeaseOf(const LockedSaga *locked, const Decision *decision)
{
    ListCell *cell;

    foreach (cell, locked->outbox) {
        const OutboxRow *row = lfirst(cell);

        if (row->step == decision->step && row->undo == decision->undo && row->claimedAt != 0)
            return row;
    }
    return NULL;
}

static void AddHistory(Batch *batch, LockedSaga *locked, const Request *request, const Decision *decision,
                       Jsonb *data, const char *reason)
{
    const OutboxRow *lease = LeaseOf(locked, decision);
    bool isFirst = locked->saga.version == 1;
    bool isApplied = decision->disposition == DISPOSITION_APPLIED;

    ADD_ROW(&batch->history, BigintValue(locked->ordinal), BigintValue(locked->saga.version),
            TimeValue(batch->now), lease != NULL ? TimeValue(lease->claimedAt) : NullValue(TIMESTAMPTZOID),
            NullIf(!isFirst, BigintValue(locked->token)), NullIf(!isFirst, IntValue(locked->definition->id)),
            NullIf(decision->attempt == 0, IntValue(decision->attempt)), BoolValue(decision->wasLookup),
            TextValue(locked->id), TextValue(decision->entry),
            TextValue(isApplied ? NULL : DispositionNames[decision->disposition]),
            TextValue(CommandName(locked, decision->step, decision->undo)),
            TextValue(StatusNames[locked->saga.status]), TextValue(locked->state), TextValue(reason),
            TextValue(locked->owner), batch->actor, TextValue(lease != NULL ? lease->worker : NULL),
            TakeStepChanges(locked), JsonbDatumValue(data), JsonbDatumValue(isFirst ? locked->meta : NULL),
            TextValue(request != NULL ? request->note : NULL));
}

void Journal(Batch *batch, LockedSaga *locked, const Event *event, const Request *request, Jsonb *data,
             const Decision *decision)
{
    const SagaPlan *plan = &locked->definition->plan;
    char stateBuffer[LABEL_SIZE];
    char reasonBuffer[LABEL_SIZE];
    const char *state = MachineState(plan, &locked->saga, stateBuffer);
    const char *reason = MachineReason(plan, &locked->saga, reasonBuffer);
    bool isNewState = locked->saga.version == 1 || strcmp(state, locked->state) != 0;

    if (isNewState)
        locked->state = pstrdup(state);
    if (event->kind == EVENT_ASSIGN)
        locked->owner = request->owner;
    locked->updatedAt = batch->now;
    if (!StatusIsFinished(locked->saga.status))
        locked->finishedAt = 0;
    else if (locked->finishedAt == 0)
        locked->finishedAt = batch->now;
    if (data != NULL)
        locked->unwrittenResults = RememberValue(locked->unwrittenResults, locked->saga.version, data);

    AddHistory(batch, locked, request, decision, data, reason);
    if (isNewState && locked->definition->publishTopic != NULL)
        Publish(batch, locked, locked->definition->publishTopic,
                StateEvent(locked->id, locked->definition->name, locked->saga.version, locked->saga.status,
                           locked->state, reason));
    for (int i = 0; i < decision->caseChangeCount; i++)
        WriteCaseChange(batch, locked, event, decision->caseChanges[i]);
}

void Decide(Batch *batch, LockedSaga *locked, Event event, const Request *request, Jsonb *data,
            Decision *decision)
{
    CHECK_FOR_INTERRUPTS();
    event.now = batch->now;
    event.jitter = pg_prng_uint32(&pg_global_prng_state);
    event.hasResult = data != NULL;
    MachineDecide(&locked->definition->plan, &locked->saga, &event, decision);

    if (decision->entry != NULL || event.kind == EVENT_ANSWER)
        locked->needsWrite = locked->isMoving = true;
    if (decision->entry != NULL)
        Journal(batch, locked, &event, request, data, decision);
}

List *RememberValue(List *unwritten, int64 number, Jsonb *json)
{
    Unwritten *value = palloc(sizeof(Unwritten));

    *value = (Unwritten){.number = number, .json = json};
    return lappend(unwritten, value);
}

void JournalWrite(Batch *batch)
{
    static KeptQuery history = {
        .sql = "INSERT INTO saga.history (ordinal, version, occurred_at, claimed_at, token, definition_id, "
               "attempt, was_lookup, saga_id, event, disposition, command, status, state, reason, owner, "
               "actor, worker, step_changes, data, meta, note) SELECT * FROM %s AS r",
        .isWholeRows = true};
    static KeptQuery payloads = {
        .sql = "INSERT INTO saga.payload (saga_id, step_number, version, payload) SELECT * FROM %s AS r"};
    ListCell *cell;

    QueryRunRows(&history, &batch->history);
    QueryRunRows(&payloads, &batch->payloads);
    foreach (cell, batch->events) {
        const PendingEvent *event = lfirst(cell);

        EmitEvent(event->topic, event->key, event->payload, NULL);
    }
}
