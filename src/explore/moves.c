/* Makes a move: drives the machine as the extension does, and keeps the ledgers. */
#include "family.h"

/* The saga must be as it was before the move. */
void FeedAndHear(World *world, const World *before, Event event, Decision *decision)
{
    event.now = NOW;
    event.isInactive = IsInactive(world);
    MachineDecide(&world->model->plan, &world->saga, &event, decision);
    world->family->disposition = decision->disposition;
    world->family->entry = decision->entry;
    CheckDecision(world, before, &event, decision);
}

/* Returns whether the event was recorded. */
bool Feed(World *world, const World *before, Event event)
{
    Decision decision;

    FeedAndHear(world, before, event, &decision);
    return decision.entry != NULL;
}

static void Halt(World *world, const World *before)
{
    Decision decision;

    MachineHalt(&world->saga, &decision);
    CheckDecision(world, before, &(Event){.kind = EVENT_TIMER}, &decision);
}

void DoByHand(World *world, int step, bool undo)
{
    Ledger *ledger = &world->ledgers[step];

    if (undo) {
        ledger->standing = 0;
        ledger->undoArrived = true;
        ledger->openTry = 0;
        return;
    }
    if (ledger->standing == 0)
        TakeEffect(world, step, PayloadOf(world, step, false));
    ledger->isReported = true;
}

static void Perform(World *world, Action action)
{
    Ledger *ledger = &world->ledgers[action.step];

    switch (action.kind) {
    default:
        break;
    case ACTION_PREPARE:
    case ACTION_PREPARE_AHEAD:
        StorePayload(world, action.step);
        break;
    case ACTION_CALL:
        Promise(world, action.undo == (ledger->standing > 0),
                "A function ran twice, or its undo ran with nothing to undo.");
        DoByHand(world, action.step, action.undo);
        break;
    case ACTION_HOLD:
    case ACTION_REHOLD:
        Promise(world, ledger->stock == (action.kind == ACTION_HOLD ? STOCK_FREE : STOCK_EXPIRED),
                "Stock was taken twice.");
        ledger->stock = STOCK_HELD;
        ledger->hasHappened = true;
        break;
    case ACTION_CONFIRM:
        world->ledgers[StepPlanOf(world, action.step)->partner].stock = STOCK_CONFIRMED;
        ledger->hasHappened = true;
        break;
    case ACTION_RELEASE:
        Promise(world, ledger->stock != STOCK_FREE, "Stock was given back that the saga did not have.");
        ledger->stock = STOCK_FREE;
        break;
    }
}

static void AnswerAction(World *world, const World *before, int choice)
{
    bool isPast = choice == ANSWER_PAST_INSTANT;
    Answer answer = isPast ? ANSWER_DONE : (Answer)choice;
    Action action;

    MachineNextAction(&world->model->plan, &world->saga, NOW, &action);
    if (action.kind != ACTION_PREPARE && action.kind <= ACTION_START_CHILDREN && action.kind != ACTION_REHOLD)
        CheckExecution(world, action.step, action.undo);
    if (answer == ANSWER_DONE)
        Perform(world, action);
    if (answer == ANSWER_REFUSED && action.kind == ACTION_PREPARE && EraOf(world) == ERA_LOST)
        world->ledgers[action.step].wasSkippedInLostTime = true;
    if (isPast && action.kind == ACTION_HOLD)
        world->ledgers[action.step].stock = STOCK_EXPIRED;

    Event event = {.kind = EVENT_ANSWER,
                   .step = action.step,
                   .undo = action.undo,
                   .action = action.kind,
                   .answer = answer,
                   .until = isPast ? PAST : NOW + SPAN};
    Decision decision;

    if (action.kind == ACTION_START_CHILDREN || action.kind == ACTION_COLLECT) {
        event.itemCount = ItemCount(StepPlanOf(world, action.step));
        event.count = UnmetItems(world, action.step);
    }
    FeedAndHear(world, before, event, &decision);
    PostDecision(world, &event, &decision);
}

static void Claim(World *world, int step, bool undo, bool isLookup)
{
    const Command *command = CommandOf(&world->saga, step, undo);

    if (!isLookup)
        CheckExecution(world, step, undo);
    if (!isLookup && !undo && world->model->tracksPayloads) {
        Offer offer;

        MachineOffer(&world->model->plan, &world->saga, step, undo, &offer);
        world->ledgers[step].sentKeys |= 1U << command->keys.current;
        world->ledgers[step].retryKeys |= (unsigned)offer.mayRetry << command->keys.current;
    }
    MachineNoteClaim(&world->model->plan, &world->saga, step, undo, NOW, NOW + SPAN);
    world->ledgers[step].wasClaimedInLostTime[undo] |= EraOf(world) == ERA_LOST;
    if (world->saga.wasRestored && world->ledgers[step].wasClaimedInLostTime[undo])
        Promise(world, command->attempt > ATTEMPT_FLOOR, "An attempt of the lost time was handed out again.");
    Promise(world, command->lease.isLookup == isLookup,
            "A claim was noted as another mode than was offered.");
    WorldSend(world, (Message){.step = (uint8_t)step,
                               .undo = undo,
                               .attempt = (uint8_t)command->attempt,
                               .key = (uint8_t)command->keys.current,
                               .kind = isLookup ? MESSAGE_LOOKUP : MESSAGE_EXECUTE});
}

/* Providers name the key. Workers name the attempt, and the key too where that does not tell it. */
static void Report(World *world, const World *before, Message report)
{
    Ledger *ledger = &world->ledgers[report.step];
    bool isWait = StepPlanOf(world, report.step)->kind == STEP_WAIT;
    bool namesKey =
        report.attempt == 0
            ? !isWait
            : world->model->tracksPayloads &&
                  report.key + 1 < CommandOf(&world->saga, report.step, report.undo)->keys.current;

    if (report.outcome == OUTCOME_SUCCEEDED && !report.undo && !report.isEcho) {
        if (isWait && !ledger->hasHappened)
            ledger->effectPayload = ledger->askedPayload;
        ledger->isReported = true;
        ledger->hasHappened |= isWait;
    }
    Feed(world, before,
         (Event){.kind = EVENT_REPORT,
                 .step = report.step,
                 .undo = report.undo,
                 .outcome = report.outcome,
                 .attempt = report.attempt,
                 .key = namesKey ? report.key + 1 : KEY_UNNAMED});
}

static Message TakeMessage(World *world, int index)
{
    Message message = world->messages[index];

    world->messages[index] = world->messages[--world->outside->messageCount];
    return message;
}

static Message ReplyTo(Message message, Outcome outcome)
{
    return (Message){.step = message.step,
                     .undo = message.undo,
                     .attempt = message.attempt,
                     .key = message.key,
                     .kind = MESSAGE_REPORT,
                     .outcome = (uint8_t)outcome};
}

static void Arrive(World *world, const World *before, Move move)
{
    Message message = TakeMessage(world, move.index);

    if (move.kind == MOVE_ARRIVE_TWICE) {
        Message duplicate = message;

        duplicate.isEcho |= message.kind == MESSAGE_EXECUTE;
        WorldSend(world, duplicate);
    }
    if (message.kind == MESSAGE_REPORT)
        Report(world, before, message);
    else
        WorldSend(world, ParticipantServe(world, &message, move.choice));
}

static void SendWebhook(World *world, const World *before, Move move)
{
    Entry entry = world->ledgers[move.index].entries[move.key][move.undo];

    Report(world, before,
           (Message){.step = move.index,
                     .undo = move.undo,
                     .key = move.key,
                     .outcome = move.choice,
                     .isEcho = entry == ENTRY_REVERSED});
}

static void Start(Family *family, const Family *before, Participant participant)
{
    for (World *world = family->members; world < family->backup; world++)
        world->outside->participant = participant;
    Feed(family->members, before->members, (Event){.kind = EVENT_START});
}

static void MakeMoveOfMember(World *world, const World *before, Move move)
{
    switch ((MoveKind)move.kind) {
    default:
        break;
    case MOVE_ANSWER:
        AnswerAction(world, before, move.choice);
        break;
    case MOVE_CLAIM:
        Claim(world, move.index, move.undo, move.choice);
        break;
    case MOVE_ARRIVE:
    case MOVE_ARRIVE_TWICE:
        Arrive(world, before, move);
        break;
    case MOVE_BOUNCE:
        WorldSend(world,
                  ReplyTo(TakeMessage(world, move.index), move.choice ? OUTCOME_ERROR : OUTCOME_RETRY));
        break;
    case MOVE_LOSE:
        TakeMessage(world, move.index);
        break;
    case MOVE_GIVE_UP_WAITING:
        Report(world, before, ReplyTo(world->messages[move.index], OUTCOME_UNKNOWN));
        break;
    case MOVE_SETTLE:
        ParticipantSettle(world, move.index, move.undo, move.key, move.choice);
        break;
    case MOVE_ACT_UNASKED:
        world->ledgers[move.index].isUnforeseen =
            world->model->otherVersion != NULL &&
            world->ledgers[move.index].entries[0][false] == ENTRY_REJECTED;
        ParticipantSettle(world, move.index, false, 0, ENTRY_DONE);
        break;
    case MOVE_COMPLETE_TRY:
        ParticipantCompleteTry(world, move.index);
        break;
    case MOVE_REVERSE:
        ParticipantReverse(world, move.index, move.undo, move.key);
        break;
    case MOVE_WEBHOOK:
        SendWebhook(world, before, move);
        break;
    case MOVE_FIND_TWICE:
        Feed(world, before, (Event){.kind = EVENT_SECOND_EFFECT, .step = move.index});
        Promise(world, HAS_CASE(&world->saga.steps[move.index].forward, CASE_CONFLICT),
                "A second effect has no case.");
        break;
    case MOVE_TIME:
        PassTime(world, move.choice, move.index, move.undo);
        break;
    case MOVE_SWEEP:
        Promise(world, Feed(world, before, (Event){.kind = EVENT_TIMER}), "A due timer recorded nothing.");
        break;
    case MOVE_HALT:
        Halt(world, before);
        break;
    case MOVE_CANCEL:
        Feed(world, before, (Event){.kind = EVENT_CANCEL});
        world->outside->cancelWasApplied |=
            world->family->disposition == DISPOSITION_APPLIED && !before->saga.turnedBack;
        break;
    case MOVE_RESOLVE:
        ResolveInWorld(world, before, move);
        break;
    case MOVE_RESUME:
        Feed(world, before, (Event){.kind = EVENT_RESOLVE, .step = NO_STEP, .resolution = RESOLUTION_RETRY});
        break;
    case MOVE_AMEND:
        AmendWorld(world, before, move);
        break;
    case MOVE_MIGRATE:
        MigrateWorld(world, before, move);
        break;
    case MOVE_EXTEND:
        ExtendInWorld(world, move.index, move.undo);
        break;
    }
}

void MakeMove(Family *family, const Family *before, Move move)
{
    FamilyCopy(family, before);
    if (move.kind == MOVE_START)
        Start(family, before, move.choice);
    else if (move.kind == MOVE_DELIVER)
        DeliverNext(family, before);
    else if (move.kind == MOVE_REMEMBER)
        TakeBackup(family);
    else if (move.kind == MOVE_RESTORE)
        RestoreBackup(family);
    else if (move.kind == MOVE_ACTIVATE)
        ActivateMember(family, before);
    else
        MakeMoveOfMember(&family->members[move.member], &before->members[move.member], move);

    DropIdleDeliveries(family);
    for (World *world = family->members; world < family->backup; world++)
        WorldNormalize(world);
}
