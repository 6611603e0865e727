/* The events that no relay has acknowledged. */
#pragma once

#include "pg/query.h"

typedef struct OutgoingEvent {
    int64 id;
    const char *topic;
    const char *key;
    Value payload;
    Value headers;
} OutgoingEvent;

extern int64 InsertEvent(const OutgoingEvent *event, TimestampTz now); /* returns the id that it drew */

/* Gives these events new ids, in their order, if another transaction's event of one of their keys has come
 * between or after. */
extern void RenumberIfOvertaken(Value ids);

extern OutgoingEvent *LeaseEvents(const int64 *ids, int *count, TimestampTz until); /* in id order */
extern int DeleteEvents(Value ids);

/* False once the transaction has dropped the extension. */
extern bool EventsExist(void);
