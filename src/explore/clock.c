/* Time in the model: an instant is ahead or past, and the sweep may come any time after. */
#include "family.h"

static void ExpireHold(World *world, int step)
{
    world->ledgers[step].stock = STOCK_EXPIRED;
    if (StepPlanOf(world, step)->onLost == ON_LOST_COMPENSATE)
        PassLimits(world, world->saga.steps[step].holdExpiresAt, PAST);
    world->saga.steps[step].holdExpiresAt = PAST;
}

static void PassDeadline(World *world)
{
    PassLimits(world, world->saga.deadline, DEADLINE_PASSED);
    world->saga.deadline = DEADLINE_PASSED;
}

/* The holds and the deadline began earlier, so a longer stretch of time outlasts them. */
static void Outlast(World *world, Micros duration)
{
    const SagaPlan *original = world->model->original;
    Saga *saga = &world->saga;

    if (saga->turnedBack || saga->pivotPassed || saga->deadline != DEADLINE_AHEAD)
        return;
    for (int step = 0; step < original->stepCount; step++) {
        Micros ttl = original->steps[step].duration;

        if (world->ledgers[step].stock == STOCK_HELD && !original->steps[step].isTimedByPath &&
            ttl <= duration && ttl < original->deadline)
            ExpireHold(world, step);
    }
    if (original->deadline != 0 && original->deadline <= duration)
        PassDeadline(world);
}

void EndExecutions(World *world, int step, bool undo)
{
    Command *command = CommandOf(&world->saga, step, undo);
    int kept = 0;

    command->lease.executionEndsAt = PAST;
    if (command->lease.isHeld)
        command->lease.claimedAt = PAST;

    for (int index = 0; index < world->outside->messageCount; index++) {
        Message message = world->messages[index];

        if (IsAbout(&message, step, undo) && message.kind == MESSAGE_EXECUTE) {
            /* To be refused as expired is as good as to be lost. */
            if (world->outside->participant == PARTICIPANT_WELL_BEHAVED)
                continue;
            message.isExpired = true;
        }
        world->messages[kept++] = message;
    }
    world->outside->messageCount = (uint16_t)kept;
}

/* A restore gives the lost time back to all but a sleep. */
static void EndRememberedSleep(World *world, int step)
{
    Command *sleep = &world->family->backup[world->role->member].saga.steps[step].forward;

    if (sleep->phase == PHASE_OPEN)
        sleep->dueAt = PAST;
}

void PassTime(World *world, Lapse lapse, int step, bool undo)
{
    const StepPlan *original = &world->model->original->steps[step];
    Command *command = CommandOf(&world->saga, step, undo);

    switch (lapse) {
    case LAPSE_LEASE:
        command->dueAt = PAST;
        if (!command->lease.isLookup)
            EndExecutions(world, step, undo);
        break;
    case LAPSE_EXECUTION:
        EndExecutions(world, step, undo);
        break;
    case LAPSE_DEADLINE:
        PassDeadline(world);
        break;
    case LAPSE_HOLD:
        ExpireHold(world, step);
        break;
    case LAPSE_REVIEW:
        command->firstClaimAt = PAST;
        Outlast(world, original->reviewAfter);
        break;
    case LAPSE_PENDING:
        command->doubt.pendingSince = PAST;
        Outlast(world, original->pendingFor);
        break;
    case LAPSE_DELAY:
        command->dueAt = PAST;
        if (original->kind == STEP_SLEEP && EraOf(world) == ERA_LOST)
            EndRememberedSleep(world, step);
        if (original->kind != STEP_FUNCTION)
            Outlast(world, original->duration);
        break;
    case LAPSE_AMENDMENT:
        command->dueAt = PAST;
        Outlast(world, original->rejectWait);
        break;
    }
}

static bool ExecutionMayArrive(const World *world, int step, bool undo)
{
    for (int index = 0; index < world->outside->messageCount; index++) {
        const Message *message = &world->messages[index];

        if (IsAbout(message, step, undo) && message->kind == MESSAGE_EXECUTE && !message->isExpired)
            return true;
    }
    return false;
}

/* Forgets the instants that can make no difference any more. */
void NormalizeTime(World *world, int step, bool undo)
{
    Command *command = CommandOf(&world->saga, step, undo);
    bool isExecuting = command->lease.isHeld && !command->lease.isLookup;

    /* Nobody has to claim at once, so a delay adds no behaviour. */
    if (StepPlanOf(world, step)->kind == STEP_QUEUE && command->phase == PHASE_OPEN && !command->lease.isHeld)
        command->dueAt = NOW;
    if (command->lease.executionEndsAt > NOW && !isExecuting && !ExecutionMayArrive(world, step, undo))
        EndExecutions(world, step, undo);
    if (command->lease.executionEndsAt == PAST && command->lease.claimedAt != PAST)
        command->lease.executionEndsAt = 0;
}
