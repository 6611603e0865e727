/*
 * A saga whose database went back in time may have done more than it remembers. It catches up: each step is
 * in doubt until a lookup shows where it had got to, and until then it does not turn back.
 */
#include "transition.h"

#define LEAST_SKIPPED 1000
#define MOST_SKIPPED 10000000

void NoteRestored(Transition *transition)
{
    Saga *saga = transition->saga;

    if (StatusIsFinished(saga->status) || transition->event->isAfterRestore)
        return;
    saga->wasRestored = true;
    saga->isCatchingUp = !saga->turnedBack;
    for (int index = 0; index < transition->plan->stepCount; index++) {
        Step *step = &saga->steps[index];

        step->needsUndoCheck =
            transition->plan->steps[index].undo.hasLookup && !saga->pivotPassed && !saga->turnedBack;
        step->children.mayBeUndone = step->children.standingBy > 0 && !saga->turnedBack;
    }
}

/* No forgotten attempt may pass for a new one. */
void SkipLostAttempts(const Saga *saga, Command *command)
{
    if (command->attempt >= saga->attemptFloor)
        return;
    command->skippedAttempts += saga->attemptFloor - command->attempt;
    command->attempt = saga->attemptFloor;
}

/* Without a lookup, a step is sent again under the same key. */
void DoubtIfRestored(Transition *transition, int step, bool undo)
{
    const StepPlan *plan = &transition->plan->steps[step];
    Command *command = CommandOf(transition->saga, step, undo);

    if (plan->kind != STEP_QUEUE || (!undo && !transition->saga->isCatchingUp))
        return;
    if (!undo || plan->undo.hasLookup)
        MarkInDoubt(command);
    SkipLostAttempts(transition->saga, command);
}

/* It grows with the lost time, so that a second restore of the same dump gets past the first. */
static void RaiseAttemptFloor(const SagaPlan *plan, Saga *saga, Micros lost)
{
    Micros seconds = lost / 1000000;

    for (int index = 0; index < 2 * plan->stepCount; index++) {
        if (CommandOf(saga, index / 2, index % 2)->attempt > saga->attemptFloor)
            saga->attemptFloor = CommandOf(saga, index / 2, index % 2)->attempt;
    }
    saga->attemptFloor += LEAST_SKIPPED + (int32_t)(seconds < MOST_SKIPPED ? seconds : MOST_SKIPPED);
}

static void Postpone(Micros *instant, Micros by)
{
    if (*instant != 0 && *instant < NEVER - by)
        *instant += by;
}

static void ActivateCommand(Transition *transition, int step, bool undo, Micros lost)
{
    StepKind kind = transition->plan->steps[step].kind;
    Command *command = CommandOf(transition->saga, step, undo);

    if (command->phase == PHASE_AWAITING_AMENDMENT || (command->phase == PHASE_OPEN && kind == STEP_WAIT))
        Postpone(&command->dueAt, lost);
    if (kind == STEP_QUEUE && (KeyWasHandedOut(command) || command->keys.isSpent) && !IsFinished(command))
        SkipLostAttempts(transition->saga, command);
    if (command->phase != PHASE_OPEN || kind != STEP_QUEUE)
        return;
    Postpone(&command->firstClaimAt, lost);
    Postpone(&command->doubt.pendingSince, lost);
    if (command->lease.isHeld)
        MarkInDoubt(command);
    command->lease.isHeld = command->lease.isLookup = false;
    command->lease.claimedAt = 0;
    command->dueAt = transition->now;
    DoubtIfRestored(transition, step, undo);
}

/* Its attempts are over, so no report on them is taken for one on the real undo. */
void DropQuestion(Transition *transition, int step, bool undo)
{
    Command *command = CommandOf(transition->saga, step, undo);

    CloseCases(transition, step, undo, CASE_BIT(CASE_OUTCOME_UNKNOWN), false);
    Withdraw(command);
    if (undo)
        command->keys.attemptsBefore = command->attempt;
}

static void EndCatchUp(Transition *transition)
{
    transition->saga->isCatchingUp = false;
    for (int index = 0; index < transition->plan->stepCount; index++) {
        Step *step = &transition->saga->steps[index];

        if (step->forward.isOnlyAsked && !step->forward.doubt.isPending)
            DropQuestion(transition, index, false);
        step->wasNotSent = false;
        step->needsUndoCheck &= step->forward.hasSucceeded || step->forward.doubt.wasEver;
    }
}

/* The first queue step of which the saga has yet to hear, or NO_STEP. A broken one may have been mended. */
static int NextUnknownStep(const Transition *transition)
{
    for (int index = 0; index < transition->plan->stepCount; index++) {
        const Step *step = &transition->saga->steps[index];
        Phase phase = step->forward.phase;

        /* Children that are started catch up by themselves. */
        if (CallsOut(&transition->plan->steps[index]) && !step->wasNotSent && !step->children.areStarted &&
            (phase == PHASE_NONE || phase == PHASE_PREPARING || phase == PHASE_OPEN || phase == PHASE_BROKEN))
            return index;
    }
    return NO_STEP;
}

static bool NextStepHasLookup(const Transition *transition)
{
    int next = NextUnknownStep(transition);

    return next != NO_STEP && transition->plan->steps[next].forward.hasLookup;
}

Disposition HandleActivate(Transition *transition)
{
    Saga *saga = transition->saga;
    Micros lost =
        transition->event->lostSince < transition->now ? transition->now - transition->event->lostSince : 0;
    bool isStillAsleep = false;

    if (StatusIsFinished(saga->status))
        return DISPOSITION_STALE;
    Record(transition, "activated", NO_STEP, false);
    NoteRestored(transition);
    RaiseAttemptFloor(transition->plan, saga, lost);
    Postpone(&saga->deadline, lost);
    for (int index = 0; index < transition->plan->stepCount; index++) {
        const StepPlan *plan = &transition->plan->steps[index];
        Step *step = &saga->steps[index];

        if (!step->holdLost)
            Postpone(&step->holdExpiresAt, lost);
        if (plan->kind != STEP_SLEEP)
            Postpone(&step->timedFrom, lost);
        step->wasNotSent = false;
        step->children.mayHaveRun = step->children.areStarted && !transition->event->isAfterRestore;
        ActivateCommand(transition, index, false, lost);
        ActivateCommand(transition, index, true, lost);
        /* An amendment may have shortened one that is timed by a path, and one that was opened since may be
         * over. */
        isStillAsleep |= plan->kind == STEP_SLEEP && !plan->isTimedByPath &&
                         step->forward.phase == PHASE_OPEN && step->forward.dueAt > transition->now &&
                         step->forward.dueAt - plan->duration <= transition->event->lostSince;
    }
    /* Even then an operator may have ended the sleep, so a lookup is asked where there is one. */
    if (isStillAsleep && !NextStepHasLookup(transition))
        EndCatchUp(transition);
    return DISPOSITION_APPLIED;
}

void EndCatchUpIfDone(Transition *transition)
{
    if (NextUnknownStep(transition) == NO_STEP)
        EndCatchUp(transition);
}

/* The step had not succeeded. That ends the search, unless the saga could have gone on without it. */
static void NoteUnfinished(Transition *transition, int index, bool wasAsked)
{
    const StepPlan *plan = &transition->plan->steps[index];

    if (plan->isOptional || plan->stage != index ||
        transition->saga->steps[index].forward.keys.reversed != 0 || (wasAsked && plan->hasCondition))
        transition->saga->steps[index].wasNotSent = true;
    else
        EndCatchUp(transition);
}

/* The step was sent, so those before it had ended. A result that is lost with them needs a person. */
static void NoteReached(Transition *transition, int reached)
{
    if (transition->plan->steps[reached].undoAlways) /* its effect does not show that it was sent */
        return;
    if (!IsUpToPivot(transition->plan, reached) && !transition->saga->pivotPassed)
        PassPivot(transition);
    for (int index = 0; index < transition->plan->steps[reached].stage; index++) {
        const StepPlan *plan = &transition->plan->steps[index];
        Step *step = &transition->saga->steps[index];
        Phase phase = step->forward.phase;

        if (IsFinished(&step->forward) || (!IsTimer(plan) && phase != PHASE_AWAITING_AMENDMENT))
            continue;
        if (!IsTimer(plan) || plan->isResultRead || step->earlyOutcome == OUTCOME_REJECTED ||
            (phase != PHASE_OPEN && phase != PHASE_NONE))
            OpenCase(transition, index, false, CASE_CONFLICT);
        else if (phase == PHASE_NONE)
            step->earlyOutcome = OUTCOME_SUCCEEDED;
        else {
            CloseCommand(&step->forward, PHASE_SUCCEEDED, CAUSE_NONE);
            step->forward.hasSucceeded = true;
        }
    }
}

/* After a report on a forward command has been recorded. */
void LearnFromReport(Transition *transition, bool wasAsked)
{
    const Event *event = transition->event;
    const StepPlan *plan = &transition->plan->steps[event->step];
    Command *command = &transition->saga->steps[event->step].forward;
    bool isAbsent =
        event->outcome == OUTCOME_ABSENT && transition->decision->wasLookup && !IsUncertain(command);
    /* A webhook may be old. A rejection may have been followed by a second try, or been accepted. */
    bool isPending = event->outcome == OUTCOME_PENDING && transition->decision->attempt != 0;
    bool isRejected = command->phase == PHASE_REJECTED && plan->maxRejections == 0 &&
                      IsUpToPivot(transition->plan, event->step);
    bool wasSent = command->hasSucceeded || event->outcome == OUTCOME_PENDING ||
                   event->outcome == OUTCOME_REJECTED || event->outcome == OUTCOME_REVERSED;

    if (plan->kind != STEP_QUEUE)
        return;
    /* Reconciliation told of it before the saga had caught up with it. */
    if (command->hasSucceeded && !transition->saga->turnedBack)
        CloseCases(transition, event->step, false, CASE_BIT(CASE_UNEXPECTED_SUCCESS), false);
    if (wasAsked && wasSent)
        NoteReached(transition, event->step);
    if (isAbsent && wasAsked)
        DropQuestion(transition, event->step, false);
    else if (isAbsent && command->executions == 0)
        command->doubt.wasEver = false;
    /* The listing showed it, so the lookup has asked about something else, such as an intent made anew. */
    if (isAbsent && transition->saga->isCatchingUp && (command->cases & CASE_BIT(CASE_UNEXPECTED_SUCCESS)))
        OpenCase(transition, event->step, false, CASE_CONFLICT);
    else if (transition->saga->isCatchingUp && (isAbsent || isPending || isRejected))
        NoteUnfinished(transition, event->step, wasAsked);
}

/* A step that had its effect under a key of the lost time goes on with that key. Returns whether it does. */
bool AdoptLostKey(const Event *event, Command *command)
{
    if (event->undo || event->seenBefore || event->key <= command->keys.current + 1 ||
        command->phase == PHASE_SUCCEEDED ||
        (event->outcome != OUTCOME_SUCCEEDED && event->outcome != OUTCOME_REVERSED))
        return false;
    ChangeKey(command);
    command->keys.current = event->key - 1;
    return true;
}

/* Children that are started anew find out what they had done. Those of a step that is out of reach are left
 * to a person. */
static void NoteSent(Transition *transition, int index)
{
    const StepPlan *plan = &transition->plan->steps[index];
    bool isReachable = true;

    for (int earlier = 0; earlier < plan->stage; earlier++)
        isReachable &= !HasFailed(&transition->saga->steps[earlier].forward);
    if (plan->kind == STEP_SAGA && isReachable)
        DropQuestion(transition, index, false);
    else
        ApplySuccess(transition, index);
    if (plan->kind == STEP_SAGA && !isReachable && plan->hasUndo)
        OpenCase(transition, index, false, CASE_CONFLICT);
    NoteReached(transition, index);
}

/* A person answers in place of the lookup. */
Disposition ResolveQuestion(Transition *transition)
{
    const Event *event = transition->event;
    Command *command = CommandOf(transition->saga, event->step, event->undo);
    bool wasSent = event->resolution == RESOLUTION_SUCCEEDED;

    if (!wasSent && event->resolution != RESOLUTION_REJECTED)
        return Decline(transition, DISPOSITION_INVALID, NULL,
                       "Say whether it had taken effect before the restore: \"succeeded\" or \"rejected\".");
    RecordResolution(transition, event->step, command->cases & ~CASE_BIT(CASE_CONFLICT));
    if (event->undo)
        return EndUndoCheck(transition, wasSent ? OUTCOME_SUCCEEDED : OUTCOME_ABSENT);
    if (wasSent) {
        NoteSent(transition, event->step);
        return DISPOSITION_APPLIED;
    }
    DropQuestion(transition, event->step, false);
    if (transition->saga->isCatchingUp)
        NoteUnfinished(transition, event->step, true);
    return DISPOSITION_APPLIED;
}

/*
 * Held up by a wait or a failure, the saga cannot catch up step by step. It asks after the next queue step
 * without reaching it. If no lookup can tell and the saga wants to turn back, a person must.
 */
static void AskAhead(Transition *transition, bool isChecking)
{
    Saga *saga = transition->saga;
    int next = NextUnknownStep(transition);
    Action action;

    if (next == NO_STEP || NextOwnAction(transition->plan, saga, transition->now, &action))
        return;

    Command *command = &saga->steps[next].forward;
    bool hasLookup = transition->plan->steps[next].forward.hasLookup;
    bool mustKnow = saga->backCause != CAUSE_NONE;

    if (command->phase == PHASE_NONE && (mustKnow || hasLookup)) {
        command->phase = PHASE_PREPARING;
        command->isOnlyAsked = true;
    } else if (command->blocked && mustKnow && !command->lease.isHeld &&
               (command->isOnlyAsked || (!isChecking && !hasLookup))) {
        command->isOnlyAsked = true;
        OpenCase(transition, next, false, CASE_OUTCOME_UNKNOWN);
    }
}

/* To execute a step that a listing has shown could charge again. */
static void HoldBackContradicted(Transition *transition)
{
    const unsigned both = CASE_BIT(CASE_UNEXPECTED_SUCCESS) | CASE_BIT(CASE_CONFLICT);

    for (int index = 0; index < transition->plan->stepCount; index++) {
        Command *command = &transition->saga->steps[index].forward;

        if (command->phase == PHASE_OPEN && (command->cases & both) == both && !command->doubt.isPending &&
            !NextIsLookup(&transition->plan->steps[index].forward, command))
            command->blocked = true;
    }
}

/* After the saga has gone forward as far as it can. Returns whether it asks after an undo. */
bool AskAboutLostTime(Transition *transition, bool allStepsFinished)
{
    bool isChecking = CheckUndos(transition, allStepsFinished);

    HoldBackContradicted(transition);
    if (transition->saga->isCatchingUp)
        AskAhead(transition, isChecking);
    return isChecking;
}
