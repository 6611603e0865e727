/* The explorer's model: a saga, the participants' ledgers, and what is on its way between them. */
#pragma once

#include "explore.h"

/*
 * The clock stands still and every duration is one SPAN. Time passes by moving
 * one instant into the past, so timers fire in every order.
 */
#define NOW 50
#define SPAN 10
#define PAST 35
#define DEADLINE_PASSED 45
#define DEADLINE_AHEAD 100

/* What a restore raises attempts to. Like the real number, it is past those that the machine keeps a bit for.
 */
#define ATTEMPT_FLOOR 64

#define MAX_KEYS 8
#define MAX_MODEL_ATTEMPTS 2

/* What a participant has on record under one idempotency key. */
typedef enum Entry {
    ENTRY_NONE,
    ENTRY_PENDING,
    ENTRY_DONE,
    ENTRY_REJECTED,
    ENTRY_REVERSED,
    ENTRY_NOTHING /* an undo that found nothing */
} Entry;

typedef enum Stock {
    STOCK_FREE,
    STOCK_HELD,
    STOCK_EXPIRED,
    STOCK_CONFIRMED
} Stock;

/* The truth about one step. The machine never sees it. */
typedef struct Ledger {
    uint8_t standing; /* effects in force */
    bool hasHappened;
    bool isReported; /* the saga was told of the latest effect, in a way that it can tell from earlier ones */
    bool isStraggler; /* the effect came behind an undo or, if the step has none, past its lease */
    bool undoArrived;
    uint8_t stock;                /* a Stock */
    uint8_t wasPending[2];        /* by undo: a bit for each key */
    uint8_t entries[MAX_KEYS][2]; /* an Entry, by key and undo */

    /* Payloads are numbered by the amendments that changed them. */
    uint8_t payloads[MAX_KEYS]; /* as the database has them, by key */
    uint8_t askedPayload;
    uint8_t effectPayload;
    uint8_t sentKeys;     /* a bit for each that was claimed, if payloads can change */
    uint8_t retryKeys;    /* a bit for each that was claimed with may_retry */
    uint8_t openTry;      /* 1 + the rejected key that the buyer can still complete */
    bool isUnforeseen;    /* the effect came past its lease or from the buyer, where the saga may go on */
    bool conflictWasSeen; /* by an operator, after such an effect */
    bool lossWasAccepted; /* of an effect that may have been taken back before its step was reached */
    bool wasClaimedInLostTime[2]; /* by undo */
    bool wasSkippedInLostTime;
    uint8_t unused[5];
} Ledger;

typedef enum MessageKind {
    MESSAGE_EXECUTE,
    MESSAGE_LOOKUP,
    MESSAGE_REPORT
} MessageKind;

typedef struct Message {
    uint8_t step;
    bool undo;
    uint8_t attempt; /* zero in the notice of a reversal */
    uint8_t key;
    uint8_t kind;    /* a MessageKind */
    uint8_t outcome; /* of a report */
    bool isExpired;  /* an execution past its expires_at */
    bool isEcho;     /* a request's duplicate, or a report that tells of no new effect */
} Message;

/* With the ledgers and messages behind it, one run of bytes. */
typedef struct Outside {
    uint8_t participant;
    uint8_t status; /* the saga's columns that MachinePack leaves out */
    bool halted;
    uint8_t deadline; /* 0 until it is started; UINT8_MAX for none */
    bool cancelWasApplied;
    bool isMigrated;
    uint16_t messageCount;
} Outside;

typedef struct Model {
    const SagaPlan *original;
    SagaPlan plan;              /* the original, in the model's time */
    struct Model *otherVersion; /* or NULL */
    bool isOtherVersion;
    bool hasOperators;
    bool tracksPayloads;
    unsigned changes;
    int stepRoom; /* the steps of the longer version */
    int maxMessages;
} Model;

typedef struct World {
    struct Family *family;
    const struct Role *role;
    const Model *model;
    Saga saga;
    Outside *outside;
    Ledger *ledgers;
    Message *messages;
} World;

typedef enum MoveKind {
    MOVE_START,
    MOVE_ANSWER,
    MOVE_CLAIM,
    MOVE_ARRIVE, /* these five are about a message */
    MOVE_ARRIVE_TWICE,
    MOVE_BOUNCE, /* its choice: whether by a mistake of ours */
    MOVE_LOSE,
    MOVE_GIVE_UP_WAITING,
    MOVE_SETTLE,
    MOVE_ACT_UNASKED, /* as when the buyer pays in the browser */
    MOVE_COMPLETE_TRY,
    MOVE_REVERSE,
    MOVE_WEBHOOK,
    MOVE_FIND_TWICE,
    MOVE_TIME,
    MOVE_SWEEP,
    MOVE_HALT,
    MOVE_CANCEL,
    MOVE_RESOLVE,
    MOVE_RESUME,
    MOVE_AMEND,
    MOVE_MIGRATE,
    MOVE_EXTEND,
    MOVE_DELIVER, /* these four are about the whole family */
    MOVE_REMEMBER,
    MOVE_RESTORE,
    MOVE_ACTIVATE
} MoveKind;

/* What an amendment or a new version changes about a step. */
typedef enum Difference {
    DIFFERENCE_NONE,
    DIFFERENCE_PAYLOAD,
    DIFFERENCE_CONDITION,
    DIFFERENCE_TARGET,
    DIFFERENCE_LATER_END,
    DIFFERENCE_PAST_END,
    DIFFERENCE_LATER_DEADLINE,
    DIFFERENCE_PAST_DEADLINE
} Difference;

/* Besides each Answer: done, with a time from a path that has passed already. */
#define ANSWER_PAST_INSTANT (ANSWER_POSTPONED + 1)

typedef enum Lapse {
    LAPSE_LEASE,
    LAPSE_EXECUTION, /* the lease of an execution whose attempt is closed */
    LAPSE_DEADLINE,
    LAPSE_HOLD,
    LAPSE_REVIEW,
    LAPSE_PENDING,
    LAPSE_DELAY, /* of a wait, a sleep or a function's next try */
    LAPSE_AMENDMENT
} Lapse;

typedef struct Move {
    unsigned kind : 5;
    unsigned choice : 3; /* an Answer, Entry, Outcome, Lapse, Resolution or Difference */
    unsigned undo : 1;
    unsigned key : 3;
    unsigned isFault : 1;
    unsigned member : 6;
    unsigned index : 13; /* of the step or message */
} Move;

#define FAULT true
#define FREE false

typedef struct Choices {
    const World *world;
    Move *moves;
    int count;
    Move subject; /* the member, index, undo and key of the next moves */
} Choices;

/* world.c */
extern size_t WorldSize(const Model *model);
extern void WorldInit(World *world, const Model *model, void *memory);
extern void WorldClear(World *world);
extern void WorldCopy(World *to, const World *from);
extern void WorldSend(World *world, Message message);
extern void WorldNormalize(World *world);
extern size_t WorldEncodedSizeLimit(const Model *model);
extern uint8_t *WorldEncode(const World *world, uint8_t *bytes);
extern const uint8_t *WorldDecode(World *world, const uint8_t *bytes);
extern uint8_t *PutGroups(uint8_t *next, const void *groups, size_t size);
extern const uint8_t *GetGroups(const uint8_t *next, void *groups, size_t size);

/* clock.c */
extern void EndExecutions(World *world, int step, bool undo);
extern void PassTime(World *world, Lapse lapse, int step, bool undo);
extern void NormalizeTime(World *world, int step, bool undo);

/* participant.c */
extern void TakeEffect(World *world, int step, int payload);
extern bool ParticipantMayChoose(const World *world, const Message *request, Entry entry);
extern Message ParticipantServe(World *world, const Message *request, Entry choice);
extern void ParticipantSettle(World *world, int step, bool undo, int key, Entry entry);
extern bool ParticipantMayActUnasked(const World *world, int step);
extern bool ParticipantMayReverse(const World *world, int step, bool undo, int key);
extern void ParticipantReverse(World *world, int step, bool undo, int key);
extern void ParticipantCompleteTry(World *world, int step);
extern bool EffectMayStand(const World *world, int step);
extern bool LedgerHas(const Ledger *ledger, bool undo, Entry entry);

/* choices.c, moves.c */
extern int MaxMovesOf(const Model *model);
extern void AddMove(Choices *choices, MoveKind kind, int choice, bool isFault);
extern void FeedAndHear(World *world, const World *before, Event event, Decision *decision);
extern bool Feed(World *world, const World *before, Event event);
extern void DoByHand(World *world, int step, bool undo);

/* operators.c */
extern void ListResolutions(Choices *choices, int step, bool undo);
extern void ResolveInWorld(World *world, const World *before, Move move);

/* changes.c */
extern void ListChanges(Choices *choices);
extern void AmendWorld(World *world, const World *before, Move move);
extern void MigrateWorld(World *world, const World *before, Move move);
extern void ExtendInWorld(World *world, int step, bool undo);

/* payloads.c */
extern int PayloadOf(const World *world, int step, bool undo);
extern void StorePayload(World *world, int step);
extern void CheckPayloadSent(World *world, int step, bool undo);
extern void CheckPayloadOfEffect(World *world, int step);

/* promises.c */
extern void Promise(World *world, bool isKept, const char *otherwise);
extern void CheckDecision(World *world, const World *before, const Event *event, const Decision *decision);
extern void CheckExecution(World *world, int step, bool undo);
extern void CheckState(World *world);
extern bool PivotMayBeInEffect(const World *world);
extern bool EffectIsOwed(const World *world, int step);
extern bool IsInForce(const World *world, int step);
extern bool EffectStands(const World *world, int step);

#define HAS_CASE(command, kind) (((command)->cases >> (kind)) & 1)

static inline const StepPlan *StepPlanOf(const World *world, int step)
{
    return &world->model->plan.steps[step];
}

static inline bool IsCallKind(const StepPlan *step)
{
    return step->kind == STEP_QUEUE || step->kind == STEP_FUNCTION;
}

static inline bool IsStarted(const World *world)
{
    return world->saga.deadline != 0;
}

static inline void AskAbout(Choices *choices, int index, bool undo)
{
    choices->subject = (Move){.member = choices->subject.member, .index = index, .undo = undo};
}

static inline bool IsAtRest(const Saga *saga)
{
    return StatusIsFinished(saga->status) || saga->status == STATUS_NEEDS_REVIEW;
}

static inline bool HasLiveLease(const Command *command)
{
    return command->lease.isHeld && command->dueAt > NOW;
}

/* Whether a worker still waits for it. */
static inline bool IsAwaited(const World *world, const Message *message)
{
    const Command *command = CommandOf(&world->saga, message->step, message->undo);

    return HasLiveLease(command) && command->attempt == message->attempt;
}

static inline bool IsAbout(const Message *message, int step, bool undo)
{
    return message->step == step && message->undo == undo;
}
