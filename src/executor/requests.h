/* What callers ask of sagas, and what they are told. */
#pragma once

#include "postgres.h"

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

#include "machine/words.h"
#include "pg/problem.h"
#include "storage/children.h"

/* One call, or one element of a _many call. Starts out zeroed. */
typedef struct Request {
    Event event; /* its kind, and what needs no saga to be understood */
    const char *sagaId;
    const char *definition; /* to start */
    const char *command;
    const char *idempotencyKey;
    const char *eventId;
    const char *note;
    const char *owner;
    Jsonb *data; /* an input or a result */
    Jsonb *meta;
    int32 toVersion; /* of a migration */

    /* Between a parent and a child. */
    const ChildLink *link; /* the child's */
    int32 definitionId;    /* to start it */
    int64 token;
    struct Request *origin; /* the amendment that this one passes on */

    struct Amendment *amendment; /* amend.c's notes */

    /* The answer: a problem, or where the saga stood when the request was done. */
    Problem *problem;
    bool isRefused; /* the problem is not the request's own, so it should be sent again */
    Disposition disposition;
    const char *refusal; /* why nothing changed, in place of the reason */
    TimestampTz leaseEnd;
    Status status;
    const char *state;
    const char *reason;
    int64 version;
} Request;

/* A saga whose business row would not take its state. */
typedef struct Refusal {
    const char *sagaId;
    Problem *problem;
} Refusal;

typedef struct CallOptions {
    bool skipsLocked;
    bool givesWay;        /* an amendment fails with OBJECT_IN_USE rather than wait for stock out of order */
    bool endsTransaction; /* nothing runs after the call that could satisfy a deferred constraint */
    List **amendedSkus;   /* an amendment collects its SKUs here, over all its tries */
    List *lockedSkus;     /* and its last tries begin by locking them, in this order */
    struct Exchange *exchange; /* or NULL */
    List **refusals; /* if given, it gets them in id order, in place of an error; then roll the call back */
} CallOptions;

/* These run inside the engine, and pass over a request that already has a problem. */
typedef void (*Executor)(Request *requests, int count, CallOptions options);
extern void StartSagas(Request *requests, int count, CallOptions options);
extern void MoveSagas(Request *requests, int count, CallOptions options);

/* amend.c: takes one request, and changes the whole family or nothing. */
extern void AmendSaga(Request *request, int count, CallOptions options);

/* refusals.c: runs it so that a business row that refuses its state fails only its own saga. */
extern void ExecuteDespiteRefusals(Executor execute, Request *requests, int count, CallOptions options);
