/*
 * The rows of saga.stock. A SKU is the sum of its buckets.
 *
 * Only a take ever waits. It first tries buckets that nobody has locked. If
 * none has enough, it locks bucket 0, and then all the rest, so a
 * buyer is refused only when the total is short. Buyers who meet at bucket 0
 * spread the stock over more buckets. Every other change goes to any free
 * bucket, or to a new one.
 */
#pragma once

#include "postgres.h"

typedef struct StockChange {
    int64 available; /* never negative */
    int64 reserved;
    int64 confirmed;
    int64 stocked;
} StockChange;

/* Moves up to that much from available to reserved, and returns how much. Take SKUs in order. */
extern int64 BucketsTake(const char *sku, int64 wanted);

extern void BucketsChange(const char *sku, StockChange change);
extern void BucketsRestock(const char *sku, int64 quantity);
extern int64 BucketsAvailable(const char *sku);
