/* Waking idle workers. Only a hint: a missed one costs the rest of a saga_wait. */
#pragma once

#include "postgres.h"

/* Call it when the queue gains a command. */
extern void WakeAtCommit(const char *queue);

/* Call it when a claim has found work. */
extern void NoteFruitfulClaim(void);

/* Inside the engine. Returns whether one of the queues may have work. */
extern bool WaitForWork(char *const *queues, int count, int64 maxWait);
extern bool SleepFor(int64 micros); /* returns whether it was woken */
