/* The road that every call takes: lock and load the sagas, decide, write. A single call is a batch of one. */
#pragma once

#include "postgres.h"

#include "nodes/pg_list.h"
#include "storage/itemptr.h"

#include "definition/definition.h"
#include "driver/calls.h"
#include "engine/query.h"
#include "stock/stockroom.h"

/* The command that a halted saga's case is filed under. */
#define WHOLE_SAGA "*"

/* All that an unleased row of saga.outbox says. */
typedef struct Listing {
    Offer offer;
    int32 attempt;
    int32 key;
    int64 issuedVersion;
    int64 resultVersion;
} Listing;

typedef struct OutboxRow {
    ItemPointerData tid;
    int step;
    bool undo;
    int32 attempt;
    TimestampTz claimedAt; /* 0 unless leased */
    TimestampTz dueAt;
    const char *worker;
    bool isParked;
    bool isListed; /* unleased, and the machine offered it when the saga was loaded */
    Listing listing;
} OutboxRow;

/* A value that this call has made and not yet stored. */
typedef struct Unwritten {
    int64 number; /* a version or a step */
    Jsonb *json;
} Unwritten;

/* One locked saga, for the length of a call. */
typedef struct Run {
    const char *id;
    const Definition *definition;
    Saga saga;
    int64 ordinal;
    int64 token;
    const char *owner;

    bool isBusy; /* another transaction has it or its business row, and the call does not wait */

    /* As stored. */
    ItemPointerData tid;
    TimestampTz wakeAt; /* 0 if finished */
    TimestampTz finishedAt;
    TimestampTz updatedAt;
    const char *storedState;
    int64 storedVersion;
    List *outbox;
    bool needsWrite;

    /* As of the latest version. */
    const char *state;
    uint8 *stepStatuses;

    Jsonb *input; /* once it has been needed */
    Jsonb *meta;
    bool isMetaKnown;
    List *unwrittenResults;
    List *unwrittenPayloads;

    Request **requests;
    int requestCount;
    int nextRequest;
    Request *unanswered;
    bool isMoving;
    bool hasPostponedCall;

    /* While it waits for the batch's turn at the stock. */
    Action stockAction;
    Hold wantedHold;
} Run;

typedef struct Road {
    Run *runs; /* in id order */
    int count;
    CallOptions options;
    struct Sweep *sweep; /* or NULL */
    Size memoryLimit;    /* in a sweep: past it, no more work is begun */
    TimestampTz now;
    Value actor;
    Stockroom stock;

    Rows history;
    Rows payloads;
    List *events;
} Road;

/* road.c */
extern void RoadBegin(Road *road, int capacity, CallOptions options);
extern void RoadTravel(Road *road); /* a sweep's may leave out the last runs, for lack of memory */
extern bool RoadIsFull(const Road *road);
extern void AnswerRequest(const Run *run, Request *request);
extern Request **RequestsInIdOrder(Request *requests, int *count); /* those without a problem */

/* journal.c: rows gather in the road until JournalWrite. The request and the data may be NULL. */
extern void Decide(Road *road, Run *run, Event event, const Request *request, Jsonb *data,
                   Decision *decision);
extern void Journal(Road *road, Run *run, const Event *event, const Request *request, Jsonb *data,
                    const Decision *decision);
extern List *RememberValue(List *unwritten, int64 number, Jsonb *json);
extern void JournalWrite(Road *road);
extern Jsonb *StateEvent(const char *sagaId, const char *definition, int64 version, Status status,
                         const char *state, const char *reason);

/* move.c */
extern void DropUnloadedRuns(Road *road); /* and gives their requests the reason */
extern void ApplyRequest(Road *road, Run *run, Request *request);

/* load.c: LoadRuns leaves the definition NULL for a saga that does not exist or is busy. */
extern void LoadRuns(Road *road);
extern Jsonb *RunInput(Run *run);
extern Jsonb *RunMeta(Run *run);
extern Jsonb *RunResults(Run *run, const Bitmapset *steps);
extern Jsonb *RunPayload(Run *run, int step);
extern Jsonb *RunResult(Run *run, int step);

/* store.c */
extern void InsertRuns(Road *road); /* drops the runs whose id is taken */
extern void StoreRuns(Road *road);

/* outbox.c */
extern bool ListingOf(const Run *run, int step, bool undo, Listing *listing);
extern void StoreOutbox(const Road *road);

/* actions.c: returns false if the run must wait for ServeStock. */
extern bool Perform(Road *road, Run *run, Action action);
extern void ServeStock(Road *road, List *runs);

/* function_step.c */
extern Answer CallStepFunction(Road *road, Run *run, Action action, Jsonb **data);
extern Problem *CheckNotReentered(const char *sagaId);
extern void RefuseInsideStepFunction(const char *function);

/* What history keeps of a failure. */
extern Jsonb *ErrorBody(const char *message);
extern Jsonb *BodyOfError(const ErrorData *error);
