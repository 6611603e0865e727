/*
 * What follows from the facts on record: the direction, which commands are
 * open, and the status. It looks at the whole saga and not at the event, so the
 * order in which facts arrive cannot matter to it.
 */
#include "turn.h"

/* The first cause stays. */
void WishToTurnBack(Saga *saga, Cause cause, int step)
{
    if (saga->wish != CAUSE_NONE)
        return;
    saga->wish = (uint8_t)cause;
    saga->wishStep = step == NO_STEP ? 0 : step;
}

bool PivotIsUndecided(const SagaPlan *plan, const Saga *saga)
{
    if (plan->pivot == NO_STEP || saga->pivotPassed || saga->turnedBack)
        return false;

    const Command *pivot = &saga->steps[plan->pivot].forward;

    return pivot->leased || IsUncertain(pivot) || pivot->phase == PHASE_REVERSED;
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
        if (plan->steps[step].kind == STEP_QUEUE && saga->steps[step].forward.hasSucceeded)
            return true;
    }
    return false;
}

static void PassPivot(Turn *turn)
{
    Saga *saga = turn->saga;

    if (saga->wish == CAUSE_CANCELLED)
        OpenCase(turn, turn->plan->pivot, false, CASE_CANCEL_TOO_LATE);
    saga->pivotPassed = true;
    saga->wish = CAUSE_NONE;
    saga->wishStep = 0;
}

static void ChooseDirection(Turn *turn)
{
    const SagaPlan *plan = turn->plan;
    Saga *saga = turn->saga;

    if (plan->pivot != NO_STEP && IsFinished(&saga->steps[plan->pivot].forward)) {
        PassPivot(turn);
        return;
    }

    bool isUndecided = PivotIsUndecided(plan, saga);

    for (int step = 0; step < plan->stepCount; step++) {
        const Command *command = &saga->steps[step].forward;

        if (HasFailed(command) && !(step == plan->pivot && isUndecided))
            WishToTurnBack(saga, command->cause, step);
    }
    for (int step = 0; step < plan->stepCount; step++) {
        Step *hold = &saga->steps[step];

        if (hold->holdExpiresAt == 0)
            continue;
        if (HoldMayExpire(plan, saga, step) && hold->holdExpiresAt <= turn->now)
            hold->holdLost = true;
        if (hold->holdLost && plan->steps[step].onLost == ON_LOST_COMPENSATE)
            WishToTurnBack(saga, CAUSE_HOLD_LOST, step);
    }
    if (isUndecided)
        return;
    if (turn->now >= saga->deadline)
        WishToTurnBack(saga, CAUSE_DEADLINE, NO_STEP);
    saga->turnedBack = saga->wish != CAUSE_NONE;
}

static void Issue(Turn *turn, int index)
{
    const StepPlan *plan = &turn->plan->steps[index];
    Step *step = &turn->saga->steps[index];

    if (plan->kind == STEP_CONFIRM && turn->saga->steps[plan->partner].forward.phase == PHASE_SKIPPED)
        step->forward.phase = PHASE_SKIPPED;
    else if (plan->hasCondition || plan->hasArgs || step->earlyOutcome != OUTCOME_NONE)
        step->forward.phase = PHASE_PREPARING;
    else
        OpenCommand(turn, index, false);
}

/* Returns whether later stages may go on. */
static bool AdvanceStep(Turn *turn, int step, bool mustWait)
{
    Command *command = &turn->saga->steps[step].forward;

    if (command->phase == PHASE_NONE && !mustWait)
        Issue(turn, step);
    else if (command->phase == PHASE_PREPARING && mustWait) /* only in a halted saga does that last */
        command->phase = PHASE_NONE;
    if (command->phase == PHASE_OPEN)
        command->blocked = mustWait && !IsUncertain(command);
    return IsFinished(command) && !(command->cases & CASE_BIT(CASE_CONFLICT));
}

static bool AdvanceParallel(Turn *turn, int first, bool mustWait)
{
    Command *group = &turn->saga->steps[first].forward;
    bool isDone = true;

    AdvanceStep(turn, first, mustWait);
    if (group->phase != PHASE_OPEN && !IsFinished(group))
        return false;

    /* Skipped branches too, since they can have a conflict. */
    for (int branch = first + 1; branch <= first + turn->plan->steps[first].branches; branch++)
        isDone &= AdvanceStep(turn, branch, mustWait);
    if (isDone && group->phase == PHASE_OPEN)
        CloseCommand(group, PHASE_SUCCEEDED, CAUSE_NONE);
    return isDone;
}

/* Returns whether every step is finished. */
static bool GoForward(Turn *turn)
{
    const SagaPlan *plan = turn->plan;
    bool mustWait = false;

    for (int step = 0; step < plan->stepCount; step += 1 + plan->steps[step].branches) {
        bool isDone = plan->steps[step].kind == STEP_PARALLEL ? AdvanceParallel(turn, step, mustWait)
                                                              : AdvanceStep(turn, step, mustWait);

        mustWait |= !isDone;
    }
    return !mustWait;
}

/* It counts as issued, so that its undo is sent and a late success is taken. */
void GiveUpUnsent(Turn *turn, Command *command)
{
    CloseCommand(command, PHASE_GIVEN_UP, CAUSE_NONE);
    command->issuedVersion = turn->saga->version;
}

/* Returns whether undos must wait for the step's answer. */
static bool AwaitOrGiveUp(Turn *turn, int index)
{
    const StepPlan *plan = &turn->plan->steps[index];
    Step *step = &turn->saga->steps[index];
    Command *command = &step->forward;

    step->wantsNewGrant = false;
    if (plan->undoAlways && (command->phase == PHASE_NONE || command->phase == PHASE_PREPARING)) {
        if (plan->hasArgs || IsConditional(turn->plan, index)) {
            command->phase = PHASE_PREPARING;
            return true;
        }
        GiveUpUnsent(turn, command);
    }
    if (command->phase == PHASE_PREPARING || command->phase == PHASE_BROKEN)
        CloseCommand(command, PHASE_GIVEN_UP, CAUSE_NONE);
    if (command->phase != PHASE_OPEN)
        return false;

    command->blocked = false;
    if (step->undo.phase != PHASE_NONE && command->pending)
        return false;
    if (command->leased || (command->inDoubt && plan->forward.hasLookup))
        return true;
    CloseCommand(command, PHASE_GIVEN_UP, CAUSE_NONE);
    return false;
}

/* Even after "absent": the undo leaves a tombstone against a request that is still on its way. */
static bool NeedsUndo(const StepPlan *plan, const Command *forward)
{
    if (plan->undoAlways)
        return forward->issuedVersion != 0;
    if (!plan->hasUndo || forward->phase == PHASE_REJECTED)
        return false;
    return forward->hasSucceeded || forward->wasUncertain || KeyWasReversed(forward);
}

/* Returns whether earlier stages must wait for it. */
static bool AdvanceUndo(Turn *turn, int index, bool mustWait, bool isFrozen)
{
    const StepPlan *plan = &turn->plan->steps[index];
    Step *step = &turn->saga->steps[index];
    Command *undo = &step->undo;

    if (undo->phase == PHASE_NONE) {
        if (!NeedsUndo(plan, &step->forward))
            return false;
        if (mustWait)
            return true;
        OpenCommand(turn, index, true);
    }
    if (undo->phase == PHASE_OPEN) {
        undo->blocked = isFrozen || (mustWait && !NextIsLookup(&plan->undo, undo));
        return true;
    }
    return turn->plan->stopOnUndoFailure && !IsFinished(undo) && undo->phase != PHASE_ABSENT;
}

static void GoBack(Turn *turn)
{
    const SagaPlan *plan = turn->plan;
    bool isFrozen = PivotCameLate(plan, turn->saga);
    bool mustWait = isFrozen;

    for (int last = plan->stepCount - 1; last >= 0; last = plan->steps[last].stage - 1) {
        bool isBusy = false;

        for (int step = plan->steps[last].stage; step <= last; step++)
            mustWait |= AwaitOrGiveUp(turn, step);
        for (int step = plan->steps[last].stage; step <= last; step++)
            isBusy |= AdvanceUndo(turn, step, mustWait, isFrozen);
        mustWait |= isBusy;
    }
}

/* Whether the command gets anywhere without a person. */
static bool IsUnderWay(const Turn *turn, int step, const Command *command)
{
    const StepPlan *plan = &turn->plan->steps[step];

    if (command->phase != PHASE_OPEN)
        return command->phase == PHASE_PREPARING;
    if (plan->kind == STEP_PARALLEL || (command->cases & CASE_BIT(CASE_OUTCOME_UNKNOWN)))
        return false;
    if (plan->kind == STEP_CONFIRM && HoldingCases(turn->plan, turn->saga, plan->partner, false))
        return false;
    return command->leased || !command->blocked;
}

static Status ChooseStatus(const Turn *turn, bool allStepsFinished)
{
    const Saga *saga = turn->saga;
    bool isUnderWay = false;
    bool isHeldUp = false;

    if (saga->halted || PivotCameLate(turn->plan, saga))
        return STATUS_NEEDS_REVIEW;

    for (int step = 0; step < turn->plan->stepCount; step++) {
        const Step *state = &saga->steps[step];

        isUnderWay |= IsUnderWay(turn, step, &state->forward) || IsUnderWay(turn, step, &state->undo);
        if (state->forward.cases | state->undo.cases)
            isHeldUp |=
                HoldingCases(turn->plan, saga, step, false) || HoldingCases(turn->plan, saga, step, true);
    }

    if (isHeldUp && !isUnderWay)
        return STATUS_NEEDS_REVIEW;
    if (saga->turnedBack)
        return isUnderWay ? STATUS_COMPENSATING : STATUS_CANCELLED;
    return allStepsFinished ? STATUS_COMPLETED : STATUS_RUNNING;
}

static void CloseLostHoldCases(Turn *turn)
{
    for (int step = 0; step < turn->plan->stepCount; step++)
        CloseCases(turn, step, false, CASE_BIT(CASE_HOLD_LOST), false);
}

void Settle(Turn *turn)
{
    Saga *saga = turn->saga;
    bool allStepsFinished = false;

    if (saga->status == STATUS_COMPLETED) {
        SyncCases(turn);
        return;
    }

    if (!saga->turnedBack && !saga->pivotPassed)
        ChooseDirection(turn);
    if (saga->turnedBack)
        GoBack(turn);
    else
        allStepsFinished = GoForward(turn);
    SyncCases(turn);

    saga->status = (uint8_t)ChooseStatus(turn, allStepsFinished);
    if (saga->status == STATUS_CANCELLED)
        CloseLostHoldCases(turn);
}

/* A late fact can reopen a cancelled saga, and only an operator can send one forward again. */
bool MachineStatusMayFollow(Status before, Status after)
{
    if (before == after || before == STATUS_RUNNING || before == STATUS_NEEDS_REVIEW)
        return true;
    return before != STATUS_COMPLETED && after != STATUS_RUNNING && after != STATUS_COMPLETED;
}
