/* A database that goes back in time, while the participants do not. */
#include <string.h>

#include "family.h"

void TakeBackup(Family *family)
{
    for (int member = 0; member < family->cast->count; member++) {
        WorldCopy(&family->backup[member], &family->members[member]);
        family->backup[member].outside->messageCount = 0;
    }
    family->shared->era = ERA_LOST;
}

/* The effects of all but queue steps are in the database. */
static void RestoreLedger(World *world, const World *backup, int step)
{
    Ledger *ledger = &world->ledgers[step];
    const Ledger *earlier = &backup->ledgers[step];

    if (StepPlanOf(world, step)->kind != STEP_QUEUE) {
        bool wasSkipped = ledger->wasSkippedInLostTime;

        *ledger = *earlier;
        ledger->wasSkippedInLostTime = wasSkipped;
        return;
    }
    ledger->isReported &= earlier->isReported && ledger->standing == earlier->standing;
    for (int key = backup->saga.steps[step].forward.keys.current + 1; key < MAX_KEYS; key++)
        ledger->isUnforeseen |=
            ledger->entries[key][false] == ENTRY_DONE || ledger->entries[key][false] == ENTRY_PENDING;
    ledger->conflictWasSeen = earlier->conflictWasSeen;
    ledger->lossWasAccepted = earlier->lossWasAccepted;
}

static bool IsOnItsWay(const World *world, Message notice)
{
    for (int index = 0; index < world->outside->messageCount; index++) {
        if (memcmp(&world->messages[index], &notice, sizeof notice) == 0)
            return true;
    }
    return false;
}

/* Reconciliation tells again what was taken back, or came about under a key that is not the present one. */
static void ReconcileCommand(World *world, int step, bool undo)
{
    const Ledger *ledger = &world->ledgers[step];

    for (int key = 0; key < MAX_KEYS; key++) {
        Entry entry = ledger->entries[key][undo];
        Message notice = {.step = (uint8_t)step,
                          .undo = undo,
                          .key = (uint8_t)key,
                          .kind = MESSAGE_REPORT,
                          .outcome = entry == ENTRY_REVERSED ? OUTCOME_REVERSED : OUTCOME_SUCCEEDED};

        if ((entry == ENTRY_REVERSED || (entry == ENTRY_DONE && !undo && ledger->isUnforeseen)) &&
            !IsOnItsWay(world, notice))
            WorldSend(world, notice);
    }
}

void ReconcileWorld(World *world)
{
    for (int command = 0; command < 2 * world->model->plan.stepCount; command++)
        ReconcileCommand(world, command / 2, command % 2);
}

/* A restore takes longer than any call, so only the providers' notices are still on their way. */
static void RestoreWorld(World *world, const World *backup)
{
    Step *steps = world->saga.steps;
    int kept = 0;

    for (int index = 0; index < world->outside->messageCount; index++) {
        if (world->messages[index].attempt == 0 && IsStarted(backup))
            world->messages[kept++] = world->messages[index];
    }
    world->outside->messageCount = (uint16_t)kept;
    world->outside->cancelWasApplied = backup->outside->cancelWasApplied;
    world->saga = backup->saga;
    world->saga.steps = memcpy(steps, backup->saga.steps, world->model->stepRoom * sizeof(Step));

    for (int step = 0; step < world->model->plan.stepCount; step++) {
        RestoreLedger(world, backup, step);
        for (int undo = 0; undo <= 1 && StepPlanOf(world, step)->kind == STEP_QUEUE; undo++) {
            Command *command = CommandOf(&world->saga, step, undo);

            if (command->lease.isHeld)
                command->dueAt = PAST;
            EndExecutions(world, step, undo);
        }
    }
    if (IsStarted(world))
        ReconcileWorld(world);
}

void RestoreBackup(Family *family)
{
    for (int member = 0; member < family->cast->count; member++)
        RestoreWorld(&family->members[member], &family->backup[member]);
    family->shared->era = ERA_INACTIVE;
}

bool IsReconciled(const Family *family)
{
    for (const World *world = family->members; world < family->backup; world++) {
        if (world->outside->messageCount > 0)
            return false;
    }
    return true;
}

/* One saga at a time. The model's clock stands still, so it has no time to give back. */
void ActivateMember(Family *family, const Family *before)
{
    int member = family->shared->nextToActivate++;

    family->shared->era = member + 1 < family->cast->count ? ERA_ACTIVATING : ERA_ACTIVATED;
    if (IsStarted(&family->members[member]))
        Feed(&family->members[member], &before->members[member],
             (Event){.kind = EVENT_ACTIVATE, .lostSince = NOW});
}

/* The step, one of its branches or a step of one of its children. */
bool WasSent(const World *world, int first)
{
    for (int step = first; step <= first + StepPlanOf(world, first)->branches; step++) {
        const Ledger *ledger = &world->ledgers[step];

        if (ledger->wasClaimedInLostTime[false] || ledger->entries[0][false] != ENTRY_NONE)
            return true;
        FOR_EACH_CHILD(child, world, step)
        {
            for (int index = 0; index < child->model->plan.stepCount; index++) {
                if (WasSent(child, index))
                    return true;
            }
        }
    }
    return false;
}

/* A restored saga meets the conditions that it met before. */
bool WasSentBefore(const World *world, int step)
{
    return EraOf(world) > ERA_LOST && WasSent(world, step);
}
