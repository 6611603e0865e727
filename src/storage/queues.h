/* Paused queues, the load on queues, and when the last sweep ran. */
#pragma once

#include "pg/query.h"

#include "machine/machine.h"

#define LOAD_KEPT_FOR (15 * USECS_PER_MINUTE)

/* The wait after which a command that has so much time shows its queue to be behind. */
static inline int64 BehindAfter(int64 time)
{
    return Min(time / 20, 5 * USECS_PER_SEC);
}

extern bool QueueIsPaused(const char *queue); /* from the cache */

/* Both return whether the pause began or ended. To resume is also to forget that the queue was slow. */
extern bool PauseQueue(const char *queue, const char *actor, TimestampTz now);
extern bool ResumeQueue(const char *queue);

/* How many commands were claimed while the queue was behind, and how many ran out of time. */
extern void AddLoad(Rows *loads, const char *queue, TimestampTz now, int claimed, int shed);
extern void AddShed(Rows *loads, const char *queue, TimestampTz now, const Offer *offer, int attempts);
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
extern Pace PaceBetween(const char *queue, TimestampTz from, TimestampTz until, int64 longestGap);

typedef struct PastPace {
    Pace recent;     /* as PaceSince gives it */
    Pace remembered; /* the one that has cost refunds, if any */
    bool isOnTrial;
} PastPace;

extern PastPace PastPaceOf(const char *queue, TimestampTz time, int64 longestGap);

/* Also learns from the load, and forgets what is old. */
extern void NoteSweep(TimestampTz now);
