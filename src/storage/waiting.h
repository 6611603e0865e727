/* Looking at the commands that wait in a queue, without taking any. */
#pragma once

#include "storage/queue_head.h"

/* When the part next has a command that may be claimed, counting all that is committed; or DT_NOEND. */
extern TimestampTz EarliestDue(QueuePart part, TimestampTz now);

/* The oldest or the newest of the waiting commands that can run out of time. */
extern bool FindWaiting(QueuePart part, bool isNewest, TimestampTz now, Offer *offer);

/* Counts no further than the most. */
extern int CountWaiting(QueuePart part, TimestampTz now, int most);
