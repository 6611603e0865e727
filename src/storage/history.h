/* A saga's history, with its input and results, the payloads of its steps, and its cases. */
#pragma once

#include "storage/direct/table.h"
#include "storage/sagas.h"

/* The row with the input, the meta, the token and the definition. */
#define START_VERSION 1
#define IS_START "version = " CppAsString2(START_VERSION)

/* In place of a step: the input as amended is kept among the payloads. */
#define AMENDED_INPUT (-1)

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
    bool isMigration;
} HistoryEntry;

/* Rows that wait to be written together. Starts out zeroed. */
typedef struct PendingHistory {
    Rows entries;
    Rows payloads;
    Rows openedCases;
    Rows closedCases;
    Rows facts;
} PendingHistory;

/* These are for the saga's version as it now stands. */
extern void AddHistory(PendingHistory *pending, const SagaRow *saga, const HistoryEntry *entry);
extern void AddPayload(PendingHistory *pending, const SagaRow *saga, int step, int32 key, Jsonb *payload);
extern void AddCaseChange(PendingHistory *pending, const SagaRow *saga, const char *command, const char *kind,
                          const char *resolution); /* NULL opens it */
extern void WriteHistory(PendingHistory *pending);
extern void WriteCases(PendingHistory *pending); /* a part of that */

/* Each is NULL if there is none, or it was erased. */
extern Jsonb *ReadMeta(const SagaRow *saga);
extern Jsonb *ReadResult(const SagaRow *saga, int64 version); /* at START_VERSION, the input */

/* NULL if there is none, and empty if it was erased. */
extern Jsonb *ReadPayload(const SagaRow *saga, int step, int32 key);
extern int64 FindPayloadVersion(const SagaRow *saga, int step, int32 key); /* that made it, or 0 */

/* For a step that took the first input as its payload, and now gains "args". */
extern void KeepInputAsPayload(const SagaRow *saga, int step);

/* Before a migration: its history so far keeps the definition that it was made under. */
extern void KeepEarlierDefinition(const SagaRow *saga, int32 earlierId);

/* The id of the definition that an entry was made under. Either may be 0 for the saga's present one. */
extern int32 DefinitionAt(const SagaRow *saga, int64 version);
extern int32 DefinitionThatSkipped(const SagaRow *saga, const char *step);

typedef enum InputMatch {
    INPUT_SAME,
    INPUT_OTHER,
    INPUT_ERASED /* without a digest */
} InputMatch;

extern InputMatch CompareInput(const SagaRow *saga, Jsonb *input);

/* For this folder. A step's payload under a key is the latest that was made for that key or an earlier one.
 */
extern bool SeekEntry(Cursor *history, int64 ordinal, const char *sagaId, int64 version);
extern bool SeekPayload(Cursor *payloads, const char *sagaId, int step, int32 key);
extern Value PayloadAt(const Cursor *payloads); /* empty if it was erased */
