/* Leasing the commands that are on offer. It leaves the sagas' rows alone. */
#pragma once

#include "machine/machine.h"
#include "pg/query.h"
#include "storage/queue_head.h"

/* One delivery of a command. Its JSON values are as they are stored, and may not have been read yet. */
typedef struct Delivery {
    const char *sagaId;
    int32 definitionId;
    int64 ordinal;
    int64 token;
    int step;
    bool undo;
    int32 attempt;
    int32 key;
    int32 payloadKey;
    bool isRevised; /* so even a step without "args" may have a payload of its own */
    int64 issuedVersion;
    int64 resultVersion;
    Offer offer; /* as it stood */
    TimestampTz expiresAt;
    Value payload; /* until ReadPayloads, the input */
    Value result;
    Value meta;
    bool hasArgs; /* the caller's to set, for ReadPayloads */
} Delivery;

typedef struct Claim {
    int limit;
    const char *worker;
    TimestampTz now;
    Delivery *deliveries; /* with room for the limit */
    int count;
} Claim;

/* Comes first, with each queue's part of other commands ahead of any of its first calls. Those are taken
 * last. */
extern void LeaseOldest(Claim *claim, const QueuePart *parts, int partCount);

/*
 * Adds up to that many of a queue's first calls, but none that a LaterQueue holds back.
 * With a time before the claim's, it takes only those that were due by then, as overdue.
 */
extern void LeaseNewest(Claim *claim, const char *queue, int limit, TimestampTz dueBy,
                        const List *laterQueues);

/* Adds the delivery of a row that is on offer, and sets the columns that lease it. The two may be one array.
 */
extern void LeaseRow(Claim *claim, const Value *row, Value *changes);

/* These complete the deliveries, in this order. */
extern void ReadStarts(Claim *claim);
extern void ReadPayloads(Claim *claim);
