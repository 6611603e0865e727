/* Where a saga stands. The numbers of these enums are stored: only append. */
#pragma once

#include "plan.h"

typedef enum Status {
    STATUS_RUNNING,
    STATUS_COMPENSATING,
    STATUS_NEEDS_REVIEW,
    STATUS_COMPLETED,
    STATUS_CANCELLED
} Status;

typedef enum Phase {
    PHASE_NONE,
    PHASE_OPEN,
    PHASE_SUCCEEDED,
    PHASE_REJECTED, /* by the provider, for good */
    PHASE_FAILED,   /* by us or an operator: the effect may still exist */
    PHASE_GIVEN_UP,
    PHASE_REVERSED,
    PHASE_ACCEPTED, /* an operator let it be */
    PHASE_ABSENT,   /* an undo found nothing to undo */
    PHASE_SKIPPED,
    PHASE_PREPARING,          /* its condition and payload are being worked out */
    PHASE_BROKEN,             /* a path failed, a function is gone, or no worker can send it */
    PHASE_AWAITING_AMENDMENT, /* rejected under "on_reject", until dueAt */
    PHASES
} Phase;

typedef enum Cause {
    CAUSE_NONE,
    CAUSE_CANCELLED,
    CAUSE_DEADLINE,
    CAUSE_INSUFFICIENT_STOCK,
    CAUSE_HOLD_LOST,
    CAUSE_REJECTED,
    CAUSE_FAILED,
    CAUSE_TIMED_OUT,
    CAUSE_UNKNOWN,
    CAUSE_REVERSED,
    CAUSE_NOTHING_TO_UNDO
} Cause;

typedef enum CaseKind {
    CASE_OUTCOME_UNKNOWN,
    CASE_STEP_FAILED,
    CASE_UNDO_FAILED,
    CASE_CONFLICT,
    CASE_ERROR,
    CASE_HOLD_LOST,
    CASE_LATE_EFFECT,
    CASE_UNEXPECTED_SUCCESS,
    CASE_CANCEL_TOO_LATE,
    CASE_KINDS
} CaseKind;

typedef enum Outcome {
    OUTCOME_NONE,
    OUTCOME_SUCCEEDED,
    OUTCOME_REJECTED,
    OUTCOME_RETRY,
    OUTCOME_UNKNOWN,
    OUTCOME_PENDING,
    OUTCOME_ABSENT,
    OUTCOME_REVERSED,
    OUTCOME_ERROR, /* the worker cannot send it at all */
    OUTCOMES
} Outcome;

typedef enum StepStatus {
    STEP_NOT_STARTED,
    STEP_SKIPPED,
    STEP_RUNNING,
    STEP_PENDING,
    STEP_UNKNOWN,
    STEP_SUCCEEDED,
    STEP_REJECTED,
    STEP_FAILED,
    STEP_GIVEN_UP,
    STEP_REVERSED,
    STEP_ACCEPTED,
    STEP_UNDOING,
    STEP_UNDONE,
    STEP_NOTHING_TO_UNDO,
    STEP_UNDO_FAILED,
    STEP_UNDO_ACCEPTED,
    STEP_STATUSES
} StepStatus;

typedef struct Lease {
    bool isHeld;
    bool isLookup;
    Micros claimedAt;
    Micros executionEndsAt; /* the latest end of any execution's lease, which outlasts the attempt */
} Lease;

typedef struct Doubt {
    bool isUnknown;
    bool isPending;
    bool wasEver; /* either of those */
    Micros pendingSince;
} Doubt;

/* Idempotency keys are numbered from zero. */
typedef struct Keys {
    bool isSpent; /* the provider would only replay its refusal */
    int32_t current;
    int32_t attemptsBefore;
    int32_t reversed; /* 1 + the latest key that was reversed, with its attempts */
    int32_t reversedAfterAttempt;
    int32_t reversedLastAttempt;
    int32_t stray;        /* 1 + the earlier key whose success is on record */
    int32_t standing;     /* the same, if that is the step's only success */
    int32_t payloadSince; /* the first key that has the present payload */
} Keys;

/* Of an undo whose step succeeded after the undo's key was first claimed. */
typedef struct LateUndo {
    bool isOvertaken;
    bool mustExecute; /* no execution has been claimed since */
    bool undoneOnce;  /* it had answered "succeeded" before */
    int32_t firstFinishingAttempt;
} LateUndo;

/* A step's forward command, or its undo. All zero until it is issued. */
typedef struct Command {
    uint8_t phase;  /* a Phase */
    uint8_t cause;  /* a Cause: why it failed */
    uint16_t cases; /* a bit for each open CaseKind */
    bool blocked;   /* open, but other commands come first */
    bool retrying;
    bool hasSucceeded; /* a success is on record under the current key */
    bool isPassedOver; /* it failed or timed out, and the saga went on */
    bool lacksPayload; /* working it out failed */
    bool isOnlyAsked;  /* open only to learn whether it was sent before a restore */

    int32_t attempt;
    int32_t skippedAttempts; /* numbers that may have been used before a restore */
    int32_t executions;
    int32_t spent;                /* executions that count against the present set of attempts */
    int32_t polls;                /* looks in a row that settled nothing */
    int32_t lastSucceededAttempt; /* past those that the mask can hold */
    uint64_t succeededAttempts;

    int64_t issuedVersion;
    Micros dueAt; /* when it may run, or while leased the lease's end */
    Micros firstClaimAt;

    Lease lease;
    Doubt doubt;
    Keys keys;
    LateUndo lateUndo;
} Command;

typedef enum DirectiveKind {
    DIRECTIVE_GO_ON,
    DIRECTIVE_PAUSE,
    DIRECTIVE_CANCEL,
    DIRECTIVE_COMPLETE /* a child that stands by need no longer */
} DirectiveKind;

/* What a parent asks of the children of one step. */
typedef struct Directive {
    uint8_t kind;  /* a DirectiveKind */
    bool hasBegun; /* the family has called out, so overload must not shed them */
    Micros limit;  /* they begin nothing from then on; or 0 */
} Directive;

/* What a child is to its parent. */
typedef enum Standing {
    STANDING_WORKING,
    STANDING_BY,
    STANDING_SUCCEEDED,
    STANDING_FAILED,
    STANDING_LATE /* it had turned back, and its pivot succeeded after all */
} Standing;

/* Counts, so that news of one child costs the same beside any number of others. */
typedef struct Children {
    bool areStarted;
    bool hasFailure;  /* an item has no alternative left */
    bool isCalledOff; /* an operator has chosen the child that came late */
    bool mayHaveRun;  /* before a restore */
    bool mayBeUndone; /* before a restore; by the next sweep those that stand by have asked */
    int32_t working;  /* or late */
    int32_t standingBy;
    int32_t succeeded;
    Directive directive; /* as last given */
} Children;

typedef struct Parent {
    bool exists;
    bool mayTurnBack; /* so the saga stands by when it has done its steps */
    bool isAwaited;   /* it does so now */
    bool knewFailure;
    uint8_t knows; /* a Standing */
    Directive directive;
} Parent;

typedef struct Step {
    Command forward;
    Command undo;
    int64_t resultVersion; /* the history entry with its latest result, or 0 */
    Micros holdExpiresAt;  /* zero once confirmed */
    bool holdLost;
    bool lossHasCase;
    bool wantsNewGrant;
    uint8_t earlyOutcome; /* an Outcome that reached a wait ahead of the saga */
    bool mayBeSkipped;    /* ACTION_CHECK_AHEAD could not tell that the saga will reach it */
    int32_t rejections;   /* under "on_reject" */
    bool mayHaveOpenTry;  /* it was sent under an earlier version's "on_reject" */
    Micros timedFrom;     /* when its wait, sleep or grant began, unless the plan's duration tells */
    Children children;

    /* After a restore. */
    bool wasNotSent;      /* its lookup found nothing, though later steps may have been sent */
    bool needsUndoCheck;  /* its undo may have been sent */
    bool wasUndoneBefore; /* and it had been */
} Step;

typedef struct Saga {
    Step *steps; /* the caller's memory, one for each step of the plan */
    int64_t version;
    Micros deadline;
    uint8_t status;    /* a Status */
    uint8_t backCause; /* a Cause: why it turns back, or would if the pivot let it */
    int32_t backStep;
    bool turnedBack;
    bool pivotPassed;
    bool halted;          /* the sweep could not process it */
    bool isRevised;       /* amended or migrated, so its start no longer tells its input and definition */
    bool wasRestored;     /* it may have done more than it remembers, */
    bool isCatchingUp;    /* and has not found out how much */
    int32_t attemptFloor; /* above any attempt that it has forgotten */
    Parent parent;
} Saga;

static inline Command *CommandOf(const Saga *saga, int step, bool undo)
{
    return undo ? &saga->steps[step].undo : &saga->steps[step].forward;
}

static inline bool StatusIsFinished(Status status)
{
    return status == STATUS_COMPLETED || status == STATUS_CANCELLED;
}
