/* Successes, which are never dropped, and what a late one does to its undo. */
#include "transition.h"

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

static void RepeatUnderNewKey(Transition *transition, Command *undo)
{
    CloseCommand(undo, PHASE_ABSENT, CAUSE_NONE);
    ChangeKey(undo);
    RenewAttempts(transition, undo);
}

/* The effect may have come about after its undo ran, so nothing that undo has said so far counts. */
static void OvertakeUndo(Transition *transition, Command *undo)
{
    if (undo->phase == PHASE_ABSENT) {
        RepeatUnderNewKey(transition, undo);
        return;
    }
    /* An operator vouched for it, and its key would only replay an undo that was taken back. */
    if (undo->phase == PHASE_SUCCEEDED && KeyWasReversed(undo)) {
        CloseCommand(undo, PHASE_REVERSED, CAUSE_REVERSED);
        OpenCase(transition, transition->event->step, true, CASE_CONFLICT);
        return;
    }
    if (undo->phase == PHASE_SUCCEEDED) {
        undo->lateUndo.undoneOnce |= undo->hasSucceeded;
        undo->hasSucceeded = false;
        RenewAttempts(transition, undo);
    } else if (undo->attempt == undo->keys.attemptsBefore && !IsUncertain(undo)) {
        return;
    }
    /* One that an operator accepted stays closed, as they may have made amends. The case shows the rest. */
    undo->lateUndo.isOvertaken = undo->lateUndo.mustExecute = true;
}

/* The event must be recorded. */
void ApplySuccess(Transition *transition, int index)
{
    Step *step = &transition->saga->steps[index];
    Phase phase = step->forward.phase;
    bool wasGivenUp = phase == PHASE_REJECTED || step->forward.isPassedOver ||
                      (transition->saga->turnedBack && phase != PHASE_OPEN &&
                       (phase != PHASE_REVERSED || index == transition->plan->pivot));

    if (transition->event->hasResult && !(step->forward.hasSucceeded && step->resultVersion != 0))
        step->resultVersion = transition->saga->version;
    CloseCommand(&step->forward, PHASE_SUCCEEDED, CAUSE_NONE);
    step->forward.hasSucceeded = true;

    if (wasGivenUp || UndoHasBegun(&step->undo))
        OpenCase(transition, index, false, CASE_LATE_EFFECT);
    if (UndoHasBegun(&step->undo))
        OvertakeUndo(transition, &step->undo);
}

static void RecordSuccess(Transition *transition)
{
    Record(transition, OutcomeNames[OUTCOME_SUCCEEDED], transition->event->step, transition->event->undo);
}

static bool CanFinish(const Command *undo, const Transition *transition)
{
    return !undo->lateUndo.isOvertaken ||
           (!undo->lateUndo.mustExecute &&
            transition->decision->attempt >= undo->lateUndo.firstFinishingAttempt);
}

/* It undid something, but perhaps before the effect that overtook it. */
static Disposition ReportUndoTooEarly(Transition *transition, Command *undo)
{
    bool endsLease = undo->lease.isHeld && transition->decision->attempt == undo->attempt;

    if (undo->lateUndo.undoneOnce && !endsLease)
        return DISPOSITION_STALE;
    RecordSuccess(transition);
    undo->lateUndo.undoneOnce = true;
    if (endsLease) {
        CloseCommand(undo, PHASE_SUCCEEDED, CAUSE_NONE);
        RenewAttempts(transition, undo);
    }
    return DISPOSITION_APPLIED;
}

static Disposition ReportUndoSuccess(Transition *transition, Command *undo)
{
    if (undo->hasSucceeded)
        return DISPOSITION_DUPLICATE;
    if (!CanFinish(undo, transition))
        return ReportUndoTooEarly(transition, undo);

    RecordSuccess(transition);
    /* An earlier attempt did the work, which explains why a later one found none. */
    if (undo->cause == CAUSE_NOTHING_TO_UNDO && undo->keys.current == 0)
        CloseCases(transition, transition->event->step, true, CASE_BIT(CASE_CONFLICT), false);
    CloseCommand(undo, PHASE_SUCCEEDED, CAUSE_NONE);
    undo->hasSucceeded = true;
    return DISPOSITION_APPLIED;
}

/* It arrived behind its own reversal: worth keeping, but it moves nothing. */
static Disposition ReportReversedSuccess(Transition *transition, Command *command)
{
    if (command->hasSucceeded)
        return DISPOSITION_DUPLICATE;
    RecordSuccess(transition);
    command->hasSucceeded = true;
    if (transition->event->hasResult && !transition->event->undo)
        transition->saga->steps[transition->event->step].resultVersion = transition->saga->version;
    return DISPOSITION_APPLIED;
}

Disposition ReportSuccess(Transition *transition)
{
    const Event *event = transition->event;
    Step *step = &transition->saga->steps[event->step];
    Command *command = CommandOf(transition->saga, event->step, event->undo);

    if (KeyWasReversed(command) && command->phase != PHASE_OPEN)
        return ReportReversedSuccess(transition, command);
    if (event->undo)
        return ReportUndoSuccess(transition, command);

    bool isNews = RememberSuccessOf(command, transition->decision->attempt);

    if (command->hasSucceeded && !(isNews && UndoHasBegun(&step->undo)))
        return DISPOSITION_DUPLICATE;
    RecordSuccess(transition);
    ApplySuccess(transition, event->step);
    return DISPOSITION_APPLIED;
}

/* An undo's execution answered "absent". The event must be recorded. */
Disposition ReportNothingToUndo(Transition *transition)
{
    Step *step = &transition->saga->steps[transition->event->step];
    Command *undo = &step->undo;

    if (step->forward.phase != PHASE_SUCCEEDED ||
        (undo->lateUndo.undoneOnce && CanFinish(undo, transition))) {
        CloseCommand(undo, PHASE_ABSENT, CAUSE_NONE);
        /* A pending effect may yet come about, so it is watched until it settles. */
        if (step->forward.doubt.isPending) {
            step->forward.phase = PHASE_OPEN;
            step->forward.dueAt = transition->now;
        }
        return DISPOSITION_APPLIED;
    }
    if (undo->lateUndo.isOvertaken) {
        RepeatUnderNewKey(transition, undo);
        return DISPOSITION_APPLIED;
    }
    CloseCommand(undo, PHASE_FAILED, CAUSE_NOTHING_TO_UNDO);
    undo->keys.isSpent = true;
    OpenCase(transition, transition->event->step, true, CASE_CONFLICT);
    return DISPOSITION_CONFLICT;
}
