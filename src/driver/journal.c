/* Puts each event to the machine, and turns its decision into history, cases and published events. */
#include "driver/road.h"

#include "common/pg_prng.h"
#include "miscadmin.h"

#include "driver/command.h"
#include "engine/json.h"
#include "events/events.h"

typedef struct PendingEvent {
    const char *topic;
    const char *key;
    Jsonb *payload;
} PendingEvent;

static void Publish(Road *road, const Run *run, const char *topic, Jsonb *payload)
{
    PendingEvent *event = palloc(sizeof(PendingEvent));

    *event = (PendingEvent){.topic = topic, .key = run->id, .payload = payload};
    road->events = lappend(road->events, event);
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

static const char *CommandName(const Run *run, int step, bool undo)
{
    return step == NO_STEP ? NULL : CommandSpecOf(run->definition, step, undo)->name;
}

/* Cases are rare, and one may open and close in a single call, so each is written at once. */
static void WriteCaseChange(Road *road, Run *run, const Event *event, CaseChange change)
{
    static KeptQuery open = {
        .sql = "INSERT INTO saga.review_case (saga_id, command, kind, opened_version, opened_at) "
               "VALUES ($1, $2, $3, $4, $5)"};
    static KeptQuery close = {
        .sql = "UPDATE saga.review_case SET closed_version = $4, closed_at = $5, resolution = $6 "
               "WHERE saga_id = $1 AND command = $2 AND kind = $3 AND closed_version IS NULL"};
    const char *command = change.step == NO_STEP ? WHOLE_SAGA : CommandName(run, change.step, change.undo);
    Value values[] = {TextValue(run->id),
                      TextValue(command),
                      TextValue(CaseKindNames[change.kind]),
                      BigintValue(run->saga.version),
                      TimeValue(road->now),
                      TextValue(change.byOperator ? ResolutionNames[event->resolution] : "settled")};

    QueryRun(change.opens ? &open : &close, values, (int)lengthof(values) - change.opens);
    if (change.opens && change.kind == CASE_UNDO_FAILED && run->definition->deadLetterTopic != NULL)
        Publish(road, run, run->definition->deadLetterTopic,
                CommandJson(run, change.step, true, run->saga.steps[change.step].undo.attempt));
}

static Value TakeStepChanges(Run *run)
{
    uint8 bytes[STEP_CHANGES_SIZE];
    size_t size = MachinePackChanges(&run->saga, run->definition->plan.stepCount, run->stepStatuses, bytes);

    return DatumValue(BYTEAOID, PointerGetDatum(cstring_to_text_with_len((char *)bytes, (int)size)));
}

/* The lease that the entry is about, if there is one. */
static const OutboxRow *LeaseOf(const Run *run, const Decision *decision)
{
    ListCell *cell;

    foreach (cell, run->outbox) {
        const OutboxRow *row = lfirst(cell);

        if (row->step == decision->step && row->undo == decision->undo && row->claimedAt != 0)
            return row;
    }
    return NULL;
}

static void AddHistory(Road *road, Run *run, const Request *request, const Decision *decision, Jsonb *data,
                       const char *reason)
{
    const OutboxRow *lease = LeaseOf(run, decision);
    bool isFirst = run->saga.version == 1;
    bool isApplied = decision->disposition == DISPOSITION_APPLIED;

    ADD_ROW(&road->history, BigintValue(run->ordinal), BigintValue(run->saga.version), TimeValue(road->now),
            lease != NULL ? TimeValue(lease->claimedAt) : NullValue(TIMESTAMPTZOID),
            NullIf(!isFirst, BigintValue(run->token)), NullIf(!isFirst, IntValue(run->definition->id)),
            NullIf(decision->attempt == 0, IntValue(decision->attempt)), BoolValue(decision->wasLookup),
            TextValue(run->id), TextValue(decision->entry),
            TextValue(isApplied ? NULL : DispositionNames[decision->disposition]),
            TextValue(CommandName(run, decision->step, decision->undo)),
            TextValue(StatusNames[run->saga.status]), TextValue(run->state), TextValue(reason),
            TextValue(run->owner), road->actor, TextValue(lease != NULL ? lease->worker : NULL),
            TakeStepChanges(run), JsonbDatumValue(data), JsonbDatumValue(isFirst ? run->meta : NULL),
            TextValue(request != NULL ? request->note : NULL));
}

void Journal(Road *road, Run *run, const Event *event, const Request *request, Jsonb *data,
             const Decision *decision)
{
    const SagaPlan *plan = &run->definition->plan;
    char stateBuffer[LABEL_SIZE];
    char reasonBuffer[LABEL_SIZE];
    const char *state = MachineState(plan, &run->saga, stateBuffer);
    const char *reason = MachineReason(plan, &run->saga, reasonBuffer);
    bool isNewState = run->saga.version == 1 || strcmp(state, run->state) != 0;

    if (isNewState)
        run->state = pstrdup(state);
    if (event->kind == EVENT_ASSIGN)
        run->owner = request->owner;
    run->updatedAt = road->now;
    if (!StatusIsFinished(run->saga.status))
        run->finishedAt = 0;
    else if (run->finishedAt == 0)
        run->finishedAt = road->now;
    if (data != NULL)
        run->unwrittenResults = RememberValue(run->unwrittenResults, run->saga.version, data);

    AddHistory(road, run, request, decision, data, reason);
    if (isNewState && run->definition->publishTopic != NULL)
        Publish(road, run, run->definition->publishTopic,
                StateEvent(run->id, run->definition->name, run->saga.version, run->saga.status, run->state,
                           reason));
    for (int i = 0; i < decision->caseChangeCount; i++)
        WriteCaseChange(road, run, event, decision->caseChanges[i]);
}

void Decide(Road *road, Run *run, Event event, const Request *request, Jsonb *data, Decision *decision)
{
    CHECK_FOR_INTERRUPTS();
    event.now = road->now;
    event.jitter = pg_prng_uint32(&pg_global_prng_state);
    event.hasResult = data != NULL;
    MachineDecide(&run->definition->plan, &run->saga, &event, decision);

    if (decision->entry != NULL || event.kind == EVENT_ANSWER)
        run->needsWrite = run->isMoving = true;
    if (decision->entry != NULL)
        Journal(road, run, &event, request, data, decision);
}

List *RememberValue(List *unwritten, int64 number, Jsonb *json)
{
    Unwritten *value = palloc(sizeof(Unwritten));

    *value = (Unwritten){.number = number, .json = json};
    return lappend(unwritten, value);
}

void JournalWrite(Road *road)
{
    static KeptQuery history = {
        .sql = "INSERT INTO saga.history (ordinal, version, occurred_at, claimed_at, token, definition_id, "
               "attempt, was_lookup, saga_id, event, disposition, command, status, state, reason, owner, "
               "actor, worker, step_changes, data, meta, note) SELECT * FROM %s AS r",
        .isWholeRows = true};
    static KeptQuery payloads = {
        .sql = "INSERT INTO saga.payload (saga_id, step_number, version, payload) SELECT * FROM %s AS r"};
    ListCell *cell;

    QueryRunRows(&history, &road->history);
    QueryRunRows(&payloads, &road->payloads);
    foreach (cell, road->events) {
        const PendingEvent *event = lfirst(cell);

        EmitEvent(event->topic, event->key, event->payload, NULL);
    }
}
