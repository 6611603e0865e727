/* Reads columns by name from a table's row, whether a query selected it whole or a trigger was given it. */
#pragma once

#include "pg/query.h"

#define MAX_RECORD_COLUMNS 64

/* The columns that a reader wants. Starts out with only the names, which end with NULL. */
typedef struct KeptColumns {
    const char *names[MAX_RECORD_COLUMNS];
    uint64 layout;
    int positions[MAX_RECORD_COLUMNS];
} KeptColumns;

/* Fills in a value for each name. They live as long as the record. */
extern void ReadRecord(Datum record, KeptColumns *wanted, Value *values);
