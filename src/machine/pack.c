/*
 * A saga as bytes. This is a stored format.
 *
 *     saga   = FORMAT, record of the saga, number of steps, step...
 *     step   = record of the forward command, of the undo, of the step
 *     record = bit mask of the fields that are not zero, then those fields but the booleans
 *
 * Numbers are base-128 varints, low digits first. Untouched steps at the end
 * are left out. A field's bit is its place in a table below: only append, and
 * let zero mean what sagas stored without the field meant.
 *
 * A history entry's step changes are CHANGES_FORMAT, then two bytes for each step.
 * Release 0.1.0 wrote only the pairs, so every format must have an odd size.
 */
#include "pack.h"

#include <string.h>

#include "words.h"

#define FORMAT 1
#define CHANGES_FORMAT 1
#define MAX_VARINT_BYTES 10
#define EMPTY_STEP_BYTES 3 /* the masks of its three records */

/* clang-format off */
#define SAGA_FIELDS(FLAG, NUMBER) \
    FLAG(turnedBack) FLAG(pivotPassed) NUMBER(backCause) NUMBER(backStep) FLAG(isRevised) FLAG(wasRestored) \
    FLAG(isCatchingUp) NUMBER(attemptFloor) FLAG(parent.exists) FLAG(parent.mayTurnBack) \
    FLAG(parent.isAwaited) FLAG(parent.knewFailure) NUMBER(parent.knows) NUMBER(parent.directive.kind) \
    FLAG(parent.directive.hasBegun) NUMBER(parent.directive.limit)

#define STEP_FIELDS(FLAG, NUMBER) \
    NUMBER(resultVersion) NUMBER(holdExpiresAt) FLAG(holdLost) FLAG(lossHasCase) FLAG(wantsNewGrant) \
    NUMBER(earlyOutcome) FLAG(mayBeSkipped) NUMBER(rejections) NUMBER(timedFrom) FLAG(wasNotSent) \
    FLAG(needsUndoCheck) FLAG(wasUndoneBefore) FLAG(children.areStarted) FLAG(children.hasFailure) \
    FLAG(children.isCalledOff) FLAG(children.mayHaveRun) NUMBER(children.working) NUMBER(children.standingBy) \
    NUMBER(children.succeeded) NUMBER(children.directive.kind) FLAG(children.directive.hasBegun) \
    NUMBER(children.directive.limit) FLAG(mayHaveOpenTry) FLAG(children.mayBeUndone)

/* Those of a finished command come first, for a one-byte mask. */
#define COMMAND_FIELDS(FLAG, NUMBER) \
    NUMBER(phase) NUMBER(issuedVersion) NUMBER(attempt) NUMBER(executions) FLAG(hasSucceeded) \
    NUMBER(succeededAttempts) NUMBER(dueAt) NUMBER(cause) NUMBER(cases) FLAG(lease.isHeld) \
    FLAG(lease.isLookup) FLAG(blocked) FLAG(doubt.isUnknown) FLAG(doubt.isPending) FLAG(retrying) \
    FLAG(doubt.wasEver) FLAG(keys.isSpent) NUMBER(spent) NUMBER(polls) NUMBER(lease.claimedAt) \
    NUMBER(firstClaimAt) NUMBER(lease.executionEndsAt) NUMBER(doubt.pendingSince) \
    FLAG(lateUndo.isOvertaken) FLAG(lateUndo.mustExecute) FLAG(lateUndo.undoneOnce) \
    NUMBER(lateUndo.firstFinishingAttempt) NUMBER(keys.current) NUMBER(keys.attemptsBefore) \
    NUMBER(keys.reversed) NUMBER(keys.reversedAfterAttempt) NUMBER(keys.reversedLastAttempt) \
    NUMBER(keys.stray) NUMBER(lastSucceededAttempt) NUMBER(keys.standing) NUMBER(keys.payloadSince) \
    FLAG(isPassedOver) FLAG(lacksPayload) FLAG(isOnlyAsked) NUMBER(skippedAttempts)
/* clang-format on */

typedef struct Reader {
    const uint8_t *next;
    const uint8_t *end;
    bool isBad;
} Reader;

static uint8_t *PutNumber(uint8_t *next, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *next++ = (uint8_t)(number | 0x80);
    *next++ = (uint8_t)number;
    return next;
}

static uint64_t GetNumber(Reader *reader)
{
    uint64_t number = 0;

    for (int shift = 0; shift < 64 && reader->next < reader->end; shift += 7) {
        uint8_t byte = *reader->next++;

        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
    reader->isBad = true;
    return 0;
}

#define MASK_FIELD(field) mask |= (uint64_t)(record->field != 0) << bit++;
#define CLEAR_FIELD(field) saga->field = 0;
#define PUT_NOTHING(field)
#define PUT_NUMBER(field)                                                                                    \
    if (record->field != 0)                                                                                  \
        next = PutNumber(next, (uint64_t)record->field);
#define GET_FLAG(field)                                                                                      \
    record->field = mask & 1;                                                                                \
    if ((mask >>= 1) == 0)                                                                                   \
        return;
#define GET_NUMBER(field)                                                                                    \
    if (mask & 1)                                                                                            \
        record->field = (__typeof__(record->field))GetNumber(reader);                                        \
    if ((mask >>= 1) == 0)                                                                                   \
        return;

#define DEFINE_RECORD(Type, FIELDS)                                                                          \
    static uint8_t *Put##Type(uint8_t *next, const Type *record)                                             \
    {                                                                                                        \
        uint64_t mask = 0;                                                                                   \
        int bit = 0;                                                                                         \
        FIELDS(MASK_FIELD, MASK_FIELD)                                                                       \
        next = PutNumber(next, mask);                                                                        \
        FIELDS(PUT_NOTHING, PUT_NUMBER)                                                                      \
        return next;                                                                                         \
    }                                                                                                        \
    static void Get##Type(Reader *reader, struct Type *record)                                               \
    {                                                                                                        \
        uint64_t mask = GetNumber(reader);                                                                   \
        FIELDS(GET_FLAG, GET_NUMBER)                                                                         \
        reader->isBad = true;                                                                                \
    }

DEFINE_RECORD(Saga, SAGA_FIELDS)
DEFINE_RECORD(Step, STEP_FIELDS)
DEFINE_RECORD(Command, COMMAND_FIELDS)

/* A varint is never more than twice the size of its field. */
size_t MachinePackedSizeLimit(int stepCount)
{
    return 2 * sizeof(Saga) + (size_t)stepCount * (2 * sizeof(Step) + MAX_VARINT_BYTES);
}

/* Most commands are never issued, and comparing them is quicker than going through their fields. */
static uint8_t *PutAnyCommand(uint8_t *next, const Command *command)
{
    static const uint8_t zeros[sizeof(Command)];

    return memcmp((const uint8_t *)command, zeros, sizeof zeros) == 0 ? PutNumber(next, 0)
                                                                      : PutCommand(next, command);
}

static uint8_t *PutWholeStep(uint8_t *next, const Step *step)
{
    return PutStep(PutAnyCommand(PutAnyCommand(next, &step->forward), &step->undo), step);
}

size_t MachinePack(const Saga *saga, int stepCount, uint8_t *bytes)
{
    uint8_t *next = PutSaga(PutNumber(bytes, FORMAT), saga);

    while (stepCount > 0 && PutWholeStep(next, &saga->steps[stepCount - 1]) == next + EMPTY_STEP_BYTES)
        stepCount--;
    next = PutNumber(next, (uint64_t)stepCount);
    for (int index = 0; index < stepCount; index++)
        next = PutWholeStep(next, &saga->steps[index]);
    return (size_t)(next - bytes);
}

/* The machine indexes and shifts by these. */
static bool IsSound(const Command *command)
{
    return command->phase < PHASES && command->cases < 1U << CASE_KINDS;
}

bool MachineUnpack(Saga *saga, int stepCount, const uint8_t *bytes, size_t size)
{
    Reader reader = {.next = bytes, .end = bytes + size};

    if (GetNumber(&reader) != FORMAT)
        return false;
    SAGA_FIELDS(CLEAR_FIELD, CLEAR_FIELD)
    GetSaga(&reader, saga);

    uint64_t stored = GetNumber(&reader);

    if (stored > (uint64_t)stepCount || saga->backStep < 0 || saga->backStep >= stepCount)
        return false;
    for (uint64_t index = 0; index < stored; index++) {
        GetCommand(&reader, &saga->steps[index].forward);
        GetCommand(&reader, &saga->steps[index].undo);
        GetStep(&reader, &saga->steps[index]);
        reader.isBad |= !IsSound(&saga->steps[index].forward) || !IsSound(&saga->steps[index].undo);
    }
    return !reader.isBad && reader.next == reader.end;
}

size_t MachinePackChanges(const Saga *saga, int stepCount, uint8_t *statuses, uint8_t *bytes)
{
    size_t size = 0;

    bytes[size++] = CHANGES_FORMAT;
    for (int step = 0; step < stepCount; step++) {
        uint8_t status = (uint8_t)MachineStepStatus(&saga->steps[step]);

        if (status != statuses[step]) {
            bytes[size++] = (uint8_t)step;
            bytes[size++] = statuses[step] = status;
        }
    }
    return size;
}

const uint8_t *MachineUnpackChanges(const uint8_t *bytes, size_t size, size_t *count)
{
    *count = size / 2;
    if (size % 2 == 0)
        return bytes;
    return bytes[0] == CHANGES_FORMAT ? bytes + 1 : NULL;
}
