/* Every call that moves sagas is a batch: lock and load, decide, write. A single call is a batch of one. */
#pragma once

#include "executor/locked_saga.h"
#include "stock/pending.h"
#include "storage/history.h"
#include "storage/outbox.h"

typedef struct Batch {
    LockedSaga *sagas; /* in id order */
    int count;
    CallOptions options;
    struct Sweep *sweep; /* or NULL */
    Size memoryLimit;    /* in a sweep: past it, no more work is begun */
    TimestampTz now;
    const char *actor;

    /* What waits for StoreBatch. */
    PendingStock stock;
    PendingHistory history;
    List *events;
} Batch;

extern void BatchBegin(Batch *batch, int capacity, CallOptions options);

/* load.c: drops the sagas that are missing or busy, and gives their requests the reason. */
extern void LoadSagas(Batch *batch);
extern bool UnpackSaga(LockedSaga *locked); /* from its row; false if that is unreadable */
extern void LockBusinessRows(const Batch *batch, bool skipsLocked);

/* A sweep's may leave out the last sagas, for lack of memory. */
extern void RunBatch(Batch *batch);
extern bool BatchIsFull(const Batch *batch);

/* store.c: InsertBatch drops the sagas whose id is taken. */
extern void InsertBatch(Batch *batch);
extern void StoreBatch(Batch *batch);

extern Request **RequestsInIdOrder(Request *requests, int *count); /* those without a problem */

/* requests.c */
extern void AnswerRequest(Request *request, const SagaRow *row);
extern void ApplyRequest(Batch *batch, LockedSaga *locked, Request *request);

/* check_input.c: whether the input has what the unconditional steps will read. */
extern Problem *CheckInput(const Definition *definition, const char *sagaId, Jsonb *input);

/* actions.c: does what the machine asks for inside the transaction, and hands it the answer. */
/* Returns false if the saga must wait for ServeStock. */
extern bool Perform(Batch *batch, LockedSaga *locked, Action action);
extern void ServeStock(Batch *batch, List *sagas);

/* function_step.c */
extern Answer CallStepFunction(Batch *batch, LockedSaga *locked, Action action, Jsonb **data);
extern Problem *CheckNotReentered(const char *sagaId);
extern void RefuseInsideStepFunction(const char *function);

/* offers.c: keeps the outbox equal to what the machine offers. The entry's queue is NULL if none is. */
extern OutboxEntry OutboxEntryOf(const LockedSaga *locked, int step, bool undo);
extern void StoreOffers(const Batch *batch);
