/* A world in memory and as bytes. Two worlds with the same future should have the same bytes. */
#include <string.h>

#include "world.h"

static size_t StepsSize(const Model *model)
{
    return (size_t)model->stepRoom * sizeof(Step);
}

static size_t OutsideSize(const Model *model, int messageCount)
{
    return sizeof(Outside) + (size_t)model->stepRoom * sizeof(Ledger) +
           (size_t)messageCount * sizeof(Message);
}

size_t WorldSize(const Model *model)
{
    return StepsSize(model) + OutsideSize(model, model->maxMessages);
}

void WorldInit(World *world, const Model *model, void *memory)
{
    memset(memory, 0, WorldSize(model));
    *world = (World){.model = model, .saga = {.steps = memory}};
    world->outside = (Outside *)(world->saga.steps + model->stepRoom);
    world->ledgers = (Ledger *)(world->outside + 1);
    world->messages = (Message *)(world->ledgers + model->stepRoom);
}

void WorldCopy(World *to, const World *from)
{
    Step *steps = to->saga.steps;

    memcpy(steps, from->saga.steps,
           StepsSize(from->model) + OutsideSize(from->model, from->outside->messageCount));
    to->model = from->model;
    to->saga = from->saga;
    to->saga.steps = steps;
    to->brokenPromise = to->entry = NULL;
    to->disposition = DISPOSITION_APPLIED;
}

void WorldSend(World *world, Message message)
{
    bool fits = world->outside->messageCount < world->model->maxMessages && message.key < MAX_KEYS;

    Promise(world, fits, "The saga sends more messages, or uses more keys, than its faults explain.");
    if (fits)
        world->messages[world->outside->messageCount++] = message;
}

static uint64_t Bit(int number)
{
    return UINT64_C(1) << number;
}

static int32_t Rank(uint64_t numbers, int32_t number)
{
    int32_t rank = 0;

    for (numbers &= Bit(number) - 1; numbers != 0; numbers &= numbers - 1)
        rank++;
    return rank;
}

/* The machine only compares attempts, so those that something still names are numbered from one. */
static void RenumberAttempts(World *world, int step, bool undo)
{
    Command *command = CommandOf(&world->saga, step, undo);
    int32_t *fields[] = {&command->attempt, &command->keys.attemptsBefore,
                         &command->lateUndo.firstFinishingAttempt, &command->keys.reversedAfterAttempt,
                         &command->keys.reversedLastAttempt};
    uint64_t named = Bit(0);
    uint64_t succeeded = 0;

    for (size_t field = 0; field < sizeof fields / sizeof *fields; field++)
        named |= Bit(*fields[field]);
    for (int index = 0; index < world->outside->messageCount; index++) {
        if (IsAbout(&world->messages[index], step, undo))
            named |= Bit(world->messages[index].attempt);
    }

    for (size_t field = 0; field < sizeof fields / sizeof *fields; field++)
        *fields[field] = Rank(named, *fields[field]);
    for (int index = 0; index < world->outside->messageCount; index++) {
        Message *message = &world->messages[index];

        if (!IsAbout(message, step, undo))
            continue;
        if (command->succeededAttempts & Bit(message->attempt))
            succeeded |= Bit(Rank(named, message->attempt));
        message->attempt = (uint8_t)Rank(named, message->attempt);
    }
    command->succeededAttempts = succeeded;
}

static void NormalizeCommand(World *world, int step, bool undo)
{
    Command *command = CommandOf(&world->saga, step, undo);

    if (command->phase == PHASE_NONE && command->attempt == 0)
        return;
    NormalizeTime(world, step, undo);
    RenumberAttempts(world, step, undo);
    command->issuedVersion = command->issuedVersion != 0;
    command->executions = command->executions != 0;
    command->polls = 0;

    /* How a command came to succeed can only add an undo later, and so hide no broken promise. */
    if (command->phase == PHASE_SUCCEEDED)
        command->doubt.wasEver = false;
    if (command->phase == PHASE_SUCCEEDED || command->phase == PHASE_REJECTED)
        world->ledgers[step].wasPending[undo] = 0;
}

/* CheckState tries every such report in every state, so none has to stay on its way. */
static void ForgetStaleReports(World *world)
{
    int kept = 0;

    for (int index = 0; index < world->outside->messageCount; index++) {
        Message message = world->messages[index];
        const Command *command = CommandOf(&world->saga, message.step, message.undo);

        if (message.kind != MESSAGE_REPORT || message.outcome == OUTCOME_SUCCEEDED ||
            message.outcome == OUTCOME_REVERSED ||
            (command->lease.isHeld && command->attempt == message.attempt))
            world->messages[kept++] = message;
    }
    world->outside->messageCount = (uint16_t)kept;
}

static void SortMessages(World *world)
{
    for (int sorted = 1; sorted < world->outside->messageCount; sorted++) {
        Message message = world->messages[sorted];
        int place = sorted;

        for (; place > 0 && memcmp(&world->messages[place - 1], &message, sizeof message) > 0; place--)
            world->messages[place] = world->messages[place - 1];
        world->messages[place] = message;
    }
}

void WorldNormalize(World *world)
{
    ForgetStaleReports(world);
    for (int step = 0; step < world->model->plan.stepCount; step++) {
        NormalizeCommand(world, step, false);
        NormalizeCommand(world, step, true);
    }
    SortMessages(world);
    /* The deadline must no longer matter, so it may as well have passed. */
    if (world->saga.turnedBack || world->saga.pivotPassed)
        world->saga.deadline = DEADLINE_PASSED;
    world->saga.version = 1;
    world->outside->status = world->saga.status;
    world->outside->halted = world->saga.halted;
    world->outside->isMigrated = world->model->isOtherVersion;
    world->outside->isPastDeadline = world->saga.deadline == DEADLINE_PASSED;
}

size_t WorldEncodedSizeLimit(const Model *model)
{
    return 2 * OutsideSize(model, model->maxMessages) + MachinePackedSizeLimit(model->stepRoom);
}

/* Most bytes are zero, so each group of eight is a mask and those that are not. */
_Static_assert(sizeof(Outside) == 8 && sizeof(Ledger) % 8 == 0 && sizeof(Message) == 8, "whole groups");

static uint8_t *PutGroup(uint8_t *next, const uint8_t *group)
{
    static const uint8_t zeros[8];
    uint8_t *mask = next++;
    unsigned bits = 0;

    if (memcmp(group, zeros, sizeof zeros) != 0) {
        for (int place = 0; place < 8; place++) {
            *next = group[place];
            next += group[place] != 0;
            bits |= (unsigned)(group[place] != 0) << place;
        }
    }
    *mask = (uint8_t)bits;
    return next;
}

static const uint8_t *GetGroup(const uint8_t *next, uint8_t *group)
{
    unsigned bits = *next++;

    for (int place = 0; place < 8; place++)
        group[place] = bits & (1U << place) ? *next++ : 0;
    return next;
}

size_t WorldEncode(const World *world, uint8_t *bytes)
{
    size_t size = OutsideSize(world->model, world->outside->messageCount);
    uint8_t *next = bytes;

    for (size_t offset = 0; offset < size; offset += 8)
        next = PutGroup(next, (const uint8_t *)world->outside + offset);
    return (size_t)(next - bytes) + MachinePack(&world->saga, world->model->plan.stepCount, next);
}

bool WorldDecode(World *world, const uint8_t *bytes, size_t size)
{
    const Outside *outside = world->outside;
    const uint8_t *next = GetGroup(bytes, (uint8_t *)world->outside);

    for (size_t offset = 8; offset < OutsideSize(world->model, outside->messageCount); offset += 8)
        next = GetGroup(next, (uint8_t *)world->outside + offset);

    if (outside->isMigrated != world->model->isOtherVersion)
        world->model = world->model->otherVersion;
    memset(world->saga.steps, 0, StepsSize(world->model));
    world->saga = (Saga){.steps = world->saga.steps,
                         .version = 1,
                         .deadline = outside->isPastDeadline ? DEADLINE_PASSED : DEADLINE_AHEAD,
                         .status = outside->status,
                         .halted = outside->halted};
    return MachineUnpack(&world->saga, world->model->plan.stepCount, next, size - (size_t)(next - bytes));
}
