/* Writes the rows of saga.saga, and passes each change of state on to the attached business row. */
#include "executor/batch.h"

#include "attach/attach.h"
#include "pg/engine.h"

#define LEAST_REFERENCE INT64CONST(1000000000)

static Value PackedSteps(const LockedSaga *locked)
{
    int stepCount = locked->definition->plan.stepCount;
    uint8 *scratch = palloc(MachinePackedSizeLimit(stepCount));
    size_t size = MachinePack(&locked->saga, stepCount, scratch);
    bytea *packed = palloc(VARHDRSZ + size);

    SET_VARSIZE(packed, VARHDRSZ + size);
    memcpy(VARDATA(packed), scratch, size);
    pfree(scratch);
    return DatumValue(BYTEAOID, PointerGetDatum(packed));
}

static Value ReasonOf(const LockedSaga *locked)
{
    char buffer[LABEL_SIZE];

    return TextValue(MachineReason(&locked->definition->plan, &locked->saga, buffer));
}

/* Only the sweep moves wake_at later. An early wake is harmless, and an unchanged index keeps the update
 * heap-only. */
static TimestampTz NextWake(const Batch *batch, const LockedSaga *locked)
{
    if (StatusIsFinished(locked->saga.status))
        return 0;

    TimestampTz wakeAt = MachineWakeAt(&locked->definition->plan, &locked->saga);

    return batch->sweep != NULL || locked->wakeAt == 0 ? wakeAt : Min(wakeAt, locked->wakeAt);
}

static Value TimeOrNull(TimestampTz time)
{
    return NullIf(time == 0, TimeValue(time));
}

/* Ten digits to read out to support. They are random, so they give away no order count. */
static Value ReferenceOf(const LockedSaga *locked)
{
    char digits[MAXINT8LEN + 1];

    pg_lltoa(LEAST_REFERENCE + (int64)((uint64)locked->token % (9 * LEAST_REFERENCE)), digits);
    return TextValue(digits);
}

void InsertRuns(Batch *batch)
{
    static KeptQuery query = {
        .sql = "INSERT INTO saga.saga (ordinal, token, started_at, deadline, definition_id, halted, saga_id, "
               "reference, wake_at, finished_at, updated_at, version, status, state, reason, owner, steps) "
               "SELECT * FROM %s AS r "
               "ON CONFLICT (saga_id) DO NOTHING RETURNING saga_id, ctid",
        .isWholeRows = true};
    Rows rows = {0};

    for (int i = 0; i < batch->count; i++) {
        LockedSaga *locked = &batch->sagas[i];

        locked->ordinal = batch->now + i;
        locked->wakeAt = NextWake(batch, locked);
        ADD_ROW(&rows, BigintValue(locked->ordinal), BigintValue(locked->token), TimeValue(batch->now),
                TimeValue(locked->saga.deadline), IntValue(locked->definition->id), BoolValue(false),
                TextValue(locked->id), ReferenceOf(locked), TimeOrNull(locked->wakeAt),
                NullValue(TIMESTAMPTZOID), TimeValue(batch->now), BigintValue(1),
                TextValue(StatusNames[locked->saga.status]), TextValue(locked->state), NullValue(TEXTOID),
                NullValue(TEXTOID), PackedSteps(locked));
    }

    /* The rows come back in the order in which they went in. */
    QueryResult inserted = QueryRunRows(&query, &rows);
    int kept = 0;

    for (int i = 0; i < batch->count && (uint64)kept < inserted.count; i++) {
        if (inserted.count < (uint64)batch->count &&
            strcmp(batch->sagas[i].id, ResultText(inserted, kept, 0)) != 0)
            continue;
        batch->sagas[kept] = batch->sagas[i];
        batch->sagas[kept].tid = *(ItemPointer)DatumGetPointer(ResultDatum(inserted, kept, 1));
        kept++;
    }
    batch->count = kept;
}

static void UpdateRuns(const Batch *batch)
{
    static KeptQuery query = {
        .sql =
            "UPDATE saga.saga s SET wake_at = r.wake_at, finished_at = r.finished_at, updated_at = "
            "r.updated_at, "
            "version = r.version, halted = r.halted, status = r.status, state = r.state, reason = r.reason, "
            "owner = r.owner, steps = r.steps FROM %s AS r (tid, wake_at, finished_at, updated_at, version, "
            "halted, status, state, reason, owner, steps) WHERE s.ctid = r.tid"};
    Rows rows = {0};

    for (int i = 0; i < batch->count; i++) {
        LockedSaga *locked = &batch->sagas[i];

        if (!locked->needsWrite && batch->sweep == NULL)
            continue;
        ADD_ROW(&rows, DatumValue(TIDOID, PointerGetDatum(&locked->tid)), TimeOrNull(NextWake(batch, locked)),
                TimeOrNull(locked->finishedAt), TimeValue(locked->updatedAt),
                BigintValue(locked->saga.version), BoolValue(locked->saga.halted),
                TextValue(StatusNames[locked->saga.status]), TextValue(locked->state), ReasonOf(locked),
                TextValue(locked->owner), PackedSteps(locked));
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

static void WriteBusinessRows(const Batch *batch)
{
    if (!AttachExists(NULL))
        return;

    AttachedSaga *changed = palloc(sizeof(AttachedSaga) * batch->count);
    int count = 0;

    for (int i = 0; i < batch->count; i++) {
        const LockedSaga *locked = &batch->sagas[i];
        bool isChanged = locked->storedState == NULL || strcmp(locked->storedState, locked->state) != 0;

        if (isChanged && !locked->saga.halted && AttachExists(locked->definition->name))
            changed[count++] = (AttachedSaga){
                .sagaId = locked->id, .definition = locked->definition->name, .state = locked->state};
    }
    if (count > 0 && batch->options.refusals != NULL)
        *batch->options.refusals = FindRefusals(changed, count);
    else if (count > 0)
        AttachWriteStates(changed, count);
}

void StoreBatch(Batch *batch)
{
    StockWrite(&batch->stock);
    UpdateRuns(batch);
    StoreOutbox(batch);
    JournalWrite(batch);
    /* Last, as it can run a user's triggers. */
    WriteBusinessRows(batch);
}
