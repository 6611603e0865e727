/* Effects that stand at a provider and that no saga has, and the ids of the sagas that made them. */
#pragma once

#include "pg/query.h"

/* Rows that wait to be written together. Starts out zeroed. */
typedef struct PendingOrphans {
    Rows standing;
    Rows fallen;
    Rows fallenPayments;
    Rows forgotten;
} PendingOrphans;

typedef struct Orphan {
    const char *effectId;
    const char *reference; /* or NULL */
    const char *queue;
    const char *sagaId; /* or NULL */
    TimestampTz asOf;
    bool stands; /* false only takes it off the list */
    bool isListed;
} Orphan;

extern void AddOrphan(PendingOrphans *pending, const Orphan *orphan);

/* That it is not this database's to list leaves its saga's id in use. That it is known here does not. */
extern void AddNotOrphan(PendingOrphans *pending, const char *effectId, bool isKnown);

/* Returns the saga ids of those that are new. */
extern List *WriteOrphans(const PendingOrphans *pending);

/* False if it is not listed. */
extern bool DismissOrphan(const char *effectId, const char *actor, const char *note, TimestampTz now);

/* Whether any saga has asked for the payment with saga_own. */
extern bool PaymentHasOwner(const char *reference);

/* The id of an effect that a lost saga with this id has left, or NULL. */
extern const char *FindOrphanOf(const char *sagaId);

/* The ids of the sagas here that an orphan names. */
extern List *FindSagasWithOrphans(void);

/* Those of the ids whose saga is unfinished, and is not the one that made their orphan. */
extern List *LockRestarts(const List *sagaIds, TimestampTz lostSince);
