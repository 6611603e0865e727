/* The paces that have cost refunds. They are kept long after the load that showed them is forgotten. */
#pragma once

#include "storage/queues.h"

/*
 * The queue has been sent all that its remembered pace allows, and first calls are held back.
 * If it has not fallen behind by the end, it is taken to be no longer that slow.
 */
extern void BeginTrial(const char *queue, TimestampTz now, TimestampTz end, bool mayBeSkipped);

/* Learns from the commands that ran out of time, and unlearns. For one session at a time. */
extern void ReviewSlowQueues(TimestampTz now);

extern void ForgetSlowQueue(const char *queue);
