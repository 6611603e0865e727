/* The machine's insides: one turn records an event's facts, then Settle works out what follows. */
#ifndef SAGA_MACHINE_TURN_H
#define SAGA_MACHINE_TURN_H

#include "machine.h"

typedef struct Turn {
    const SagaPlan *plan;
    Saga *saga;
    const Event *event;
    Decision *decision;
    Micros now;
} Turn;

#define CASE_BIT(kind) (1U << (kind))

/* machine.c */
extern void Record(Turn *turn, const char *entry, int step, bool undo);

/* command.c */
extern void OpenCommand(Turn *turn, int step, bool undo);
extern void CloseCommand(Command *command, Phase phase, Cause cause);
extern void RenewAttempts(Turn *turn, Command *command);
extern void ChangeKey(Command *command);
extern void MarkInDoubt(Command *command);
extern void MarkPending(Turn *turn, Command *command);
extern void ScheduleAfter(Turn *turn, int step, bool undo, Micros delay);
extern void CloseAttempt(Turn *turn, int step, bool undo, Outcome outcome);
extern Micros PollDelay(Turn *turn, int step, bool undo);

/* cases.c */
extern void OpenCase(Turn *turn, int step, bool undo, CaseKind kind);
extern void CloseCases(Turn *turn, int step, bool undo, unsigned kinds, bool byOperator);
extern void NoteCaseChange(Turn *turn, CaseChange change);
extern unsigned HoldingCases(const SagaPlan *plan, const Saga *saga, int step, bool undo);
extern bool PivotCameLate(const SagaPlan *plan, const Saga *saga);
extern void SyncCases(Turn *turn);

/* report.c, success.c */
extern Disposition HandleReport(Turn *turn);
extern Disposition ReportSuccess(Turn *turn);
extern Disposition ReportSuccessUnderEarlierKey(Turn *turn);
extern Disposition ReportNothingToUndo(Turn *turn);
extern void ApplySuccess(Turn *turn, int index);

/* operator.c */
extern Disposition HandleCancel(Turn *turn);
extern Disposition HandleResolve(Turn *turn);

/* action.c, timer.c */
extern void HandleAnswer(Turn *turn);
extern Disposition HandleTimer(Turn *turn);

/* settle.c */
extern void Settle(Turn *turn);
extern void WishToTurnBack(Saga *saga, Cause cause, int step);
extern void GiveUpUnsent(Turn *turn, Command *command);
extern bool PivotIsUndecided(const SagaPlan *plan, const Saga *saga);
extern bool HoldMayExpire(const SagaPlan *plan, const Saga *saga, int step);
extern bool QueueStepSucceededAfter(const SagaPlan *plan, const Saga *saga, int hold);

static inline const CommandPlan *CommandPlanOf(const SagaPlan *plan, int step, bool undo)
{
    return undo ? &plan->steps[step].undo : &plan->steps[step].forward;
}

/* By its own condition, or its parallel step's. */
static inline bool IsConditional(const SagaPlan *plan, int step)
{
    return plan->steps[step].hasCondition || plan->steps[plan->steps[step].stage].hasCondition;
}

/* Whether its failure turns the saga back. */
static inline bool IsUpToPivot(const SagaPlan *plan, int step)
{
    return plan->pivot == NO_STEP || step <= plan->pivot;
}

static inline bool IsUncertain(const Command *command)
{
    return command->inDoubt || command->pending;
}

static inline bool NextIsLookup(const CommandPlan *plan, const Command *command)
{
    return plan->hasLookup && IsUncertain(command);
}

static inline bool HasFailed(const Command *command)
{
    return command->phase == PHASE_REJECTED || command->phase == PHASE_FAILED;
}

static inline bool IsFinished(const Command *command)
{
    return command->phase == PHASE_SUCCEEDED || command->phase == PHASE_SKIPPED ||
           command->phase == PHASE_ACCEPTED;
}

static inline bool KeyWasReversed(const Command *command)
{
    return command->reversedKey == command->key + 1;
}

/* Whether the undo can have touched the world. */
static inline bool UndoHasBegun(const Command *undo)
{
    return undo->attempt > 0 || undo->wasUncertain || undo->overtaken ||
           (undo->phase != PHASE_NONE && undo->phase != PHASE_OPEN);
}

#endif
