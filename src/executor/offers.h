/* Keeps the outbox equal to what the machine offers. */
#pragma once

#include "executor/batch.h"
#include "storage/outbox.h"

/* The entry's queue is NULL if the command is not on offer. */
extern OutboxEntry OutboxEntryOf(const LockedSaga *locked, int step, bool undo);
extern void StoreOffers(const Batch *batch);
