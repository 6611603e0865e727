/* A world in memory and as bytes. Two worlds with the same future should have the same bytes. */
#include <string.h>

#include "family.h"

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
    world->model = model;
    world->saga = (Saga){.steps = memory};
    world->outside = (Outside *)(world->saga.steps + model->stepRoom);
    world->ledgers = (Ledger *)(world->outside + 1);
    world->messages = (Message *)(world->ledgers + model->stepRoom);
}

/* For a new saga in this one's place. */
void WorldClear(World *world)
{
    uint8_t participant = world->outside->participant;

    WorldInit(world, world->model, world->saga.steps);
    world->outside->participant = participant;
}

void WorldCopy(World *to, const World *from)
{
    Step *steps = to->saga.steps;

    memcpy(steps, from->saga.steps,
           StepsSize(from->model) + OutsideSize(from->model, from->outside->messageCount));
    to->model = from->model;
    to->saga = from->saga;
    to->saga.steps = steps;
}

void WorldSend(World *world, Message message)
{
    bool fits = world->outside->messageCount < world->model->maxMessages && message.key < MAX_KEYS;

    Promise(world, fits, "The saga sends more messages, or uses more keys, than its faults explain.");
    if (fits)
        world->messages[world->outside->messageCount++] = message;
}

/* A set of attempts, in two ranges: below ATTEMPT_FLOOR, and from it on. */
typedef struct Attempts {
    uint64_t ranges[2];
} Attempts;

static uint64_t Bit(int32_t attempt)
{
    return UINT64_C(1) << (attempt % ATTEMPT_FLOOR);
}

static void Name(Attempts *named, int32_t attempt)
{
    named->ranges[attempt >= ATTEMPT_FLOOR] |= Bit(attempt);
}

static int32_t Rank(const Attempts *named, int32_t attempt)
{
    int32_t rank = attempt >= ATTEMPT_FLOOR ? ATTEMPT_FLOOR : 0;

    for (uint64_t lower = named->ranges[attempt >= ATTEMPT_FLOOR] & (Bit(attempt) - 1); lower != 0;
         lower &= lower - 1)
        rank++;
    return rank;
}

/* The machine only compares attempts, so those that something still names are numbered without gaps. */
static void RenumberAttempts(World *world, int step, bool undo)
{
    Command *command = CommandOf(&world->saga, step, undo);
    int32_t *fields[] = {&command->attempt, &command->keys.attemptsBefore,
                         &command->lateUndo.firstFinishingAttempt, &command->keys.reversedAfterAttempt,
                         &command->keys.reversedLastAttempt};
    Attempts named = {{1, 1}};
    uint64_t succeeded = 0;
    int32_t lastSucceeded = 0;

    for (size_t field = 0; field < sizeof fields / sizeof *fields; field++) {
        /* An activation has just raised it. */
        if (*fields[field] >= 2 * ATTEMPT_FLOOR)
            *fields[field] += ATTEMPT_FLOOR - world->saga.attemptFloor;
        Name(&named, *fields[field]);
    }
    for (int index = 0; index < world->outside->messageCount; index++) {
        if (IsAbout(&world->messages[index], step, undo))
            Name(&named, world->messages[index].attempt);
    }

    for (size_t field = 0; field < sizeof fields / sizeof *fields; field++)
        *fields[field] = Rank(&named, *fields[field]);
    for (int index = 0; index < world->outside->messageCount; index++) {
        Message *message = &world->messages[index];

        if (!IsAbout(message, step, undo))
            continue;

        int32_t rank = Rank(&named, message->attempt);

        if (message->attempt < ATTEMPT_FLOOR && (command->succeededAttempts & Bit(message->attempt)))
            succeeded |= Bit(rank);
        if (message->attempt == command->lastSucceededAttempt)
            lastSucceeded = rank;
        message->attempt = (uint8_t)rank;
    }
    command->succeededAttempts = succeeded;
    command->lastSucceededAttempt = lastSucceeded;
    command->skippedAttempts = 0;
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
    if (world->saga.attemptFloor != 0)
        world->saga.attemptFloor = ATTEMPT_FLOOR;
    /* The deadline must no longer matter, so it may as well have passed. */
    if (world->saga.turnedBack || world->saga.pivotPassed)
        world->saga.deadline = DEADLINE_PASSED;
    world->saga.version = 1;
    world->outside->status = world->saga.status;
    world->outside->halted = world->saga.halted;
    world->outside->isMigrated = world->model->isOtherVersion;
    world->outside->deadline = world->saga.deadline == NEVER ? UINT8_MAX : (uint8_t)world->saga.deadline;
}

size_t WorldEncodedSizeLimit(const Model *model)
{
    return 2 * OutsideSize(model, model->maxMessages) + sizeof(uint32_t) +
           MachinePackedSizeLimit(model->stepRoom);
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

uint8_t *PutGroups(uint8_t *next, const void *groups, size_t size)
{
    for (size_t offset = 0; offset < size; offset += 8)
        next = PutGroup(next, (const uint8_t *)groups + offset);
    return next;
}

const uint8_t *GetGroups(const uint8_t *next, void *groups, size_t size)
{
    for (size_t offset = 0; offset < size; offset += 8)
        next = GetGroup(next, (uint8_t *)groups + offset);
    return next;
}

/* Both return the end of the bytes. */
uint8_t *WorldEncode(const World *world, uint8_t *bytes)
{
    uint8_t *next = PutGroups(bytes, world->outside, OutsideSize(world->model, world->outside->messageCount));
    uint32_t size = (uint32_t)MachinePack(&world->saga, world->model->plan.stepCount, next + sizeof size);

    memcpy(next, &size, sizeof size);
    return next + sizeof size + size;
}

/* Or NULL, if the machine refuses its own bytes. */
const uint8_t *WorldDecode(World *world, const uint8_t *bytes)
{
    const Outside *outside = world->outside;
    const uint8_t *next = GetGroups(bytes, world->outside, sizeof *outside);
    uint32_t size;

    next =
        GetGroups(next, world->ledgers, OutsideSize(world->model, outside->messageCount) - sizeof *outside);
    if (outside->isMigrated != world->model->isOtherVersion)
        world->model = world->model->otherVersion;
    memset(world->saga.steps, 0, StepsSize(world->model));
    world->saga = (Saga){.steps = world->saga.steps,
                         .version = 1,
                         .deadline = outside->deadline == UINT8_MAX ? NEVER : outside->deadline,
                         .status = outside->status,
                         .halted = outside->halted};
    memcpy(&size, next, sizeof size);
    next += sizeof size;
    return MachineUnpack(&world->saga, world->model->plan.stepCount, next, size) ? next + size : NULL;
}
