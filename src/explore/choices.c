/* What can happen next, and which of it counts as a fault. */
#include "world.h"

#define MOVES_PER_MESSAGE 9
#define MOVES_PER_COMMAND (20 + 3 * MAX_KEYS)

/* A retry can meet the same refusal for ever, so operators give up at some point. */
#define MAX_OPERATOR_KEYS 2

int MaxMoves(const Model *model)
{
    return MOVES_PER_MESSAGE * model->maxMessages + 2 * MOVES_PER_COMMAND * (model->stepRoom + 1);
}

void Add(Choices *choices, MoveKind kind, int choice, bool isFault)
{
    Move move = choices->subject;

    move.kind = kind;
    move.choice = choice;
    move.isFault = isFault;
    choices->moves[choices->count++] = move;
}

static bool BranchHasHappened(const World *world, int step)
{
    for (int branch = step + 1; branch <= step + StepPlanOf(world, step)->branches; branch++) {
        if (world->ledgers[branch].hasHappened)
            return true;
    }
    return false;
}

static void ListAnswers(Choices *choices, Action action)
{
    const World *world = choices->world;
    const StepPlan *plan = StepPlanOf(world, action.step);
    bool evaluatesCondition = action.kind == ACTION_CHECK_AHEAD
                                  ? plan->hasCondition || StepPlanOf(world, plan->stage)->hasCondition
                                  : action.kind == ACTION_PREPARE && plan->hasCondition;
    bool isPreparing = action.kind == ACTION_PREPARE || action.kind == ACTION_PREPARE_AHEAD;
    bool readsTime = plan->isTimedByPath &&
                     (plan->kind == STEP_HOLD ? action.kind == ACTION_HOLD : action.kind == ACTION_PREPARE);

    choices->subject = (Move){.index = action.step, .undo = action.undo};
    if (action.kind == ACTION_CONFIRM && world->ledgers[plan->partner].stock != STOCK_HELD) {
        Add(choices, MOVE_ANSWER, ANSWER_REFUSED, FREE);
        return;
    }

    Add(choices, MOVE_ANSWER, ANSWER_DONE, FREE);
    if (readsTime)
        Add(choices, MOVE_ANSWER, ANSWER_PAST_INSTANT, FAULT);
    /* An effect that came about unasked shows that the step's conditions hold and its payload exists. */
    if ((isPreparing || action.kind == ACTION_CHECK_AHEAD) && plan->undoAlways &&
        world->ledgers[action.step].hasHappened)
        return;
    if (evaluatesCondition && !(action.kind == ACTION_PREPARE && BranchHasHappened(world, action.step)))
        Add(choices, MOVE_ANSWER, ANSWER_REFUSED, FREE);
    if (action.kind == ACTION_CALL && world->model->hasOperators)
        Add(choices, MOVE_ANSWER, ANSWER_POSTPONED, FAULT);
    if (action.kind == ACTION_HOLD || action.kind == ACTION_REHOLD || action.kind == ACTION_CALL)
        Add(choices, MOVE_ANSWER, ANSWER_REFUSED, FAULT);
    if (action.kind == ACTION_CALL)
        Add(choices, MOVE_ANSWER, ANSWER_FAILED, FAULT);
    if (action.kind == ACTION_CALL || action.kind == ACTION_HOLD ||
        (isPreparing && (evaluatesCondition || plan->hasArgs || readsTime)))
        Add(choices, MOVE_ANSWER, ANSWER_BROKEN, FAULT);
}

/*
 * A message that a worker waits for cannot be lost: until the wait is over,
 * which is the fault, lost and slow are the same.
 */
static void ListFatesOfMessage(Choices *choices, int index)
{
    const World *world = choices->world;
    const Message *message = &world->messages[index];
    bool isAwaited = IsAwaited(world, message);

    choices->subject = (Move){.index = index};
    Add(choices, MOVE_ARRIVE, ENTRY_DONE, FREE);
    if (ParticipantMayChoose(world, message, ENTRY_REJECTED))
        Add(choices, MOVE_ARRIVE, ENTRY_REJECTED, FAULT);
    if (ParticipantMayChoose(world, message, ENTRY_PENDING))
        Add(choices, MOVE_ARRIVE, ENTRY_PENDING, FAULT);
    if (message->kind != MESSAGE_LOOKUP)
        Add(choices, MOVE_ARRIVE_TWICE, ENTRY_DONE, FAULT);

    if (isAwaited)
        Add(choices, MOVE_GIVE_UP_WAITING, 0, FAULT);
    else if (message->attempt != 0)
        Add(choices, MOVE_LOSE, 0, FREE);
    if (message->kind != MESSAGE_REPORT && !message->isEcho)
        Add(choices, MOVE_BOUNCE, false, FAULT);
    if (message->kind != MESSAGE_REPORT && !message->isEcho && world->model->hasOperators)
        Add(choices, MOVE_BOUNCE, true, FAULT);
}

/* A webhook may tell any fact of the past, at any time. One that ends a pending is no fault. */
static void ListProviderMoves(Choices *choices, int step, bool undo, int key)
{
    const Ledger *ledger = &choices->world->ledgers[step];
    Entry entry = ledger->entries[key][undo];
    bool wasPending = ledger->wasPending[undo] & (1U << key);

    choices->subject.key = key;
    if (entry == ENTRY_PENDING) {
        Add(choices, MOVE_SETTLE, ENTRY_DONE, FREE);
        Add(choices, MOVE_SETTLE, ENTRY_REJECTED, FAULT);
    }
    if (ParticipantMayReverse(choices->world, step, undo, key))
        Add(choices, MOVE_REVERSE, 0, FAULT);
    if (entry == ENTRY_DONE || entry == ENTRY_REVERSED)
        Add(choices, MOVE_WEBHOOK, OUTCOME_SUCCEEDED, !wasPending);
    if (entry == ENTRY_REJECTED)
        Add(choices, MOVE_WEBHOOK, OUTCOME_REJECTED, !wasPending);
    if (wasPending)
        Add(choices, MOVE_WEBHOOK, OUTCOME_PENDING, FAULT);
    choices->subject.key = 0;
}

static bool ReplyMayCome(const World *world, int step, bool undo)
{
    for (int index = 0; index < world->outside->messageCount; index++) {
        if (IsAbout(&world->messages[index], step, undo) && IsAwaited(world, &world->messages[index]))
            return true;
    }
    return false;
}

static void ListQueueMoves(Choices *choices, int step, bool undo)
{
    const World *world = choices->world;
    const Command *command = CommandOf(&world->saga, step, undo);
    Offer offer;
    bool isClaimable = MachineOffer(&world->model->plan, &world->saga, step, undo, &offer) &&
                       offer.dueAt <= NOW && MachineMayClaim(&offer, NOW);

    if (isClaimable)
        Add(choices, MOVE_CLAIM, offer.isLookup, FREE);
    if (HasLiveLease(command))
        Add(choices, MOVE_TIME, LAPSE_LEASE, ReplyMayCome(world, step, undo));
    if (command->lease.executionEndsAt > NOW && (!command->lease.isHeld || command->lease.isLookup))
        Add(choices, MOVE_TIME, LAPSE_EXECUTION, FREE);

    if (command->phase == PHASE_OPEN && command->doubt.isPending && command->doubt.pendingSince == NOW)
        Add(choices, MOVE_TIME, LAPSE_PENDING, isClaimable || command->lease.isHeld);
    if (command->phase == PHASE_OPEN && !command->doubt.isPending && command->firstClaimAt == NOW &&
        (command->doubt.isUnknown || command->retrying))
        Add(choices, MOVE_TIME, LAPSE_REVIEW, FAULT);

    if (world->outside->participant == PARTICIPANT_NAIVE)
        return;
    for (int key = 0; key <= command->keys.current && key < MAX_KEYS; key++)
        ListProviderMoves(choices, step, undo, key);
}

/* Whoever a wait is for may answer early, late, or both ways. */
static void ListWaitMoves(Choices *choices, const StepPlan *plan, const Command *command)
{
    Add(choices, MOVE_WEBHOOK, OUTCOME_SUCCEEDED, command->phase != PHASE_OPEN);
    Add(choices, MOVE_WEBHOOK, OUTCOME_REJECTED, FAULT);
    if (command->phase == PHASE_OPEN && command->dueAt > NOW)
        Add(choices, MOVE_TIME, LAPSE_DELAY, !plan->continuesOnTimeout);
}

/* Operators look at the ledger and tell the truth of the moment. They can do an undo or a local step by hand.
 */
static void ListResolutions(Choices *choices, int step, bool undo)
{
    const World *world = choices->world;
    const Command *command = CommandOf(&world->saga, step, undo);
    const Ledger *ledger = &world->ledgers[step];
    bool isQueue = StepPlanOf(world, step)->kind == STEP_QUEUE;
    bool isSettled = !LedgerHas(ledger, false, ENTRY_PENDING) && !LedgerHas(ledger, true, ENTRY_PENDING);
    bool standsAsSent = ledger->standing > 0 &&
                        (ledger->isReported || ledger->effectPayload == PayloadOf(world, step, false));
    /* Stepping in is a fault unless there is a case and all else has come to rest. */
    bool isEarly = command->cases == 0 || world->outside->messageCount > 0 || !IsAtRest(&world->saga);

    if (command->cases == 0 && command->phase != PHASE_OPEN && command->phase != PHASE_AWAITING_AMENDMENT)
        return;
    if (command->keys.current < MAX_OPERATOR_KEYS)
        Add(choices, MOVE_RESOLVE, RESOLUTION_RETRY, isEarly);
    if (undo ? isSettled : !isQueue || standsAsSent)
        Add(choices, MOVE_RESOLVE, RESOLUTION_SUCCEEDED, isEarly);
    if (isSettled && !LedgerHas(ledger, undo, ENTRY_DONE) && (undo || ledger->standing == 0))
        Add(choices, MOVE_RESOLVE, RESOLUTION_REJECTED, isEarly);
    Add(choices, MOVE_RESOLVE, RESOLUTION_ACCEPT, isEarly);
}

static bool SweepIsDue(const World *world)
{
    for (int step = 0; step < world->model->plan.stepCount; step++) {
        const Step *state = &world->saga.steps[step];

        if ((state->forward.lease.isHeld && state->forward.dueAt <= NOW) ||
            (state->undo.lease.isHeld && state->undo.dueAt <= NOW))
            return !world->saga.halted;
    }
    return MachineWakeAt(&world->model->plan, &world->saga) <= NOW;
}

static void ListCommandMoves(Choices *choices, int step, bool undo, bool sweepIsDue)
{
    const World *world = choices->world;
    const Command *command = CommandOf(&world->saga, step, undo);
    StepKind kind = StepPlanOf(world, step)->kind;
    bool isDelayed = command->phase == PHASE_OPEN && command->dueAt > NOW;

    choices->subject = (Move){.index = step, .undo = undo};
    if (command->phase == PHASE_AWAITING_AMENDMENT && command->dueAt > NOW)
        Add(choices, MOVE_TIME, LAPSE_AMENDMENT, FREE);
    if (!undo && world->ledgers[step].openTry != 0)
        Add(choices, MOVE_COMPLETE_TRY, 0, FAULT);
    if (kind == STEP_QUEUE && (command->phase != PHASE_NONE || command->attempt > 0))
        ListQueueMoves(choices, step, undo);
    else if (kind == STEP_WAIT && !undo)
        ListWaitMoves(choices, StepPlanOf(world, step), command);
    /* The sweep sees to the timers before it calls a function again. */
    else if (isDelayed && (kind == STEP_SLEEP || !sweepIsDue))
        Add(choices, MOVE_TIME, LAPSE_DELAY, FREE);

    if (!undo && ParticipantMayActUnasked(world, step))
        Add(choices, MOVE_ACT_UNASKED, 0, FREE);
    if (world->model->hasOperators)
        ListResolutions(choices, step, undo);
}

static void ListDeadlines(Choices *choices)
{
    const World *world = choices->world;
    const Saga *saga = &world->saga;

    if (saga->turnedBack || saga->pivotPassed || saga->status == STATUS_COMPLETED || saga->deadline <= NOW)
        return;
    Add(choices, MOVE_TIME, LAPSE_DEADLINE, FAULT);
    for (int step = 0; step < world->model->plan.stepCount; step++) {
        choices->subject = (Move){.index = step};
        if (world->ledgers[step].stock == STOCK_HELD && saga->steps[step].holdExpiresAt == NOW + SPAN)
            Add(choices, MOVE_TIME, LAPSE_HOLD, FAULT);
    }
}

int ListMoves(const World *world, Move *moves)
{
    Choices choices = {.world = world, .moves = moves};
    Action action;

    /* Nothing comes between the actions of one transaction. */
    if (MachineNextAction(&world->model->plan, &world->saga, NOW, &action)) {
        ListAnswers(&choices, action);
        return choices.count;
    }

    bool sweepIsDue = SweepIsDue(world);

    if (sweepIsDue)
        Add(&choices, MOVE_SWEEP, 0, FREE);
    if (sweepIsDue && world->model->hasOperators)
        Add(&choices, MOVE_HALT, 0, FAULT);
    if (world->saga.halted)
        Add(&choices, MOVE_RESUME, 0, FREE);
    Add(&choices, MOVE_CANCEL, 0, FAULT);
    ListDeadlines(&choices);
    ListChanges(&choices);

    for (int index = 0; index < world->outside->messageCount; index++)
        ListFatesOfMessage(&choices, index);
    for (int step = 0; step < world->model->plan.stepCount; step++) {
        ListCommandMoves(&choices, step, false, sweepIsDue);
        ListCommandMoves(&choices, step, true, sweepIsDue);
    }
    return choices.count;
}
