/* Finds the events that a relay may have, without reading the backlog of a key that it may not. */
#pragma once

#include "postgres.h"

#include "datatype/timestamp.h"

/*
 * Fills ids with up to maxCount of the topics' oldest events, and returns how many. It leaves out leased
 * events, and every event of a key whose oldest is leased.
 */
extern int FindFreeEvents(char *const *topics, int topicCount, TimestampTz now, int maxCount, int64 *ids);

/* How many events the key has from that id on, counting all that are committed, at any isolation level. */
extern int64 CountEventsFrom(Datum topic, Datum key, int64 firstId);
