/* The states of sagas, for the business rows that show them. Each function also gives how many. */
#pragma once

#include "postgres.h"

#include "nodes/pg_list.h"

typedef struct SagaState {
    const char *sagaId;
    const char *definition;
    const char *state;
    int64 version;
} SagaState;

extern SagaState *StatesOfSagas(const List *ids, int *count);
extern SagaState *LockStatesOfSagas(const List *ids, const char *definition, int *count);

/* These see all that is committed, at any isolation level, and give id order. */
extern SagaState *StatesOfRecentSagas(const char *definition, int finished,
                                      int *count); /* and of all unfinished */
extern SagaState *StatesOfSagasAfter(const char *id, const char *definition, int limit, int *count);

/* attached_names.c: the names that attached tables have had. Both enter the engine themselves. */
extern void RememberAttachedNames(void);
extern bool ForgetAttachedName(Oid table, const char *definition); /* false if it was not remembered */
