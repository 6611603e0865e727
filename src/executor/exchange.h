/*
 * Reports and then claims, with the outcome that two calls would have. What it saves is a write: a command
 * that the claim would take in any case is leased as it is made.
 */
#pragma once

#include "executor/batch.h"

typedef struct ExchangeQueue {
    char *name;
    Claim claim;    /* the caller sets its limit and worker */
    int roomForNew; /* negative until it is known */
} ExchangeQueue;

typedef struct Exchange {
    ExchangeQueue *queues;
    int count;
    bool hasLeasedNew;
} Exchange;

/* Returns whether it claimed anything. */
extern bool RunExchange(Exchange *exchange, Request *reports, int count, CallOptions options);
extern ExchangeQueue *FindExchangeQueue(const Exchange *exchange, const char *name); /* or NULL */

/* The claim that takes this new command, or NULL if it goes into its queue. */
extern Claim *ClaimForNew(const Batch *batch, const OutboxEntry *entry);

/* A trigger on a business row has moved a saga, and so may have withdrawn a command that is leased already.
 */
extern void GiveUpNewLeases(const Batch *batch);
