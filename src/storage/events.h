/* The events that no relay has acknowledged, and the ids of events that have been received. */
#pragma once

#include "postgres.h"

#include "utils/jsonb.h"
#include "utils/timestamp.h"

/* Its jsonb values may still be toasted, so that a claim never has them all in memory. */
typedef struct OutgoingEvent {
    int64 id;
    const char *topic;
    const char *key;
    const struct varlena *payload;
    const struct varlena *headers; /* or NULL */
} OutgoingEvent;

/* Returns the id that it drew. */
extern int64 InsertEvent(const char *topic, const char *key, const Jsonb *payload, const Jsonb *headers,
                         TimestampTz now);

/* Gives these events new ids, in their order, if another transaction's event of one of their keys has come
 * between or after. */
extern void RenumberIfOvertaken(const int64 *ids, int count);

extern OutgoingEvent *LeaseEvents(const int64 *ids, int *count, TimestampTz until); /* in id order */
extern int DeleteEvents(const int64 *ids, int count);

/* False once the transaction has dropped the extension. */
extern bool EventsExist(void);

/* event_backlog.c: finds the events that a relay may have, without reading the backlog of a key that it may
 * not. */

/*
 * Fills ids with up to maxCount of the topics' oldest events, and returns how many. It leaves out leased
 * events, and every event of a key whose oldest is leased.
 */
extern int FindFreeEvents(char *const *topics, int topicCount, TimestampTz now, int maxCount, int64 *ids);

/* How many events the key has from that id on, counting all that are committed, at any isolation level. */
extern int64 CountEventsFrom(const char *topic, const char *key, int64 firstId);

/* inboxes.c */

typedef struct Receipt {
    const char *sagaId;
    const char *command;
    const char *eventId;
    bool *wasSeen; /* set to whether it came before, in this batch or an earlier one */
} Receipt;

extern void ReceiveReports(const Receipt *receipts, int count, TimestampTz now);
extern bool ReceiveEvent(const char *consumer, const char *eventId,
                         TimestampTz now); /* true the first time */
