/* One call's dealings with stock and holds. Moves add up here, and each SKU is written once. */
#pragma once

#include "postgres.h"

#include "utils/hsearch.h"
#include "utils/timestamp.h"

#include "stock/items.h"

/* Starts out zeroed. */
typedef struct Stockroom {
    HTAB *shelves;
} Stockroom;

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
extern void StockWant(Stockroom *room, Items items);
extern void StockFetch(Stockroom *room);
extern const char *StockReserve(Stockroom *room, Items items); /* NULL, or a SKU that is short */

/* For stock that a hold has, as held or confirmed. */
extern void StockMove(Stockroom *room, Items items, HoldStatus from, HoldStatus to);
extern void StockWriteOff(Stockroom *room, Items reserved);
extern void StockWrite(Stockroom *room);

/* Locks it, and expires it if the clock says so. Returns false if there is none. */
extern bool HoldLock(Stockroom *room, const char *id, Hold *hold);

/* Returns false if the id is taken. A held hold gets its generation. */
extern bool HoldInsert(Hold *hold);
extern void HoldDelete(const Hold *hold);

/* Its stock must be reserved. */
extern void HoldGrantAnew(Hold *hold, TimestampTz expiresAt);
extern void HoldExtend(Hold *hold, TimestampTz expiresAt);
extern void HoldSettle(Stockroom *room, Hold *hold, HoldStatus status);

/* Both pass over locked holds, and return how many they expired. */
extern int ExpireHolds(Stockroom *room, int limit);
extern int ExpireHoldsOf(Stockroom *room, char *const *skus, int count);
