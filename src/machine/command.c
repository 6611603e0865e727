/* One command's attempts: leases, doubt, delays and keys. */
#include "transition.h"

#define MAX_PENDING_POLL ((Micros)3600 * 1000000)

void OpenCommand(Transition *transition, int step, bool undo)
{
    const StepPlan *plan = &transition->plan->steps[step];
    Command *command = CommandOf(transition->saga, step, undo);
    bool isTimer = plan->kind == STEP_WAIT || plan->kind == STEP_SLEEP;

    command->phase = PHASE_OPEN;
    command->cause = CAUSE_NONE;
    command->issuedVersion = transition->saga->version;
    command->dueAt = transition->now + (isTimer ? plan->duration : 0);
}

/* Keeps doubt and pending only where the question is still open. */
void CloseCommand(Command *command, Phase phase, Cause cause)
{
    command->phase = (uint8_t)phase;
    command->cause = (uint8_t)cause;
    command->lease.isHeld = command->lease.isLookup = command->blocked = command->retrying = false;
    command->spent = command->polls = 0;
    command->dueAt = command->lease.claimedAt = command->firstClaimAt = 0;

    if (phase != PHASE_FAILED && phase != PHASE_GIVEN_UP) {
        command->doubt.isUnknown = command->doubt.isPending = false;
        command->doubt.pendingSince = 0;
    }
    if (phase == PHASE_SUCCEEDED)
        command->lease.executionEndsAt = 0;
}

/* Opens the command again, or anew, with a fresh set of attempts. A running lease stays. */
void RenewAttempts(Transition *transition, Command *command)
{
    command->phase = PHASE_OPEN;
    command->cause = CAUSE_NONE;
    command->spent = command->polls = 0;
    command->firstClaimAt = command->lease.isHeld ? transition->now : 0;
    if (command->doubt.isPending)
        command->doubt.pendingSince = transition->now;
    if (!command->lease.isHeld)
        command->dueAt = transition->now;
}

/* The command must be closed. */
void ChangeKey(Command *command)
{
    command->keys.current++;
    command->keys.attemptsBefore = command->attempt;
    command->keys.isSpent = command->hasSucceeded = false;
    command->doubt.isUnknown = command->doubt.isPending = false;
    command->doubt.pendingSince = 0;
    command->lateUndo.isOvertaken = command->lateUndo.mustExecute = false;
    command->lateUndo.firstFinishingAttempt = 0;
}

void MarkInDoubt(Command *command)
{
    command->doubt.isUnknown = command->doubt.wasEver = true;
}

/* The provider has it, so there is no more doubt that it arrived. */
void MarkPending(Transition *transition, Command *command)
{
    if (!command->doubt.isPending)
        command->doubt.pendingSince = transition->now;
    command->doubt.isPending = command->doubt.wasEver = true;
    command->doubt.isUnknown = false;
}

/* Doubles, and takes up to a quarter off, so that delays still grow and never pass the cap. */
static Micros Backoff(const Transition *transition, Micros delay, Micros cap, int doublings)
{
    while (doublings-- > 0 && delay < cap)
        delay *= 2;
    if (delay > cap)
        delay = cap;
    return delay - delay / 4 * (transition->event->jitter & 0xffff) / 0x10000;
}

Micros PollDelay(Transition *transition, int step, bool undo)
{
    const CommandPlan *plan = CommandPlanOf(transition->plan, step, undo);
    Command *command = CommandOf(transition->saga, step, undo);

    if (transition->event->hasRetryAfter)
        return transition->event->retryAfter;
    return Backoff(transition, plan->delay, command->doubt.isPending ? MAX_PENDING_POLL : plan->maxDelay,
                   command->polls++);
}

static Micros ExecutionDelay(const Transition *transition, const CommandPlan *plan, const Command *command)
{
    if (transition->event->hasRetryAfter)
        return transition->event->retryAfter;
    return Backoff(transition, plan->delay, plan->maxDelay, command->spent - 1);
}

/* Ends any lease. The command fails if it needs an execution and has none left. */
void ScheduleAfter(Transition *transition, int step, bool undo, Micros delay)
{
    const CommandPlan *plan = CommandPlanOf(transition->plan, step, undo);
    Command *command = CommandOf(transition->saga, step, undo);
    bool needsExecution = !NextIsLookup(plan, command) && (undo || !transition->saga->turnedBack);

    if (needsExecution && command->spent >= plan->attempts) {
        CloseCommand(command, PHASE_FAILED, CAUSE_FAILED);
        return;
    }
    command->lease.isHeld = command->lease.isLookup = false;
    command->lease.claimedAt = 0;
    command->retrying = true;
    command->dueAt = transition->now + delay;
}

static void RefundAttempt(Command *command)
{
    if (command->spent > 0)
        command->spent--;
}

static Micros CloseLookup(Transition *transition, int step, bool undo, Outcome outcome)
{
    Command *command = CommandOf(transition->saga, step, undo);

    if (outcome == OUTCOME_ABSENT) {
        /* Until the last execution's lease is over, its request may still arrive. */
        if (command->lease.claimedAt <= command->lease.executionEndsAt)
            return command->lease.executionEndsAt < transition->now
                       ? 0
                       : command->lease.executionEndsAt + 1 - transition->now;
        command->doubt.isUnknown = command->doubt.isPending = false;
        command->doubt.pendingSince = 0;
        command->polls = 0;
        return 0;
    }
    if (outcome == OUTCOME_UNKNOWN)
        MarkInDoubt(command);
    else if (outcome == OUTCOME_PENDING)
        MarkPending(transition, command);
    return PollDelay(transition, step, undo);
}

static Micros CloseExecution(Transition *transition, int step, bool undo, Outcome outcome)
{
    const CommandPlan *plan = CommandPlanOf(transition->plan, step, undo);
    Command *command = CommandOf(transition->saga, step, undo);

    if (outcome == OUTCOME_PENDING) {
        MarkPending(transition, command);
        if (!plan->hasLookup)
            RefundAttempt(command);
        return PollDelay(transition, step, undo);
    }

    /* Naming a time to come back says that the provider is at fault, not the command. */
    if (transition->event->hasRetryAfter)
        RefundAttempt(command);
    if (outcome == OUTCOME_RETRY)
        return ExecutionDelay(transition, plan, command);

    /* "absent" says nothing of a forward execution, so it counts as unknown. */
    MarkInDoubt(command);
    if (plan->hasLookup && !transition->event->hasRetryAfter)
        return 0;
    return ExecutionDelay(transition, plan, command);
}

/* Ends the running attempt with an outcome that does not settle the command. */
void CloseAttempt(Transition *transition, int step, bool undo, Outcome outcome)
{
    bool wasLookup = CommandOf(transition->saga, step, undo)->lease.isLookup;
    Micros delay = wasLookup ? CloseLookup(transition, step, undo, outcome)
                             : CloseExecution(transition, step, undo, outcome);

    ScheduleAfter(transition, step, undo, delay);
}

void MachineNoteClaim(const SagaPlan *plan, Saga *saga, int step, bool undo, Micros claimedAt,
                      Micros expiresAt)
{
    Command *command = CommandOf(saga, step, undo);

    command->lease.isHeld = true;
    command->lease.isLookup = NextIsLookup(CommandPlanOf(plan, step, undo), command);
    command->attempt++;
    command->lease.claimedAt = claimedAt;
    command->dueAt = expiresAt;
    if (command->firstClaimAt == 0)
        command->firstClaimAt = claimedAt;
    if (command->lease.isLookup)
        return;

    command->executions++;
    command->spent++;
    if (expiresAt > command->lease.executionEndsAt)
        command->lease.executionEndsAt = expiresAt;
    if (command->lateUndo.mustExecute) {
        command->lateUndo.mustExecute = false;
        command->lateUndo.firstFinishingAttempt = command->attempt;
    }
}
