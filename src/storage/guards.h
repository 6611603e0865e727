/* The check on each change of a saga's row. A trigger makes it for statements. */
#pragma once

#include "postgres.h"

#include "machine/saga.h"

typedef struct Progress {
    Status status;
    int64 version;
} Progress;

extern void CheckTransition(const char *sagaId, Progress before, Progress after);
