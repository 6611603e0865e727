/* Makes sure of stock without waiting for it. */
#pragma once

#include "postgres.h"

#include "nodes/pg_list.h"

/*
 * Takes a list of Items. For each of their SKUs it locks a row that has enough for all, or else every row, so
 * that BucketsTake will not wait. Returns, in order, the SKUs for which it could do neither.
 */
extern List *LockFreeStock(const List *orders);
