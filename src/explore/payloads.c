/* Which payload each delivery carries, and the promises about that. */
#include <string.h>

#include "family.h"

/* A restore takes amendments with it. */
static bool InputMayBeLost(const World *world)
{
    return EraOf(world) > ERA_LOST;
}

int PayloadOf(const World *world, int step, bool undo)
{
    return world->ledgers[step].payloads[MachinePayloadKey(&world->saga, step, undo) % MAX_KEYS];
}

/* Later keys have it too, until another is stored. */
void StorePayload(World *world, int step)
{
    Ledger *ledger = &world->ledgers[step];
    int key = world->saga.steps[step].forward.keys.current % MAX_KEYS;

    if (!MachineStoresPayload(&world->model->plan, &world->saga, step))
        return;
    Promise(world,
            InputMayBeLost(world) || !(ledger->sentKeys & (1U << key)) ||
                ledger->payloads[key] == ledger->askedPayload,
            "A key that was handed out got another payload.");
    memset(ledger->payloads + key, ledger->askedPayload, MAX_KEYS - key);
}

static bool PayloadWasSent(const Ledger *ledger, int payload)
{
    for (int key = 0; key < MAX_KEYS; key++) {
        if ((ledger->sentKeys & (1U << key)) && ledger->payloads[key] == payload)
            return true;
    }
    return false;
}

void CheckPayloadSent(World *world, int step, bool undo)
{
    const Ledger *ledger = &world->ledgers[step];
    int payload = PayloadOf(world, step, undo);

    if (!IsCallKind(StepPlanOf(world, step)) || InputMayBeLost(world))
        return;
    if (!undo)
        Promise(world, payload == ledger->askedPayload,
                "A step was sent with a payload that the input no longer asks for.");
    else if (ledger->standing > 0 && ledger->isReported)
        Promise(world, payload == ledger->effectPayload,
                "An undo lacks the payload of the delivery that it undoes.");
    else
        Promise(world, ledger->sentKeys == 0 || PayloadWasSent(ledger, payload),
                "An undo has a payload that was never sent.");
}

void CheckPayloadOfEffect(World *world, int step)
{
    const Ledger *ledger = &world->ledgers[step];
    const Command *command = &world->saga.steps[step].forward;
    bool stands = StepPlanOf(world, step)->kind == STEP_WAIT
                      ? ledger->hasHappened && command->phase == PHASE_SUCCEEDED
                      : ledger->standing > 0;

    if (stands && !InputMayBeLost(world) && ledger->effectPayload != ledger->askedPayload)
        Promise(world,
                HAS_CASE(command, CASE_CONFLICT) || ledger->conflictWasSeen ||
                    (ledger->isUnforeseen && !ledger->isReported),
                "An effect stands with a payload that the input no longer asks for, and there is no case.");
}
