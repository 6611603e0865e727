/* One command's attempts: leases, doubt, delays and keys. */
#include "transition.h"

#define MAX_PENDING_POLL ((Micros)3600 * 1000000)

Micros MachineTimerStart(const SagaPlan *plan, const Saga *saga, int step, Micros now)
{
    const Step *state = &saga->steps[step];

    if (state->timedFrom != 0)
        return state->timedFrom;
    if (state->holdExpiresAt != 0)
        return state->holdExpiresAt - plan->steps[step].duration;
    return state->forward.phase == PHASE_OPEN ? state->forward.dueAt - plan->steps[step].duration : now;
}

static Micros StartTimer(Transition *transition, int step)
{
    const StepPlan *plan = &transition->plan->steps[step];
    Step *state = &transition->saga->steps[step];
    Micros start = state->timedFrom != 0 ? state->timedFrom : transition->now;

    state->timedFrom = plan->isTimedByPath ? start : 0;
    return plan->isTimedByPath ? transition->event->until : start + plan->duration;
}

void OpenCommand(Transition *transition, int step, bool undo)
{
    Command *command = CommandOf(transition->saga, step, undo);

    command->phase = PHASE_OPEN;
    command->cause = CAUSE_NONE;
    command->isPassedOver = command->lacksPayload = false;
    command->issuedVersion = transition->saga->version;
    command->dueAt = IsTimer(&transition->plan->steps[step]) ? StartTimer(transition, step) : transition->now;
    if (transition->saga->wasRestored)
        DoubtIfRestored(transition, step, undo);
}

void ClearDoubt(Command *command)
{
    command->doubt.isUnknown = command->doubt.isPending = false;
    command->doubt.pendingSince = 0;
}

/* Keeps doubt and pending only where the question is still open. */
void CloseCommand(Command *command, Phase phase, Cause cause)
{
    command->phase = (uint8_t)phase;
    command->cause = (uint8_t)cause;
    command->lease.isHeld = command->lease.isLookup = command->blocked = command->retrying = false;
    command->isPassedOver = command->isOnlyAsked = command->lacksPayload = false;
    command->spent = command->polls = 0;
    command->dueAt = command->lease.claimedAt = command->firstClaimAt = 0;

    if (phase != PHASE_FAILED && phase != PHASE_GIVEN_UP)
        ClearDoubt(command);
    if (phase == PHASE_SUCCEEDED)
        command->lease.executionEndsAt = 0;
}

/* Opens the command again, or anew, with a fresh set of attempts. A running lease stays. */
void RenewAttempts(Transition *transition, Command *command)
{
    command->phase = PHASE_OPEN;
    command->cause = CAUSE_NONE;
    command->isPassedOver = false;
    command->spent = command->polls = 0;
    command->firstClaimAt = command->lease.isHeld ? transition->now : 0;
    if (command->doubt.isPending)
        command->doubt.pendingSince = transition->now;
    if (command->lease.isHeld)
        return;
    command->dueAt = transition->now;
    SkipLostAttempts(transition->saga, command);
}

/* The command must be closed. */
void ChangeKey(Command *command)
{
    command->keys.current++;
    command->keys.attemptsBefore = command->attempt;
    command->keys.standing = 0;
    command->keys.isSpent = command->hasSucceeded = false;
    ClearDoubt(command);
    command->lateUndo.isOvertaken = command->lateUndo.mustExecute = false;
    command->lateUndo.firstFinishingAttempt = 0;
}

/* Takes back a command that has had no effect under its key. Reports on earlier keys still find it. */
void Withdraw(Command *command)
{
    CloseCommand(command, PHASE_NONE, CAUSE_NONE);
    if (command->executions == 0 && command->keys.current == 0)
        command->issuedVersion = command->doubt.wasEver = false;
}

int32_t MachinePayloadKey(const Saga *saga, int step, bool undo)
{
    const Command *forward = &saga->steps[step].forward;
    bool isUnused = !KeyWasHandedOut(forward) && !forward->hasSucceeded && !IsUncertain(forward);

    if (undo && forward->keys.standing != 0)
        return forward->keys.standing - 1;
    return forward->keys.current - (undo && isUnused && forward->keys.current > 0);
}

bool MachineStoresPayload(const SagaPlan *plan, const Saga *saga, int step)
{
    return plan->steps[step].hasArgs || (saga->isRevised && IsCall(&plan->steps[step]));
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
        ClearDoubt(command);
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

/* A result from before the step was issued anew is another delivery's, such as the first card's. */
int64_t MachineResultVersion(const Saga *saga, int step, bool undo)
{
    const Step *state = &saga->steps[step];
    bool isEarlier = state->forward.keys.current > 0 && state->resultVersion < state->forward.issuedVersion;

    return isEarlier && !undo ? 0 : state->resultVersion;
}

void MachineNoteClaim(const SagaPlan *plan, Saga *saga, int step, bool undo, Micros claimedAt,
                      Micros expiresAt)
{
    Command *command = CommandOf(saga, step, undo);

    saga->steps[step].resultVersion = MachineResultVersion(saga, step, undo);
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

/* The deadline binds a lease as it bound the claim. That the pivot is leased does not lift it. */
Disposition HandleExtend(Transition *transition)
{
    const Event *event = transition->event;
    Command *command = CommandOf(transition->saga, event->step, event->undo);
    Micros end = event->until;

    if (!command->lease.isHeld || event->attempt != command->attempt || command->dueAt <= transition->now)
        return DISPOSITION_STALE;

    command->lease.isHeld = false;
    if (!event->undo && !command->lease.isLookup && DeadlineBindsCalls(transition->plan, transition->saga) &&
        end > transition->saga->deadline)
        end = transition->saga->deadline;
    command->lease.isHeld = true;

    if (end > command->dueAt)
        command->dueAt = end;
    if (!command->lease.isLookup && command->dueAt > command->lease.executionEndsAt)
        command->lease.executionEndsAt = command->dueAt;
    transition->decision->leaseEnd = command->dueAt;
    return DISPOSITION_APPLIED;
}
