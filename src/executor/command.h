/* A command as workers and functions see it. */
#pragma once

#include "postgres.h"

#include "definition/definition.h"
#include "executor/batch.h"
#include "pg/query.h"

#define COMMAND_COLUMNS 16

typedef struct Delivery {
    const char *sagaId;
    const Definition *definition;
    int64 token;
    int step;
    bool undo;
    bool isLookup;
    int32 attempt;
    int32 key;
    int64 version;
    Value payload;
    Value result;
    Value expiresAt;
    Value meta;
} Delivery;

/* The columns of saga_command. */
extern void DeliveryColumns(const Delivery *delivery, Value columns[COMMAND_COLUMNS]);

/* The same as JSON, for a command that has no lease. */
extern Jsonb *CommandJson(LockedSaga *locked, int step, bool undo, int32 attempt);

extern char *EffectId(const char *sagaId, int64 token, int step, const char *stepName);

/* As Event.key wants it. */
extern int32 KeyNamedBy(const LockedSaga *locked, int step, bool undo, const char *idempotencyKey);

/* Erasing a saga blanks its input and payloads, and a late fact can still call for an undo. */
extern Jsonb *ErasedValue(void);
