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
 */
#include "machine.h"

#define FORMAT 1
#define MAX_VARINT_BYTES 10

/* clang-format off */
#define SAGA_FIELDS(FLAG, NUMBER) FLAG(turnedBack) FLAG(pivotPassed) NUMBER(wish) NUMBER(wishStep)

#define STEP_FIELDS(FLAG, NUMBER) \
    NUMBER(resultVersion) NUMBER(holdExpiresAt) FLAG(holdLost) FLAG(lossHasCase) FLAG(wantsNewGrant) \
    NUMBER(earlyOutcome) FLAG(mayBeSkipped)

/* Those of a finished command come first, for a one-byte mask. */
#define COMMAND_FIELDS(FLAG, NUMBER) \
    NUMBER(phase) NUMBER(issuedVersion) NUMBER(attempt) NUMBER(executions) FLAG(hasSucceeded) \
    NUMBER(succeededAttempts) NUMBER(dueAt) NUMBER(cause) NUMBER(cases) FLAG(leased) FLAG(leaseIsLookup) \
    FLAG(blocked) FLAG(inDoubt) FLAG(pending) FLAG(retrying) FLAG(wasUncertain) FLAG(keyIsSpent) \
    NUMBER(spent) NUMBER(polls) NUMBER(claimedAt) NUMBER(firstClaimAt) NUMBER(executionEndsAt) \
    NUMBER(pendingSince) FLAG(overtaken) FLAG(mustExecute) FLAG(undoneOnce) NUMBER(firstFinishingAttempt) \
    NUMBER(key) NUMBER(attemptsBeforeKey) NUMBER(reversedKey) NUMBER(reversedAfterAttempt) \
    NUMBER(reversedLastAttempt) NUMBER(strayKey) NUMBER(lastSucceededAttempt)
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

/* Only a case can be on a command that was never issued. */
static bool IsUntouched(const Command *command)
{
    return command->phase == PHASE_NONE && command->cases == 0 && command->attempt == 0;
}

static uint8_t *PutTouchedCommand(uint8_t *next, const Command *command)
{
    return IsUntouched(command) ? PutNumber(next, 0) : PutCommand(next, command);
}

size_t MachinePack(const Saga *saga, int stepCount, uint8_t *bytes)
{
    uint8_t *next = PutSaga(PutNumber(bytes, FORMAT), saga);

    for (; stepCount > 0; stepCount--) {
        const Step *last = &saga->steps[stepCount - 1];

        if (!IsUntouched(&last->forward) || !IsUntouched(&last->undo) || last->earlyOutcome != OUTCOME_NONE)
            break;
    }
    next = PutNumber(next, (uint64_t)stepCount);
    for (int index = 0; index < stepCount; index++) {
        const Step *step = &saga->steps[index];

        next = PutTouchedCommand(next, &step->forward);
        next = PutTouchedCommand(next, &step->undo);
        next = PutStep(next, step);
    }
    return (size_t)(next - bytes);
}

/* The machine indexes and shifts by these. */
static bool IsSound(const Command *command)
{
    return command->phase <= PHASE_BROKEN && command->cases < 1U << CASE_KINDS;
}

bool MachineUnpack(Saga *saga, int stepCount, const uint8_t *bytes, size_t size)
{
    Reader reader = {.next = bytes, .end = bytes + size};

    if (GetNumber(&reader) != FORMAT)
        return false;
    saga->turnedBack = saga->pivotPassed = false;
    saga->wish = CAUSE_NONE;
    saga->wishStep = 0;
    GetSaga(&reader, saga);

    uint64_t stored = GetNumber(&reader);

    if (stored > (uint64_t)stepCount || saga->wishStep < 0 || saga->wishStep >= stepCount)
        return false;
    for (uint64_t index = 0; index < stored; index++) {
        GetCommand(&reader, &saga->steps[index].forward);
        GetCommand(&reader, &saga->steps[index].undo);
        GetStep(&reader, &saga->steps[index]);
        reader.isBad |= !IsSound(&saga->steps[index].forward) || !IsSound(&saga->steps[index].undo);
    }
    return !reader.isBad && reader.next == reader.end;
}
