/* The calls that move sagas. Each takes the same batch: lock and load, decide, write. */
#pragma once

#include "postgres.h"

#include "utils/jsonb.h"

#include "nodes/pg_list.h"

#include "pg/problem.h"
#include "machine/pack.h"
#include "machine/words.h"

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

    /* The answer: a problem, or where the saga stood when the request was done. */
    Problem *problem;
    bool isRefused; /* the problem is not the request's own, so it should be sent again */
    Disposition disposition;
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
    List **refusals; /* if given, it gets them in id order, in place of an error; then roll the call back */
} CallOptions;

/* These run inside the engine, and pass over a request that already has a problem. */
typedef void (*Driver)(Request *requests, int count, CallOptions options);
extern void StartSagas(Request *requests, int count, CallOptions options);
extern void MoveSagas(Request *requests, int count, CallOptions options);

/* refusals.c: runs the driver so that a business row that refuses its state fails only its own saga. */
extern void DriveDespiteRefusals(Driver driver, Request *requests, int count, CallOptions options);

extern void CallsDefineSettings(void);
