/* What a definition says, as far as the machine needs to know. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* An instant or a duration in microseconds. Instants are positive; zero is "unset". */
typedef int64_t Micros;

#define NEVER INT64_MAX
#define MAX_STEPS 200
#define NO_STEP (-1)

typedef enum StepKind {
    STEP_QUEUE,
    STEP_FUNCTION,
    STEP_HOLD,
    STEP_CONFIRM,
    STEP_WAIT,
    STEP_SLEEP,
    STEP_PARALLEL,
    STEP_SAGA,
    STEP_KINDS
} StepKind;

typedef enum OnLost {
    ON_LOST_COMPENSATE,
    ON_LOST_REHOLD,
    ON_LOST_REVIEW
} OnLost;

typedef struct CommandPlan {
    bool hasLookup;
    int32_t attempts;
    Micros delay;
    Micros maxDelay;
} CommandPlan;

/* Steps are flat: a parallel step is followed by its branches, and they form one stage. */
typedef struct StepPlan {
    const char *name;
    const char *state; /* or NULL */
    StepKind kind;
    int stage;       /* the index of its parallel step, or its own */
    int branches;    /* of a parallel step */
    int partner;     /* a hold's confirm, or a confirm's hold */
    OnLost onLost;   /* set on the hold */
    bool hasUndo;    /* true of every hold, and of a saga step whose children stand by */
    bool undoAlways; /* its effect may exist without our call */
    bool hasCondition;
    bool hasArgs;
    bool isOptional;
    bool hasEach;
    bool requiresAny;
    bool continuesOnTimeout;
    bool isTimedByPath; /* its duration is then zero */
    bool isResultRead;  /* by a later step */
    int maxRejections;  /* zero without "on_reject" */
    Micros rejectWait;
    int stepsRead;   /* its condition reads no result but those of the first so many steps */
    Micros duration; /* the lease, ttl, wait or sleep */
    Micros pendingFor;
    Micros reviewAfter;
    CommandPlan forward;
    CommandPlan undo;
} StepPlan;

typedef struct SagaPlan {
    const StepPlan *steps;
    int stepCount;
    int pivot; /* or NO_STEP */
    Micros deadline;
    bool stopOnUndoFailure;
} SagaPlan;
