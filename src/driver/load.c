/* Locks sagas and reads them, and on demand their inputs, results and payloads. */
#include "driver/road.h"

#include "attach/attach.h"
#include "driver/command.h"
#include "engine/json.h"
#include "engine/record.h"

#define OUTBOX_OF(ordinal)                                                                                   \
    "SELECT o.ctid, o FROM saga.outbox o WHERE ordinal = " ordinal " AND saga_id = r.id"

/* Both readers take a row's ctid from the first column, and the row from the next. */
static void ReadOutboxRow(Run *run, QueryResult result, uint64 row, int first)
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
    if (outbox->step < 0 || outbox->step >= run->definition->plan.stepCount)
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
                errmsg("saga \"%s\" has a command for no step of its definition", run->id));
    run->outbox = lappend(run->outbox, outbox);
}

static void ReadSagaRow(Run *run, QueryResult result, uint64 row, int first)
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
    run->tid = *(ItemPointer)DatumGetPointer(ResultDatum(result, row, first));
    run->definition = DefinitionById(DatumGetInt32(values[DEFINITION].datum));
    run->ordinal = DatumGetInt64(values[ORDINAL].datum);
    run->token = DatumGetInt64(values[TOKEN].datum);
    run->saga.deadline = DatumGetTimestampTz(values[DEADLINE].datum);
    run->wakeAt = DatumGetTimestampTz(values[WAKE_AT].datum);
    run->finishedAt = DatumGetTimestampTz(values[FINISHED_AT].datum);
    run->updatedAt = DatumGetTimestampTz(values[UPDATED_AT].datum);
    run->saga.version = run->storedVersion = DatumGetInt64(values[VERSION].datum);
    run->saga.halted = DatumGetBool(values[HALTED].datum);
    run->state = StringOf(values[STATE]);
    /* A halt may have left the business row behind. */
    run->storedState = run->saga.halted ? NULL : run->state;
    run->owner = StringOf(values[OWNER]);

    int stepCount = run->definition->plan.stepCount;
    bytea *packed = DatumGetByteaPP(values[STEPS].datum);
    int status;

    RaiseIfProblem(
        CheckChoice("status", StringOf(values[STATUS]), StatusNames, lengthof(StatusNames), &status));
    run->saga.status = (uint8)status;
    run->saga.steps = palloc0(sizeof(Step) * stepCount);
    if (!MachineUnpack(&run->saga, stepCount, (uint8 *)VARDATA_ANY(packed), VARSIZE_ANY_EXHDR(packed)))
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
                errmsg("the stored state of saga \"%s\" is unreadable", run->id));

    run->stepStatuses = palloc(stepCount);
    for (int step = 0; step < stepCount; step++)
        run->stepStatuses[step] = (uint8)MachineStepStatus(&run->saga.steps[step]);
}

static int CountOpenQueueCommands(const Run *run)
{
    int count = 0;

    for (int step = 0; step < run->definition->plan.stepCount; step++) {
        const Step *state = &run->saga.steps[step];

        if (run->definition->plan.steps[step].kind == STEP_QUEUE)
            count += (state->forward.phase == PHASE_OPEN) + (state->undo.phase == PHASE_OPEN);
    }
    return count;
}

/*
 * The outbox was read as of before the saga's lock. A leased row changes only
 * under that lock, so if each open command has its latest lease there, that is
 * the truth. Otherwise a claim may be under way, and the rows must be locked.
 */
static bool OutboxIsCertain(const Run *run)
{
    ListCell *cell;

    if (run->saga.halted || list_length(run->outbox) != CountOpenQueueCommands(run))
        return false;
    foreach (cell, run->outbox) {
        const OutboxRow *row = lfirst(cell);
        const Command *command = CommandOf(&run->saga, row->step, row->undo);

        if (row->claimedAt == 0 || row->isParked || command->phase != PHASE_OPEN ||
            row->attempt != command->attempt + !command->lease.isHeld)
            return false;
    }
    return true;
}

static void LockUncertainOutboxes(Road *road)
{
    static KeptQuery query = {.sql = "SELECT r.n, o.* FROM %s AS r (n, ordinal, id), LATERAL (" OUTBOX_OF(
                                  "r.ordinal") " FOR UPDATE) o"};
    Rows ids = {0};

    for (int i = 0; i < road->count; i++) {
        Run *run = &road->runs[i];

        if (run->definition != NULL && !OutboxIsCertain(run)) {
            run->outbox = NIL;
            ADD_ROW(&ids, IntValue(i), BigintValue(run->ordinal), TextValue(run->id));
        }
    }

    QueryResult result = QueryRunRows(&query, &ids);

    for (uint64 row = 0; row < result.count; row++)
        ReadOutboxRow(&road->runs[DatumGetInt32(ResultDatum(result, row, 0))], result, row, 1);
}

static void NoteClaims(Run *run)
{
    ListCell *cell;

    foreach (cell, run->outbox) {
        OutboxRow *row = lfirst(cell);
        const Command *command = CommandOf(&run->saga, row->step, row->undo);

        if (row->claimedAt == 0)
            row->isListed = ListingOf(run, row->step, row->undo, &row->listing);
        else if (command->phase == PHASE_OPEN && row->attempt > command->attempt)
            MachineNoteClaim(&run->definition->plan, &run->saga, row->step, row->undo, row->claimedAt,
                             row->dueAt);
    }
}

/* A saga never changes its definition, so this needs no lock. It is NULL for a saga that does not exist. */
static QueryResult FindDefinitions(const Road *road)
{
    static KeptQuery query = {
        .sql = "SELECT (SELECT definition_id FROM saga.saga WHERE saga_id = r.id) FROM %s AS r (id)"};
    Rows ids = {0};

    for (int i = 0; i < road->count; i++)
        ADD_ROW(&ids, TextValue(road->runs[i].id));
    return QueryRunRows(&query, &ids);
}

static void LockBusinessRows(const Road *road)
{
    if (!AttachExists(NULL))
        return;

    QueryResult definitions = FindDefinitions(road);
    AttachedSaga *attached = palloc(sizeof(AttachedSaga) * road->count);
    int *places = palloc(sizeof(int) * road->count);
    int count = 0;

    for (int i = 0; i < road->count; i++) {
        if (ResultIsNull(definitions, i, 0))
            continue;

        const char *definition = DefinitionById(DatumGetInt32(ResultDatum(definitions, i, 0)))->name;

        if (!AttachExists(definition))
            continue;
        places[count] = i;
        attached[count++] = (AttachedSaga){.sagaId = road->runs[i].id, .definition = definition};
    }
    if (count > 0)
        AttachLockRows(attached, count, road->options.skipsLocked);
    for (int i = 0; i < count; i++)
        road->runs[places[i]].isBusy = attached[i].isBusy;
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

static QueryResult LockSagas(const Road *road)
{
    static KeptQuery one[] = {{.sql = LOCK_ONE("")}, {.sql = LOCK_ONE(" SKIP LOCKED")}};
    static KeptQuery many[] = {{.sql = LOCK_MANY("")}, {.sql = LOCK_MANY(" SKIP LOCKED")}};
    Rows ids = {0};

    if (road->count == 1 && !road->runs[0].isBusy)
        return RUN(&one[road->options.skipsLocked], TextValue(road->runs[0].id));
    for (int i = 0; i < road->count; i++) {
        if (!road->runs[i].isBusy)
            ADD_ROW(&ids, IntValue(i), TextValue(road->runs[i].id));
    }
    return QueryRunRows(&many[road->options.skipsLocked], &ids);
}

/* SKIP LOCKED does not tell a locked saga from a missing one. */
static void NoteSkippedSagas(const Road *road)
{
    QueryResult definitions = {0};

    for (int i = 0; i < road->count; i++) {
        Run *run = &road->runs[i];

        if (run->definition != NULL || run->isBusy)
            continue;
        if (definitions.table == NULL)
            definitions = FindDefinitions(road);
        run->isBusy = !ResultIsNull(definitions, i, 0);
    }
}

void LoadRuns(Road *road)
{
    LockBusinessRows(road);

    QueryResult result = LockSagas(road);

    for (uint64 row = 0; row < result.count; row++) {
        Run *run = &road->runs[DatumGetInt32(ResultDatum(result, row, 0))];

        if (run->definition == NULL)
            ReadSagaRow(run, result, row, 1);
        if (!ResultIsNull(result, row, 3))
            ReadOutboxRow(run, result, row, 3);
    }
    if (road->options.skipsLocked)
        NoteSkippedSagas(road);
    LockUncertainOutboxes(road);
    for (int i = 0; i < road->count; i++)
        NoteClaims(&road->runs[i]);
}

#define OF_START(column)                                                                                     \
    "SELECT " column " FROM saga.history WHERE ordinal = $1 AND saga_id = $2 AND version = 1"

static Jsonb *ReadFromStart(const Run *run, KeptQuery *query)
{
    QueryResult result = RUN(query, BigintValue(run->ordinal), TextValue(run->id));

    return result.count == 1 ? ResultJsonb(result, 0, 0) : NULL;
}

Jsonb *RunInput(Run *run)
{
    static KeptQuery query = {.sql = OF_START("data")};

    if (run->input == NULL)
        run->input = ReadFromStart(run, &query);
    if (run->input == NULL)
        run->input = ErasedValue();
    return run->input;
}

Jsonb *RunMeta(Run *run)
{
    static KeptQuery query = {.sql = OF_START("meta")};

    if (!run->isMetaKnown)
        run->meta = ReadFromStart(run, &query);
    run->isMetaKnown = true;
    return run->meta;
}

static Jsonb *FindValue(const Run *run, List *unwritten, KeptQuery *query, int64 number)
{
    for (int i = list_length(unwritten) - 1; i >= 0; i--) {
        const Unwritten *value = list_nth(unwritten, i);

        if (value->number == number)
            return value->json;
    }

    QueryResult result = RUN(query, TextValue(run->id), BigintValue(number), BigintValue(run->ordinal));

    return result.count == 1 ? ResultJsonb(result, 0, 0) : NULL;
}

Jsonb *RunResult(Run *run, int step)
{
    static KeptQuery query = {
        .sql = "SELECT data FROM saga.history WHERE ordinal = $3 AND saga_id = $1 AND version = $2"};
    int64 version = run->saga.steps[step].resultVersion;

    return version == 0 ? NULL : FindValue(run, run->unwrittenResults, &query, version);
}

Jsonb *RunPayload(Run *run, int step)
{
    static KeptQuery query = {.sql =
                                  "SELECT payload FROM saga.payload WHERE saga_id = $1 AND step_number = $2"};

    if (!run->definition->plan.steps[step].hasArgs)
        return RunInput(run);
    return FindValue(run, run->unwrittenPayloads, &query, step + 1);
}

/* A step that did not succeed has no key, so a strict path to it fails. */
Jsonb *RunResults(Run *run, const Bitmapset *steps)
{
    JsonObject results = {0};

    for (int step = -1; (step = bms_next_member(steps, step)) >= 0;) {
        if (run->saga.steps[step].forward.hasSucceeded)
            JsonPutJsonb(&results, run->definition->plan.steps[step].name, RunResult(run, step));
    }
    return JsonFinish(&results);
}
