/* The leased and the resting sagas, by the queues that they have yet to call, for a call that judges many
 * queues. */
#pragma once

#include "pg/query.h"

/*
 * An array that has the ordinals of those that need the queue, and maybe of some others.
 * NULL for a call's first few queues, for which it is cheaper to look at all.
 */
extern Value OrdinalsOnTheWay(const char *queue);

extern void NoteLease(int64 ordinal);
