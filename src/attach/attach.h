/* What the executor and saga_define need of attached business tables. */
#pragma once

#include "postgres.h"

#include "storage/states.h"

/* From the cache. With NULL: whether any definition is attached. */
extern bool AttachExists(const char *definition);

/* Locks the business rows of sagas given in id order. Given areBusy, it marks a saga there rather than wait.
 */
extern void AttachLockRows(const SagaState *sagas, int count, bool *areBusy);

/* Runs after the sagas are stored, so a user's trigger on the table may call saga functions. */
extern void AttachWriteStates(const SagaState *sagas, int count);

/* After a new version is stored: raises an error if an attached table cannot hold one of its states. */
extern void AttachCheckStates(const char *definition, int version);
