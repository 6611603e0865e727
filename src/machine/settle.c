/*
 * What follows from the facts on record: the direction, which commands are
 * open, and the status. It looks at the whole saga and not at the event, so the
 * order in which facts arrive cannot matter to it.
 */
#include "transition.h"

/* The first cause stays. */
void NoteCauseToTurnBack(Saga *saga, Cause cause, int step)
{
    if (saga->backCause != CAUSE_NONE)
        return;
    saga->backCause = (uint8_t)cause;
    saga->backStep = step == NO_STEP ? 0 : step;
}

bool PivotIsUndecided(const SagaPlan *plan, const Saga *saga)
{
    if (plan->pivot == NO_STEP || saga->pivotPassed || saga->turnedBack)
        return false;

    const Command *pivot = &saga->steps[plan->pivot].forward;

    return pivot->lease.isHeld || IsUncertain(pivot) || pivot->phase == PHASE_REVERSED ||
           saga->steps[plan->pivot].children.areStarted;
}

/* Whether a cause to turn back must wait. */
bool DirectionIsUndecided(const SagaPlan *plan, const Saga *saga)
{
    return (saga->isCatchingUp && !saga->pivotPassed) || PivotIsUndecided(plan, saga);
}

/* Past the deadline, the deadline is the cause. */
bool HoldMayExpire(const SagaPlan *plan, const Saga *saga, int step)
{
    const Step *hold = &saga->steps[step];

    return plan->steps[step].kind == STEP_HOLD && hold->holdExpiresAt != 0 && !hold->holdLost &&
           !saga->turnedBack && hold->holdExpiresAt < saga->deadline;
}

bool QueueStepSucceededAfter(const SagaPlan *plan, const Saga *saga, int hold)
{
    for (int step = plan->steps[hold].stage; step < plan->stepCount; step++) {
        if (CallsOut(&plan->steps[step]) && saga->steps[step].forward.hasSucceeded)
            return true;
    }
    return false;
}

/* One completed child is past undoing, even if the step as a whole has failed. */
static bool PivotHasSucceeded(const Step *pivot)
{
    return IsFinished(&pivot->forward) || (pivot->children.succeeded > 0 && !pivot->children.areStarted);
}

/* Children that are the pivot hear of the deadline at once. Any other undecided pivot may still outlast it.
 */
bool DeadlineBinds(const SagaPlan *plan, const Saga *saga)
{
    bool waitsForChildren = plan->pivot != NO_STEP && saga->steps[plan->pivot].children.areStarted;

    return !saga->turnedBack && !saga->pivotPassed && !saga->isCatchingUp && saga->backCause == CAUSE_NONE &&
           (waitsForChildren || !PivotIsUndecided(plan, saga));
}

void PassPivot(Transition *transition)
{
    Saga *saga = transition->saga;

    if (saga->backCause == CAUSE_CANCELLED)
        OpenCase(transition, transition->plan->pivot, false, CASE_CANCEL_TOO_LATE);
    saga->pivotPassed = true;
    saga->backCause = CAUSE_NONE;
    saga->backStep = 0;
}

static void ChooseDirection(Transition *transition)
{
    const SagaPlan *plan = transition->plan;
    Saga *saga = transition->saga;

    if (plan->pivot != NO_STEP && PivotHasSucceeded(&saga->steps[plan->pivot])) {
        PassPivot(transition);
        return;
    }

    bool isUndecided = PivotIsUndecided(plan, saga);

    for (int step = 0; step < plan->stepCount; step++) {
        const Command *command = &saga->steps[step].forward;

        if (HasFailed(command) && !(step == plan->pivot && isUndecided))
            NoteCauseToTurnBack(saga, command->cause, step);
    }
    for (int step = 0; step < plan->stepCount; step++) {
        Step *hold = &saga->steps[step];

        if (hold->holdExpiresAt == 0)
            continue;
        if (HoldMayExpire(plan, saga, step) && hold->holdExpiresAt <= transition->now &&
            !transition->event->isInactive)
            hold->holdLost = true;
        if (hold->holdLost && plan->steps[step].onLost == ON_LOST_COMPENSATE)
            NoteCauseToTurnBack(saga, CAUSE_HOLD_LOST, step);
    }
    if (transition->now >= saga->deadline && !transition->event->isInactive && DeadlineBinds(plan, saga))
        NoteCauseToTurnBack(saga, CAUSE_DEADLINE, NO_STEP);
    saga->turnedBack = saga->backCause != CAUSE_NONE && !isUndecided && !saga->isCatchingUp;
}

static void Issue(Transition *transition, int index)
{
    const StepPlan *plan = &transition->plan->steps[index];
    Step *step = &transition->saga->steps[index];

    if (plan->kind == STEP_CONFIRM && !transition->saga->steps[plan->partner].forward.hasSucceeded)
        step->forward.phase = PHASE_SKIPPED;
    else if (plan->hasCondition || MachineStoresPayload(transition->plan, transition->saga, index) ||
             (plan->isTimedByPath && IsTimer(plan)) || step->earlyOutcome != OUTCOME_NONE)
        step->forward.phase = PHASE_PREPARING;
    else
        OpenCommand(transition, index, false);
}

/* Returns whether later stages may go on. */
static bool AdvanceStep(Transition *transition, int step, bool mustWait)
{
    Command *command = &transition->saga->steps[step].forward;

    /* A payload that was worked out ahead of the saga is good for a lookup only. */
    if (command->isOnlyAsked) {
        if (mustWait || command->lease.isHeld || command->doubt.isPending) {
            command->blocked = command->lacksPayload || !transition->plan->steps[step].forward.hasLookup;
            return false;
        }
        CloseCases(transition, step, false, CASE_BIT(CASE_OUTCOME_UNKNOWN), false);
        Withdraw(command);
    }
    if (command->phase == PHASE_NONE && !mustWait)
        Issue(transition, step);
    else if (command->phase == PHASE_PREPARING && mustWait) /* only in a halted saga does that last */
        command->phase = PHASE_NONE;
    /* Asking after it is harmless. Sending it again is not, unless the provider is known to have it. */
    if (command->phase == PHASE_OPEN)
        command->blocked = mustWait && !command->doubt.isPending &&
                           !NextIsLookup(&transition->plan->steps[step].forward, command);
    return IsFinished(command) && !(command->cases & CASE_BIT(CASE_CONFLICT)) &&
           transition->saga->steps[step].children.working == 0 &&
           !transition->saga->steps[step].children.mayBeUndone;
}

static bool AdvanceParallel(Transition *transition, int first, bool mustWait)
{
    Command *group = &transition->saga->steps[first].forward;
    bool isDone = true;

    AdvanceStep(transition, first, mustWait);
    if (group->phase != PHASE_OPEN && !IsFinished(group)) {
        isDone = false;
        mustWait = true;
    }

    /* Skipped branches too, since they can have a conflict, and unreached ones, which can be asked after. */
    for (int branch = first + 1; branch <= first + transition->plan->steps[first].branches; branch++)
        isDone &= AdvanceStep(transition, branch, mustWait);
    if (isDone && group->phase == PHASE_OPEN)
        CloseCommand(group, PHASE_SUCCEEDED, CAUSE_NONE);
    return isDone;
}

/* Returns whether every step is finished. */
static bool GoForward(Transition *transition)
{
    const SagaPlan *plan = transition->plan;
    bool isHeldBack = transition->saga->parent.exists && ParentHoldsBack(transition);
    bool mustWait = false;

    for (int step = 0; step < plan->stepCount; step += 1 + plan->steps[step].branches) {
        bool isDone = plan->steps[step].kind == STEP_PARALLEL
                          ? AdvanceParallel(transition, step, mustWait || isHeldBack)
                          : AdvanceStep(transition, step, mustWait || isHeldBack);

        mustWait |= !isDone;
    }
    return !mustWait;
}

/* It counts as issued, so that its undo is sent and a late success is taken. */
void GiveUpUnsent(Transition *transition, Command *command)
{
    CloseCommand(command, PHASE_GIVEN_UP, CAUSE_NONE);
    command->issuedVersion = transition->saga->version;
}

/* Returns whether undos must wait for the step's answer. */
static bool AwaitOrGiveUp(Transition *transition, int index)
{
    const StepPlan *plan = &transition->plan->steps[index];
    Step *step = &transition->saga->steps[index];
    Command *command = &step->forward;

    step->children.areStarted = step->children.mayBeUndone = false;
    step->wantsNewGrant = step->needsUndoCheck = command->isOnlyAsked = step->undo.isOnlyAsked = false;
    if (command->phase == PHASE_AWAITING_AMENDMENT)
        CloseCommand(command, PHASE_REJECTED, command->cause);
    if (plan->undoAlways && (command->phase == PHASE_NONE || command->phase == PHASE_PREPARING)) {
        if (MachineStoresPayload(transition->plan, transition->saga, index) ||
            IsConditional(transition->plan, index)) {
            command->phase = PHASE_PREPARING;
            return true;
        }
        GiveUpUnsent(transition, command);
    }
    if (command->phase == PHASE_PREPARING || command->phase == PHASE_BROKEN)
        CloseCommand(command, PHASE_GIVEN_UP, CAUSE_NONE);
    if (command->phase != PHASE_OPEN)
        return false;

    command->blocked = false;
    if (step->undo.phase != PHASE_NONE && command->doubt.isPending)
        return false;
    if (command->lease.isHeld || (command->doubt.isUnknown && plan->forward.hasLookup))
        return true;
    CloseCommand(command, PHASE_GIVEN_UP, CAUSE_NONE);
    return false;
}

/* Even after "absent": the undo leaves a tombstone against a request that is still on its way. */
static bool NeedsUndo(const StepPlan *plan, const Step *step)
{
    const Command *forward = &step->forward;

    if (plan->undoAlways)
        return forward->issuedVersion != 0;
    if (MayHaveOpenTry(plan, step))
        return true;
    if (!plan->hasUndo || forward->phase == PHASE_REJECTED)
        return false;
    return forward->hasSucceeded || forward->doubt.wasEver ||
           (KeyWasReversed(forward) && forward->issuedVersion != 0);
}

/* Returns whether earlier stages must wait for it. */
static bool AdvanceUndo(Transition *transition, int index, bool mustWait, bool isFrozen)
{
    const StepPlan *plan = &transition->plan->steps[index];
    Step *step = &transition->saga->steps[index];
    Command *undo = &step->undo;

    if (undo->phase == PHASE_NONE) {
        if (plan->kind == STEP_SAGA ? !plan->hasUndo || !HasLiveChildren(step) : !NeedsUndo(plan, step))
            return false;
        if (mustWait)
            return true;
        OpenCommand(transition, index, true);
    }
    if (undo->phase == PHASE_OPEN && plan->kind == STEP_SAGA && !HasLiveChildren(step))
        CloseCommand(undo, PHASE_SUCCEEDED, CAUSE_NONE);
    if (undo->phase == PHASE_OPEN) {
        undo->blocked = isFrozen || (mustWait && !NextIsLookup(&plan->undo, undo));
        return true;
    }
    return transition->plan->stopOnUndoFailure && !IsFinished(undo) && undo->phase != PHASE_ABSENT;
}

static void GoBack(Transition *transition)
{
    const SagaPlan *plan = transition->plan;
    bool hasLateChild = plan->pivot != NO_STEP && plan->steps[plan->pivot].kind == STEP_SAGA &&
                        (transition->saga->steps[plan->pivot].forward.cases & CASE_BIT(CASE_CONFLICT));
    bool isFrozen = hasLateChild || PivotCameLate(plan, transition->saga);
    bool mustWait = isFrozen;

    for (int last = plan->stepCount - 1; last >= 0; last = plan->steps[last].stage - 1) {
        bool isBusy = false;

        for (int step = plan->steps[last].stage; step <= last; step++)
            mustWait |= AwaitOrGiveUp(transition, step);
        for (int step = plan->steps[last].stage; step <= last; step++)
            isBusy |= AdvanceUndo(transition, step, mustWait, isFrozen);
        mustWait |= isBusy;
    }
}

/* Whether the command gets anywhere without a person. */
static bool IsUnderWay(const Transition *transition, int step, const Command *command)
{
    const StepPlan *plan = &transition->plan->steps[step];

    if (command->phase != PHASE_OPEN)
        return command->phase == PHASE_PREPARING || command->phase == PHASE_AWAITING_AMENDMENT;
    if (plan->kind == STEP_PARALLEL || (command->cases & CASE_BIT(CASE_OUTCOME_UNKNOWN)))
        return false;
    if (plan->kind == STEP_SAGA && command == &transition->saga->steps[step].forward &&
        HasConflict(transition->plan, transition->saga))
        return false;
    if (plan->kind == STEP_CONFIRM && HoldingCases(transition->plan, transition->saga, plan->partner, false))
        return false;
    if (plan->kind == STEP_CONFIRM && transition->saga->steps[plan->partner].holdLost &&
        transition->saga->backCause != CAUSE_NONE)
        return false;
    return command->lease.isHeld || !command->blocked;
}

static Status ChooseStatus(const Transition *transition, bool allStepsFinished)
{
    const Saga *saga = transition->saga;
    bool isUnderWay = false;
    bool isHeldUp = false;

    if (saga->halted || PivotCameLate(transition->plan, saga))
        return STATUS_NEEDS_REVIEW;

    for (int step = 0; step < transition->plan->stepCount; step++) {
        const Step *state = &saga->steps[step];

        isUnderWay |=
            IsUnderWay(transition, step, &state->forward) || IsUnderWay(transition, step, &state->undo);
        if (state->forward.cases | state->undo.cases)
            isHeldUp |= HoldingCases(transition->plan, saga, step, false) ||
                        HoldingCases(transition->plan, saga, step, true);
    }

    if (isHeldUp && !isUnderWay)
        return STATUS_NEEDS_REVIEW;
    if (saga->turnedBack)
        return isUnderWay ? STATUS_COMPENSATING : STATUS_CANCELLED;
    return allStepsFinished ? STATUS_COMPLETED : STATUS_RUNNING;
}

static void CloseLostHoldCases(Transition *transition)
{
    for (int step = 0; step < transition->plan->stepCount; step++)
        CloseCases(transition, step, false, CASE_BIT(CASE_HOLD_LOST), false);
}

void Settle(Transition *transition)
{
    Saga *saga = transition->saga;
    bool allStepsFinished = false;

    if (saga->status == STATUS_COMPLETED) {
        SyncCases(transition);
        return;
    }

    if (!saga->turnedBack)
        PassOverFailures(transition);
    if (saga->isCatchingUp)
        EndCatchUpIfDone(transition);
    if (!saga->turnedBack && !saga->pivotPassed)
        ChooseDirection(transition);
    if (saga->turnedBack)
        GoBack(transition);
    else
        allStepsFinished = GoForward(transition);
    if (saga->wasRestored && !saga->turnedBack)
        allStepsFinished &= !AskAboutLostTime(transition, allStepsFinished);
    SyncCases(transition);

    saga->status = (uint8_t)ChooseStatus(transition, allStepsFinished);
    saga->parent.isAwaited = saga->status == STATUS_COMPLETED && saga->parent.mayTurnBack;
    if (saga->parent.isAwaited) {
        saga->status = STATUS_RUNNING;
        saga->deadline = NEVER;
    }
    if (saga->status == STATUS_CANCELLED)
        CloseLostHoldCases(transition);
}

/* A late fact can reopen a cancelled saga, and only an operator can send one forward again. */
bool MachineStatusMayFollow(Status before, Status after)
{
    if (before == after || before == STATUS_RUNNING || before == STATUS_NEEDS_REVIEW)
        return true;
    return before != STATUS_COMPLETED && after != STATUS_RUNNING && after != STATUS_COMPLETED;
}
