/* What the executor and saga_define need of attached business tables. */
#pragma once

#include "machine/plan.h"
#include "storage/states.h"

struct Definition;

/* From the cache. With NULL: whether any definition is attached. */
extern bool AttachExists(const char *definition);

/* Locks the business rows of sagas given in id order. Given areBusy, it marks a saga there rather than wait.
 */
extern void AttachLockRows(const SagaState *sagas, int count, bool *areBusy);

typedef struct StateWrites {
    const SagaState *sagas;
    int count;
    bool checksDeferred; /* fires the tables' deferred constraints now, rather than at the commit */
} StateWrites;

/* Runs after the sagas are stored, so a user's trigger on the table may call saga functions. */
extern void AttachWriteStates(StateWrites writes);
extern bool AttachWriteStatesWork(void *writes); /* the same, for TryEverything */

/* Writes those that their rows will take. Returns for each saga its row's refusal, or NULL. */
extern ErrorData **AttachTryStates(StateWrites writes);

/* Raises the error again without what could quote a row. The table may be NULL. */
extern void RaiseWithoutRow(ErrorData *error, const char *table, bool callerMayRead);

/* After a new version is stored: raises an error if an attached table cannot hold one of its states,
 * or the state in which its children stand by. */
extern void AttachCheckStates(const char *name, const struct Definition *definition);
