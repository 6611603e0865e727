/* What the driver and saga_define need of attached business tables. */
#pragma once

#include "postgres.h"

typedef struct AttachedSaga {
    const char *sagaId;
    const char *definition;
    const char *state; /* for AttachWriteStates */
    bool isBusy;       /* from AttachLockRows */
} AttachedSaga;

/* From the cache. With NULL: whether any definition is attached. */
extern bool AttachExists(const char *definition);

/* Locks the business rows of sagas given in id order. With skipBusy it marks a saga rather than wait. */
extern void AttachLockRows(AttachedSaga *sagas, int count, bool skipBusy);

/* Runs after the sagas are stored, so a user's trigger on the table may call saga functions. */
extern void AttachWriteStates(const AttachedSaga *sagas, int count);

/* After a new version is stored: raises an error if an attached table cannot hold one of its states. */
extern void AttachCheckStates(const char *definition, int version);
