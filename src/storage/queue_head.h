/* The lanes of saga.outbox: two for each queue, and one for all leases. */
#pragma once

#include "postgres.h"

#include "utils/timestamp.h"

typedef struct LaneId {
    const char *name;
    bool hasFirstCalls; /* or else all other commands */
} LaneId;

#define LEASE_LANE ((LaneId){.name = ""})
#define IS_LEASE "lane = '' AND NOT is_first_call"

/* An offer's own limits bind a claim by the clock, whether or not a sweep has run. */
#define CLAIM_LIMIT "least(deadline, hold_expires_at)"
#define CLAIMABLE_AT(now) "(" CLAIM_LIMIT " <= " now ") IS NOT TRUE"

/*
 * Where a scan of the lane should start. Until vacuum removes them, and for as
 * long as an old snapshot stops it, dead rows pile up at the head of a lane.
 * Once that makes a scan from the very start slow, this skips them, and looks
 * at the true head again now and then, for a row that was committed late.
 */
extern TimestampTz LaneHead(LaneId id, TimestampTz now);

/* For how long a row behind LaneHead may go unseen, in microseconds. PG_INT64_MAX if none can. */
extern int64 LaneBlindFor(LaneId id);

/* Says that a scan from LaneHead found nothing due before that time. */
extern void LaneIsClearUpTo(LaneId id, TimestampTz time);

/* Forgets a head that is cheap to find again, and returns whether it did. */
extern bool LaneReconsider(LaneId id);

extern bool QueueIsPaused(const char *queue);
