/* Every call that moves sagas is a batch: lock and load, decide, write. A single call is a batch of one. */
#pragma once

#include "executor/locked_saga.h"
#include "stock/pending.h"
#include "storage/history.h"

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
