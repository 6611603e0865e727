/* Locks sagas and reads them, and on demand their inputs, results and payloads. */
#include "executor/batch.h"

#include "attach/attach.h"
#include "executor/command.h"
#include "pg/json.h"
#include "pg/record.h"

#define OUTBOX_OF(ordinal)                                                                                   \
    "SELECT o.ctid, o FROM saga.outbox o WHERE ordinal = " ordinal " AND saga_id = r.id"

/* Both readers take a row's ctid from the first column, and the row from the next. */
static void ReadOutboxRow(LockedSaga *locked, QueryResult result, uint64 row, int first)
{
    enum {
        STEP,
        UNDO,
        ATTEMPT,
        CLAIMED_AT,
        DUE_AT,
        WORKER,
        LANE,
        COLUMNS
    };
    static KeptColumns wanted = {
        .names = {"step_number", "undo", "attempt", "claimed_at", "due_at", "worker", "lane"}};
    OutboxRow *outbox = palloc(sizeof(OutboxRow));
    Value values[COLUMNS];

    ReadRecord(ResultDatum(result, row, first + 1), &wanted, values);
    *outbox = (OutboxRow){.tid = *(ItemPointer)DatumGetPointer(ResultDatum(result, row, first)),
                          .step = DatumGetInt16(values[STEP].datum) - 1,
                          .undo = DatumGetBool(values[UNDO].datum),
                          .attempt = DatumGetInt32(values[ATTEMPT].datum),
                          .claimedAt = DatumGetTimestampTz(values[CLAIMED_AT].datum),
                          .dueAt = DatumGetTimestampTz(values[DUE_AT].datum),
                          .worker = StringOf(values[WORKER]),
                          .isParked = values[LANE].isNull};
    if (outbox->step < 0 || outbox->step >= locked->definition->plan.stepCount)
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
                errmsg("saga \"%s\" has a command for no step of its definition", locked->id));
    locked->outbox = lappend(locked->outbox, outbox);
}

static void ReadSagaRow(LockedSaga *locked, QueryResult result, uint64 row, int first)
{
    enum {
        DEFINITION,
        ORDINAL,
        TOKEN,
        DEADLINE,
        WAKE_AT,
        FINISHED_AT,
        UPDATED_AT,
        VERSION,
        HALTED,
        STATUS,
        STATE,
        OWNER,
        STEPS,
        COLUMNS
    };
    static KeptColumns wanted = {.names = {"definition_id", "ordinal", "token", "deadline", "wake_at",
                                           "finished_at", "updated_at", "version", "halted", "status",
                                           "state", "owner", "steps"}};
    Value values[COLUMNS];

    ReadRecord(ResultDatum(result, row, first + 1), &wanted, values);
    locked->tid = *(ItemPointer)DatumGetPointer(ResultDatum(result, row, first));
    locked->definition = DefinitionById(DatumGetInt32(values[DEFINITION].datum));
    locked->ordinal = DatumGetInt64(values[ORDINAL].datum);
    locked->token = DatumGetInt64(values[TOKEN].datum);
    locked->saga.deadline = DatumGetTimestampTz(values[DEADLINE].datum);
    locked->wakeAt = DatumGetTimestampTz(values[WAKE_AT].datum);
    locked->finishedAt = DatumGetTimestampTz(values[FINISHED_AT].datum);
    locked->updatedAt = DatumGetTimestampTz(values[UPDATED_AT].datum);
    locked->saga.version = locked->storedVersion = DatumGetInt64(values[VERSION].datum);
    locked->saga.halted = DatumGetBool(values[HALTED].datum);
    locked->state = StringOf(values[STATE]);
    /* A halt may have left the business row behind. */
    locked->storedState = locked->saga.halted ? NULL : locked->state;
    locked->owner = StringOf(values[OWNER]);

    int stepCount = locked->definition->plan.stepCount;
    bytea *packed = DatumGetByteaPP(values[STEPS].datum);
    int status;

    RaiseIfProblem(
        CheckChoice("status", StringOf(values[STATUS]), StatusNames, lengthof(StatusNames), &status));
    locked->saga.status = (uint8)status;
    locked->saga.steps = palloc0(sizeof(Step) * stepCount);
    if (!MachineUnpack(&locked->saga, stepCount, (uint8 *)VARDATA_ANY(packed), VARSIZE_ANY_EXHDR(packed)))
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
                errmsg("the stored state of saga \"%s\" is unreadable", locked->id));

    locked->stepStatuses = palloc(stepCount);
    for (int step = 0; step < stepCount; step++)
        locked->stepStatuses[step] = (uint8)MachineStepStatus(&locked->saga.steps[step]);
}

static int CountOpenQueueCommands(const LockedSaga *locked)
{
    int count = 0;

    for (int step = 0; step < locked->definition->plan.stepCount; step++) {
        const Step *state = &locked->saga.steps[step];

        if (locked->definition->plan.steps[step].kind == STEP_QUEUE)
            count += (state->forward.phase == PHASE_OPEN) + (state->undo.phase == PHASE_OPEN);
    }
    return count;
}

/*
 * The outbox was read as of before the saga's lock. A leased row changes only
 * under that lock, so if each open command has its latest lease there, that is
 * the truth. Otherwise a claim may be under way, and the rows must be locked.
 */
static bool OutboxIsCertain(const LockedSaga *locked)
{
    ListCell *cell;

    if (locked->saga.halted || list_length(locked->outbox) != CountOpenQueueCommands(locked))
        return false;
    foreach (cell, locked->outbox) {
        const OutboxRow *row = lfirst(cell);
        const Command *command = CommandOf(&locked->saga, row->step, row->undo);

        if (row->claimedAt == 0 || row->isParked || command->phase != PHASE_OPEN ||
            row->attempt != command->attempt + !command->lease.isHeld)
            return false;
    }
    return true;
}

static void LockUncertainOutboxes(Batch *batch)
{
    static KeptQuery query = {.sql = "SELECT r.n, o.* FROM %s AS r (n, ordinal, id), LATERAL (" OUTBOX_OF(
                                  "r.ordinal") " FOR UPDATE) o"};
    Rows ids = {0};

    for (int i = 0; i < batch->count; i++) {
        LockedSaga *locked = &batch->sagas[i];

        if (locked->definition != NULL && !OutboxIsCertain(locked)) {
            locked->outbox = NIL;
            ADD_ROW(&ids, IntValue(i), BigintValue(locked->ordinal), TextValue(locked->id));
        }
    }

    QueryResult result = QueryRunRows(&query, &ids);

    for (uint64 row = 0; row < result.count; row++)
        ReadOutboxRow(&batch->sagas[DatumGetInt32(ResultDatum(result, row, 0))], result, row, 1);
}

static void NoteClaims(LockedSaga *locked)
{
    ListCell *cell;

    foreach (cell, locked->outbox) {
        OutboxRow *row = lfirst(cell);
        const Command *command = CommandOf(&locked->saga, row->step, row->undo);

        if (row->claimedAt == 0)
            row->isOffered = OutboxEntryOf(locked, row->step, row->undo, &row->entry);
        else if (command->phase == PHASE_OPEN && row->attempt > command->attempt)
            MachineNoteClaim(&locked->definition->plan, &locked->saga, row->step, row->undo, row->claimedAt,
                             row->dueAt);
    }
}

/* A saga never changes its definition, so this needs no lock. It is NULL for a saga that does not exist. */
static QueryResult FindDefinitions(const Batch *batch)
{
    static KeptQuery query = {
        .sql = "SELECT (SELECT definition_id FROM saga.saga WHERE saga_id = r.id) FROM %s AS r (id)"};
    Rows ids = {0};

    for (int i = 0; i < batch->count; i++)
        ADD_ROW(&ids, TextValue(batch->sagas[i].id));
    return QueryRunRows(&query, &ids);
}

static void LockBusinessRows(const Batch *batch)
{
    if (!AttachExists(NULL))
        return;

    QueryResult definitions = FindDefinitions(batch);
    AttachedSaga *attached = palloc(sizeof(AttachedSaga) * batch->count);
    int *places = palloc(sizeof(int) * batch->count);
    int count = 0;

    for (int i = 0; i < batch->count; i++) {
        if (ResultIsNull(definitions, i, 0))
            continue;

        const char *definition = DefinitionById(DatumGetInt32(ResultDatum(definitions, i, 0)))->name;

        if (!AttachExists(definition))
            continue;
        places[count] = i;
        attached[count++] = (AttachedSaga){.sagaId = batch->sagas[i].id, .definition = definition};
    }
    if (count > 0)
        AttachLockRows(attached, count, batch->options.skipsLocked);
    for (int i = 0; i < count; i++)
        batch->sagas[places[i]].isBusy = attached[i].isBusy;
}

/* FOR UPDATE would block a foreign key's check. */
#define LOCK_ONE(waiting)                                                                                    \
    "SELECT 0, s.ctid, s, o.ctid, o FROM saga.saga s LEFT JOIN saga.outbox o "                               \
    "ON o.ordinal = s.ordinal AND o.saga_id = $1 WHERE s.saga_id = $1 FOR NO KEY UPDATE OF s" waiting

/* LATERAL fixes the order of locking, and makes a plan that is slower to start. */
#define LOCK_MANY(waiting)                                                                                   \
    "SELECT r.n, s.ctid, s.saga, o.* FROM %s AS r (n, id) CROSS JOIN LATERAL ("                              \
    "SELECT ctid, saga, ordinal FROM saga.saga WHERE saga_id = r.id FOR NO KEY UPDATE" waiting ") s "        \
    "LEFT JOIN LATERAL (" OUTBOX_OF("s.ordinal") " OFFSET 0) o ON true"

static QueryResult LockSagas(const Batch *batch)
{
    static KeptQuery one[] = {{.sql = LOCK_ONE("")}, {.sql = LOCK_ONE(" SKIP LOCKED")}};
    static KeptQuery many[] = {{.sql = LOCK_MANY("")}, {.sql = LOCK_MANY(" SKIP LOCKED")}};
    Rows ids = {0};

    if (batch->count == 1 && !batch->sagas[0].isBusy)
        return RUN(&one[batch->options.skipsLocked], TextValue(batch->sagas[0].id));
    for (int i = 0; i < batch->count; i++) {
        if (!batch->sagas[i].isBusy)
            ADD_ROW(&ids, IntValue(i), TextValue(batch->sagas[i].id));
    }
    return QueryRunRows(&many[batch->options.skipsLocked], &ids);
}

/* SKIP LOCKED does not tell a locked saga from a missing one. */
static void NoteSkippedSagas(const Batch *batch)
{
    QueryResult definitions = {0};

    for (int i = 0; i < batch->count; i++) {
        LockedSaga *locked = &batch->sagas[i];

        if (locked->definition != NULL || locked->isBusy)
            continue;
        if (definitions.table == NULL)
            definitions = FindDefinitions(batch);
        locked->isBusy = !ResultIsNull(definitions, i, 0);
    }
}

void LoadSagas(Batch *batch)
{
    LockBusinessRows(batch);

    QueryResult result = LockSagas(batch);

    for (uint64 row = 0; row < result.count; row++) {
        LockedSaga *locked = &batch->sagas[DatumGetInt32(ResultDatum(result, row, 0))];

        if (locked->definition == NULL)
            ReadSagaRow(locked, result, row, 1);
        if (!ResultIsNull(result, row, 3))
            ReadOutboxRow(locked, result, row, 3);
    }
    if (batch->options.skipsLocked)
        NoteSkippedSagas(batch);
    LockUncertainOutboxes(batch);
    for (int i = 0; i < batch->count; i++)
        NoteClaims(&batch->sagas[i]);
}

#define OF_START(column)                                                                                     \
    "SELECT " column " FROM saga.history WHERE ordinal = $1 AND saga_id = $2 AND version = 1"

static Jsonb *ReadFromStart(const LockedSaga *locked, KeptQuery *query)
{
    QueryResult result = RUN(query, BigintValue(locked->ordinal), TextValue(locked->id));

    return result.count == 1 ? ResultJsonb(result, 0, 0) : NULL;
}

Jsonb *SagaInput(LockedSaga *locked)
{
    static KeptQuery query = {.sql = OF_START("data")};

    if (locked->input == NULL)
        locked->input = ReadFromStart(locked, &query);
    if (locked->input == NULL)
        locked->input = ErasedValue();
    return locked->input;
}

Jsonb *SagaMeta(LockedSaga *locked)
{
    static KeptQuery query = {.sql = OF_START("meta")};

    if (!locked->isMetaKnown)
        locked->meta = ReadFromStart(locked, &query);
    locked->isMetaKnown = true;
    return locked->meta;
}

static Jsonb *FindValue(const LockedSaga *locked, List *unwritten, KeptQuery *query, int64 number)
{
    for (int i = list_length(unwritten) - 1; i >= 0; i--) {
        const Unwritten *value = list_nth(unwritten, i);

        if (value->number == number)
            return value->json;
    }

    QueryResult result = RUN(query, TextValue(locked->id), BigintValue(number), BigintValue(locked->ordinal));

    return result.count == 1 ? ResultJsonb(result, 0, 0) : NULL;
}

Jsonb *SagaResult(LockedSaga *locked, int step)
{
    static KeptQuery query = {
        .sql = "SELECT data FROM saga.history WHERE ordinal = $3 AND saga_id = $1 AND version = $2"};
    int64 version = locked->saga.steps[step].resultVersion;

    return version == 0 ? NULL : FindValue(locked, locked->unwrittenResults, &query, version);
}

Jsonb *SagaPayload(LockedSaga *locked, int step)
{
    static KeptQuery query = {.sql =
                                  "SELECT payload FROM saga.payload WHERE saga_id = $1 AND step_number = $2"};

    if (!locked->definition->plan.steps[step].hasArgs)
        return SagaInput(locked);
    return FindValue(locked, locked->unwrittenPayloads, &query, step + 1);
}

/* A step that did not succeed has no key, so a strict path to it fails. */
Jsonb *SagaResults(LockedSaga *locked, const Bitmapset *steps)
{
    JsonObject results = {0};

    for (int step = -1; (step = bms_next_member(steps, step)) >= 0;) {
        if (locked->saga.steps[step].forward.hasSucceeded)
            JsonPutJsonb(&results, locked->definition->plan.steps[step].name, SagaResult(locked, step));
    }
    return JsonFinish(&results);
}
