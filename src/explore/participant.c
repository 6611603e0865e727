/* The three kinds of participant, and what each does to its ledger. */
#include "world.h"

const char *const ParticipantNames[PARTICIPANTS] = {"well_behaved", "replaying", "naive"};

static bool Is(const World *world, Participant participant)
{
    return world->outside->participant == participant;
}

bool LedgerHas(const Ledger *ledger, bool undo, Entry entry)
{
    for (int key = 0; key < MAX_KEYS; key++) {
        if (ledger->entries[key][undo] == entry)
            return true;
    }
    return false;
}

/* It stands, is pending, or was asked for by a request that may still be honoured. */
bool EffectMayStand(const World *world, int step)
{
    const Ledger *ledger = &world->ledgers[step];

    for (int index = 0; index < world->outside->messageCount; index++) {
        const Message *message = &world->messages[index];

        if (IsAbout(message, step, false) && message->kind == MESSAGE_EXECUTE && !message->isExpired &&
            ledger->entries[message->key][false] == ENTRY_NONE)
            return true;
    }
    return (ledger->standing > 0 || LedgerHas(ledger, false, ENTRY_PENDING)) && !ledger->isUnforeseen;
}

void TakeEffect(World *world, int step, int payload)
{
    Ledger *ledger = &world->ledgers[step];

    Promise(world, ledger->standing == 0, "A step took effect twice.");
    ledger->standing++;
    ledger->effectPayload = (uint8_t)payload;
    ledger->openTry = 0;
    ledger->hasHappened = true;
    ledger->isReported = false;
    ledger->isStraggler |= ledger->undoArrived;

    for (int index = 0; index < world->outside->messageCount; index++) {
        Message *message = &world->messages[index];

        if (IsAbout(message, step, false) && message->outcome == OUTCOME_SUCCEEDED)
            message->isEcho = true;
    }
}

/* Only a key's first request leaves the participant a choice. */
bool ParticipantMayChoose(const World *world, const Message *request, Entry entry)
{
    const Ledger *ledger = &world->ledgers[request->step];

    if (request->kind != MESSAGE_EXECUTE || ledger->entries[request->key][request->undo] != ENTRY_NONE)
        return false;
    if (!request->undo && ledger->undoArrived && Is(world, PARTICIPANT_WELL_BEHAVED))
        return false;
    return entry == ENTRY_REJECTED ||
           (!Is(world, PARTICIPANT_NAIVE) && (!request->undo || ledger->standing > 0));
}

void ParticipantSettle(World *world, int step, bool undo, int key, Entry entry)
{
    Ledger *ledger = &world->ledgers[step];

    ledger->entries[key][undo] = (uint8_t)entry;
    if (entry == ENTRY_PENDING)
        ledger->wasPending[undo] |= 1U << key;
    else if (entry == ENTRY_DONE && undo)
        ledger->standing = 0;
    else if (entry == ENTRY_DONE)
        TakeEffect(world, step, ledger->payloads[key]);
    else if (entry == ENTRY_REJECTED && !undo && (ledger->retryKeys & (1U << key)) && !ledger->undoArrived &&
             ledger->standing == 0 && StepPlanOf(world, step)->hasUndo && !Is(world, PARTICIPANT_NAIVE))
        ledger->openTry = (uint8_t)(key + 1);
}

/* The notice may be slow, but it is never lost. */
void ParticipantCompleteTry(World *world, int step)
{
    Ledger *ledger = &world->ledgers[step];
    int key = ledger->openTry - 1;

    ParticipantSettle(world, step, false, key, ENTRY_DONE);
    ledger->isUnforeseen = true;
    WorldSend(world, (Message){.step = (uint8_t)step,
                               .key = (uint8_t)key,
                               .kind = MESSAGE_REPORT,
                               .outcome = OUTCOME_SUCCEEDED});
}

/* Returns whether there was one. */
static bool VoidPendingEffect(Ledger *ledger)
{
    for (int key = 0; key < MAX_KEYS; key++) {
        if (ledger->entries[key][false] == ENTRY_PENDING) {
            ledger->entries[key][false] = ENTRY_REJECTED;
            return true;
        }
    }
    return false;
}

static void ExecuteUndo(World *world, const Message *request, Entry choice)
{
    Ledger *ledger = &world->ledgers[request->step];

    Promise(world,
            Is(world, PARTICIPANT_NAIVE) ||
                !(LedgerHas(ledger, true, ENTRY_DONE) || LedgerHas(ledger, true, ENTRY_PENDING)),
            "An undo that had worked was sent under a second key.");
    if (choice != ENTRY_REJECTED) {
        ledger->undoArrived = true;
        ledger->openTry = 0;
    }
    if (choice == ENTRY_DONE && ledger->standing == 0 && !Is(world, PARTICIPANT_NAIVE) &&
        !(Is(world, PARTICIPANT_WELL_BEHAVED) && VoidPendingEffect(ledger)))
        choice = ENTRY_NOTHING;
    ParticipantSettle(world, request->step, true, request->key, choice);
}

/* All tries are on one payment, so a new one takes the place of the last, unless the buyer has paid. */
static void ExecuteStep(World *world, const Message *request, Entry choice)
{
    const StepPlan *plan = StepPlanOf(world, request->step);
    Ledger *ledger = &world->ledgers[request->step];

    if ((ledger->undoArrived && Is(world, PARTICIPANT_WELL_BEHAVED)) || ledger->isUnforeseen)
        choice = ENTRY_REJECTED;
    ledger->openTry = 0;
    if (choice != ENTRY_REJECTED && request->isExpired && plan->isOptional)
        ledger->isUnforeseen = true;
    if (choice != ENTRY_REJECTED && request->isExpired && !plan->hasUndo)
        ledger->isStraggler = true;
    ParticipantSettle(world, request->step, false, request->key, choice);
}

/* A naive participant does it again whenever the effect is not as it is asked to make it. */
static Entry RecordedEntry(const World *world, const Message *request)
{
    const Ledger *ledger = &world->ledgers[request->step];
    Entry entry = ledger->entries[request->key][request->undo];

    if (Is(world, PARTICIPANT_NAIVE) && entry == ENTRY_DONE && (ledger->standing > 0) == request->undo)
        return ENTRY_NONE;
    return entry;
}

/* Returns the reply. */
Message ParticipantServe(World *world, const Message *request, Entry choice)
{
    static const Outcome outcomes[] = {
        [ENTRY_NONE] = OUTCOME_ABSENT,       [ENTRY_PENDING] = OUTCOME_PENDING,
        [ENTRY_DONE] = OUTCOME_SUCCEEDED,    [ENTRY_REJECTED] = OUTCOME_REJECTED,
        [ENTRY_REVERSED] = OUTCOME_REVERSED, [ENTRY_NOTHING] = OUTCOME_ABSENT};
    Message reply = *request;

    if (request->kind == MESSAGE_EXECUTE && RecordedEntry(world, request) == ENTRY_NONE)
        (request->undo ? ExecuteUndo : ExecuteStep)(world, request, choice);

    reply.kind = MESSAGE_REPORT;
    reply.outcome = (uint8_t)outcomes[RecordedEntry(world, request)];
    reply.isExpired = false;
    reply.isEcho &= Is(world, PARTICIPANT_NAIVE) && !reply.undo && reply.outcome == OUTCOME_SUCCEEDED;

    /* The stored answer is replayed even after a reversal. */
    if (request->kind == MESSAGE_EXECUTE && reply.outcome == OUTCOME_REVERSED) {
        reply.outcome = OUTCOME_SUCCEEDED;
        reply.isEcho = true;
    }
    return reply;
}

/* An undo closes the offer, and a step that has no payload or was skipped never made one. */
bool ParticipantMayActUnasked(const World *world, int step)
{
    const Ledger *ledger = &world->ledgers[step];
    const Command *command = &world->saga.steps[step].forward;
    bool isRuledOut = command->issuedVersion == 0 && command->phase != PHASE_NONE;

    return StepPlanOf(world, step)->undoAlways && !Is(world, PARTICIPANT_NAIVE) && !isRuledOut &&
           !ledger->hasHappened && !ledger->undoArrived && command->keys.current == 0 &&
           ledger->entries[0][false] != ENTRY_PENDING &&
           (ledger->entries[0][false] == ENTRY_NONE || StepPlanOf(world, step)->maxRejections == 0);
}

bool ParticipantMayReverse(const World *world, int step, bool undo, int key)
{
    const Ledger *ledger = &world->ledgers[step];

    if (ledger->entries[key][undo] != ENTRY_DONE || Is(world, PARTICIPANT_NAIVE))
        return false;
    if (undo)
        return ledger->standing == 0 && LedgerHas(ledger, false, ENTRY_DONE);
    return ledger->standing > 0 && !LedgerHas(ledger, true, ENTRY_PENDING);
}

/* The notice may be slow, but it is never lost. */
void ParticipantReverse(World *world, int step, bool undo, int key)
{
    Ledger *ledger = &world->ledgers[step];

    ledger->entries[key][undo] = ENTRY_REVERSED;
    ledger->standing = undo;
    WorldSend(world, (Message){.step = (uint8_t)step,
                               .undo = undo,
                               .key = (uint8_t)key,
                               .kind = MESSAGE_REPORT,
                               .outcome = OUTCOME_REVERSED});
}
