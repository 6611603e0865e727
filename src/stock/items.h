/* The lines of a hold. */
#pragma once

#include "postgres.h"

#include "utils/jsonb.h"

#include "pg/problem.h"
#include "pg/query.h"

#define MAX_LINES 1000
#define MAX_QUANTITY INT64CONST(1000000000000000) /* so that the sum of MAX_LINES fits a bigint */

typedef struct Line {
    char *sku;
    int64 quantity;
} Line;

/* In SKU order, each SKU once. */
typedef struct Items {
    Line *lines;
    int count;
} Items;

/* From [{"sku", "quantity"}]. Other keys, such as a price, are the shop's own business. */
extern Problem *ReadItems(const JsonbValue *json, Items *items);

/* As the two arrays of saga.hold. */
extern Value SkusValue(Items items);
extern Value QuantitiesValue(Items items);
extern Items ItemsOfArrays(Datum skuArray, Datum quantityArray);
