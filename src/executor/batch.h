/* The batch that every call takes: lock and load the sagas, decide, write. A single call is a batch of one.
 */
#pragma once

#include "postgres.h"

#include "nodes/pg_list.h"
#include "storage/itemptr.h"

#include "definition/definition.h"
#include "executor/requests.h"
#include "pg/query.h"
#include "stock/pending.h"

/* The command that a halted saga's case is filed under. */
#define WHOLE_SAGA "*"

/* All that an unleased row of saga.outbox says. */
typedef struct OutboxEntry {
    Offer offer;
    int32 attempt;
    int32 key;
    int64 issuedVersion;
    int64 resultVersion;
} OutboxEntry;

typedef struct OutboxRow {
    ItemPointerData tid;
    int step;
    bool undo;
    int32 attempt;
    TimestampTz claimedAt; /* 0 unless leased */
    TimestampTz dueAt;
    const char *worker;
    bool isParked;
    bool isOffered; /* unleased, and the machine offered it when the saga was loaded */
    OutboxEntry entry;
} OutboxRow;

/* A value that this call has made and not yet stored. */
typedef struct Unwritten {
    int64 number; /* a version or a step */
    Jsonb *json;
} Unwritten;

/* One locked saga, for the length of a call. */
typedef struct LockedSaga {
    const char *id;
    const Definition *definition;
    Saga saga;
    int64 ordinal;
    int64 token;
    const char *owner;

    bool isBusy; /* another transaction has it or its business row, and the call does not wait */

    /* As stored. */
    ItemPointerData tid;
    TimestampTz wakeAt; /* 0 if finished */
    TimestampTz finishedAt;
    TimestampTz updatedAt;
    const char *storedState;
    int64 storedVersion;
    List *outbox;
    bool needsWrite;

    /* As of the latest version. */
    const char *state;
    uint8 *stepStatuses;

    Jsonb *input; /* once it has been needed */
    Jsonb *meta;
    bool isMetaKnown;
    List *unwrittenResults;
    List *unwrittenPayloads;

    Request **requests;
    int requestCount;
    int nextRequest;
    Request *unanswered;
    bool isMoving;
    bool hasPostponedCall;

    /* While it waits for the batch's turn at the stock. */
    Action stockAction;
    Hold wantedHold;
} LockedSaga;

typedef struct Batch {
    LockedSaga *sagas; /* in id order */
    int count;
    CallOptions options;
    struct Sweep *sweep; /* or NULL */
    Size memoryLimit;    /* in a sweep: past it, no more work is begun */
    TimestampTz now;
    Value actor;
    PendingStock stock;

    Rows history;
    Rows payloads;
    List *events;
} Batch;

/* batch.c */
extern void BatchBegin(Batch *batch, int capacity, CallOptions options);
extern void RunBatch(Batch *batch); /* a sweep's may leave out the last runs, for lack of memory */
extern bool BatchIsFull(const Batch *batch);
extern void AnswerRequest(const LockedSaga *locked, Request *request);
extern Request **RequestsInIdOrder(Request *requests, int *count); /* those without a problem */

/* journal.c: rows gather in the batch until JournalWrite. The request and the data may be NULL. */
extern void Decide(Batch *batch, LockedSaga *locked, Event event, const Request *request, Jsonb *data,
                   Decision *decision);
extern void Journal(Batch *batch, LockedSaga *locked, const Event *event, const Request *request, Jsonb *data,
                    const Decision *decision);
extern List *RememberValue(List *unwritten, int64 number, Jsonb *json);
extern void JournalWrite(Batch *batch);
extern Jsonb *StateEvent(const char *sagaId, const char *definition, int64 version, Status status,
                         const char *state, const char *reason);

/* move.c */
extern void DropUnloaded(Batch *batch); /* and gives their requests the reason */
extern void ApplyRequest(Batch *batch, LockedSaga *locked, Request *request);

/* load.c: LoadSagas leaves the definition NULL for a saga that does not exist or is busy. */
extern void LoadSagas(Batch *batch);
extern Jsonb *SagaInput(LockedSaga *locked);
extern Jsonb *SagaMeta(LockedSaga *locked);
extern Jsonb *SagaResults(LockedSaga *locked, const Bitmapset *steps);
extern Jsonb *SagaPayload(LockedSaga *locked, int step);
extern Jsonb *SagaResult(LockedSaga *locked, int step);

/* store.c */
extern void InsertRuns(Batch *batch); /* drops the runs whose id is taken */
extern void StoreBatch(Batch *batch);

/* outbox.c */
extern bool OutboxEntryOf(const LockedSaga *locked, int step, bool undo, OutboxEntry *entry);
extern void StoreOutbox(const Batch *batch);

/* actions.c: returns false if the run must wait for ServeStock. */
extern bool Perform(Batch *batch, LockedSaga *locked, Action action);
extern void ServeStock(Batch *batch, List *sagas);

/* function_step.c */
extern Answer CallStepFunction(Batch *batch, LockedSaga *locked, Action action, Jsonb **data);
extern Problem *CheckNotReentered(const char *sagaId);
extern void RefuseInsideStepFunction(const char *function);

/* What history keeps of a failure. */
extern Jsonb *ErrorBody(const char *message);
extern Jsonb *BodyOfError(const ErrorData *error);
