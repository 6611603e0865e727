/* What a report from outside means for its command. Successes are in success.c. */
#include "transition.h"

static void RecordReport(Transition *transition)
{
    const Event *event = transition->event;

    Record(transition, OutcomeNames[event->outcome], event->step, event->undo);
}

/* An attempt that was never handed out tells no more than none. */
static bool NamesAttempt(const Event *event, const Command *command)
{
    return event->attempt > 0 && event->attempt <= command->attempt;
}

static bool NamesEarlierKey(const Event *event, const Command *command)
{
    if (event->key != KEY_UNNAMED)
        return event->key <= command->keys.current;
    return NamesAttempt(event, command) && event->attempt <= command->keys.attemptsBefore;
}

static Disposition ReportUnexpected(Transition *transition, const Command *command)
{
    const Event *event = transition->event;

    if (event->outcome == OUTCOME_SUCCEEDED && !(command->cases & CASE_BIT(CASE_UNEXPECTED_SUCCESS))) {
        RecordReport(transition);
        OpenCase(transition, event->step, event->undo, CASE_UNEXPECTED_SUCCESS);
    }
    return DISPOSITION_UNEXPECTED;
}

static Disposition ReportConflict(Transition *transition)
{
    RecordReport(transition);
    OpenCase(transition, transition->event->step, transition->event->undo, CASE_CONFLICT);
    return DISPOSITION_CONFLICT;
}

static bool IsAhead(const Transition *transition, const Command *command)
{
    return command->issuedVersion == 0 && command->phase != PHASE_SKIPPED && !transition->event->undo &&
           !transition->saga->turnedBack;
}

/* The first final answer is kept, as it would be had the saga been waiting. */
static Disposition ReportEarly(Transition *transition)
{
    Outcome outcome = transition->event->outcome;
    int index = transition->event->step;
    Step *step = &transition->saga->steps[index];

    if (step->earlyOutcome == OUTCOME_NONE) {
        if (outcome != OUTCOME_SUCCEEDED && outcome != OUTCOME_REJECTED)
            return DISPOSITION_UNEXPECTED;
        RecordReport(transition);
        step->earlyOutcome = (uint8_t)outcome;
        if (outcome == OUTCOME_SUCCEEDED && transition->event->hasResult)
            step->resultVersion = transition->saga->version;
        if (outcome == OUTCOME_REJECTED && IsUpToPivot(transition->plan, index) &&
            !IsConditional(transition->plan, index))
            return DISPOSITION_APPLIED;
        return DISPOSITION_DEFERRED;
    }
    if (outcome == step->earlyOutcome)
        return DISPOSITION_DUPLICATE;
    if (outcome == OUTCOME_SUCCEEDED)
        return ReportConflict(transition);
    return DISPOSITION_STALE;
}

void MarkReversed(Command *command)
{
    CloseCommand(command, PHASE_REVERSED, CAUSE_REVERSED);
    command->keys.isSpent = true;
    command->keys.reversed = command->keys.current + 1;
    command->keys.reversedAfterAttempt = command->keys.attemptsBefore;
    command->keys.reversedLastAttempt = command->attempt;
}

static Disposition ReportReversed(Transition *transition, Command *command)
{
    /* A dispute may follow a partial refund, before or after an operator has settled that. */
    bool isAnother =
        transition->event->hasEventId && (command->phase == PHASE_REVERSED || IsFinished(command));

    if (KeyWasReversed(command) && command->keys.isSpent && !isAnother)
        return DISPOSITION_DUPLICATE;
    MarkReversed(command);
    return ReportConflict(transition);
}

static Disposition ReportRejected(Transition *transition, Command *command)
{
    RecordReport(transition);
    RejectCommand(transition, transition->event->step, transition->event->undo, CAUSE_REJECTED);
    command->keys.isSpent = true;
    return DISPOSITION_APPLIED;
}

static void KeepPendingResult(Transition *transition)
{
    const Event *event = transition->event;

    if (event->outcome == OUTCOME_PENDING && event->hasResult && !event->undo)
        transition->saga->steps[event->step].resultVersion = transition->saga->version;
}

/* Our own mistake says nothing of earlier attempts, so a command in doubt stays so. */
static Disposition ReportError(Transition *transition, Command *command)
{
    const Event *event = transition->event;

    if (IsUncertain(command)) {
        OpenCase(transition, event->step, event->undo, CASE_OUTCOME_UNKNOWN);
        CloseAttempt(transition, event->step, event->undo, OUTCOME_RETRY);
    } else {
        CloseCommand(command, PHASE_BROKEN, CAUSE_FAILED);
    }
    return DISPOSITION_APPLIED;
}

static Disposition ReportOnAttempt(Transition *transition, Command *command)
{
    const Event *event = transition->event;

    if (!command->lease.isHeld || event->attempt != command->attempt)
        return DISPOSITION_STALE;
    if (event->outcome == OUTCOME_REJECTED)
        return ReportRejected(transition, command);

    RecordReport(transition);
    if (event->outcome == OUTCOME_ERROR)
        return ReportError(transition, command);
    if (event->outcome == OUTCOME_ABSENT && event->undo && !command->lease.isLookup)
        return ReportNothingToUndo(transition);
    KeepPendingResult(transition);
    CloseAttempt(transition, event->step, event->undo, event->outcome);
    return DISPOSITION_APPLIED;
}

/* A webhook, or application SQL that never claimed. */
static Disposition ReportWithoutAttempt(Transition *transition, Command *command)
{
    const Event *event = transition->event;
    bool failedUnsettled = command->phase == PHASE_FAILED && IsUncertain(command) &&
                           HoldingCases(transition->plan, transition->saga, event->step, event->undo) != 0;
    /* Silence let the saga go on, but a "no" still counts while it can turn back. */
    bool isLateAnswer =
        command->isPassedOver && command->cause == CAUSE_TIMED_OUT && MachineCanCancel(transition->saga);

    if (event->outcome == OUTCOME_REJECTED &&
        (command->phase == PHASE_OPEN || failedUnsettled || isLateAnswer))
        return ReportRejected(transition, command);
    if (command->phase != PHASE_OPEN || transition->plan->steps[event->step].kind == STEP_WAIT)
        return DISPOSITION_STALE;

    if (event->outcome == OUTCOME_UNKNOWN) {
        if (command->doubt.isUnknown)
            return DISPOSITION_DUPLICATE;
        RecordReport(transition);
        MarkInDoubt(command);
        if (!command->lease.isHeld && CommandPlanOf(transition->plan, event->step, event->undo)->hasLookup)
            ScheduleAfter(transition, event->step, event->undo, 0);
        return DISPOSITION_APPLIED;
    }
    if (event->outcome == OUTCOME_PENDING) {
        RecordReport(transition);
        KeepPendingResult(transition);
        MarkPending(transition, command);
        if (!command->lease.isHeld)
            ScheduleAfter(transition, event->step, event->undo,
                          PollDelay(transition, event->step, event->undo));
        return DISPOSITION_APPLIED;
    }
    return DISPOSITION_STALE;
}

static Disposition ReportOn(Transition *transition, Command *command)
{
    const Event *event = transition->event;

    if (event->seenBefore)
        return DISPOSITION_DUPLICATE;

    if (NamesAttempt(event, command)) {
        transition->decision->attempt = (int32_t)event->attempt;
        transition->decision->wasLookup = event->attempt == command->attempt && command->lease.isLookup;
    }

    if (event->key == KEY_FOREIGN || event->key > command->keys.current + 1)
        return ReportUnexpected(transition, command);
    /* Money that was paid ahead of its step can be taken back ahead of it too. */
    if (IsAhead(transition, command) && event->outcome == OUTCOME_REVERSED) {
        if (transition->plan->steps[event->step].kind == STEP_QUEUE && !NamesEarlierKey(event, command))
            command->keys.reversed = command->keys.current + 1;
        return ReportConflict(transition);
    }
    if (IsAhead(transition, command) && transition->plan->steps[event->step].kind == STEP_WAIT)
        return ReportEarly(transition);
    if (command->issuedVersion == 0)
        return ReportUnexpected(transition, command);

    if (NamesEarlierKey(event, command))
        return ReportUnderEarlierKey(transition);
    if (command->keys.current > 0 && event->key == KEY_UNNAMED && !NamesAttempt(event, command))
        return ReportConflict(transition);

    if (event->undo && command->isOnlyAsked && event->outcome != OUTCOME_RETRY &&
        event->outcome != OUTCOME_UNKNOWN && event->outcome != OUTCOME_ERROR)
        return ReportOnUndoCheck(transition);
    /* That is only the stored answer of a key that was taken back ahead of its step. */
    if (event->outcome == OUTCOME_SUCCEEDED && KeyWasReversed(command) && !command->keys.isSpent &&
        !command->hasSucceeded) {
        MarkReversed(command);
        OpenCase(transition, event->step, event->undo, CASE_CONFLICT);
    }
    if (event->outcome == OUTCOME_SUCCEEDED)
        return ReportSuccess(transition);
    if (event->outcome == OUTCOME_REVERSED)
        return ReportReversed(transition, command);
    if (NamesAttempt(event, command))
        return ReportOnAttempt(transition, command);
    return ReportWithoutAttempt(transition, command);
}

Disposition HandleReport(Transition *transition)
{
    Command *command = CommandOf(transition->saga, transition->event->step, transition->event->undo);
    bool wasAsked = command->isOnlyAsked;
    bool isOfLostKey = transition->saga->wasRestored && AdoptLostKey(transition->event, command);
    Disposition disposition = ReportOn(transition, command);

    if (transition->saga->wasRestored && transition->decision->entry != NULL &&
        disposition != DISPOSITION_UNEXPECTED && !transition->event->undo)
        LearnFromReport(transition, wasAsked);
    if (!isOfLostKey || transition->decision->entry == NULL)
        return disposition;
    /* The amendment that gave it its payload is lost. */
    OpenCase(transition, transition->event->step, false, CASE_CONFLICT);
    return DISPOSITION_CONFLICT;
}
