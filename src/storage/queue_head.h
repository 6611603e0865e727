/* Where the live rows of saga.outbox begin. Its index has two lanes for each queue, and one for all leases.
 */
#pragma once

#include "postgres.h"

#include "utils/timestamp.h"

typedef struct Lane {
    const char *queue;
    bool hasFirstCalls; /* or else all other commands */
} Lane;

#define LEASE_LANE ((Lane){.queue = ""})
#define IS_LEASE "lane = '' AND NOT is_first_call"
#define CLAIMABLE_AT(now) "saga.may_claim(deadline, hold_expires_at, " now ")"

/*
 * Where a scan of the lane should start. Until vacuum removes them, and for as
 * long as an old snapshot stops it, dead rows pile up at the head of a lane.
 * Once that makes a scan from the very start slow, this skips them, and looks
 * at the true head again now and then, for a row that was committed late.
 */
extern TimestampTz LaneHead(Lane lane, TimestampTz now);

/* For how long a row behind LaneHead may go unseen, in microseconds. PG_INT64_MAX if none can. */
extern int64 LaneBlindFor(Lane lane);

/* Says that a scan from LaneHead found nothing due before that time. */
extern void LaneIsClearUpTo(Lane lane, TimestampTz time);

/* Forgets a head that is cheap to find again, and returns whether it did. */
extern bool LaneReconsider(Lane lane);
