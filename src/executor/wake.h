/* Waking saga_wait and saga_await. Only a hint: a waiter that misses one finds the change by itself, later.
 */
#pragma once

#include "postgres.h"

/* Call it when the queue gains a command. */
extern void WakeAtCommit(const char *queue);

/* Call it when a saga changes, and for its root. Between the other two, that ends a SleepFor. */
extern void WakeWatchersAtCommit(const char *sagaId);
extern void WatchSaga(const char *sagaId);
extern void UnwatchSaga(const char *sagaId);

/* Call it when a claim has found work. */
extern void NoteFruitfulClaim(void);

/* Inside the engine. Returns whether one of the queues may have work. */
extern bool WaitForWork(char *const *queues, int count, int64 maxWait);
extern bool SleepFor(int64 micros); /* returns whether it was woken */
