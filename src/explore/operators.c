/* What operators may do, and what it does to the ledgers. */
#include "family.h"

/* A retry can meet the same refusal for ever, so operators give up at some point. */
#define MAX_OPERATOR_KEYS 2

static bool IsSettled(const World *world, int step)
{
    FOR_EACH_CHILD(child, world, step)
    {
        for (int index = 0; index < child->model->plan.stepCount; index++) {
            if (!IsSettled(child, index))
                return false;
        }
    }
    return !LedgerHas(&world->ledgers[step], false, ENTRY_PENDING) &&
           !LedgerHas(&world->ledgers[step], true, ENTRY_PENDING);
}

static bool HadTakenEffect(const World *world, int step, bool undo)
{
    const StepPlan *plan = StepPlanOf(world, step);
    const Ledger *ledger = &world->ledgers[step];

    if (plan->kind == STEP_SAGA)
        return plan->hasUndo ? WasSent(world, step) : ChildEffectStands(world, step);
    return undo ? ledger->undoArrived && ledger->standing == 0 : ledger->hasHappened;
}

/* Operators look at the ledger and tell the truth of the moment. They can do an undo or a local step by hand.
 */
void ListResolutions(Choices *choices, int step, bool undo)
{
    const World *world = choices->world;
    const Command *command = CommandOf(&world->saga, step, undo);
    const Ledger *ledger = &world->ledgers[step];
    bool isQueue = StepPlanOf(world, step)->kind == STEP_QUEUE;
    bool isSettled = IsSettled(world, step);
    bool standsAsSent = ledger->standing > 0 &&
                        (ledger->isReported || ledger->effectPayload == PayloadOf(world, step, false));
    bool isForgotten = EraOf(world) > ERA_LOST && command->phase == PHASE_BROKEN &&
                       (command->attempt == 0 ? WasSent(world, step) : EffectMayStand(world, step));
    /* No lookup finds children that a sleep did not hold back. */
    bool isUnseen = EraOf(world) == ERA_LOST && StepPlanOf(world, step)->kind == STEP_SLEEP &&
                    world->family->cast->count > 1;
    /* Stepping in is a fault unless there is a case and all else has come to rest. */
    bool isEarly = command->cases == 0 || world->outside->messageCount > 0 || !IsAtRest(&world->saga);

    if (command->cases == 0 && command->phase != PHASE_OPEN && command->phase != PHASE_AWAITING_AMENDMENT)
        return;
    if (command->isOnlyAsked) {
        if (isSettled && HAS_CASE(command, CASE_OUTCOME_UNKNOWN))
            AddMove(choices, MOVE_RESOLVE,
                    HadTakenEffect(world, step, undo) ? RESOLUTION_SUCCEEDED : RESOLUTION_REJECTED, isEarly);
        return;
    }
    if (command->keys.current < MAX_OPERATOR_KEYS && ChildrenMayBeReplaced(world, step))
        AddMove(choices, MOVE_RESOLVE, RESOLUTION_RETRY, isEarly);
    /* No lookup finds an undo that was done by hand. */
    if (undo ? isSettled && EraOf(world) != ERA_LOST : isQueue ? standsAsSent : !isForgotten && !isUnseen)
        AddMove(choices, MOVE_RESOLVE, RESOLUTION_SUCCEEDED, isEarly);
    if (isSettled && !isForgotten && !LedgerHas(ledger, undo, ENTRY_DONE) &&
        (undo || (ledger->standing == 0 && !ChildEffectStands(world, step))))
        AddMove(choices, MOVE_RESOLVE, RESOLUTION_REJECTED, isEarly);
    /* Nor does one find that a step was passed over unsent. */
    if (!isForgotten && (EraOf(world) != ERA_LOST || command->phase == PHASE_SUCCEEDED ||
                         LedgerHas(ledger, undo, ENTRY_REJECTED) || LedgerHas(ledger, undo, ENTRY_REVERSED)))
        AddMove(choices, MOVE_RESOLVE, RESOLUTION_ACCEPT, isEarly);
}

/* To accept a conflict after a restore is to go on, whatever was undone in the lost time. */
static void NoteConflictSeen(World *world, int step, bool isAccepted)
{
    Ledger *ledger = &world->ledgers[step];

    ledger->conflictWasSeen |= ledger->isUnforeseen || StepPlanOf(world, step)->kind == STEP_SAGA;
    ledger->lossWasAccepted |=
        isAccepted && StepPlanOf(world, step)->undoAlways && LedgerHas(ledger, false, ENTRY_REVERSED);
    for (int any = 0; isAccepted && EraOf(world) > ERA_LOST && any < world->model->plan.stepCount; any++)
        world->ledgers[any].lossWasAccepted |=
            world->ledgers[any].hasHappened && world->ledgers[any].standing == 0;
}

void ResolveInWorld(World *world, const World *before, Move move)
{
    Event event = {.kind = EVENT_RESOLVE, .step = move.index, .undo = move.undo, .resolution = move.choice};
    Ledger *ledger = &world->ledgers[move.index];

    if (!Feed(world, before, event))
        return;
    if (!move.undo && HAS_CASE(&before->saga.steps[move.index].forward, CASE_CONFLICT))
        NoteConflictSeen(world, move.index, move.choice == RESOLUTION_ACCEPT);
    if (move.choice != RESOLUTION_SUCCEEDED ||
        CommandOf(&world->saga, move.index, move.undo)->phase != PHASE_SUCCEEDED)
        return;
    if (!move.undo && before->saga.steps[move.index].forward.lacksPayload)
        StorePayload(world, move.index);
    if (StepPlanOf(world, move.index)->kind == STEP_SAGA)
        ledger->hasHappened = true;
    else if (!CommandOf(&before->saga, move.index, move.undo)->isOnlyAsked)
        DoByHand(world, move.index, move.undo);
    /* Only an operator can overrule a cancel, for a pivot that came late. */
    if (move.index == world->model->plan.pivot)
        world->outside->cancelWasApplied &= world->saga.turnedBack;
}
