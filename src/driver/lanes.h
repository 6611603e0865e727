/* The lanes of saga.outbox: one for each queue, and one for all leases. */
#ifndef SAGA_LANES_H
#define SAGA_LANES_H

#include "postgres.h"

#include "datatype/timestamp.h"

#define LEASE_LANE ""

/* An offer's own limits bind a claim by the clock, whether or not a sweep has run. */
#define CLAIMABLE_AT(now) "(least(deadline, hold_expires_at) <= " now ") IS NOT TRUE"

/*
 * Where a scan of the lane should start. Until vacuum removes them, and for as
 * long as an old snapshot stops it, dead rows pile up at the head of a lane.
 * Once that makes a scan from the very start slow, this skips them, and looks
 * at the true head again now and then, for a row that was committed late.
 */
extern TimestampTz LaneHead(const char *name, TimestampTz now);

/* For how long a row behind LaneHead may go unseen, in microseconds. PG_INT64_MAX if none can. */
extern int64 LaneBlindFor(const char *name);

/* Says that a scan from LaneHead found nothing due before that time. */
extern void LaneIsClearUpTo(const char *name, TimestampTz time);

/* Forgets a head that is cheap to find again, and returns whether it did. */
extern bool LaneReconsider(const char *name);

extern bool QueueIsPaused(const char *queue);

#endif
