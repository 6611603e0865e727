/* Writes the rows of saga.saga, and passes each change of state on to the attached business row. */
#include "driver/road.h"

#include "attach/attach.h"
#include "engine/engine.h"

#define LEAST_REFERENCE INT64CONST(1000000000)

static Value PackedSteps(const Run *run)
{
    int stepCount = run->definition->plan.stepCount;
    uint8 *scratch = palloc(MachinePackedSizeLimit(stepCount));
    size_t size = MachinePack(&run->saga, stepCount, scratch);
    bytea *packed = palloc(VARHDRSZ + size);

    SET_VARSIZE(packed, VARHDRSZ + size);
    memcpy(VARDATA(packed), scratch, size);
    pfree(scratch);
    return DatumValue(BYTEAOID, PointerGetDatum(packed));
}

static Value ReasonOf(const Run *run)
{
    char buffer[LABEL_SIZE];

    return TextValue(MachineReason(&run->definition->plan, &run->saga, buffer));
}

/* Only the sweep moves wake_at later. An early wake is harmless, and an unchanged index keeps the update
 * heap-only. */
static TimestampTz NextWake(const Road *road, const Run *run)
{
    if (StatusIsFinished(run->saga.status))
        return 0;

    TimestampTz wakeAt = MachineWakeAt(&run->definition->plan, &run->saga);

    return road->sweep != NULL || run->wakeAt == 0 ? wakeAt : Min(wakeAt, run->wakeAt);
}

static Value TimeOrNull(TimestampTz time)
{
    return NullIf(time == 0, TimeValue(time));
}

/* Ten digits to read out to support. They are random, so they give away no order count. */
static Value ReferenceOf(const Run *run)
{
    char digits[MAXINT8LEN + 1];

    pg_lltoa(LEAST_REFERENCE + (int64)((uint64)run->token % (9 * LEAST_REFERENCE)), digits);
    return TextValue(digits);
}

void InsertRuns(Road *road)
{
    static KeptQuery query = {
        .sql = "INSERT INTO saga.saga (ordinal, token, started_at, deadline, definition_id, halted, saga_id, "
               "reference, wake_at, finished_at, updated_at, version, status, state, reason, owner, steps) "
               "SELECT * FROM %s AS r "
               "ON CONFLICT (saga_id) DO NOTHING RETURNING saga_id, ctid",
        .isWholeRows = true};
    Rows rows = {0};

    for (int i = 0; i < road->count; i++) {
        Run *run = &road->runs[i];

        run->ordinal = road->now + i;
        run->wakeAt = NextWake(road, run);
        ADD_ROW(&rows, BigintValue(run->ordinal), BigintValue(run->token), TimeValue(road->now),
                TimeValue(run->saga.deadline), IntValue(run->definition->id), BoolValue(false),
                TextValue(run->id), ReferenceOf(run), TimeOrNull(run->wakeAt), NullValue(TIMESTAMPTZOID),
                TimeValue(road->now), BigintValue(1), TextValue(StatusNames[run->saga.status]),
                TextValue(run->state), NullValue(TEXTOID), NullValue(TEXTOID), PackedSteps(run));
    }

    /* The rows come back in the order in which they went in. */
    QueryResult inserted = QueryRunRows(&query, &rows);
    int kept = 0;

    for (int i = 0; i < road->count && (uint64)kept < inserted.count; i++) {
        if (inserted.count < (uint64)road->count &&
            strcmp(road->runs[i].id, ResultText(inserted, kept, 0)) != 0)
            continue;
        road->runs[kept] = road->runs[i];
        road->runs[kept].tid = *(ItemPointer)DatumGetPointer(ResultDatum(inserted, kept, 1));
        kept++;
    }
    road->count = kept;
}

static void UpdateRuns(const Road *road)
{
    static KeptQuery query = {
        .sql =
            "UPDATE saga.saga s SET wake_at = r.wake_at, finished_at = r.finished_at, updated_at = "
            "r.updated_at, "
            "version = r.version, halted = r.halted, status = r.status, state = r.state, reason = r.reason, "
            "owner = r.owner, steps = r.steps FROM %s AS r (tid, wake_at, finished_at, updated_at, version, "
            "halted, status, state, reason, owner, steps) WHERE s.ctid = r.tid"};
    Rows rows = {0};

    for (int i = 0; i < road->count; i++) {
        Run *run = &road->runs[i];

        if (!run->needsWrite && road->sweep == NULL)
            continue;
        ADD_ROW(&rows, DatumValue(TIDOID, PointerGetDatum(&run->tid)), TimeOrNull(NextWake(road, run)),
                TimeOrNull(run->finishedAt), TimeValue(run->updatedAt), BigintValue(run->saga.version),
                BoolValue(run->saga.halted), TextValue(StatusNames[run->saga.status]), TextValue(run->state),
                ReasonOf(run), TextValue(run->owner), PackedSteps(run));
    }
    if (QueryRunRows(&query, &rows).count != (uint64)rows.count)
        elog(ERROR, "a locked saga changed during the call");
}

typedef struct StateWrites {
    const AttachedSaga *sagas;
    int count;
} StateWrites;

static bool WriteStates(void *argument)
{
    const StateWrites *writes = argument;

    AttachWriteStates(writes->sagas, writes->count);
    return true;
}

static List *FindRefusals(const AttachedSaga *sagas, int count)
{
    const ErrorData *error = TryInSubtransaction(WriteStates, &(StateWrites){sagas, count});

    if (error == NULL)
        return NIL;
    if (count > 1) {
        List *first = FindRefusals(sagas, count / 2);

        return list_concat(first, FindRefusals(sagas + count / 2, count - count / 2));
    }

    Refusal *refusal = palloc(sizeof(Refusal));

    *refusal = (Refusal){.sagaId = sagas->sagaId,
                         .problem = MakeProblem(error->sqlerrcode, NULL, NULL,
                                                "the business row of saga \"%s\" refused state %s: %s",
                                                sagas->sagaId, sagas->state, Excerpt(error->message))};
    return list_make1(refusal);
}

static void WriteBusinessRows(const Road *road)
{
    if (!AttachExists(NULL))
        return;

    AttachedSaga *changed = palloc(sizeof(AttachedSaga) * road->count);
    int count = 0;

    for (int i = 0; i < road->count; i++) {
        const Run *run = &road->runs[i];
        bool isChanged = run->storedState == NULL || strcmp(run->storedState, run->state) != 0;

        if (isChanged && !run->saga.halted && AttachExists(run->definition->name))
            changed[count++] =
                (AttachedSaga){.sagaId = run->id, .definition = run->definition->name, .state = run->state};
    }
    if (count > 0 && road->options.refusals != NULL)
        *road->options.refusals = FindRefusals(changed, count);
    else if (count > 0)
        AttachWriteStates(changed, count);
}

void StoreRuns(Road *road)
{
    StockWrite(&road->stock);
    UpdateRuns(road);
    StoreOutbox(road);
    JournalWrite(road);
    /* Last, as it can run a user's triggers. */
    WriteBusinessRows(road);
}
