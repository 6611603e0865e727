/* A command as workers and functions see it. */
#pragma once

#include "executor/locked_saga.h"
#include "storage/claims.h"

#define COMMAND_COLUMNS 17

/* The columns of saga_command. */
extern void DeliveryColumns(const Delivery *delivery, Value columns[COMMAND_COLUMNS]);

/* The same as JSON, for a command that has no lease. */
extern Jsonb *CommandJson(LockedSaga *locked, int step, bool undo, int32 attempt);

extern char *EffectId(const char *sagaId, int64 token, int step, const char *stepName);

/* False if it does not end as an effect id does. */
extern bool ReadEffectId(const char *effectId, int64 *token, int *step);

extern char *IdempotencyKey(const char *effectId, bool undo, int32 key); /* keys count from zero */

/* As Event.key wants it. */
extern int32 KeyNamedBy(const LockedSaga *locked, int step, bool undo, const char *idempotencyKey);

/* Of a step that an outbox row names. */
extern void CheckStepExists(const Definition *definition, const char *sagaId, int step);
