/* What a count of stock is judged by: earlier counts, and when confirmed units left. */
#pragma once

#include "postgres.h"

#include "nodes/pg_list.h"
#include "utils/snapshot.h"
#include "utils/timestamp.h"

typedef struct Count {
    const char *sku;
    int64 onHand;
    TimestampTz asOf;
} Count;

/* Confirmed units, and when their saga passed its pivot or completed. */
typedef struct Departure {
    const char *sku;
    int64 quantity;
    TimestampTz leftAt; /* DT_NOEND if it has not */
} Departure;

typedef struct Sold {
    int64 confirmed;
    TimestampTz purgedUntil; /* of units that left by then, there may be no record; or DT_NOBEGIN */
} Sold;

/*
 * Makes other counts of the SKU wait. Returns false for a repeat of the latest, and for an earlier one,
 * unless the latest is dated after "horizon".
 */
extern bool RecordCount(Count count, TimestampTz horizon);
extern void RecordWriteOff(const char *sku, int64 quantity);

extern Sold FindSold(Snapshot snapshot, const char *sku);

/* Lists of Departure: of unfinished sagas and holds without a saga, and of sagas that finished in a span. */
extern List *FindOpenDepartures(Snapshot snapshot);
extern List *FindFinishedDepartures(Snapshot snapshot, TimestampTz after, TimestampTz until);
