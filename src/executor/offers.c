#include "executor/batch.h"

#include "executor/exchange.h"
#include "executor/wake.h"
#include "storage/queues.h"

OutboxEntry OutboxEntryOf(const LockedSaga *locked, int step, bool undo)
{
    const Command *command = CommandOf(&locked->saga, step, undo);
    OutboxEntry entry = {.attempt = command->attempt,
                         .key = command->keys.current,
                         .issuedVersion = command->issuedVersion,
                         .resultVersion = MachineResultVersion(&locked->saga, step, undo)};

    if (locked->saga.isRevised) {
        entry.definitionId = locked->row.definitionId;
        entry.payloadKey = MachinePayloadKey(&locked->saga, step, undo);
    }
    if (MachineOffer(&locked->definition->plan, &locked->saga, step, undo, &entry.offer))
        entry.queue = locked->definition->specs[step].queue;
    return entry;
}

static bool EntriesAgree(const OutboxEntry *left, const OutboxEntry *right)
{
    return left->queue == right->queue && left->offer.isLookup == right->offer.isLookup &&
           left->offer.dueAt == right->offer.dueAt && left->offer.deadline == right->offer.deadline &&
           left->offer.claimBy == right->offer.claimBy &&
           left->offer.isFirstCall == right->offer.isFirstCall && left->attempt == right->attempt &&
           left->key == right->key && left->issuedVersion == right->issuedVersion &&
           left->resultVersion == right->resultVersion && left->offer.mayRetry == right->offer.mayRetry &&
           left->definitionId == right->definitionId && left->payloadKey == right->payloadKey;
}

static void Put(const Batch *batch, OutboxChanges *changes, const LockedSaga *locked, int step, bool undo,
                const OutboxEntry *entry, OutboxRow *old)
{
    Claim *claim = ClaimForNew(batch, entry);

    PutOutboxEntry(changes, &locked->row, step, undo, entry, old, claim);
    if (claim == NULL)
        WakeAtCommit(entry->queue);
}

/* Returns false if the row is of no more use. */
static bool KeepRow(const Batch *batch, OutboxChanges *changes, const LockedSaga *locked, OutboxRow *row)
{
    const Command *command = CommandOf(&locked->saga, row->step, row->undo);

    if (row->claimedAt != 0 && command->lease.isHeld) {
        ChangeLease(changes, row, command->dueAt, locked->saga.halted);
        return true;
    }

    OutboxEntry entry = OutboxEntryOf(locked, row->step, row->undo);

    if (entry.queue != NULL && !EntriesAgree(&row->entry, &entry))
        Put(batch, changes, locked, row->step, row->undo, &entry, row);
    return entry.queue != NULL;
}

static void CollectChanges(const Batch *batch, OutboxChanges *changes, Rows *loads, const LockedSaga *locked)
{
    bool hasRow[MAX_STEPS][2] = {0};
    List *spare = NIL;

    foreach_ptr (OutboxRow, row, locked->row.outbox) {
        hasRow[row->step][row->undo] = true;
        if (KeepRow(batch, changes, locked, row))
            continue;
        spare = lappend(spare, row);
        if (row->entry.queue != NULL && locked->saga.turnedBack &&
            !MachineMayClaim(&row->entry.offer, batch->now))
            AddShed(loads, row->entry.queue, batch->now, &row->entry.offer, row->attempt);
    }
    foreach_ptr (const OpenCommand, open, locked->row.openCommands) {
        if (hasRow[open->step][open->undo])
            continue;

        OutboxEntry entry = OutboxEntryOf(locked, open->step, open->undo);

        if (entry.queue == NULL)
            continue;
        /* A finished command's row becomes the next one's: one write instead of two. */
        Put(batch, changes, locked, open->step, open->undo, &entry, spare == NIL ? NULL : llast(spare));
        spare = list_delete_last(spare);
    }
    foreach_ptr (OutboxRow, row, spare)
        DeleteOutboxRow(changes, row);
}

void StoreOffers(const Batch *batch)
{
    OutboxChanges changes = {0};
    Rows loads = {0};

    for (int i = 0; i < batch->count; i++)
        CollectChanges(batch, &changes, &loads, &batch->sagas[i]);
    WriteOutbox(&changes);
    WriteLoads(&loads);
}
