/* Makes saga.outbox say what the machine offers. */
#include "executor/batch.h"

#include "executor/overload.h"
#include "executor/wake.h"

#define COLUMNS                                                                                              \
    "ordinal, lease, deadline, hold_expires_at, saga_id, undo, is_lookup, step_number, key_number, "         \
    "attempt, version, result_version, due_at, lane, worker, claimed_at, was_due_at, is_first_call, "        \
    "was_first_call"

typedef struct Changes {
    Rows inserted;
    Rows replaced;
    Rows deleted;
    Rows unparked;
    Rows shed;
} Changes;

bool OutboxEntryOf(const LockedSaga *locked, int step, bool undo, OutboxEntry *entry)
{
    const Command *command = CommandOf(&locked->saga, step, undo);

    if (command->phase != PHASE_OPEN ||
        !MachineOffer(&locked->definition->plan, &locked->saga, step, undo, &entry->offer))
        return false;
    entry->attempt = command->attempt;
    entry->key = command->keys.current;
    entry->issuedVersion = command->issuedVersion;
    entry->resultVersion = locked->saga.steps[step].resultVersion;
    return true;
}

static bool EntriesAgree(const OutboxEntry *left, const OutboxEntry *right)
{
    return left->offer.isLookup == right->offer.isLookup && left->offer.dueAt == right->offer.dueAt &&
           left->offer.deadline == right->offer.deadline && left->offer.claimBy == right->offer.claimBy &&
           left->offer.isFirstCall == right->offer.isFirstCall && left->attempt == right->attempt &&
           left->key == right->key && left->issuedVersion == right->issuedVersion &&
           left->resultVersion == right->resultVersion;
}

static Value Tid(OutboxRow *row)
{
    return DatumValue(TIDOID, PointerGetDatum(&row->tid));
}

/* Replaces the old row, if there is one. */
static void AddEntry(Changes *changes, const LockedSaga *locked, int step, bool undo,
                     const OutboxEntry *entry, OutboxRow *old)
{
    const Offer *offer = &entry->offer;
    const char *queue = locked->definition->specs[step].queue;
    Interval *lease = palloc(sizeof(Interval));

    *lease = (Interval){.time = offer->lease};

    Value values[] = {BigintValue(locked->ordinal),
                      DatumValue(INTERVALOID, IntervalPGetDatum(lease)),
                      NullIf(offer->deadline == NEVER, TimeValue(offer->deadline)),
                      NullIf(offer->claimBy == NEVER, TimeValue(offer->claimBy)),
                      TextValue(locked->id),
                      BoolValue(undo),
                      BoolValue(offer->isLookup),
                      SmallintValue(step + 1),
                      NullIf(entry->key == 0, IntValue(entry->key)),
                      IntValue(entry->attempt),
                      BigintValue(entry->issuedVersion),
                      NullIf(entry->resultVersion == 0, BigintValue(entry->resultVersion)),
                      TimeValue(offer->dueAt),
                      TextValue(queue),
                      NullValue(TEXTOID),
                      NullValue(TIMESTAMPTZOID),
                      NullValue(TIMESTAMPTZOID),
                      BoolValue(offer->isFirstCall),
                      BoolValue(false),
                      old == NULL ? NullValue(TIDOID) : Tid(old)};

    RowsAdd(old == NULL ? &changes->inserted : &changes->replaced, values, lengthof(values) - (old == NULL));
    WakeAtCommit(queue);
}

/* Returns false if the row is of no more use. */
static bool KeepRow(Changes *changes, const LockedSaga *locked, OutboxRow *row)
{
    OutboxEntry entry;

    if (row->claimedAt != 0 && CommandOf(&locked->saga, row->step, row->undo)->lease.isHeld) {
        if (row->isParked && !locked->saga.halted)
            ADD_ROW(&changes->unparked, Tid(row));
        return true;
    }
    if (!OutboxEntryOf(locked, row->step, row->undo, &entry))
        return false;
    if (!row->isOffered || !EntriesAgree(&row->entry, &entry))
        AddEntry(changes, locked, row->step, row->undo, &entry, row);
    return true;
}

static void CollectChanges(Changes *changes, const LockedSaga *locked, TimestampTz now)
{
    bool hasRow[MAX_STEPS][2] = {0};
    List *spare = NIL;
    ListCell *cell;

    foreach (cell, locked->outbox) {
        OutboxRow *row = lfirst(cell);

        hasRow[row->step][row->undo] = true;
        if (KeepRow(changes, locked, row))
            continue;
        spare = lappend(spare, row);
        if (row->isOffered && locked->saga.turnedBack &&
            Min(row->entry.offer.deadline, row->entry.offer.claimBy) <= now)
            ADD_ROW(&changes->shed, TextValue(locked->definition->specs[row->step].queue), TimeValue(now),
                    IntValue(0), IntValue(1));
    }

    for (int index = 0; index < 2 * locked->definition->plan.stepCount; index++) {
        int step = index / 2;
        bool undo = index % 2;
        OutboxEntry entry;

        if (hasRow[step][undo] || !OutboxEntryOf(locked, step, undo, &entry))
            continue;
        if (spare == NIL) {
            AddEntry(changes, locked, step, undo, &entry, NULL);
        } else {
            /* The finished command's row becomes the next one's: one statement instead of two. */
            AddEntry(changes, locked, step, undo, &entry, llast(spare));
            spare = list_delete_last(spare);
        }
    }
    foreach (cell, spare)
        ADD_ROW(&changes->deleted, Tid(lfirst(cell)));
}

static void Apply(KeptQuery *query, const Rows *rows)
{
    if (QueryRunRows(query, rows).count != (uint64)rows->count)
        elog(ERROR, "a locked saga's command changed during the call");
}

void StoreOutbox(const Batch *batch)
{
    static KeptQuery insert = {.sql = "INSERT INTO saga.outbox (" COLUMNS ") SELECT * FROM %s AS r",
                               .isWholeRows = true};
    static KeptQuery replace = {
        .sql = "UPDATE saga.outbox o SET due_at = r.due_at, version = r.version, lease = r.lease, "
               "attempt = r.attempt, step_number = r.step_number, undo = r.undo, is_lookup = r.is_lookup, "
               "deadline = r.deadline, hold_expires_at = r.hold_expires_at, lane = r.lane, "
               "key_number = r.key_number, result_version = r.result_version, claimed_at = NULL, "
               "was_due_at = NULL, worker = NULL, is_first_call = r.is_first_call FROM %s AS r (" COLUMNS
               ", tid) WHERE o.ctid = r.tid"};
    static KeptQuery delete = {.sql = "DELETE FROM saga.outbox o USING %s AS r (tid) WHERE o.ctid = r.tid"};
    static KeptQuery unpark = {
        .sql = "UPDATE saga.outbox o SET lane = '' FROM %s AS r (tid) WHERE o.ctid = r.tid"};
    Changes changes = {0};

    for (int i = 0; i < batch->count; i++)
        CollectChanges(&changes, &batch->sagas[i], batch->now);
    Apply(&delete, &changes.deleted);
    Apply(&replace, &changes.replaced);
    Apply(&insert, &changes.inserted);
    Apply(&unpark, &changes.unparked);
    NoteLoad(&changes.shed);
}
