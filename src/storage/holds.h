/* The rows of saga.hold. */
#pragma once

#include "postgres.h"

#include "nodes/pg_list.h"
#include "storage/itemptr.h"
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
    bool isStored;
    ItemPointerData tid; /* from LockHolds, until it is written */
} Hold;

/* Fills in those whose ids exist, and locks them in the order given. Both say in isStored which they did. */
extern void LockHolds(Hold **holds, int count);
extern void InsertHolds(Hold **holds, int count);          /* but for those whose id is taken */
extern void UpdateHolds(Hold **holds, int count);          /* the status and expiry of locked ones */
extern void ExtendHoldsWithoutSaga(TimestampTz lostSince); /* each by the time that it has lost */
extern void HoldDelete(const Hold *hold);
extern void HoldRewrite(const Hold *hold); /* its lines too */

/* Its stock must be reserved. */
extern void HoldGrantAnew(Hold *hold, TimestampTz expiresAt);

/* Those with one of these SKUs, or with NIL any. Passes over locked holds. Returns their Items. */
extern List *ExpireHoldRows(const List *skus, int limit);
