/* One call's dealings with stock and holds. Moves add up here, and each SKU is written once. */
#pragma once

#include "postgres.h"

#include "utils/hsearch.h"
#include "utils/timestamp.h"

#include "stock/items.h"

/* Starts out zeroed. */
typedef struct PendingStock {
    HTAB *changes;
} PendingStock;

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

/* To reserve: say what every buyer wants, fetch once, which locks SKUs in order, then serve each. */
extern void StockWant(PendingStock *stock, Items items);
extern void StockFetch(PendingStock *stock);
extern const char *StockReserve(PendingStock *stock, Items items); /* NULL, or a SKU that is short */

/* For stock that a hold has, as held or confirmed. */
extern void StockMove(PendingStock *stock, Items items, HoldStatus from, HoldStatus to);
extern void StockWriteOff(PendingStock *stock, Items reserved);
extern void StockWrite(PendingStock *stock);

/* Locks it, and expires it if the clock says so. Returns false if there is none. */
extern bool HoldLock(PendingStock *stock, const char *id, Hold *hold);

/* Returns false if the id is taken. A held hold gets its generation. */
extern bool HoldInsert(Hold *hold);
extern void HoldDelete(const Hold *hold);

/* Its stock must be reserved. */
extern void HoldGrantAnew(Hold *hold, TimestampTz expiresAt);
extern void HoldExtend(Hold *hold, TimestampTz expiresAt);
extern void HoldSettle(PendingStock *stock, Hold *hold, HoldStatus status);

/* Both pass over locked holds, and return how many they expired. */
extern int ExpireHolds(PendingStock *stock, int limit);
extern int ExpireHoldsOf(PendingStock *stock, char *const *skus, int count);
