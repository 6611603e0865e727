/* Decisions by people: cancels and resolutions. */
#include "transition.h"

static const char *const ResolutionEntries[RESOLUTIONS] = {
    [RESOLUTION_RETRY] = "resolved_retry",
    [RESOLUTION_SUCCEEDED] = "resolved_succeeded",
    [RESOLUTION_REJECTED] = "resolved_rejected",
    [RESOLUTION_ACCEPT] = "resolved_accept",
};

static bool IsPastCancelling(const Saga *saga)
{
    return saga->status == STATUS_COMPLETED || saga->pivotPassed || saga->parent.isAwaited ||
           saga->parent.directive.kind == DIRECTIVE_COMPLETE;
}

bool MachineCanCancel(const Saga *saga)
{
    return !IsPastCancelling(saga) && saga->backCause == CAUSE_NONE;
}

Disposition HandleCancel(Transition *transition)
{
    Saga *saga = transition->saga;

    if (IsPastCancelling(saga))
        return DISPOSITION_TOO_LATE;
    if (saga->status == STATUS_CANCELLED)
        return DISPOSITION_DUPLICATE;

    Record(transition, "cancel", NO_STEP, false);
    NoteCauseToTurnBack(saga, CAUSE_CANCELLED, NO_STEP);
    return DirectionIsUndecided(transition->plan, saga) ? DISPOSITION_DEFERRED : DISPOSITION_APPLIED;
}

static Disposition Refuse(Transition *transition, const char *why)
{
    return Decline(transition, DISPOSITION_INVALID, NULL, why);
}

void RecordResolution(Transition *transition, int step, unsigned closedCases)
{
    Record(transition, ResolutionEntries[transition->event->resolution], step, transition->event->undo);
    if (step != NO_STEP)
        CloseCases(transition, step, transition->event->undo, closedCases, true);
}

static Disposition ResolveHalt(Transition *transition)
{
    if (!transition->saga->halted)
        return DISPOSITION_STALE;
    if (transition->event->resolution != RESOLUTION_RETRY)
        return Refuse(transition, "A saga that the sweep could not process can only be retried.");
    RecordResolution(transition, NO_STEP, 0);
    NoteCaseChange(transition, (CaseChange){.step = NO_STEP, .kind = CASE_ERROR, .byOperator = true});
    transition->saga->halted = false;
    return DISPOSITION_APPLIED;
}

static Disposition ResolveLostHold(Transition *transition, int index)
{
    Step *hold = &transition->saga->steps[index];
    Resolution resolution = transition->event->resolution;

    if (resolution == RESOLUTION_RETRY && !transition->saga->turnedBack) {
        hold->wantsNewGrant = true;
        hold->lossHasCase = false;
    } else if (resolution != RESOLUTION_ACCEPT ||
               HoldingCases(transition->plan, transition->saga, index, false)) {
        return Refuse(transition, transition->saga->turnedBack
                                      ? "The saga has turned back, so its lost hold can only be accepted."
                                      : "A lost hold needs \"retry\" for a new grant, or saga_cancel().");
    }
    RecordResolution(transition, index, CASE_BIT(CASE_HOLD_LOST));
    return DISPOSITION_APPLIED;
}

bool AnyUndoHasBegun(const Transition *transition)
{
    for (int step = 0; step < transition->plan->stepCount; step++) {
        if (UndoHasBegun(&transition->saga->steps[step].undo))
            return true;
    }
    return false;
}

void TurnForwardAgain(Transition *transition)
{
    transition->saga->turnedBack = false;
    for (int step = 0; step < transition->plan->stepCount; step++) {
        Command *undo = &transition->saga->steps[step].undo;

        *undo = (Command){.cases = undo->cases & CASE_BIT(CASE_UNEXPECTED_SUCCESS)};
    }
}

static Disposition ResolveLatePivot(Transition *transition, Command *pivot, unsigned holding)
{
    Resolution resolution = transition->event->resolution;

    if (resolution == RESOLUTION_RETRY)
        return Refuse(transition, "The pivot has already succeeded.");
    if (resolution == RESOLUTION_SUCCEEDED && AnyUndoHasBegun(transition))
        return Refuse(transition, "An undo has already begun, so the saga cannot go forward.");

    RecordResolution(transition, transition->plan->pivot, holding);
    if (resolution == RESOLUTION_SUCCEEDED) {
        CloseCommand(pivot, PHASE_SUCCEEDED, CAUSE_NONE);
        TurnForwardAgain(transition);
    } else if (resolution == RESOLUTION_REJECTED) {
        CloseCommand(pivot, PHASE_FAILED, CAUSE_REJECTED);
    } else {
        CloseCommand(pivot, PHASE_ACCEPTED, CAUSE_NONE);
    }
    return DISPOSITION_APPLIED;
}

static Disposition ResolveRetry(Transition *transition, int step, Command *command, unsigned holding)
{
    bool isForward = !transition->event->undo;

    if (command->phase == PHASE_SUCCEEDED || command->phase == PHASE_ABSENT)
        return Refuse(transition, "The command has already finished.");
    if (transition->saga->status == STATUS_COMPLETED)
        return Refuse(transition, "A completed saga sends no more commands.");
    if (isForward && transition->saga->turnedBack && command->phase != PHASE_OPEN)
        return Refuse(transition, "The saga has turned back, so it executes no step again.");
    if (isForward && command->blocked && IsUncertain(command))
        return Refuse(transition, "An earlier step is not in effect, so this one is not sent again.");

    RecordResolution(transition, step, holding);
    if (command->issuedVersion == 0 || command->lacksPayload) {
        CloseCommand(command, PHASE_NONE, CAUSE_NONE);
    } else if (IsTimer(&transition->plan->steps[step])) {
        transition->saga->steps[step].timedFrom = 0;
        if (transition->plan->steps[step].isTimedByPath)
            CloseCommand(command, PHASE_NONE, CAUSE_NONE);
        else
            OpenCommand(transition, step, false);
        command->hasSucceeded = command->keys.isSpent = false;
        command->keys.reversed = 0;
    } else {
        if (command->keys.isSpent && command->phase != PHASE_OPEN)
            ChangeKey(command);
        /* It may have been retried in the lost time too. */
        if (transition->saga->wasRestored && command->phase != PHASE_OPEN &&
            CommandPlanOf(transition->plan, step, !isForward)->hasLookup)
            MarkInDoubt(command);
        RenewAttempts(transition, command);
    }
    return DISPOSITION_APPLIED;
}

static Disposition ResolveSucceeded(Transition *transition, int step, Command *command, unsigned holding)
{
    StepKind kind = transition->plan->steps[step].kind;

    if (kind == STEP_HOLD || kind == STEP_CONFIRM || kind == STEP_PARALLEL)
        return Refuse(transition, "Only the engine can tell whether a step of this kind succeeded.");

    RecordResolution(transition, step, holding);
    transition->saga->steps[step].earlyOutcome = OUTCOME_NONE;
    if (command->issuedVersion == 0)
        command->issuedVersion = transition->saga->version;
    if (transition->event->undo) {
        /* Not hasSucceeded: under this key the provider may still replay "absent". */
        CloseCommand(command, PHASE_SUCCEEDED, CAUSE_NONE);
    } else if (command->phase != PHASE_SUCCEEDED) {
        ApplySuccess(transition, step);
    }
    if (transition->event->hasResult && !transition->event->undo)
        transition->saga->steps[step].resultVersion = transition->saga->version;
    return DISPOSITION_APPLIED;
}

static Disposition ResolveRejected(Transition *transition, int step, Command *command, unsigned holding)
{
    if (command->phase == PHASE_SUCCEEDED)
        return Refuse(transition,
                      "A success is on record, and only a report of \"reversed\" contradicts it.");
    if (transition->now <= command->lease.executionEndsAt ||
        (command->lease.isHeld && transition->now <= command->dueAt))
        return Refuse(transition, "The last lease has not ended, so the effect may still come about.");

    bool lacksPayload = command->lacksPayload;

    RecordResolution(transition, step, holding);
    CloseCommand(command, PHASE_FAILED, KeyWasReversed(command) ? CAUSE_REVERSED : CAUSE_REJECTED);
    command->lacksPayload = lacksPayload;
    /* An operator may be wrong, so a command that left the house keeps its undo. A function never does. */
    if (transition->plan->steps[step].kind == STEP_QUEUE)
        command->doubt.wasEver |= command->executions > 0 || KeyWasReversed(command);
    ClearDoubt(command);
    return DISPOSITION_APPLIED;
}

static Disposition ResolveAccept(Transition *transition, int step, Command *command, unsigned holding)
{
    bool undo = transition->event->undo;
    unsigned others = command->cases & ~holding;
    bool isConflict = holding & CASE_BIT(CASE_CONFLICT);
    bool isSideIssue =
        isConflict && command->phase != PHASE_REVERSED && command->cause != CAUSE_NOTHING_TO_UNDO;
    bool mayBePassedOver = isConflict || undo || transition->saga->pivotPassed ||
                           (transition->plan->steps[step].isOptional && command->phase == PHASE_BROKEN);

    if (isSideIssue) {
        RecordResolution(transition, step, CASE_BIT(CASE_CONFLICT));
    } else if (others != 0 && (holding == 0 || !mayBePassedOver)) {
        RecordResolution(transition, step, others);
    } else if (mayBePassedOver) {
        RecordResolution(transition, step, holding);
        CloseCommand(command, PHASE_ACCEPTED, CAUSE_NONE);
        for (int branch = step + 1; branch <= step + transition->plan->steps[step].branches; branch++)
            CloseCommand(&transition->saga->steps[branch].forward, PHASE_SKIPPED, CAUSE_NONE);
        if (undo)
            CloseCases(transition, step, false, CASE_BIT(CASE_LATE_EFFECT), true);
    } else {
        return Refuse(
            transition,
            "A step up to the pivot cannot be passed over: say whether it succeeded or was rejected.");
    }
    return DISPOSITION_APPLIED;
}

bool LaterStepIsBroken(const SagaPlan *plan, const Saga *saga, int step)
{
    for (int later = step + 1; later < plan->stepCount; later++) {
        if (saga->steps[later].forward.phase == PHASE_BROKEN)
            return true;
    }
    return false;
}

/* A success may lack what a later step's path needs, and a repeated report is only a duplicate. */
static bool CorrectsResult(const Transition *transition, const Command *command)
{
    const Event *event = transition->event;

    return event->resolution == RESOLUTION_SUCCEEDED && event->hasResult && !event->undo &&
           command->phase == PHASE_SUCCEEDED &&
           LaterStepIsBroken(transition->plan, transition->saga, event->step);
}

/* The engine or another operator got there first. */
static Disposition NothingToResolve(const Transition *transition, const Command *command)
{
    Resolution resolution = transition->event->resolution;

    if (command->issuedVersion == 0)
        return DISPOSITION_UNEXPECTED;
    if ((resolution == RESOLUTION_SUCCEEDED && command->phase == PHASE_SUCCEEDED) ||
        (resolution == RESOLUTION_ACCEPT && command->phase == PHASE_ACCEPTED) ||
        (resolution == RESOLUTION_REJECTED && HasFailed(command)))
        return DISPOSITION_DUPLICATE;
    return DISPOSITION_STALE;
}

Disposition HandleResolve(Transition *transition)
{
    const Event *event = transition->event;
    int step = event->step;

    if (event->hasResult && (event->resolution == RESOLUTION_RETRY || event->resolution == RESOLUTION_ACCEPT))
        return Refuse(transition,
                      "Only \"succeeded\" and \"rejected\" take a result. A retry sends the same payload.");
    if (step == NO_STEP)
        return ResolveHalt(transition);

    const StepPlan *plan = &transition->plan->steps[step];
    Command *command = CommandOf(transition->saga, step, event->undo);
    unsigned holding = HoldingCases(transition->plan, transition->saga, step, event->undo);
    int hold = plan->kind == STEP_CONFIRM && holding == 0 ? plan->partner : step;
    bool awaitsOutside = (command->phase == PHASE_OPEN && plan->kind != STEP_PARALLEL) ||
                         command->phase == PHASE_AWAITING_AMENDMENT;

    if (command->isOnlyAsked)
        return ResolveQuestion(transition);

    Disposition disposition;

    if (plan->kind == STEP_SAGA && ResolveChildren(transition, &disposition))
        return disposition;
    if (!event->undo && transition->saga->steps[step].wasUndoneBefore &&
        (event->resolution == RESOLUTION_RETRY || event->resolution == RESOLUTION_SUCCEEDED))
        return Refuse(transition,
                      "The step was undone before the restore, so it can only be rejected or accepted.");
    if (!event->undo && (transition->saga->steps[hold].forward.cases & CASE_BIT(CASE_HOLD_LOST)))
        return ResolveLostHold(transition, hold);
    if (step == transition->plan->pivot && PivotCameLate(transition->plan, transition->saga))
        return ResolveLatePivot(transition, command, holding);
    if (CorrectsResult(transition, command))
        return ResolveSucceeded(transition, step, command, holding);
    if (command->cases == 0 && !awaitsOutside)
        return NothingToResolve(transition, command);
    if (event->resolution == RESOLUTION_ACCEPT)
        return ResolveAccept(transition, step, command, holding);

    bool isAboutCommand = command->issuedVersion != 0 || command->phase == PHASE_BROKEN;

    if (!awaitsOutside && (holding == 0 || !isAboutCommand))
        return Refuse(transition, "This case can only be accepted.");
    if (event->resolution == RESOLUTION_RETRY)
        return ResolveRetry(transition, step, command, holding);
    if (event->resolution == RESOLUTION_SUCCEEDED)
        return ResolveSucceeded(transition, step, command, holding);
    return ResolveRejected(transition, step, command, holding);
}
