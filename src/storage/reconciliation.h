/* What reconciliation remembers: sightings, orphans, and when each queue was last reconciled. */
#pragma once

#include "machine/reconcile.h"
#include "pg/query.h"
#include "storage/sagas.h"

/* Waits for any other page of the queue. A page that counts makes the queue reconciled up to asOf. */
extern void BeginPage(const char *queue, TimestampTz asOf, bool counts, TimestampTz now);

typedef struct SagaStep {
    const SagaRow *saga;
    int step;
    const char *name;
    const char *undoName;
} SagaStep;

/* The step or its undo. */
extern bool StepChangedAfter(const SagaStep *step, TimestampTz time);

/* A list of Sighting. It leaves out those that a reversal or an undo has outdated. */
extern List *ReadSightings(const SagaStep *step);

/* Rows that wait to be written together. Starts out zeroed. */
typedef struct PendingFindings {
    Rows sightings;
    Rows standingOrphans;
    Rows fallenOrphans;
    Rows notOrphans;
} PendingFindings;

typedef struct Orphan {
    const char *effectId;
    const char *reference; /* or NULL */
    const char *queue;
    TimestampTz asOf;
    bool stands; /* false only takes it off the list */
} Orphan;

extern void AddSighting(PendingFindings *pending, const SagaStep *step, const Sighting *sighting);
extern void AddOrphan(PendingFindings *pending, const Orphan *orphan);
extern void AddNotOrphan(PendingFindings *pending, const char *effectId);
extern void WriteFindings(const PendingFindings *pending);

/* False if it is not listed. */
extern bool DismissOrphan(const char *effectId, const char *actor, const char *note, TimestampTz now);

/* With 0 for never. */
extern void ExpectReconciliation(const char *queue, int64 every, TimestampTz now);

/* One pass over a provider's listing, by one worker. */
typedef struct Run {
    const char *queue;
    int64 lease;
    int64 number;
    Jsonb *progress; /* or NULL */
} Run;

/* Fills in the number and the progress. False if no run is due, or another is under way. */
extern bool ClaimRun(Run *run, int64 every, TimestampTz now);

/* False if another run has taken its place. */
extern bool SaveRun(const Run *run, bool isFinished, TimestampTz now);
