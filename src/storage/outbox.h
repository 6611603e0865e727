/* The rows of saga.outbox, as the holder of their saga's lock sees and changes them. */
#pragma once

#include "machine/machine.h"
#include "storage/claims.h"
#include "storage/sagas.h"

/* All that an unleased row says. */
typedef struct OutboxEntry {
    const char *queue;
    Offer offer;
    int32 attempt;
    int32 key;
    int64 issuedVersion;
    int64 resultVersion;
    int32 definitionId; /* 0 unless the saga was amended or migrated; */
    int32 payloadKey;   /* then this counts too */
} OutboxEntry;

typedef struct OutboxRow {
    ItemPointerData tid;
    int step;
    bool undo;
    int32 attempt;
    TimestampTz claimedAt; /* 0 unless leased */
    TimestampTz dueAt;
    const char *worker;
    bool isParked;     /* a lease of a halted saga, which the sweep does not find */
    OutboxEntry entry; /* not read: the caller asks the machine. Its queue is NULL until then */
} OutboxRow;

/* Starts out zeroed. */
typedef struct OutboxChanges {
    Rows inserts;
    Rows updates;
    List *updatedRows; /* of OutboxRow, one for each update */
    List *deletedRows;
    TimestampTz earliestDue;
} OutboxChanges;

/* A queue's command that the saga's stored state has open. */
typedef struct OpenCommand {
    int step;
    bool undo;
    int32 attempt;        /* of its lease, if a worker has it now */
    TimestampTz leaseEnd; /* 0 unless the saga has noted that lease */
} OpenCommand;

/* Gives locked sagas their rows, which no claim can change from then on. */
extern void ReadOutboxRows(SagaRow **sagas, int count);
extern void PeekOutboxRows(SagaRow *saga); /* without any lock */

/* In place of the old row, unless that is NULL. With a claim, it is leased to that from the start. */
extern void PutOutboxEntry(OutboxChanges *changes, const SagaRow *saga, int step, bool undo,
                           const OutboxEntry *entry, OutboxRow *old, Claim *claim);
extern void DeleteOutboxRow(OutboxChanges *changes, OutboxRow *row);
extern void ChangeLease(OutboxChanges *changes, OutboxRow *row, TimestampTz end, bool isParked);
extern void WriteOutbox(const OutboxChanges *changes);
