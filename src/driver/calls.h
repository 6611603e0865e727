/* The calls that move sagas. Each takes the same road: lock and load, decide, write. */
#ifndef SAGA_CALLS_H
#define SAGA_CALLS_H

#include "postgres.h"

#include "utils/jsonb.h"

#include "engine/problem.h"
#include "machine/machine.h"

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
    Disposition disposition;
    Status status;
    const char *state;
    const char *reason;
    int64 version;
} Request;

/* These run inside the engine, and pass over a request that already has a problem. */
extern void StartSagas(Request *requests, int count);
extern void MoveSagas(Request *requests, int count);

#endif
