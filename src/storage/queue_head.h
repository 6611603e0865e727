/*
 * Where the live rows of saga.outbox begin. Its index has two parts for each queue, and one for all leases.
 * The column "lane" has the queue's name, or is empty for a lease.
 */
#pragma once

#include "storage/direct/table.h"

#include "machine/machine.h"

typedef struct QueuePart {
    const char *queue;
    bool hasFirstCalls; /* or else all other commands */
} QueuePart;

#define ALL_LEASES ((QueuePart){.queue = ""})
#define IS_LEASE "lane = '' AND NOT is_first_call"

/* How long to go by the result of work that began then, so that it takes a thirtieth of the time. */
static inline int64 RestAfter(TimestampTz began, int64 least, int64 most)
{
    int64 rest = (GetCurrentTimestamp() - began) * 30;

    return Min(Max(rest, least), most);
}

/*
 * Where a scan of the part should start. Until vacuum removes them, and for as
 * long as an old snapshot stops it, dead rows pile up at the head of a part.
 * Once that makes a scan from the very start slow, this skips them, and looks
 * at the true head again now and then, for a row that was committed late. Such
 * a look reads only the rows that came since about the one before.
 */
extern TimestampTz QueueHead(QueuePart part, TimestampTz now);

/* A row that is written now must not be due earlier, unless it takes the place of one that was as early. */
extern TimestampTz EarliestDueOfNewRow(void);

/* For how long a row behind QueueHead may go unseen, in microseconds. PG_INT64_MAX if none can. */
extern int64 QueueHeadHidesFor(QueuePart part);

/* Says that a scan from QueueHead found nothing due before that time. */
extern void AdvanceQueueHead(QueuePart part, TimestampTz time);

/* Forgets a head that is cheap to find again, and returns whether it did. */
extern bool ForgetQueueHead(QueuePart part);

/* For this folder: the part's rows that are due in that span, and those of them that have time left. */
extern void SeekPart(Cursor *outbox, QueuePart part, TimestampTz from, TimestampTz until);
extern bool MayClaimAt(const Cursor *outbox, TimestampTz now);
extern bool NextClaimable(Cursor *outbox, TimestampTz now);
extern Micros LimitOf(Value time); /* NEVER for NULL */
