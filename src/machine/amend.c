/* A new input for a saga in flight. Nothing that may have had an effect is changed by it. */
#include "transition.h"

#define SIGNS_OF_EFFECT (CASE_BIT(CASE_CONFLICT) | CASE_BIT(CASE_UNEXPECTED_SUCCESS))

bool MachineStepIsTouched(const SagaPlan *plan, const Saga *saga, int step)
{
    const StepPlan *kind = &plan->steps[step];
    const Step *state = &saga->steps[step];
    const Command *command = &state->forward;

    if (IsFinished(command) || command->hasSucceeded || command->lease.isHeld ||
        command->keys.reversed != 0 || (command->cases & SIGNS_OF_EFFECT) ||
        state->undo.phase != PHASE_NONE || state->undo.cases != 0)
        return true;
    if (kind->kind == STEP_SAGA)
        return HasLiveChildren(state) || state->children.succeeded > 0;
    if (kind->kind == STEP_WAIT)
        return command->issuedVersion != 0 || state->earlyOutcome != OUTCOME_NONE;
    if (command->phase == PHASE_AWAITING_AMENDMENT)
        return false;

    bool isOperatorsVerdict = command->phase == PHASE_FAILED && command->cause != CAUSE_FAILED;

    /* Even after "absent" a request may be on its way, and only its own key would stop a second effect. */
    return kind->undoAlways || isOperatorsVerdict ||
           (command->doubt.wasEver && command->phase != PHASE_REJECTED);
}

/* The step must be untouched. It is prepared again when the saga next reaches it. */
void IssueAnew(Command *command)
{
    Withdraw(command);
    if (KeyWasHandedOut(command) || command->keys.isSpent)
        ChangeKey(command);
    command->keys.payloadSince = command->keys.current;
    command->doubt.wasEver = false;
}

/* What stops any amendment or migration. */
Disposition JudgeRevision(Transition *transition)
{
    if (transition->event->revision->isSame)
        return DISPOSITION_DUPLICATE;
    if (StatusIsFinished(transition->saga->status))
        return Decline(transition, DISPOSITION_TOO_LATE, NULL, "The saga has finished.");
    if (transition->saga->halted)
        return Decline(transition, DISPOSITION_REFUSED, NULL,
                       "The sweep could not process the saga. Resolve that case first.");
    if (transition->saga->isCatchingUp ||
        (transition->event->isInactive && !transition->event->isAfterRestore))
        return Decline(transition, DISPOSITION_REFUSED, NULL,
                       "The database was restored, and the saga has yet to find out how far it had gone.");
    return DISPOSITION_APPLIED;
}

/* The clock binds whether or not a sweep has run. */
static bool IsTurningBack(const Transition *transition)
{
    const SagaPlan *plan = transition->plan;
    const Saga *saga = transition->saga;

    if (saga->pivotPassed)
        return false;
    for (int step = 0; step < plan->stepCount; step++) {
        if (HoldMayExpire(plan, saga, step) && saga->steps[step].holdExpiresAt <= transition->now &&
            plan->steps[step].onLost == ON_LOST_COMPENSATE)
            return true;
    }
    return saga->backCause != CAUSE_NONE || saga->deadline <= transition->now;
}

static bool TimerIsRunning(const Transition *transition, int step)
{
    const Step *state = &transition->saga->steps[step];

    if (transition->plan->steps[step].kind == STEP_HOLD)
        return state->holdExpiresAt > transition->now && !state->holdLost;
    return state->forward.phase == PHASE_OPEN;
}

/* Returns why it is too late for this change, or NULL. */
static const char *Objection(const Transition *transition, int step, const StepChange *change)
{
    const SagaPlan *plan = transition->plan;
    const StepPlan *kind = &plan->steps[step];
    const Command *command = &transition->saga->steps[step].forward;
    bool isTouched = MachineStepIsTouched(plan, transition->saga, step);
    bool isInSkippedStage =
        kind->stage != step && transition->saga->steps[kind->stage].forward.phase == PHASE_SKIPPED;

    if (change->condition && !isInSkippedStage &&
        (command->issuedVersion != 0 || command->phase == PHASE_SKIPPED || kind->undoAlways))
        return "was already run or skipped by its \"when\", whose answer would change.";
    if (!isTouched || command->phase == PHASE_SKIPPED)
        return NULL;
    /* The children judge the rest. */
    if (kind->kind == STEP_SAGA)
        return change->target
                   ? "has started its children, and their number would change. Cancel a child instead."
                   : NULL;
    if (kind->kind == STEP_HOLD)
        return change->payload && plan->pivot != NO_STEP &&
                       MachineStepIsTouched(plan, transition->saga, plan->pivot)
                   ? "cannot change its lines, as the pivot may have had its effect."
                   : NULL;
    if (change->until != 0 && command->issuedVersion != 0 && !TimerIsRunning(transition, step))
        return "has ended, so its length cannot change.";
    if (!change->payload)
        return NULL;
    if (kind->kind == STEP_WAIT)
        return "is open or answered, and its \"args\" would change.";
    return kind->hasArgs
               ? "may have had its effect, and its payload would change."
               : "may have had its effect, and reads the whole input. Give it \"args\" to say what it needs.";
}

static Disposition JudgeAmendment(Transition *transition)
{
    const SagaPlan *plan = transition->plan;
    const StepChange *changes = transition->event->revision->steps;
    Disposition disposition = JudgeRevision(transition);

    if (disposition != DISPOSITION_APPLIED)
        return disposition;
    if (transition->saga->parent.exists && !transition->event->revision->isFromParent)
        return Decline(transition, DISPOSITION_REFUSED, NULL, "A child is amended through its parent.");
    if (IsTurningBack(transition))
        return Decline(transition, DISPOSITION_TOO_LATE, NULL, "The saga is turning back.");
    for (int step = 0; step < plan->stepCount; step++) {
        const char *objection = Objection(transition, step, &changes[step]);

        if (objection != NULL)
            return Decline(transition, DISPOSITION_TOO_LATE, &plan->steps[step], objection);
    }
    for (int step = 0; step < plan->stepCount; step++) {
        if (changes[step].isShort)
            return Decline(transition, DISPOSITION_REFUSED, &plan->steps[step],
                           "lacks the stock for its new lines.");
    }
    return DISPOSITION_APPLIED;
}

static void AmendStep(Transition *transition, int index, const StepChange *change)
{
    const StepPlan *plan = &transition->plan->steps[index];
    Step *step = &transition->saga->steps[index];
    Command *command = &step->forward;
    bool mayBeMended = command->phase == PHASE_BROKEN && (change->condition || change->until != 0);

    step->mayBeSkipped = false;
    if (change->until != 0 && TimerIsRunning(transition, index)) {
        step->timedFrom = MachineTimerStart(transition->plan, transition->saga, index, transition->now);
        *(plan->kind == STEP_HOLD ? &step->holdExpiresAt : &command->dueAt) = change->until;
    }
    if ((change->payload || mayBeMended) && command->phase != PHASE_NONE &&
        !MachineStepIsTouched(transition->plan, transition->saga, index)) {
        CloseCases(transition, index, false, command->cases, false);
        IssueAnew(command);
    }
}

Disposition HandleAmend(Transition *transition)
{
    const Revision *revision = transition->event->revision;
    Disposition disposition = JudgeAmendment(transition);

    if (disposition != DISPOSITION_APPLIED)
        return disposition;
    Record(transition, "amended", NO_STEP, false);
    transition->saga->isRevised = true;
    if (revision->deadline != 0)
        transition->saga->deadline = revision->deadline;
    for (int step = 0; step < transition->plan->stepCount; step++)
        AmendStep(transition, step, &revision->steps[step]);
    return DISPOSITION_APPLIED;
}
