/* One command's attempts: leases, doubt, delays and keys. */
#include "turn.h"

#define MAX_PENDING_POLL ((Micros)3600 * 1000000)

void OpenCommand(Turn *turn, int step, bool undo)
{
    const StepPlan *plan = &turn->plan->steps[step];
    Command *command = CommandOf(turn->saga, step, undo);
    bool isTimer = plan->kind == STEP_WAIT || plan->kind == STEP_SLEEP;

    command->phase = PHASE_OPEN;
    command->cause = CAUSE_NONE;
    command->issuedVersion = turn->saga->version;
    command->dueAt = turn->now + (isTimer ? plan->duration : 0);
}

/* Keeps doubt and pending only where the question is still open. */
void CloseCommand(Command *command, Phase phase, Cause cause)
{
    command->phase = (uint8_t)phase;
    command->cause = (uint8_t)cause;
    command->leased = command->leaseIsLookup = command->blocked = command->retrying = false;
    command->spent = command->polls = 0;
    command->dueAt = command->claimedAt = command->firstClaimAt = 0;

    if (phase != PHASE_FAILED && phase != PHASE_GIVEN_UP) {
        command->inDoubt = command->pending = false;
        command->pendingSince = 0;
    }
    if (phase == PHASE_SUCCEEDED)
        command->executionEndsAt = 0;
}

/* Opens the command again, or anew, with a fresh set of attempts. A running lease stays. */
void RenewAttempts(Turn *turn, Command *command)
{
    command->phase = PHASE_OPEN;
    command->cause = CAUSE_NONE;
    command->spent = command->polls = 0;
    command->firstClaimAt = command->leased ? turn->now : 0;
    if (command->pending)
        command->pendingSince = turn->now;
    if (!command->leased)
        command->dueAt = turn->now;
}

/* The command must be closed. */
void ChangeKey(Command *command)
{
    command->key++;
    command->attemptsBeforeKey = command->attempt;
    command->keyIsSpent = command->hasSucceeded = false;
    command->inDoubt = command->pending = false;
    command->pendingSince = 0;
    command->overtaken = command->mustExecute = false;
    command->firstFinishingAttempt = 0;
}

void MarkInDoubt(Command *command)
{
    command->inDoubt = command->wasUncertain = true;
}

/* The provider has it, so there is no more doubt that it arrived. */
void MarkPending(Turn *turn, Command *command)
{
    if (!command->pending)
        command->pendingSince = turn->now;
    command->pending = command->wasUncertain = true;
    command->inDoubt = false;
}

/* Doubles, and takes up to a quarter off, so that delays still grow and never pass the cap. */
static Micros Backoff(const Turn *turn, Micros delay, Micros cap, int doublings)
{
    while (doublings-- > 0 && delay < cap)
        delay *= 2;
    if (delay > cap)
        delay = cap;
    return delay - delay / 4 * (turn->event->jitter & 0xffff) / 0x10000;
}

Micros PollDelay(Turn *turn, int step, bool undo)
{
    const CommandPlan *plan = CommandPlanOf(turn->plan, step, undo);
    Command *command = CommandOf(turn->saga, step, undo);

    if (turn->event->hasRetryAfter)
        return turn->event->retryAfter;
    return Backoff(turn, plan->delay, command->pending ? MAX_PENDING_POLL : plan->maxDelay, command->polls++);
}

static Micros ExecutionDelay(const Turn *turn, const CommandPlan *plan, const Command *command)
{
    if (turn->event->hasRetryAfter)
        return turn->event->retryAfter;
    return Backoff(turn, plan->delay, plan->maxDelay, command->spent - 1);
}

/* Ends any lease. The command fails if it needs an execution and has none left. */
void ScheduleAfter(Turn *turn, int step, bool undo, Micros delay)
{
    const CommandPlan *plan = CommandPlanOf(turn->plan, step, undo);
    Command *command = CommandOf(turn->saga, step, undo);
    bool needsExecution = !NextIsLookup(plan, command) && (undo || !turn->saga->turnedBack);

    if (needsExecution && command->spent >= plan->attempts) {
        CloseCommand(command, PHASE_FAILED, CAUSE_FAILED);
        return;
    }
    command->leased = command->leaseIsLookup = false;
    command->claimedAt = 0;
    command->retrying = true;
    command->dueAt = turn->now + delay;
}

static void RefundAttempt(Command *command)
{
    if (command->spent > 0)
        command->spent--;
}

static Micros CloseLookup(Turn *turn, int step, bool undo, Outcome outcome)
{
    Command *command = CommandOf(turn->saga, step, undo);

    if (outcome == OUTCOME_ABSENT) {
        /* Until the last execution's lease is over, its request may still arrive. */
        if (command->claimedAt <= command->executionEndsAt)
            return command->executionEndsAt < turn->now ? 0 : command->executionEndsAt + 1 - turn->now;
        command->inDoubt = command->pending = false;
        command->pendingSince = 0;
        command->polls = 0;
        return 0;
    }
    if (outcome == OUTCOME_UNKNOWN)
        MarkInDoubt(command);
    else if (outcome == OUTCOME_PENDING)
        MarkPending(turn, command);
    return PollDelay(turn, step, undo);
}

static Micros CloseExecution(Turn *turn, int step, bool undo, Outcome outcome)
{
    const CommandPlan *plan = CommandPlanOf(turn->plan, step, undo);
    Command *command = CommandOf(turn->saga, step, undo);

    if (outcome == OUTCOME_PENDING) {
        MarkPending(turn, command);
        if (!plan->hasLookup)
            RefundAttempt(command);
        return PollDelay(turn, step, undo);
    }

    /* Naming a time to come back says that the provider is at fault, not the command. */
    if (turn->event->hasRetryAfter)
        RefundAttempt(command);
    if (outcome == OUTCOME_RETRY)
        return ExecutionDelay(turn, plan, command);

    /* "absent" says nothing of a forward execution, so it counts as unknown. */
    MarkInDoubt(command);
    if (plan->hasLookup && !turn->event->hasRetryAfter)
        return 0;
    return ExecutionDelay(turn, plan, command);
}

/* Ends the running attempt with an outcome that does not settle the command. */
void CloseAttempt(Turn *turn, int step, bool undo, Outcome outcome)
{
    bool wasLookup = CommandOf(turn->saga, step, undo)->leaseIsLookup;
    Micros delay =
        wasLookup ? CloseLookup(turn, step, undo, outcome) : CloseExecution(turn, step, undo, outcome);

    ScheduleAfter(turn, step, undo, delay);
}

void MachineNoteClaim(const SagaPlan *plan, Saga *saga, int step, bool undo, Micros claimedAt,
                      Micros expiresAt)
{
    Command *command = CommandOf(saga, step, undo);

    command->leased = true;
    command->leaseIsLookup = NextIsLookup(CommandPlanOf(plan, step, undo), command);
    command->attempt++;
    command->claimedAt = claimedAt;
    command->dueAt = expiresAt;
    if (command->firstClaimAt == 0)
        command->firstClaimAt = claimedAt;
    if (command->leaseIsLookup)
        return;

    command->executions++;
    command->spent++;
    if (expiresAt > command->executionEndsAt)
        command->executionEndsAt = expiresAt;
    if (command->mustExecute) {
        command->mustExecute = false;
        command->firstFinishingAttempt = command->attempt;
    }
}
