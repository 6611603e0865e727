/* Makes saga.outbox say what the machine offers. */
#include "driver/road.h"

#include "driver/overload.h"
#include "driver/wake.h"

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

bool ListingOf(const Run *run, int step, bool undo, Listing *listing)
{
    const Command *command = CommandOf(&run->saga, step, undo);

    if (command->phase != PHASE_OPEN ||
        !MachineOffer(&run->definition->plan, &run->saga, step, undo, &listing->offer))
        return false;
    listing->attempt = command->attempt;
    listing->key = command->keys.current;
    listing->issuedVersion = command->issuedVersion;
    listing->resultVersion = run->saga.steps[step].resultVersion;
    return true;
}

static bool ListingsAgree(const Listing *left, const Listing *right)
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
static void AddListing(Changes *changes, const Run *run, int step, bool undo, const Listing *listing,
                       OutboxRow *old)
{
    const Offer *offer = &listing->offer;
    const char *queue = run->definition->specs[step].queue;
    Interval *lease = palloc(sizeof(Interval));

    *lease = (Interval){.time = offer->lease};

    Value values[] = {BigintValue(run->ordinal),
                      DatumValue(INTERVALOID, IntervalPGetDatum(lease)),
                      NullIf(offer->deadline == NEVER, TimeValue(offer->deadline)),
                      NullIf(offer->claimBy == NEVER, TimeValue(offer->claimBy)),
                      TextValue(run->id),
                      BoolValue(undo),
                      BoolValue(offer->isLookup),
                      SmallintValue(step + 1),
                      NullIf(listing->key == 0, IntValue(listing->key)),
                      IntValue(listing->attempt),
                      BigintValue(listing->issuedVersion),
                      NullIf(listing->resultVersion == 0, BigintValue(listing->resultVersion)),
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
static bool KeepRow(Changes *changes, const Run *run, OutboxRow *row)
{
    Listing listing;

    if (row->claimedAt != 0 && CommandOf(&run->saga, row->step, row->undo)->lease.isHeld) {
        if (row->isParked && !run->saga.halted)
            ADD_ROW(&changes->unparked, Tid(row));
        return true;
    }
    if (!ListingOf(run, row->step, row->undo, &listing))
        return false;
    if (!row->isListed || !ListingsAgree(&row->listing, &listing))
        AddListing(changes, run, row->step, row->undo, &listing, row);
    return true;
}

static void CollectChanges(Changes *changes, const Run *run, TimestampTz now)
{
    bool hasRow[MAX_STEPS][2] = {0};
    List *spare = NIL;
    ListCell *cell;

    foreach (cell, run->outbox) {
        OutboxRow *row = lfirst(cell);

        hasRow[row->step][row->undo] = true;
        if (KeepRow(changes, run, row))
            continue;
        spare = lappend(spare, row);
        if (row->isListed && run->saga.turnedBack &&
            Min(row->listing.offer.deadline, row->listing.offer.claimBy) <= now)
            ADD_ROW(&changes->shed, TextValue(run->definition->specs[row->step].queue), TimeValue(now),
                    IntValue(0), IntValue(1));
    }

    for (int index = 0; index < 2 * run->definition->plan.stepCount; index++) {
        int step = index / 2;
        bool undo = index % 2;
        Listing listing;

        if (hasRow[step][undo] || !ListingOf(run, step, undo, &listing))
            continue;
        if (spare == NIL) {
            AddListing(changes, run, step, undo, &listing, NULL);
        } else {
            /* The finished command's row becomes the next one's: one statement instead of two. */
            AddListing(changes, run, step, undo, &listing, llast(spare));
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

void StoreOutbox(const Road *road)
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

    for (int i = 0; i < road->count; i++)
        CollectChanges(&changes, &road->runs[i], road->now);
    Apply(&delete, &changes.deleted);
    Apply(&replace, &changes.replaced);
    Apply(&insert, &changes.inserted);
    Apply(&unpark, &changes.unparked);
    NoteLoad(&changes.shed);
}
