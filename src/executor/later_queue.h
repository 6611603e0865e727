/* How many more sagas a later queue can be sent, by its pace, or on trust until that is known. */
#pragma once

#include "storage/backlog.h"
#include "storage/claims.h"
#include "storage/queues.h"

/* From being due until it can no longer be claimed. */
static inline int64 TimeOf(const Offer *offer)
{
    return MachineClaimLimit(offer) - offer->dueAt;
}

/* Whether a command has waited so long that its queue's pace is worth measuring. */
static inline bool IsBehind(const Offer *offer, TimestampTz now)
{
    return now - offer->dueAt > BehindAfter(TimeOf(offer));
}

/* Notes a claim of commands for sagas that have begun, from a queue that was not behind. */
extern void NoteKeptUp(const char *queue, int count, TimestampTz now);

/* Of a saga that would begin now and need a later queue. */
typedef struct Allowance {
    int64 life;     /* its whole time to get through that queue */
    int64 wait;     /* how much of that it can spend in the backlog */
    int64 patience; /* how long it may be held back for want of a pace */
    bool isFar;     /* waits and sleeps on the way may take longer than that */
} Allowance;

extern Allowance AllowanceAt(const LaterQueue *queue, const Offer *newest, TimestampTz now);

/* Counts from the newest first call back, and sets what the queue holds back. */
extern int RoomIn(LaterQueue *queue, Allowance allowed, const Offer *newest, TimestampTz now);
