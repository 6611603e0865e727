/* The rows of saga.hold. */
#pragma once

#include "postgres.h"

#include "nodes/pg_list.h"
#include "utils/timestamp.h"

typedef struct Line {
    char *sku;
    int64 quantity;
} Line;

/* In SKU order, each SKU once. */
typedef struct Items {
    Line *lines;
    int count;
} Items;

typedef enum HoldStatus {
    HOLD_HELD,
    HOLD_CONFIRMED,
    HOLD_EXPIRED,
    HOLD_RELEASED
} HoldStatus;

extern const char *const HoldStatusNames[HOLD_RELEASED + 1];

typedef struct Hold {
    const char *id;
    const char *sagaId; /* or NULL */
    HoldStatus status;
    int64 generation; /* 0 for a release that came first */
    TimestampTz expiresAt;
    Items items;
} Hold;

/* Returns false if there is none. */
extern bool LockHoldRow(const char *id, Hold *hold);

/* Returns false if the id is taken. A held hold gets its generation. */
extern bool HoldInsert(Hold *hold);
extern void HoldDelete(const Hold *hold);

/* Its stock must be reserved. */
extern void HoldGrantAnew(Hold *hold, TimestampTz expiresAt);
extern void HoldExtend(Hold *hold, TimestampTz expiresAt);
extern void HoldSetStatus(Hold *hold, HoldStatus status);

/* Of those with one of these SKUs, or with NULL of any. It passes over locked holds, and returns their Items.
 */
extern List *ExpireHoldRows(char *const *skus, int skuCount, int limit);
