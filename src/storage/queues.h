/* Paused queues, the load on those that are behind, and when the last sweep ran. */
#pragma once

#include "pg/query.h"

extern bool QueueIsPaused(const char *queue); /* from the cache */

/* Both return whether that changed anything. */
extern bool PauseQueue(const char *queue, const char *actor, TimestampTz now);
extern bool ResumeQueue(const char *queue);

/* How many commands were claimed while the queue was behind, and how many ran out of time. */
extern void AddLoad(Rows *loads, const char *queue, TimestampTz now, int claimed, int shed);
extern void WriteLoads(const Rows *loads);

typedef struct Pace {
    int64 claimed;
    int64 micros;
} Pace;

/* Leaves out longer gaps between claims: a queue that had no work was not slow. */
extern Pace PaceSince(const char *queue, TimestampTz time, int64 longestGap);

/* Also forgets old load. */
extern void NoteSweep(TimestampTz now);
