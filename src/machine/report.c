/* What a report from outside means for its command. Successes are in success.c. */
#include "turn.h"

static void RecordReport(Turn *turn)
{
    const Event *event = turn->event;

    Record(turn, OutcomeNames[event->outcome], event->step, event->undo);
}

/* An attempt that was never handed out tells no more than none. */
static bool NamesAttempt(const Event *event, const Command *command)
{
    return event->attempt > 0 && event->attempt <= command->attempt;
}

static bool NamesEarlierKey(const Event *event, const Command *command)
{
    if (event->key != KEY_UNNAMED)
        return event->key <= command->key;
    return NamesAttempt(event, command) && event->attempt <= command->attemptsBeforeKey;
}

static Disposition ReportUnexpected(Turn *turn, const Command *command)
{
    const Event *event = turn->event;

    if (event->outcome == OUTCOME_SUCCEEDED && !(command->cases & CASE_BIT(CASE_UNEXPECTED_SUCCESS))) {
        RecordReport(turn);
        OpenCase(turn, event->step, event->undo, CASE_UNEXPECTED_SUCCESS);
    }
    return DISPOSITION_UNEXPECTED;
}

static Disposition ReportConflict(Turn *turn)
{
    RecordReport(turn);
    OpenCase(turn, turn->event->step, turn->event->undo, CASE_CONFLICT);
    return DISPOSITION_CONFLICT;
}

static bool WaitIsAhead(const Turn *turn, const Command *command)
{
    return turn->plan->steps[turn->event->step].kind == STEP_WAIT && command->issuedVersion == 0 &&
           command->phase != PHASE_SKIPPED && !turn->saga->turnedBack;
}

/* The first final answer is kept, as it would be had the saga been waiting. */
static Disposition ReportEarly(Turn *turn)
{
    Outcome outcome = turn->event->outcome;
    int index = turn->event->step;
    Step *step = &turn->saga->steps[index];

    if (step->earlyOutcome == OUTCOME_NONE) {
        if (outcome != OUTCOME_SUCCEEDED && outcome != OUTCOME_REJECTED)
            return DISPOSITION_UNEXPECTED;
        RecordReport(turn);
        step->earlyOutcome = (uint8_t)outcome;
        if (outcome == OUTCOME_SUCCEEDED && turn->event->hasResult)
            step->resultVersion = turn->saga->version;
        if (outcome == OUTCOME_REJECTED && IsUpToPivot(turn->plan, index) &&
            !IsConditional(turn->plan, index))
            return DISPOSITION_APPLIED;
        return DISPOSITION_DEFERRED;
    }
    if (outcome == step->earlyOutcome)
        return DISPOSITION_DUPLICATE;
    if (outcome == OUTCOME_SUCCEEDED || outcome == OUTCOME_REVERSED)
        return ReportConflict(turn);
    return DISPOSITION_STALE;
}

static Disposition ReportReversed(Turn *turn, Command *command)
{
    /* A dispute may follow a partial refund, before or after an operator has settled that. */
    bool isAnother = turn->event->hasEventId && (command->phase == PHASE_REVERSED || IsFinished(command));

    if (KeyWasReversed(command) && !isAnother)
        return DISPOSITION_DUPLICATE;
    CloseCommand(command, PHASE_REVERSED, CAUSE_REVERSED);
    command->keyIsSpent = true;
    command->reversedKey = command->key + 1;
    command->reversedAfterAttempt = command->attemptsBeforeKey;
    command->reversedLastAttempt = command->attempt;
    return ReportConflict(turn);
}

static Disposition ReportRejected(Turn *turn, Command *command)
{
    RecordReport(turn);
    CloseCommand(command, PHASE_REJECTED, CAUSE_REJECTED);
    command->keyIsSpent = true;
    return DISPOSITION_APPLIED;
}

static void KeepPendingResult(Turn *turn)
{
    const Event *event = turn->event;

    if (event->outcome == OUTCOME_PENDING && event->hasResult && !event->undo)
        turn->saga->steps[event->step].resultVersion = turn->saga->version;
}

/* Our own mistake says nothing of earlier attempts, so a command in doubt stays so. */
static Disposition ReportError(Turn *turn, Command *command)
{
    const Event *event = turn->event;

    if (IsUncertain(command)) {
        OpenCase(turn, event->step, event->undo, CASE_OUTCOME_UNKNOWN);
        CloseAttempt(turn, event->step, event->undo, OUTCOME_RETRY);
    } else {
        CloseCommand(command, PHASE_BROKEN, CAUSE_FAILED);
    }
    return DISPOSITION_APPLIED;
}

static Disposition ReportOnAttempt(Turn *turn, Command *command)
{
    const Event *event = turn->event;

    if (!command->leased || event->attempt != command->attempt)
        return DISPOSITION_STALE;
    if (event->outcome == OUTCOME_REJECTED)
        return ReportRejected(turn, command);

    RecordReport(turn);
    if (event->outcome == OUTCOME_ERROR)
        return ReportError(turn, command);
    if (event->outcome == OUTCOME_ABSENT && event->undo && !command->leaseIsLookup)
        return ReportNothingToUndo(turn);
    KeepPendingResult(turn);
    CloseAttempt(turn, event->step, event->undo, event->outcome);
    return DISPOSITION_APPLIED;
}

/* A webhook, or application SQL that never claimed. */
static Disposition ReportWithoutAttempt(Turn *turn, Command *command)
{
    const Event *event = turn->event;
    bool failedUnsettled = command->phase == PHASE_FAILED && IsUncertain(command) &&
                           HoldingCases(turn->plan, turn->saga, event->step, event->undo) != 0;

    if (event->outcome == OUTCOME_REJECTED && (command->phase == PHASE_OPEN || failedUnsettled))
        return ReportRejected(turn, command);
    if (command->phase != PHASE_OPEN || turn->plan->steps[event->step].kind == STEP_WAIT)
        return DISPOSITION_STALE;

    if (event->outcome == OUTCOME_UNKNOWN) {
        if (command->inDoubt)
            return DISPOSITION_DUPLICATE;
        RecordReport(turn);
        MarkInDoubt(command);
        if (!command->leased && CommandPlanOf(turn->plan, event->step, event->undo)->hasLookup)
            ScheduleAfter(turn, event->step, event->undo, 0);
        return DISPOSITION_APPLIED;
    }
    if (event->outcome == OUTCOME_PENDING) {
        RecordReport(turn);
        KeepPendingResult(turn);
        MarkPending(turn, command);
        if (!command->leased)
            ScheduleAfter(turn, event->step, event->undo, PollDelay(turn, event->step, event->undo));
        return DISPOSITION_APPLIED;
    }
    return DISPOSITION_STALE;
}

Disposition HandleReport(Turn *turn)
{
    const Event *event = turn->event;
    Command *command = CommandOf(turn->saga, event->step, event->undo);

    if (event->seenBefore)
        return DISPOSITION_DUPLICATE;

    if (NamesAttempt(event, command)) {
        turn->decision->attempt = (int32_t)event->attempt;
        turn->decision->wasLookup = event->attempt == command->attempt && command->leaseIsLookup;
    }

    if (event->key == KEY_FOREIGN || event->key > command->key + 1)
        return ReportUnexpected(turn, command);
    if (WaitIsAhead(turn, command))
        return ReportEarly(turn);
    if (command->issuedVersion == 0)
        return ReportUnexpected(turn, command);

    if (NamesEarlierKey(event, command)) {
        bool mayStand = event->outcome == OUTCOME_SUCCEEDED && !event->undo;

        return mayStand ? ReportSuccessUnderEarlierKey(turn) : DISPOSITION_STALE;
    }
    if (command->key > 0 && event->key == KEY_UNNAMED && !NamesAttempt(event, command))
        return ReportConflict(turn);

    if (event->outcome == OUTCOME_SUCCEEDED)
        return ReportSuccess(turn);
    if (event->outcome == OUTCOME_REVERSED)
        return ReportReversed(turn, command);
    if (NamesAttempt(event, command))
        return ReportOnAttempt(turn, command);
    return ReportWithoutAttempt(turn, command);
}
