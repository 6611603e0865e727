/* The sagas that have begun, and are at a queue or on their way to it. */
#pragma once

#include "pg/query.h"
#include "storage/sagas.h"

/* The ways to a queue that lead through a saga step. */
typedef struct FamilyWays {
    List *parentIds;
    List *lastSteps;     /* for each parent, the number of its last step that needs the queue */
    List *earlierQueues; /* that the families call before */
} FamilyWays;

/* A queue that some definitions need after another, or again after a wait or a sleep, up to their pivots. */
typedef struct LaterQueue {
    const char *name;
    List *definitionIds;
    int calls;         /* the most that one of them makes to it */
    bool mayBeSkipped; /* one of them calls it only on a condition */
    bool isOwn;        /* it is the first call's queue too */
    FamilyWays ways;

    /* The caller's to set. */
    int room;               /* for first calls */
    TimestampTz heldBefore; /* their first calls that were due earlier must wait */
    bool isMeasured;        /* if not, those that are overdue need not */
    bool isRemembered;      /* its measure is a pace that once cost refunds */
    bool needsTrial;        /* if that holds first calls back */
    double width;           /* how many sagas reach it for one first call: a family's children, or 1 */
} LaterQueue;

extern List *FindLaterQueues(const char *queue, MemoryContext context);
extern bool IsLaterQueue(const char *queue);
extern List *FindAllParentDefinitionIds(void);

typedef struct WaitingRoot {
    const char *id;
    int32 definitionId;
    Jsonb *input;
} WaitingRoot;

/* The topmost sagas of a few of the newest first calls. */
extern List *FindWaitingRoots(const char *queue, TimestampTz now);

/* Of a saga that would begin now. */
typedef struct Prospect {
    TimestampTz now;
    int64 life;         /* no saga that set out longer ago is still on its way */
    int64 heldUpAfter;  /* a command that has waited longer is in a backlog */
    int64 ago;          /* those on their way count as they stood that long ago */
    double sagasAMicro; /* that the later queue serves */
} Prospect;

/* How many sagas it would find ahead of it on reaching the later queue. */
extern double CountAhead(const LaterQueue *queue, Prospect prospect);

/* Starts out zeroed. */
typedef struct BetweenCalls {
    Rows entered;
    Rows left;
} BetweenCalls;

/* The wait or sleep that the saga is in, or NO_STEP. */
extern void SetBetweenCalls(BetweenCalls *changes, const SagaRow *saga, int step);
extern void WriteBetweenCalls(const BetweenCalls *changes); /* after the history */
