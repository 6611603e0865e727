/* What can happen next, and which of it counts as a fault. */
#include "family.h"

#define MOVES_PER_MESSAGE 9
#define MOVES_PER_COMMAND (20 + 4 * MAX_KEYS)

int MaxMovesOf(const Model *model)
{
    return MOVES_PER_MESSAGE * model->maxMessages + 2 * MOVES_PER_COMMAND * (model->stepRoom + 1);
}

void AddMove(Choices *choices, MoveKind kind, int choice, bool isFault)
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

    AskAbout(choices, action.step, action.undo);
    if ((action.kind == ACTION_CONFIRM && world->ledgers[plan->partner].stock != STOCK_HELD) ||
        (action.kind == ACTION_PREPARE && world->ledgers[action.step].wasSkippedInLostTime &&
         !WasSentBefore(world, action.step))) {
        AddMove(choices, MOVE_ANSWER, ANSWER_REFUSED, FREE);
        return;
    }

    AddMove(choices, MOVE_ANSWER, ANSWER_DONE, FREE);
    if (readsTime)
        AddMove(choices, MOVE_ANSWER, ANSWER_PAST_INSTANT, FAULT);
    /* An effect that came about unasked shows that the step's conditions hold and its payload exists. */
    if ((isPreparing || action.kind == ACTION_CHECK_AHEAD) && plan->undoAlways &&
        world->ledgers[action.step].hasHappened)
        return;
    if (evaluatesCondition && !WasSentBefore(world, action.step) &&
        !(action.kind == ACTION_PREPARE && BranchHasHappened(world, action.step)))
        AddMove(choices, MOVE_ANSWER, ANSWER_REFUSED, FREE);
    if (action.kind == ACTION_CALL && world->model->hasOperators)
        AddMove(choices, MOVE_ANSWER, ANSWER_POSTPONED, FAULT);
    if (action.kind == ACTION_HOLD || action.kind == ACTION_REHOLD || action.kind == ACTION_CALL)
        AddMove(choices, MOVE_ANSWER, ANSWER_REFUSED, FAULT);
    if (action.kind == ACTION_CALL)
        AddMove(choices, MOVE_ANSWER, ANSWER_FAILED, FAULT);
    if (action.kind == ACTION_CALL || action.kind == ACTION_HOLD ||
        (action.kind == ACTION_START_CHILDREN && plan->hasEach) ||
        (isPreparing && (evaluatesCondition || plan->hasArgs || readsTime)))
        AddMove(choices, MOVE_ANSWER, ANSWER_BROKEN, FAULT);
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

    AskAbout(choices, index, false);
    AddMove(choices, MOVE_ARRIVE, ENTRY_DONE, FREE);
    if (ParticipantMayChoose(world, message, ENTRY_REJECTED))
        AddMove(choices, MOVE_ARRIVE, ENTRY_REJECTED, FAULT);
    if (ParticipantMayChoose(world, message, ENTRY_PENDING))
        AddMove(choices, MOVE_ARRIVE, ENTRY_PENDING, FAULT);
    if (message->kind != MESSAGE_LOOKUP)
        AddMove(choices, MOVE_ARRIVE_TWICE, ENTRY_DONE, FAULT);

    if (isAwaited)
        AddMove(choices, MOVE_GIVE_UP_WAITING, 0, FAULT);
    else if (message->attempt != 0)
        AddMove(choices, MOVE_LOSE, 0, FREE);
    if (message->kind != MESSAGE_REPORT && !message->isEcho)
        AddMove(choices, MOVE_BOUNCE, false, FAULT);
    if (message->kind != MESSAGE_REPORT && !message->isEcho && world->model->hasOperators)
        AddMove(choices, MOVE_BOUNCE, true, FAULT);
}

/* A webhook may tell any fact of the past, at any time. One that ends a pending is no fault. */
static void ListProviderMoves(Choices *choices, int step, bool undo, int key)
{
    const Ledger *ledger = &choices->world->ledgers[step];
    Entry entry = ledger->entries[key][undo];
    bool wasPending = ledger->wasPending[undo] & (1U << key);

    choices->subject.key = key;
    if (entry == ENTRY_PENDING) {
        AddMove(choices, MOVE_SETTLE, ENTRY_DONE, FREE);
        AddMove(choices, MOVE_SETTLE, ENTRY_REJECTED, FAULT);
    }
    if (ParticipantMayReverse(choices->world, step, undo, key))
        AddMove(choices, MOVE_REVERSE, 0, FAULT);
    if (entry == ENTRY_DONE || entry == ENTRY_REVERSED)
        AddMove(choices, MOVE_WEBHOOK, OUTCOME_SUCCEEDED, !wasPending);
    if (entry == ENTRY_DONE && !undo && (choices->world->model->changes & CHANGE_SECOND_EFFECT))
        AddMove(choices, MOVE_FIND_TWICE, 0, FAULT);
    if (entry == ENTRY_REJECTED)
        AddMove(choices, MOVE_WEBHOOK, OUTCOME_REJECTED, !wasPending);
    if (wasPending)
        AddMove(choices, MOVE_WEBHOOK, OUTCOME_PENDING, FAULT);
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
        AddMove(choices, MOVE_CLAIM, offer.isLookup, FREE);
    if (HasLiveLease(command))
        AddMove(choices, MOVE_TIME, LAPSE_LEASE, ReplyMayCome(world, step, undo));
    if (command->lease.executionEndsAt > NOW && (!command->lease.isHeld || command->lease.isLookup))
        AddMove(choices, MOVE_TIME, LAPSE_EXECUTION, FREE);

    if (command->phase == PHASE_OPEN && command->doubt.isPending && command->doubt.pendingSince == NOW)
        AddMove(choices, MOVE_TIME, LAPSE_PENDING, isClaimable || command->lease.isHeld);
    if (command->phase == PHASE_OPEN && !command->doubt.isPending && command->firstClaimAt == NOW &&
        (command->doubt.isUnknown || command->retrying))
        AddMove(choices, MOVE_TIME, LAPSE_REVIEW, FAULT);

    if (world->outside->participant == PARTICIPANT_NAIVE)
        return;
    for (int key = 0; key <= command->keys.current && key < MAX_KEYS; key++)
        ListProviderMoves(choices, step, undo, key);
}

/* Whoever a wait is for may answer early, late, or both ways. */
static void ListWaitMoves(Choices *choices, const StepPlan *plan, const Command *command)
{
    AddMove(choices, MOVE_WEBHOOK, OUTCOME_SUCCEEDED, command->phase != PHASE_OPEN);
    AddMove(choices, MOVE_WEBHOOK, OUTCOME_REJECTED, FAULT);
    if (command->phase == PHASE_OPEN && command->dueAt > NOW)
        AddMove(choices, MOVE_TIME, LAPSE_DELAY, !plan->continuesOnTimeout);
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

    AskAbout(choices, step, undo);
    if (command->phase == PHASE_AWAITING_AMENDMENT && command->dueAt > NOW)
        AddMove(choices, MOVE_TIME, LAPSE_AMENDMENT, FREE);
    if (!undo && world->ledgers[step].openTry != 0)
        AddMove(choices, MOVE_COMPLETE_TRY, 0, FAULT);
    if (kind == STEP_QUEUE && (command->phase != PHASE_NONE || command->attempt > 0))
        ListQueueMoves(choices, step, undo);
    else if (kind == STEP_WAIT && !undo)
        ListWaitMoves(choices, StepPlanOf(world, step), command);
    /* The sweep sees to the timers before it calls a function again. */
    else if (isDelayed && (kind == STEP_SLEEP || !sweepIsDue))
        AddMove(choices, MOVE_TIME, LAPSE_DELAY, FREE);

    if (!undo && ParticipantMayActUnasked(world, step))
        AddMove(choices, MOVE_ACT_UNASKED, 0, FREE);
    if (world->model->hasOperators)
        ListResolutions(choices, step, undo);
}

static void ListDeadlines(Choices *choices)
{
    const World *world = choices->world;
    const Saga *saga = &world->saga;

    if (saga->turnedBack || saga->pivotPassed || saga->status == STATUS_COMPLETED || saga->deadline <= NOW ||
        saga->deadline == NEVER)
        return;
    AddMove(choices, MOVE_TIME, LAPSE_DEADLINE, FAULT);
    for (int step = 0; step < world->model->plan.stepCount; step++) {
        AskAbout(choices, step, false);
        if (world->ledgers[step].stock == STOCK_HELD && saga->steps[step].holdExpiresAt == NOW + SPAN)
            AddMove(choices, MOVE_TIME, LAPSE_HOLD, FAULT);
    }
}

static void ListMovesOfMember(Choices *choices)
{
    const World *world = choices->world;
    bool sweepIsDue = SweepIsDue(world);

    if (sweepIsDue)
        AddMove(choices, MOVE_SWEEP, 0, FREE);
    if (sweepIsDue && world->model->hasOperators)
        AddMove(choices, MOVE_HALT, 0, FAULT);
    if (world->saga.halted)
        AddMove(choices, MOVE_RESUME, 0, FREE);
    AddMove(choices, MOVE_CANCEL, 0, FAULT);
    ListDeadlines(choices);
    ListChanges(choices);

    for (int index = 0; index < world->outside->messageCount; index++)
        ListFatesOfMessage(choices, index);
    for (int step = 0; step < world->model->plan.stepCount; step++) {
        ListCommandMoves(choices, step, false, sweepIsDue);
        ListCommandMoves(choices, step, true, sweepIsDue);
    }
}

/* A child that the restore has lost hears nothing, but what it left pending still settles. */
static void ListMovesOfForgotten(Choices *choices)
{
    for (int command = 0; command < 2 * choices->world->model->plan.stepCount; command++) {
        AskAbout(choices, command / 2, command % 2);
        for (int key = 0; key < MAX_KEYS; key++) {
            choices->subject.key = key;
            if (choices->world->ledgers[command / 2].entries[key][command % 2] == ENTRY_PENDING)
                AddMove(choices, MOVE_SETTLE, ENTRY_DONE, FREE);
        }
    }
}

static void TurnTo(Choices *choices, const World *world)
{
    choices->world = world;
    choices->subject = (Move){.member = world->role->member};
}

/* Nothing comes between the parts of one transaction. Returns whether one is under way. */
static bool ListRestOfTransaction(Choices *choices, const Family *family)
{
    Action action;

    for (const World *world = family->members; world < family->backup; world++) {
        if (IsStarted(world) && MachineNextAction(&world->model->plan, &world->saga, NOW, &action)) {
            TurnTo(choices, world);
            ListAnswers(choices, action);
            return true;
        }
    }
    if (family->shared->deliveryCount > 0)
        AddMove(choices, MOVE_DELIVER, 0, FREE);
    else if (family->shared->era == ERA_ACTIVATING)
        AddMove(choices, MOVE_ACTIVATE, 0, FREE);
    return choices->count > 0;
}

/* An inactive database takes reports and cancels, hands nothing out and has no sweep. */
static int KeepInactiveMoves(const Family *family, Move *moves, int count)
{
    int kept = 0;

    for (int index = 0; index < count; index++) {
        MoveKind kind = moves[index].kind;

        if (kind == MOVE_ARRIVE || kind == MOVE_CANCEL ||
            ((kind == MOVE_WEBHOOK || kind == MOVE_ACTIVATE) && IsReconciled(family)))
            moves[kept++] = moves[index];
    }
    return kept;
}

int ListMoves(const Family *family, Move *moves)
{
    Choices choices = {.moves = moves};
    Era era = family->shared->era;

    if (ListRestOfTransaction(&choices, family))
        return choices.count;
    /* The fault is that the time from here on will be lost. */
    if (era == ERA_FIRST && (family->members->model->changes & CHANGE_RESTORE) && !FamilyIsFinished(family))
        AddMove(&choices, MOVE_REMEMBER, 0, FAULT);
    if (era == ERA_LOST)
        AddMove(&choices, MOVE_RESTORE, 0, FREE);
    if (era == ERA_INACTIVE)
        AddMove(&choices, MOVE_ACTIVATE, 0, FREE);
    for (const World *world = family->members; world < family->backup; world++) {
        TurnTo(&choices, world);
        if (IsStarted(world))
            ListMovesOfMember(&choices);
        else if (era > ERA_LOST)
            ListMovesOfForgotten(&choices);
    }
    return era == ERA_INACTIVE ? KeepInactiveMoves(family, moves, choices.count) : choices.count;
}
