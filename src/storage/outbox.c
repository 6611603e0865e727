#include "storage/outbox.h"

#include "storage/hot_tables.h"

static OutboxRow *RowAt(const Cursor *cursor)
{
    OutboxRow *row = palloc0(sizeof(OutboxRow));

    row->tid = CursorTid(cursor);
    row->step = CursorSmallint(cursor, OUTBOX_STEP_NUMBER) - 1;
    row->undo = CursorBool(cursor, OUTBOX_UNDO);
    row->attempt = CursorInt(cursor, OUTBOX_ATTEMPT);
    row->claimedAt = CursorBigint(cursor, OUTBOX_CLAIMED_AT);
    row->dueAt = CursorBigint(cursor, OUTBOX_DUE_AT);
    row->worker = CursorText(cursor, OUTBOX_WORKER);
    row->isParked = CursorIsNull(cursor, OUTBOX_LANE);
    return row;
}

static List *RowsOf(Cursor *cursor, const SagaRow *saga, bool locks)
{
    List *rows = NIL;

    SEEK(cursor, EQUALS(OUTBOX_ORDINAL, BigintValue(saga->ordinal)));
    while (CursorNext(cursor)) {
        if (CursorTextIs(cursor, OUTBOX_SAGA_ID, saga->id) &&
            (!locks || CursorLock(cursor, LockTupleExclusive, LockWaitBlock)))
            rows = lappend(rows, RowAt(cursor));
    }
    return rows;
}

static bool IsLatestLease(const OutboxRow *row, const List *openCommands)
{
    foreach_ptr (const OpenCommand, open, openCommands) {
        if (open->step == row->step && open->undo == row->undo)
            return row->claimedAt != 0 && !row->isParked && row->attempt == open->attempt &&
                   (open->leaseEnd == 0 || open->leaseEnd == row->dueAt);
    }
    return false;
}

/*
 * A leased row changes only under its saga's lock, so if each open command has its latest lease
 * here, that is the truth. Otherwise a claim may be under way, and the rows must be locked.
 */
static bool IsCertain(const SagaRow *saga)
{
    foreach_ptr (const OutboxRow, row, saga->outbox) {
        if (!IsLatestLease(row, saga->openCommands))
            return false;
    }
    return !saga->halted && list_length(saga->outbox) == list_length(saga->openCommands);
}

void ReadOutboxRows(SagaRow **sagas, int count)
{
    if (count == 0)
        return;

    Table *table = TableOpen(&OutboxTable, TO_LOCK);
    Cursor *cursor = CursorOn(table);

    for (int i = 0; i < count; i++) {
        sagas[i]->outbox = RowsOf(cursor, sagas[i], false);
        if (!IsCertain(sagas[i]))
            sagas[i]->outbox = RowsOf(cursor, sagas[i], true);
    }
    TableClose(table);
}

void PeekOutboxRows(SagaRow *saga)
{
    Table *table = TableOpen(&OutboxTable, TO_READ);

    saga->outbox = RowsOf(CursorOn(table), saga, false);
    TableClose(table);
}

static void AddUpdate(OutboxChanges *changes, OutboxRow *row, const Value values[OUTBOX_COLUMNS])
{
    changes->updatedRows = lappend(changes->updatedRows, row);
    RowsAdd(&changes->updates, values, OUTBOX_COLUMNS);
}

/* A command keeps its place in a queue, but a new one cannot get in before those that were taken. */
static TimestampTz EarliestDueIn(OutboxChanges *changes, const OutboxEntry *entry, const OutboxRow *old)
{
    if (changes->earliestDue == 0)
        changes->earliestDue = EarliestDueOfNewRow();
    if (old != NULL && old->entry.queue != NULL && strcmp(old->entry.queue, entry->queue) == 0 &&
        old->entry.offer.isFirstCall == entry->offer.isFirstCall)
        return Min(old->dueAt, changes->earliestDue);
    return changes->earliestDue;
}

void PutOutboxEntry(OutboxChanges *changes, const SagaRow *saga, int step, bool undo,
                    const OutboxEntry *entry, OutboxRow *old, Claim *claim)
{
    const Offer *offer = &entry->offer;
    Value values[OUTBOX_COLUMNS] = {
        [OUTBOX_ORDINAL] = BigintValue(saga->ordinal),
        [OUTBOX_LEASE] = IntervalValue(offer->lease),
        [OUTBOX_DEADLINE] = NullIf(offer->deadline == NEVER, TimeValue(offer->deadline)),
        [OUTBOX_HOLD_EXPIRES_AT] = NullIf(offer->claimBy == NEVER, TimeValue(offer->claimBy)),
        [OUTBOX_SAGA_ID] = TextValue(saga->id),
        [OUTBOX_UNDO] = BoolValue(undo),
        [OUTBOX_IS_LOOKUP] = BoolValue(offer->isLookup),
        [OUTBOX_STEP_NUMBER] = SmallintValue(step + 1),
        [OUTBOX_KEY_NUMBER] = NullIf(entry->key == 0, IntValue(entry->key)),
        [OUTBOX_ATTEMPT] = IntValue(entry->attempt),
        [OUTBOX_VERSION] = BigintValue(entry->issuedVersion),
        [OUTBOX_RESULT_VERSION] = NullIf(entry->resultVersion == 0, BigintValue(entry->resultVersion)),
        [OUTBOX_DUE_AT] = TimeValue(Max(offer->dueAt, EarliestDueIn(changes, entry, old))),
        [OUTBOX_LANE] = TextValue(entry->queue),
        [OUTBOX_WORKER] = TextValue(NULL),
        [OUTBOX_CLAIMED_AT] = TimeOrNull(0),
        [OUTBOX_IS_FIRST_CALL] = BoolValue(offer->isFirstCall),
        [OUTBOX_MAY_RETRY] = BoolValue(offer->mayRetry),
        [OUTBOX_DEFINITION_ID] = NullIf(entry->definitionId == 0, IntValue(entry->definitionId)),
        [OUTBOX_PAYLOAD_KEY] = NullIf(entry->definitionId == 0, IntValue(entry->payloadKey))};

    if (old != NULL && (old->step != step || old->undo != undo))
        values[OUTBOX_WAS_DUE_AT] = TimeOrNull(0);
    if (claim != NULL)
        LeaseRow(claim, values, values);
    if (old == NULL)
        RowsAdd(&changes->inserts, values, OUTBOX_COLUMNS);
    else
        AddUpdate(changes, old, values);
}

void DeleteOutboxRow(OutboxChanges *changes, OutboxRow *row)
{
    changes->deletedRows = lappend(changes->deletedRows, row);
}

void ChangeLease(OutboxChanges *changes, OutboxRow *row, TimestampTz end, bool isParked)
{
    if (row->isParked != isParked || row->dueAt != end)
        AddUpdate(changes, row,
                  (Value[OUTBOX_COLUMNS]){[OUTBOX_DUE_AT] =
                                              TimeValue(isParked ? end : Max(end, EarliestDueOfNewRow())),
                                          [OUTBOX_LANE] = TextValue(isParked ? NULL : ALL_LEASES.queue)});
}

/* With no values, deletes them. */
static void ChangeRows(const List *rows, const Value *values)
{
    if (rows == NIL)
        return;

    Table *table = TableOpen(&OutboxTable, values == NULL ? TO_DELETE : TO_UPDATE);
    Cursor *cursor = CursorOn(table);

    for (int i = 0; i < list_length(rows); i++) {
        CursorFetch(cursor, &((OutboxRow *)list_nth(rows, i))->tid);
        if (values == NULL)
            CursorDelete(cursor);
        else
            CursorUpdate(cursor, &values[(Size)i * OUTBOX_COLUMNS]);
    }
    TableClose(table);
}

void WriteOutbox(const OutboxChanges *changes)
{
    ChangeRows(changes->deletedRows, NULL);
    ChangeRows(changes->updatedRows, changes->updates.values);
    InsertRows(&OutboxTable, &changes->inserts);
}
