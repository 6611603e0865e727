/*
 * How many confirmed units of a SKU had left by a given time. No hold, confirm or release changes that, so
 * one reading of the open orders serves every count of a statement, and orders need no index by SKU.
 */
#pragma once

#include "postgres.h"

#include "utils/timestamp.h"

/* Begins a reading, unless the statement has one that is still good. Returns when it began. */
extern TimestampTz BeginReading(void);

/* Raises an error if a purge has made that unknowable. */
extern int64 UnitsGone(const char *sku, TimestampTz asOf);
