/* The rows of saga.saga. */
#pragma once

#include "postgres.h"

#include "nodes/pg_list.h"
#include "storage/itemptr.h"
#include "utils/timestamp.h"

#include "machine/saga.h"

/* Times are 0 for none. */
typedef struct SagaRow {
    const char *id;
    int32 definitionId; /* 0 if there is no such saga */
    int64 ordinal;      /* with the id, the key of its history and its commands */
    int64 token;
    TimestampTz startedAt;
    TimestampTz deadline;
    TimestampTz wakeAt;
    TimestampTz finishedAt;
    TimestampTz updatedAt;
    int64 version;
    bool halted;
    Status status;
    const char *state;
    const char *reason;
    const char *owner;
    bytea *steps;

    ItemPointerData tid; /* valid while it is locked */
    List *openCommands;  /* of OpenCommand; the caller's to set, for ReadOutboxRows */
    List *outbox;        /* of OutboxRow, after ReadOutboxRows */
} SagaRow;

#define SagaIsLocked(row) ItemPointerIsValid(&(row)->tid)

/* Each takes its rows in id order. */

/*
 * They start at their updatedAt, and their random tokens get their final form. A row whose id is taken, or
 * was purged, is left unlocked.
 */
extern void InsertSagas(SagaRow **rows, int count);

/* Fills in the rows of these ids, but for those that are missing or are skipped. */
extern void LockSagas(SagaRow **rows, int count, bool skipsLocked);
extern void UpdateSagas(SagaRow **rows, int count);

/* A saga never changes its definition, so this needs no lock. It gives 0 for one that does not exist. */
extern int32 *FindDefinitionIds(SagaRow **rows, int count);

/* Without a lock. With isLatest it sees all that is committed, at any isolation level. */
extern SagaRow FindSaga(const char *id, bool isLatest);

/* Without a lock. One row for each token, zeroed if no saga has it. */
extern SagaRow *FindSagasByToken(const int64 *tokens, int count);

extern SagaRow ReadSaga(const char *id); /* likewise, with its steps */

typedef struct DueSaga {
    char *id;
    TimestampTz dueAt;
} DueSaga;

/* The earliest whose timer or lease is due in that span, but for these ids. Returns how many. */
extern int FindDueSagas(TimestampTz from, TimestampTz until, const List *exceptIds, int limit, DueSaga *due);

/* Wrong for one other id in 16 million, and false for a saga that 0.1.0 started. */
extern bool TokenIsOf(int64 token, const char *id);

/* retention.c: removing and blanking what is no longer needed, in all tables. */

/* Passes over what another transaction has locked, so it never waits for live work. Returns how many. */
extern int Purge(TimestampTz cutoff, int maxCount);

extern bool TokenWasPurged(int64 token);

/* The saga must be locked. Returns whether anything was left to blank. */
extern bool EraseSaga(const SagaRow *saga);
