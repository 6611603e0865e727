/* The machine's insides: one transition records an event's facts, then Settle works out what follows. */
#pragma once

#include "words.h"

typedef struct Transition {
    const SagaPlan *plan;
    Saga *saga;
    const Event *event;
    Decision *decision;
    Micros now;
} Transition;

#define CASE_BIT(kind) (1U << (kind))

/* machine.c */
extern void Record(Transition *transition, const char *entry, int step, bool undo);
extern Disposition Decline(Transition *transition, Disposition disposition, const StepPlan *step,
                           const char *why);

/* command.c */
extern void OpenCommand(Transition *transition, int step, bool undo);
extern void CloseCommand(Command *command, Phase phase, Cause cause);
extern void RenewAttempts(Transition *transition, Command *command);
extern void ChangeKey(Command *command);
extern void Withdraw(Command *command);
extern void ClearDoubt(Command *command);
extern void MarkInDoubt(Command *command);
extern void MarkPending(Transition *transition, Command *command);
extern void ScheduleAfter(Transition *transition, int step, bool undo, Micros delay);
extern void CloseAttempt(Transition *transition, int step, bool undo, Outcome outcome);
extern Micros PollDelay(Transition *transition, int step, bool undo);
extern Disposition HandleExtend(Transition *transition);

/* rejection.c */
extern bool MayHaveOpenTry(const StepPlan *plan, const Step *step);
extern void RejectCommand(Transition *transition, int step, bool undo, Cause cause);
extern void PassOverFailures(Transition *transition);

/* amend.c, migrate.c */
extern Disposition HandleAmend(Transition *transition);
extern Disposition JudgeRevision(Transition *transition);
extern void IssueAnew(Command *command);
extern Disposition HandleMigrate(Transition *transition);

/* restore.c */
extern void NoteRestored(Transition *transition);
extern Disposition HandleActivate(Transition *transition);
extern void SkipLostAttempts(const Saga *saga, Command *command);
extern void DoubtIfRestored(Transition *transition, int step, bool undo);
extern void LearnFromReport(Transition *transition, bool wasAsked);
extern bool AdoptLostKey(const Event *event, Command *command);
extern void DropQuestion(Transition *transition, int step, bool undo);
extern Disposition ResolveQuestion(Transition *transition);
extern void EndCatchUpIfDone(Transition *transition);
extern bool AskAboutLostTime(Transition *transition, bool allStepsFinished);

/* undo_check.c */
extern bool CheckUndos(Transition *transition, bool allStepsFinished);
extern Disposition ReportOnUndoCheck(Transition *transition);
extern Disposition EndUndoCheck(Transition *transition, Outcome outcome);

/* children.c */
extern bool HasConflict(const SagaPlan *plan, const Saga *saga);
extern bool ChildrenNeedAction(const SagaPlan *plan, const Saga *saga, int index, ActionKind *kind);
extern bool DirectiveHasChanged(const SagaPlan *plan, const Saga *saga, int step);
extern void AnswerAboutChildren(Transition *transition);
extern Disposition HandleNews(Transition *transition);
extern bool ResolveChildren(Transition *transition, Disposition *disposition);

/* parent.c */
extern void StartAsChild(Transition *transition);
extern Disposition HandleDirective(Transition *transition);
extern Micros ParentsLimit(const SagaPlan *plan, const Saga *saga);
extern bool ParentHoldsBack(const Transition *transition);
extern Standing StandingOf(const SagaPlan *plan, const Saga *saga);
extern void TellParent(Transition *transition);

/* offer.c */
extern bool DeadlineBindsCalls(const SagaPlan *plan, const Saga *saga);
extern bool FamilyHasBegun(const SagaPlan *plan, const Saga *saga);

/* cases.c */
extern void OpenCase(Transition *transition, int step, bool undo, CaseKind kind);
extern void CloseCases(Transition *transition, int step, bool undo, unsigned kinds, bool byOperator);
extern void NoteCaseChange(Transition *transition, CaseChange change);
extern unsigned HoldingCases(const SagaPlan *plan, const Saga *saga, int step, bool undo);
extern bool PivotCameLate(const SagaPlan *plan, const Saga *saga);
extern void SyncCases(Transition *transition);

/* report.c, success.c, earlier_key.c */
extern Disposition HandleReport(Transition *transition);
extern void MarkReversed(Command *command);
extern Disposition ReportSuccess(Transition *transition);
extern Disposition ReportUnderEarlierKey(Transition *transition);
extern Disposition ReportNothingToUndo(Transition *transition);
extern void ApplySuccess(Transition *transition, int index);

/* operator.c */
extern Disposition HandleCancel(Transition *transition);
extern Disposition HandleResolve(Transition *transition);
extern bool AnyUndoHasBegun(const Transition *transition);
extern bool LaterStepIsBroken(const SagaPlan *plan, const Saga *saga, int step);
extern void TurnForwardAgain(Transition *transition);
extern void RecordResolution(Transition *transition, int step, unsigned closedCases);

/* action.c, timer.c */
extern bool NextOwnAction(const SagaPlan *plan, const Saga *saga, Micros now, Action *action);
extern void HandleAnswer(Transition *transition);
extern Disposition HandleTimer(Transition *transition);

/* reconcile.c */
extern Disposition HandleSecondEffect(Transition *transition);

/* settle.c */
extern void Settle(Transition *transition);
extern void NoteCauseToTurnBack(Saga *saga, Cause cause, int step);
extern void PassPivot(Transition *transition);
extern void GiveUpUnsent(Transition *transition, Command *command);
extern bool PivotIsUndecided(const SagaPlan *plan, const Saga *saga);
extern bool DirectionIsUndecided(const SagaPlan *plan, const Saga *saga);
extern bool DeadlineBinds(const SagaPlan *plan, const Saga *saga);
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
    return command->doubt.isUnknown || command->doubt.isPending;
}

static inline bool NextIsLookup(const CommandPlan *plan, const Command *command)
{
    return plan->hasLookup && IsUncertain(command);
}

static inline bool HasFailed(const Command *command)
{
    return (command->phase == PHASE_REJECTED || command->phase == PHASE_FAILED) && !command->isPassedOver;
}

static inline bool IsFinished(const Command *command)
{
    return command->phase == PHASE_SUCCEEDED || command->phase == PHASE_SKIPPED ||
           command->phase == PHASE_ACCEPTED || command->isPassedOver;
}

static inline bool IsCall(const StepPlan *step)
{
    return step->kind == STEP_QUEUE || step->kind == STEP_FUNCTION;
}

static inline bool CallsOut(const StepPlan *step)
{
    return step->kind == STEP_QUEUE || step->kind == STEP_SAGA;
}

static inline bool IsTimer(const StepPlan *step)
{
    return step->kind == STEP_WAIT || step->kind == STEP_SLEEP;
}

static inline bool HasLiveChildren(const Step *step)
{
    return step->children.working + step->children.standingBy > 0;
}

static inline bool KeyWasHandedOut(const Command *command)
{
    return command->attempt > command->keys.attemptsBefore;
}

static inline bool KeyWasReversed(const Command *command)
{
    return command->keys.reversed == command->keys.current + 1;
}

/* Whether the undo can have touched the world. */
static inline bool UndoHasBegun(const Command *undo)
{
    return !undo->isOnlyAsked &&
           (KeyWasHandedOut(undo) || undo->keys.current > 0 || undo->doubt.wasEver ||
            undo->lateUndo.isOvertaken || (undo->phase != PHASE_NONE && undo->phase != PHASE_OPEN));
}
