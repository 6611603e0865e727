/* Puts each event to the machine, and turns its decision into history, cases and published events. */
#pragma once

#include "executor/batch.h"

/* The command that a halted saga's case is filed under. */
#define WHOLE_SAGA "*"

/* The request and the data may be NULL. */
extern void Decide(Batch *batch, LockedSaga *locked, Event event, const Request *request, Jsonb *data,
                   Decision *decision);
extern void Journal(Batch *batch, LockedSaga *locked, const Event *event, const Request *request, Jsonb *data,
                    const Decision *decision);
extern void NoteFacts(Batch *batch, LockedSaga *locked); /* from its input as it now is */
extern void JournalWrite(Batch *batch);

/* Brings the saga's row up to its latest version, and returns whether its state has changed. */
extern bool FollowVersion(LockedSaga *locked, TimestampTz now);

/* What is published of a change of state. */
extern Jsonb *StateEvent(const SagaRow *row, const char *definition);

/* What history keeps of a failure. */
extern Jsonb *ErrorBody(const char *message);
extern Jsonb *BodyOfError(const ErrorData *error);
