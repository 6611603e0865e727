/* Decisions by people: cancels and resolutions. */
#include "turn.h"

static const char *const ResolutionEntries[RESOLUTIONS] = {
    [RESOLUTION_RETRY] = "resolved_retry",
    [RESOLUTION_SUCCEEDED] = "resolved_succeeded",
    [RESOLUTION_REJECTED] = "resolved_rejected",
    [RESOLUTION_ACCEPT] = "resolved_accept",
};

Disposition HandleCancel(Turn *turn)
{
    Saga *saga = turn->saga;

    if (saga->status == STATUS_COMPLETED || saga->pivotPassed)
        return DISPOSITION_TOO_LATE;
    if (saga->status == STATUS_CANCELLED)
        return DISPOSITION_DUPLICATE;

    Record(turn, "cancel", NO_STEP, false);
    WishToTurnBack(saga, CAUSE_CANCELLED, NO_STEP);
    return PivotIsUndecided(turn->plan, saga) ? DISPOSITION_DEFERRED : DISPOSITION_APPLIED;
}

static Disposition Refuse(Turn *turn, const char *why)
{
    turn->decision->refusal = why;
    return DISPOSITION_INVALID;
}

static void RecordResolution(Turn *turn, int step, unsigned closedCases)
{
    Record(turn, ResolutionEntries[turn->event->resolution], step, turn->event->undo);
    if (step != NO_STEP)
        CloseCases(turn, step, turn->event->undo, closedCases, true);
}

static Disposition ResolveHalt(Turn *turn)
{
    if (!turn->saga->halted)
        return DISPOSITION_STALE;
    if (turn->event->resolution != RESOLUTION_RETRY)
        return Refuse(turn, "A saga that the sweep could not process can only be retried.");
    RecordResolution(turn, NO_STEP, 0);
    NoteCaseChange(turn, (CaseChange){.step = NO_STEP, .kind = CASE_ERROR, .byOperator = true});
    turn->saga->halted = false;
    return DISPOSITION_APPLIED;
}

static Disposition ResolveLostHold(Turn *turn, int index)
{
    Step *hold = &turn->saga->steps[index];
    Resolution resolution = turn->event->resolution;

    if (resolution == RESOLUTION_RETRY && !turn->saga->turnedBack) {
        hold->wantsNewGrant = true;
        hold->lossHasCase = false;
    } else if (resolution != RESOLUTION_ACCEPT || HoldingCases(turn->plan, turn->saga, index, false)) {
        return Refuse(turn, turn->saga->turnedBack
                                ? "The saga has turned back, so its lost hold can only be accepted."
                                : "A lost hold needs \"retry\" for a new grant, or saga_cancel().");
    }
    RecordResolution(turn, index, CASE_BIT(CASE_HOLD_LOST));
    return DISPOSITION_APPLIED;
}

static bool AnyUndoHasBegun(const Turn *turn)
{
    for (int step = 0; step < turn->plan->stepCount; step++) {
        if (UndoHasBegun(&turn->saga->steps[step].undo))
            return true;
    }
    return false;
}

static void TurnForwardAgain(Turn *turn)
{
    turn->saga->turnedBack = false;
    for (int step = 0; step < turn->plan->stepCount; step++) {
        Command *undo = &turn->saga->steps[step].undo;

        *undo = (Command){.cases = undo->cases & CASE_BIT(CASE_UNEXPECTED_SUCCESS)};
    }
}

static Disposition ResolveLatePivot(Turn *turn, Command *pivot, unsigned holding)
{
    Resolution resolution = turn->event->resolution;

    if (resolution == RESOLUTION_RETRY)
        return Refuse(turn, "The pivot has already succeeded.");
    if (resolution == RESOLUTION_SUCCEEDED && AnyUndoHasBegun(turn))
        return Refuse(turn, "An undo has already begun, so the saga cannot go forward.");

    RecordResolution(turn, turn->plan->pivot, holding);
    if (resolution == RESOLUTION_SUCCEEDED) {
        CloseCommand(pivot, PHASE_SUCCEEDED, CAUSE_NONE);
        TurnForwardAgain(turn);
    } else if (resolution == RESOLUTION_REJECTED) {
        CloseCommand(pivot, PHASE_FAILED, CAUSE_REJECTED);
    } else {
        CloseCommand(pivot, PHASE_ACCEPTED, CAUSE_NONE);
    }
    return DISPOSITION_APPLIED;
}

static Disposition ResolveRetry(Turn *turn, int step, Command *command, unsigned holding)
{
    bool isForward = !turn->event->undo;

    if (command->phase == PHASE_SUCCEEDED || command->phase == PHASE_ABSENT)
        return Refuse(turn, "The command has already finished.");
    if (turn->saga->status == STATUS_COMPLETED)
        return Refuse(turn, "A completed saga sends no more commands.");
    if (isForward && turn->saga->turnedBack && command->phase != PHASE_OPEN)
        return Refuse(turn, "The saga has turned back, so it executes no step again.");

    RecordResolution(turn, step, holding);
    if (command->issuedVersion == 0) {
        CloseCommand(command, PHASE_NONE, CAUSE_NONE);
    } else if (turn->plan->steps[step].kind == STEP_WAIT || turn->plan->steps[step].kind == STEP_SLEEP) {
        OpenCommand(turn, step, false);
        command->hasSucceeded = command->keyIsSpent = false;
        command->reversedKey = 0;
    } else {
        if (command->keyIsSpent && command->phase != PHASE_OPEN)
            ChangeKey(command);
        RenewAttempts(turn, command);
    }
    return DISPOSITION_APPLIED;
}

static Disposition ResolveSucceeded(Turn *turn, int step, Command *command, unsigned holding)
{
    StepKind kind = turn->plan->steps[step].kind;

    if (kind == STEP_HOLD || kind == STEP_CONFIRM || kind == STEP_PARALLEL)
        return Refuse(turn, "Only the engine can tell whether a step of this kind succeeded.");

    RecordResolution(turn, step, holding);
    if (command->issuedVersion == 0)
        command->issuedVersion = turn->saga->version;
    if (turn->event->undo) {
        /* Not hasSucceeded: under this key the provider may still replay "absent". */
        CloseCommand(command, PHASE_SUCCEEDED, CAUSE_NONE);
    } else if (command->phase != PHASE_SUCCEEDED) {
        ApplySuccess(turn, step);
    }
    if (turn->event->hasResult && !turn->event->undo)
        turn->saga->steps[step].resultVersion = turn->saga->version;
    return DISPOSITION_APPLIED;
}

static Disposition ResolveRejected(Turn *turn, int step, Command *command, unsigned holding)
{
    if (command->phase == PHASE_SUCCEEDED)
        return Refuse(turn, "A success is on record, and only a report of \"reversed\" contradicts it.");
    if (turn->now <= command->executionEndsAt || (command->leased && turn->now <= command->dueAt))
        return Refuse(turn, "The last lease has not ended, so the effect may still come about.");

    RecordResolution(turn, step, holding);
    CloseCommand(command, PHASE_FAILED, KeyWasReversed(command) ? CAUSE_REVERSED : CAUSE_REJECTED);
    /* An operator may be wrong, so a command that left the house keeps its undo. A function never does. */
    if (turn->plan->steps[step].kind == STEP_QUEUE)
        command->wasUncertain |= command->executions > 0 || KeyWasReversed(command);
    command->inDoubt = command->pending = false;
    command->pendingSince = 0;
    return DISPOSITION_APPLIED;
}

static Disposition ResolveAccept(Turn *turn, int step, Command *command, unsigned holding)
{
    bool undo = turn->event->undo;
    unsigned others = command->cases & ~holding;
    bool isConflict = holding & CASE_BIT(CASE_CONFLICT);
    bool isSideIssue =
        isConflict && command->phase != PHASE_REVERSED && command->cause != CAUSE_NOTHING_TO_UNDO;
    bool mayBePassedOver = isConflict || undo || turn->saga->pivotPassed;

    if (isSideIssue) {
        RecordResolution(turn, step, CASE_BIT(CASE_CONFLICT));
    } else if (others != 0 && (holding == 0 || !mayBePassedOver)) {
        RecordResolution(turn, step, others);
    } else if (mayBePassedOver) {
        RecordResolution(turn, step, holding);
        CloseCommand(command, PHASE_ACCEPTED, CAUSE_NONE);
        for (int branch = step + 1; branch <= step + turn->plan->steps[step].branches; branch++)
            turn->saga->steps[branch].forward.phase = PHASE_SKIPPED;
        if (undo)
            CloseCases(turn, step, false, CASE_BIT(CASE_LATE_EFFECT), true);
    } else {
        return Refuse(
            turn, "A step up to the pivot cannot be passed over: say whether it succeeded or was rejected.");
    }
    return DISPOSITION_APPLIED;
}

/* A success may lack what a later step's path needs, and a repeated report is only a duplicate. */
static bool CorrectsResult(const Turn *turn, const Command *command)
{
    const Event *event = turn->event;

    if (event->resolution != RESOLUTION_SUCCEEDED || !event->hasResult || event->undo ||
        command->phase != PHASE_SUCCEEDED)
        return false;
    for (int later = event->step + 1; later < turn->plan->stepCount; later++) {
        if (turn->saga->steps[later].forward.phase == PHASE_BROKEN)
            return true;
    }
    return false;
}

/* The engine or another operator got there first. */
static Disposition NothingToResolve(const Turn *turn, const Command *command)
{
    Resolution resolution = turn->event->resolution;

    if (command->issuedVersion == 0)
        return DISPOSITION_UNEXPECTED;
    if ((resolution == RESOLUTION_SUCCEEDED && command->phase == PHASE_SUCCEEDED) ||
        (resolution == RESOLUTION_ACCEPT && command->phase == PHASE_ACCEPTED) ||
        (resolution == RESOLUTION_REJECTED && HasFailed(command)))
        return DISPOSITION_DUPLICATE;
    return DISPOSITION_STALE;
}

Disposition HandleResolve(Turn *turn)
{
    const Event *event = turn->event;
    int step = event->step;

    if (event->hasResult && (event->resolution == RESOLUTION_RETRY || event->resolution == RESOLUTION_ACCEPT))
        return Refuse(turn,
                      "Only \"succeeded\" and \"rejected\" take a result. A retry sends the same payload.");
    if (step == NO_STEP)
        return ResolveHalt(turn);

    const StepPlan *plan = &turn->plan->steps[step];
    Command *command = CommandOf(turn->saga, step, event->undo);
    unsigned holding = HoldingCases(turn->plan, turn->saga, step, event->undo);
    int hold = plan->kind == STEP_CONFIRM && holding == 0 ? plan->partner : step;
    bool awaitsOutside = command->phase == PHASE_OPEN && plan->kind != STEP_PARALLEL;

    if (!event->undo && (turn->saga->steps[hold].forward.cases & CASE_BIT(CASE_HOLD_LOST)))
        return ResolveLostHold(turn, hold);
    if (step == turn->plan->pivot && PivotCameLate(turn->plan, turn->saga))
        return ResolveLatePivot(turn, command, holding);
    if (CorrectsResult(turn, command))
        return ResolveSucceeded(turn, step, command, holding);
    if (command->cases == 0 && !awaitsOutside)
        return NothingToResolve(turn, command);
    if (event->resolution == RESOLUTION_ACCEPT)
        return ResolveAccept(turn, step, command, holding);

    bool isAboutCommand = command->issuedVersion != 0 || command->phase == PHASE_BROKEN;

    if (!awaitsOutside && (holding == 0 || !isAboutCommand))
        return Refuse(turn, "This case can only be accepted.");
    if (event->resolution == RESOLUTION_RETRY)
        return ResolveRetry(turn, step, command, holding);
    if (event->resolution == RESOLUTION_SUCCEEDED)
        return ResolveSucceeded(turn, step, command, holding);
    return ResolveRejected(turn, step, command, holding);
}
