/*
 * The saga state machine: (plan, saga, event, now) -> (saga, decision).
 *
 * It includes no PostgreSQL header, allocates nothing and does no I/O. Time and
 * jitter are inputs, so the explorer walks the very code that ships.
 *
 * A caller feeds one event to MachineDecide. If that was recorded, it performs
 * each MachineNextAction and feeds the answer back, all in one transaction.
 * MachineOffer then says what workers may claim, and MachineWakeAt when the
 * saga next needs a sweep.
 */
#ifndef SAGA_MACHINE_H
#define SAGA_MACHINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* An instant or a duration in microseconds. Instants are positive; zero is "unset". */
typedef int64_t Micros;

#define NEVER INT64_MAX
#define MAX_STEPS 200
#define NO_STEP (-1)

/* ---- What a definition says ---- */

typedef enum StepKind {
    STEP_QUEUE,
    STEP_FUNCTION,
    STEP_HOLD,
    STEP_CONFIRM,
    STEP_WAIT,
    STEP_SLEEP,
    STEP_PARALLEL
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
    bool hasUndo;    /* true of every hold */
    bool undoAlways; /* its effect may exist without our call */
    bool hasCondition;
    bool hasArgs;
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

/* ---- Where a saga stands. The numbers of these enums are stored: only append. ---- */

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
    PHASE_PREPARING, /* its condition and payload are being worked out */
    PHASE_BROKEN     /* a path failed, a function is gone, or no worker can send it */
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

/* A step's forward command, or its undo. All zero until it is issued. */
typedef struct Command {
    uint8_t phase;  /* a Phase */
    uint8_t cause;  /* a Cause: why it failed */
    uint16_t cases; /* a bit for each open CaseKind */

    bool leased;
    bool leaseIsLookup;
    bool blocked; /* open, but it is not its turn */
    bool inDoubt;
    bool pending;
    bool retrying;
    bool wasUncertain; /* ever pending or in doubt */
    bool hasSucceeded; /* a success is on record under the current key */
    bool keyIsSpent;   /* the provider would only replay its refusal */

    /* An undo whose step succeeded after the undo's key was first claimed. */
    bool overtaken;
    bool mustExecute; /* no execution has been claimed since */
    bool undoneOnce;  /* it had answered "succeeded" before */
    int32_t firstFinishingAttempt;

    int32_t attempt;
    int32_t executions;
    int32_t spent; /* executions that count against the present set of attempts */
    int32_t polls; /* looks in a row that settled nothing */

    int32_t key; /* how often the idempotency key has changed */
    int32_t attemptsBeforeKey;
    int32_t reversedKey; /* 1 + the latest key that was reversed, with its attempts */
    int32_t reversedAfterAttempt;
    int32_t reversedLastAttempt;
    int32_t strayKey; /* 1 + the earlier key whose success is on record */

    int32_t lastSucceededAttempt; /* past those that the mask can hold */
    uint64_t succeededAttempts;

    int64_t issuedVersion;
    Micros dueAt; /* when it may run, or while leased the lease's end */
    Micros claimedAt;
    Micros firstClaimAt;
    Micros executionEndsAt;
    Micros pendingSince;
} Command;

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
} Step;

typedef struct Saga {
    Step *steps; /* the caller's memory, one for each step of the plan */
    int64_t version;
    Micros deadline;
    uint8_t status; /* a Status */
    uint8_t wish;   /* a Cause: why it turns back, or would if the pivot let it */
    int32_t wishStep;
    bool turnedBack;
    bool pivotPassed;
    bool halted; /* the sweep could not process it */
} Saga;

/* ---- What can happen to it ---- */

typedef enum Resolution {
    RESOLUTION_RETRY,
    RESOLUTION_SUCCEEDED,
    RESOLUTION_REJECTED,
    RESOLUTION_ACCEPT,
    RESOLUTIONS
} Resolution;

/* Work that is done inside the transaction. */
typedef enum ActionKind {
    ACTION_PREPARE, /* evaluate the condition, then fix the payload */
    ACTION_CALL,
    ACTION_HOLD,
    ACTION_REHOLD,
    ACTION_CONFIRM,
    ACTION_RELEASE,
    ACTION_CHECK_AHEAD /* evaluate the conditions of a wait that was rejected before it was reached */
} ActionKind;

typedef struct Action {
    ActionKind kind;
    int step; /* for ACTION_REHOLD, the hold's */
    bool undo;
} Action;

typedef enum Answer {
    ANSWER_DONE,
    ANSWER_REFUSED,  /* a false condition, saga_reject(), no stock, a lost hold */
    ANSWER_FAILED,   /* a function raised an error */
    ANSWER_BROKEN,   /* a path failed, or a function is gone */
    ANSWER_POSTPONED /* this transaction has no time left for a function */
} Answer;

typedef enum EventKind {
    EVENT_START,
    EVENT_REPORT,
    EVENT_CANCEL,
    EVENT_RESOLVE,
    EVENT_ASSIGN,
    EVENT_TIMER, /* handles the earliest due timer, if there is one */
    EVENT_ANSWER
} EventKind;

#define KEY_UNNAMED 0
#define KEY_FOREIGN (-1) /* a key that this command never had */

typedef struct Event {
    EventKind kind;
    Micros now;
    uint32_t jitter; /* any number; zero shortens no delay */
    int step;        /* NO_STEP resolves the case of a halted saga */
    bool undo;

    Outcome outcome;
    int64_t attempt; /* 0 if not named */
    int32_t key;     /* 1 + Command.key of the key that it names, or a KEY_ value */
    bool hasEventId;
    bool seenBefore; /* its event id is in the inbox */
    bool hasResult;
    bool hasRetryAfter;
    Micros retryAfter;

    bool checksVersion;
    int64_t expectedVersion;
    Resolution resolution;

    ActionKind action;
    Answer answer;
} Event;

/* ---- What the machine decided ---- */

typedef enum Disposition {
    DISPOSITION_APPLIED,
    DISPOSITION_DUPLICATE,
    DISPOSITION_STALE,
    DISPOSITION_VERSION_CONFLICT,
    DISPOSITION_UNEXPECTED,
    DISPOSITION_DEFERRED,
    DISPOSITION_TOO_LATE,
    DISPOSITION_CONFLICT,
    DISPOSITION_INVALID, /* a resolution that does not fit */
    DISPOSITION_REFUSED, /* it could not be taken now */
    DISPOSITIONS
} Disposition;

typedef struct CaseChange {
    int16_t step; /* NO_STEP for a halted saga's */
    bool undo;
    uint8_t kind; /* a CaseKind */
    bool opens;
    bool byOperator;
} CaseChange;

#define MAX_CASE_CHANGES (4 * MAX_STEPS + 16)

typedef struct Decision {
    Disposition disposition;
    const char *refusal; /* a sentence, with DISPOSITION_INVALID */

    /* The history entry; NULL if nothing was recorded and the version stands. */
    const char *entry;
    int step;
    bool undo;
    int32_t attempt; /* 0 for none */
    bool wasLookup;

    int caseChangeCount;
    CaseChange caseChanges[MAX_CASE_CHANGES];
} Decision;

/* A command that workers may claim. */
typedef struct Offer {
    bool isLookup;
    Micros dueAt;
    Micros lease;
    Micros deadline;  /* no claim from then on, and no lease past it; or NEVER */
    Micros claimBy;   /* no claim from then on; or NEVER */
    bool isFirstCall; /* nothing outside has been done for the saga yet, so it can wait for those that have
                         begun */
} Offer;

/* The saga must be all zero before EVENT_START. Even an unrecorded event may leave a note in it. */
extern void MachineDecide(const SagaPlan *plan, Saga *saga, const Event *event, Decision *decision);

extern bool MachineNextAction(const SagaPlan *plan, const Saga *saga, Micros now, Action *action);

extern bool MachineOffer(const SagaPlan *plan, const Saga *saga, int step, bool undo, Offer *offer);

/* Notes that an offer was taken. saga_claim leaves the saga alone, so this runs when it is next loaded. */
extern void MachineNoteClaim(const SagaPlan *plan, Saga *saga, int step, bool undo, Micros claimedAt,
                             Micros expiresAt);

/* The earliest timer other than a lease's end, or NEVER. */
extern Micros MachineWakeAt(const SagaPlan *plan, const Saga *saga);

static inline Command *CommandOf(const Saga *saga, int step, bool undo)
{
    return undo ? &saga->steps[step].undo : &saga->steps[step].forward;
}

static inline bool StatusIsFinished(Status status)
{
    return status == STATUS_COMPLETED || status == STATUS_CANCELLED;
}

/* ---- In words ---- */

#define LABEL_SIZE 64

/* Both return a constant or the buffer. The reason is NULL while there is none. */
extern const char *MachineState(const SagaPlan *plan, const Saga *saga, char buffer[LABEL_SIZE]);
extern const char *MachineReason(const SagaPlan *plan, const Saga *saga, char buffer[LABEL_SIZE]);
extern StepStatus MachineStepStatus(const Step *step);

extern bool MachineStatusMayFollow(Status before, Status after);

extern const char *const StepKindNames[STEP_PARALLEL + 1];
extern const char *const StatusNames[STATUS_CANCELLED + 1];
extern const char *const StepStatusNames[STEP_STATUSES];
extern const char *const OutcomeNames[OUTCOMES];
extern const char *const ResolutionNames[RESOLUTIONS];
extern const char *const DispositionNames[DISPOSITIONS];
extern const char *const CaseKindNames[CASE_KINDS];

/* ---- As bytes: all of a saga but its version, deadline, status and halt ---- */

extern size_t MachinePackedSizeLimit(int stepCount);
extern size_t MachinePack(const Saga *saga, int stepCount, uint8_t *bytes);

/* The saga's steps must be all zero. Returns false for bytes that MachinePack did not write. */
extern bool MachineUnpack(Saga *saga, int stepCount, const uint8_t *bytes, size_t size);

#endif
