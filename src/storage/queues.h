/* Paused queues, the load on queues, and when the last sweep ran. */
#pragma once

#include "pg/query.h"

extern bool QueueIsPaused(const char *queue); /* from the cache */

/* Both return whether that changed anything. */
extern bool PauseQueue(const char *queue, const char *actor, TimestampTz now);
extern bool ResumeQueue(const char *queue);

/* How many commands were claimed while the queue was behind, and how many ran out of time. */
extern void AddLoad(Rows *loads, const char *queue, TimestampTz now, int claimed, int shed);
extern void WriteLoads(const Rows *loads);
extern void WriteKeptUp(const char *queue, TimestampTz now, int claimed); /* while it was not behind */

typedef struct Pace {
    int64 claimed;
    int64 micros;
} Pace;

/* All that it took, or the latest few hundred claims. It may be able to take many more. */
extern Pace ClaimsSince(const char *queue, TimestampTz time, TimestampTz now);

/* While it was behind. Leaves out longer gaps between claims: a queue that had no work was not slow. */
extern Pace PaceSince(const char *queue, TimestampTz time, int64 longestGap);

/* Also forgets old load. */
extern void NoteSweep(TimestampTz now);
