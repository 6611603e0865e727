/* What reconciliation remembers: sightings, and when each queue was last reconciled. */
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

extern void AddSighting(Rows *sightings, const SagaStep *step, const Sighting *sighting);
extern void WriteSightings(const Rows *sightings);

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
