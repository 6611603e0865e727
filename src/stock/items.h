/* The lines of a hold. */
#pragma once

#include "postgres.h"

#include "utils/jsonb.h"

#include "pg/problem.h"
#include "storage/holds.h"

#define MAX_LINES 1000
#define MAX_QUANTITY INT64CONST(1000000000000000) /* so that the sum of MAX_LINES fits a bigint */

/* From [{"sku", "quantity"}]. Other keys, such as a price, are the shop's own business. */
extern Problem *ReadItems(const JsonbValue *json, Items *items);

extern int CompareLines(const void *left, const void *right); /* by SKU */
