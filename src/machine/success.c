/* Successes, which are never dropped, and what a late one does to its undo. */
#include "turn.h"

#define MASKED_ATTEMPTS 64

/* Returns whether it is news. Forgetting a high attempt only repeats an undo, which is safe. */
static bool RememberSuccessOf(Command *command, int32_t attempt)
{
    bool isNews;

    if (attempt == 0)
        return false;
    if (attempt < MASKED_ATTEMPTS) {
        isNews = !(command->succeededAttempts & (UINT64_C(1) << attempt));
        command->succeededAttempts |= UINT64_C(1) << attempt;
    } else {
        isNews = command->lastSucceededAttempt != attempt;
        command->lastSucceededAttempt = attempt;
    }
    return isNews;
}

static void RepeatUnderNewKey(Turn *turn, Command *undo)
{
    CloseCommand(undo, PHASE_ABSENT, CAUSE_NONE);
    ChangeKey(undo);
    RenewAttempts(turn, undo);
}

/* The effect may have come about after its undo ran, so nothing that undo has said so far counts. */
static void OvertakeUndo(Turn *turn, Command *undo)
{
    if (undo->phase == PHASE_ABSENT) {
        RepeatUnderNewKey(turn, undo);
        return;
    }
    /* An operator vouched for it, and its key would only replay an undo that was taken back. */
    if (undo->phase == PHASE_SUCCEEDED && KeyWasReversed(undo)) {
        CloseCommand(undo, PHASE_REVERSED, CAUSE_REVERSED);
        OpenCase(turn, turn->event->step, true, CASE_CONFLICT);
        return;
    }
    if (undo->phase == PHASE_SUCCEEDED) {
        undo->undoneOnce |= undo->hasSucceeded;
        undo->hasSucceeded = false;
        RenewAttempts(turn, undo);
    } else if (undo->attempt == undo->attemptsBeforeKey && !IsUncertain(undo)) {
        return;
    }
    /* One that an operator accepted stays closed, as they may have made amends. The case shows the rest. */
    undo->overtaken = undo->mustExecute = true;
}

/* The event must be recorded. */
void ApplySuccess(Turn *turn, int index)
{
    Step *step = &turn->saga->steps[index];
    Phase phase = step->forward.phase;
    bool wasGivenUp = phase == PHASE_REJECTED || (turn->saga->turnedBack && phase != PHASE_OPEN &&
                                                  (phase != PHASE_REVERSED || index == turn->plan->pivot));

    if (turn->event->hasResult && !(step->forward.hasSucceeded && step->resultVersion != 0))
        step->resultVersion = turn->saga->version;
    CloseCommand(&step->forward, PHASE_SUCCEEDED, CAUSE_NONE);
    step->forward.hasSucceeded = true;

    if (wasGivenUp || UndoHasBegun(&step->undo))
        OpenCase(turn, index, false, CASE_LATE_EFFECT);
    if (UndoHasBegun(&step->undo))
        OvertakeUndo(turn, &step->undo);
}

static void RecordSuccess(Turn *turn)
{
    Record(turn, OutcomeNames[OUTCOME_SUCCEEDED], turn->event->step, turn->event->undo);
}

static bool CanFinish(const Command *undo, const Turn *turn)
{
    return !undo->overtaken || (!undo->mustExecute && turn->decision->attempt >= undo->firstFinishingAttempt);
}

/* It undid something, but perhaps before the effect that overtook it. */
static Disposition ReportUndoTooEarly(Turn *turn, Command *undo)
{
    bool endsLease = undo->leased && turn->decision->attempt == undo->attempt;

    if (undo->undoneOnce && !endsLease)
        return DISPOSITION_STALE;
    RecordSuccess(turn);
    undo->undoneOnce = true;
    if (endsLease) {
        CloseCommand(undo, PHASE_SUCCEEDED, CAUSE_NONE);
        RenewAttempts(turn, undo);
    }
    return DISPOSITION_APPLIED;
}

static Disposition ReportUndoSuccess(Turn *turn, Command *undo)
{
    if (undo->hasSucceeded)
        return DISPOSITION_DUPLICATE;
    if (!CanFinish(undo, turn))
        return ReportUndoTooEarly(turn, undo);

    RecordSuccess(turn);
    /* An earlier attempt did the work, which explains why a later one found none. */
    if (undo->cause == CAUSE_NOTHING_TO_UNDO && undo->key == 0)
        CloseCases(turn, turn->event->step, true, CASE_BIT(CASE_CONFLICT), false);
    CloseCommand(undo, PHASE_SUCCEEDED, CAUSE_NONE);
    undo->hasSucceeded = true;
    return DISPOSITION_APPLIED;
}

/* It arrived behind its own reversal: worth keeping, but it moves nothing. */
static Disposition ReportReversedSuccess(Turn *turn, Command *command)
{
    if (command->hasSucceeded)
        return DISPOSITION_DUPLICATE;
    RecordSuccess(turn);
    command->hasSucceeded = true;
    if (turn->event->hasResult && !turn->event->undo)
        turn->saga->steps[turn->event->step].resultVersion = turn->saga->version;
    return DISPOSITION_APPLIED;
}

Disposition ReportSuccess(Turn *turn)
{
    const Event *event = turn->event;
    Step *step = &turn->saga->steps[event->step];
    Command *command = CommandOf(turn->saga, event->step, event->undo);

    if (KeyWasReversed(command) && command->phase != PHASE_OPEN)
        return ReportReversedSuccess(turn, command);
    if (event->undo)
        return ReportUndoSuccess(turn, command);

    bool isNews = RememberSuccessOf(command, turn->decision->attempt);

    if (command->hasSucceeded && !(isNews && UndoHasBegun(&step->undo)))
        return DISPOSITION_DUPLICATE;
    RecordSuccess(turn);
    ApplySuccess(turn, event->step);
    return DISPOSITION_APPLIED;
}

/* The provider had refused that key, and an operator has retried under another. */
Disposition ReportSuccessUnderEarlierKey(Turn *turn)
{
    const Event *event = turn->event;
    Command *command = &turn->saga->steps[event->step].forward;
    int32_t key = event->key != KEY_UNNAMED ? event->key : command->key;
    bool wasReversed = event->key != KEY_UNNAMED ? event->key == command->reversedKey
                                                 : event->attempt > command->reversedAfterAttempt &&
                                                       event->attempt <= command->reversedLastAttempt;
    /* Only the latest reversal is remembered, so a key before it may have been reversed too. */
    bool mayBeReversed = event->key != KEY_UNNAMED ? event->key < command->reversedKey
                                                   : event->attempt <= command->reversedAfterAttempt;
    bool mayBeSecondEffect =
        command->attempt > command->attemptsBeforeKey || command->hasSucceeded || IsUncertain(command);

    if (wasReversed)
        return DISPOSITION_STALE;
    if (command->strayKey == key)
        return DISPOSITION_DUPLICATE;

    RecordSuccess(turn);
    command->strayKey = key;
    if (!command->hasSucceeded && !mayBeReversed)
        ApplySuccess(turn, event->step);
    if (!mayBeSecondEffect && !mayBeReversed)
        return DISPOSITION_APPLIED;
    OpenCase(turn, event->step, false, CASE_CONFLICT);
    return DISPOSITION_CONFLICT;
}

/* An undo's execution answered "absent". The event must be recorded. */
Disposition ReportNothingToUndo(Turn *turn)
{
    Step *step = &turn->saga->steps[turn->event->step];
    Command *undo = &step->undo;

    if (step->forward.phase != PHASE_SUCCEEDED || (undo->undoneOnce && CanFinish(undo, turn))) {
        CloseCommand(undo, PHASE_ABSENT, CAUSE_NONE);
        /* A pending effect may yet come about, so it is watched until it settles. */
        if (step->forward.pending) {
            step->forward.phase = PHASE_OPEN;
            step->forward.dueAt = turn->now;
        }
        return DISPOSITION_APPLIED;
    }
    if (undo->overtaken) {
        RepeatUnderNewKey(turn, undo);
        return DISPOSITION_APPLIED;
    }
    CloseCommand(undo, PHASE_FAILED, CAUSE_NOTHING_TO_UNDO);
    undo->keyIsSpent = true;
    OpenCase(turn, turn->event->step, true, CASE_CONFLICT);
    return DISPOSITION_CONFLICT;
}
