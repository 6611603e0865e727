/* A saga's history, with its input and results, the payloads of its steps, and its cases. */
#pragma once

#include "pg/query.h"
#include "storage/sagas.h"

/* The row with the input, the meta, the token and the definition. */
#define START_VERSION 1
#define IS_START "version = " CppAsString2(START_VERSION)

/* What a history row says beside the saga's own row. Any of it but the first three may be NULL or 0. */
typedef struct HistoryEntry {
    const char *event;
    const char *actor;
    bytea *stepChanges;
    const char *disposition;
    const char *command;
    int32 attempt;
    bool wasLookup;
    TimestampTz claimedAt;
    const char *worker;
    Jsonb *data;
    Jsonb *meta;
    const char *note;
} HistoryEntry;

/* Rows that wait to be written together. Starts out zeroed. */
typedef struct PendingHistory {
    Rows entries;
    Rows payloads;
    Rows openedCases;
    Rows closedCases;
} PendingHistory;

/* These are for the saga's version as it now stands. */
extern void AddHistory(PendingHistory *pending, const SagaRow *saga, const HistoryEntry *entry);
extern void AddPayload(PendingHistory *pending, const SagaRow *saga, int step, Jsonb *payload);
extern void AddCaseChange(PendingHistory *pending, const SagaRow *saga, const char *command, const char *kind,
                          const char *resolution); /* NULL opens it */
extern void WriteHistory(PendingHistory *pending);
extern void WriteCases(PendingHistory *pending); /* a part of that */

/* Each is NULL if there is none, or it was erased. */
extern Jsonb *ReadMeta(const SagaRow *saga);
extern Jsonb *ReadResult(const SagaRow *saga, int64 version); /* at START_VERSION, the input */
extern Jsonb *ReadPayload(const SagaRow *saga, int step);

typedef enum InputMatch {
    INPUT_SAME,
    INPUT_OTHER,
    INPUT_ERASED /* without a digest */
} InputMatch;

extern InputMatch CompareInput(const SagaRow *saga, Jsonb *input);
