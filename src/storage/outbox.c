#include "storage/outbox.h"

#include "pg/record.h"
#include "storage/queue_head.h"

#define COLUMNS                                                                                              \
    "ordinal, lease, deadline, hold_expires_at, saga_id, undo, is_lookup, step_number, key_number, "         \
    "attempt, version, result_version, due_at, lane, worker, claimed_at, was_due_at, is_first_call, "        \
    "was_first_call, may_retry, definition_id, payload_key"

void AddOutboxRow(SagaRow *saga, Datum tid, Datum record)
{
    static KeptColumns wanted = {
        .names = {"step_number", "undo", "attempt", "claimed_at", "due_at", "worker", "lane"}};
    OutboxRow *row = palloc0(sizeof(OutboxRow));
    Value values[MAX_RECORD_COLUMNS];
    const Value *next = values;

    ReadRecord(record, &wanted, values);
    row->tid = *(ItemPointer)DatumGetPointer(tid);
    row->step = DatumGetInt16(next++->datum) - 1;
    row->undo = DatumGetBool(next++->datum);
    row->attempt = DatumGetInt32(next++->datum);
    row->claimedAt = DatumGetTimestampTz(next++->datum);
    row->dueAt = DatumGetTimestampTz(next++->datum);
    row->worker = StringOf(*next++);
    row->isParked = next->isNull;
    saga->outbox = lappend(saga->outbox, row);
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
 * LockSagas read the outbox as of before the saga's lock. A leased row changes only
 * under that lock, so if each open command has its latest lease there, that is
 * the truth. Otherwise a claim may be under way, and the rows must be locked.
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
    static KeptQuery query = {
        .sql = "SELECT r.n, o.* FROM %s AS r (n, ordinal, id), LATERAL (SELECT o.ctid, o "
               "FROM saga.outbox o WHERE ordinal = r.ordinal AND saga_id = r.id FOR UPDATE) o"};
    Rows ids = {0};

    for (int i = 0; i < count; i++) {
        if (IsCertain(sagas[i]))
            continue;
        sagas[i]->outbox = NIL;
        ADD_ROW(&ids, IntValue(i), BigintValue(sagas[i]->ordinal), TextValue(sagas[i]->id));
    }

    QueryResult result = QueryRunRows(&query, &ids);

    for (uint64 row = 0; row < result.count; row++)
        AddOutboxRow(sagas[ResultInt(result, row, 0)], ResultDatum(result, row, 1),
                     ResultDatum(result, row, 2));
}

void PutOutboxEntry(OutboxChanges *changes, const SagaRow *saga, int step, bool undo,
                    const OutboxEntry *entry, OutboxRow *old)
{
    const Offer *offer = &entry->offer;
    Value values[] = {BigintValue(saga->ordinal),
                      IntervalValue(offer->lease),
                      NullIf(offer->deadline == NEVER, TimeValue(offer->deadline)),
                      NullIf(offer->claimBy == NEVER, TimeValue(offer->claimBy)),
                      TextValue(saga->id),
                      BoolValue(undo),
                      BoolValue(offer->isLookup),
                      SmallintValue(step + 1),
                      NullIf(entry->key == 0, IntValue(entry->key)),
                      IntValue(entry->attempt),
                      BigintValue(entry->issuedVersion),
                      NullIf(entry->resultVersion == 0, BigintValue(entry->resultVersion)),
                      TimeValue(offer->dueAt),
                      TextValue(entry->queue),
                      TextValue(NULL),
                      TimeOrNull(0),
                      TimeOrNull(0),
                      BoolValue(offer->isFirstCall),
                      BoolValue(false),
                      BoolValue(offer->mayRetry),
                      NullIf(entry->definitionId == 0, IntValue(entry->definitionId)),
                      NullIf(entry->definitionId == 0, IntValue(entry->payloadKey)),
                      old == NULL ? NullValue(TIDOID) : TidValue(&old->tid)};

    RowsAdd(old == NULL ? &changes->inserted : &changes->replaced, values, lengthof(values) - (old == NULL));
}

void DeleteOutboxRow(OutboxChanges *changes, OutboxRow *row)
{
    ADD_ROW(&changes->deleted, TidValue(&row->tid));
}

void ChangeLease(OutboxChanges *changes, OutboxRow *row, TimestampTz end, bool isParked)
{
    if (row->isParked != isParked || row->dueAt != end)
        ADD_ROW(&changes->leases, TidValue(&row->tid), TextValue(isParked ? NULL : ALL_LEASES.queue),
                TimeValue(end));
}

void WriteOutbox(const OutboxChanges *changes)
{
    static KeptQuery insert = {.sql = "INSERT INTO saga.outbox (" COLUMNS ") SELECT * FROM %s AS r",
                               .isWholeRows = true};
    static KeptQuery replace = {
        .sql = "UPDATE saga.outbox o SET due_at = r.due_at, version = r.version, lease = r.lease, "
               "attempt = r.attempt, step_number = r.step_number, undo = r.undo, is_lookup = r.is_lookup, "
               "deadline = r.deadline, hold_expires_at = r.hold_expires_at, lane = r.lane, "
               "key_number = r.key_number, result_version = r.result_version, claimed_at = NULL, "
               "was_due_at = NULL, worker = NULL, is_first_call = r.is_first_call, may_retry = r.may_retry, "
               "definition_id = r.definition_id, payload_key = r.payload_key FROM %s AS r (" COLUMNS
               ", tid) WHERE o.ctid = r.tid"};
    static KeptQuery delete = {.sql = "DELETE FROM saga.outbox o USING %s AS r (tid) WHERE o.ctid = r.tid"};
    static KeptQuery leases = {.sql = "UPDATE saga.outbox o SET lane = r.lane, due_at = r.due_at FROM %s AS "
                                      "r (tid, lane, due_at) WHERE o.ctid = r.tid"};

    ChangeLockedRows(&delete, &changes->deleted);
    ChangeLockedRows(&replace, &changes->replaced);
    ChangeLockedRows(&insert, &changes->inserted);
    ChangeLockedRows(&leases, &changes->leases);
}
