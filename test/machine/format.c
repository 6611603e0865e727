/* The stored format, and what scenarios cannot show: results, jitter and the largest plan. */
#include <string.h>

#include "plans.h"
#include "tap.h"

#define GOLDEN_STEPS 4

/* Every field has a value of its own. Sagas are stored like this: these bytes must read the same for ever. */
static Step GoldenSteps[GOLDEN_STEPS] = {
    {.forward = {.phase = PHASE_SUCCEEDED,
                 .issuedVersion = 2,
                 .attempt = 1,
                 .executions = 1,
                 .hasSucceeded = true,
                 .succeededAttempts = 2},
     .resultVersion = 3},
    {.forward = {.phase = PHASE_OPEN,
                 .cause = CAUSE_REVERSED,
                 .cases = 0x108,
                 .lease.isHeld = true,
                 .blocked = true,
                 .doubt.isPending = true,
                 .doubt.wasEver = true,
                 .issuedVersion = 4,
                 .attempt = 5,
                 .executions = 6,
                 .succeededAttempts = UINT64_MAX,
                 .dueAt = 300,
                 .spent = 7,
                 .polls = 8,
                 .lease.claimedAt = 10,
                 .firstClaimAt = 11,
                 .lease.executionEndsAt = 12,
                 .doubt.pendingSince = 13,
                 .lateUndo.isOvertaken = true,
                 .lateUndo.undoneOnce = true,
                 .lateUndo.firstFinishingAttempt = 14,
                 .keys.current = 15,
                 .keys.attemptsBefore = 16,
                 .keys.reversed = 17,
                 .keys.reversedAfterAttempt = 18,
                 .keys.reversedLastAttempt = 19,
                 .keys.stray = 20,
                 .lastSucceededAttempt = 21},
     .undo = {.phase = PHASE_BROKEN,
              .lease.isLookup = true,
              .blocked = true,
              .retrying = true,
              .doubt.wasEver = true,
              .lateUndo.mustExecute = true,
              .lateUndo.undoneOnce = true},
     .holdExpiresAt = 22,
     .holdLost = true,
     .wantsNewGrant = true},
    {.forward = {.phase = PHASE_ABSENT,
                 .doubt.isUnknown = true,
                 .doubt.isPending = true,
                 .retrying = true,
                 .doubt.wasEver = true},
     .undo = {.phase = PHASE_REJECTED, .keys.isSpent = true},
     .lossHasCase = true,
     .wantsNewGrant = true,
     .earlyOutcome = OUTCOME_REJECTED},
};

static const Saga Golden = {
    .steps = GoldenSteps, .turnedBack = true, .backCause = CAUSE_HOLD_LOST, .backStep = 1};

static const char GoldenBytes[] =
    "\x01\x0d\x04\x01\x03"                             /* the format, the saga, three of four steps */
    "\x3f\x02\x02\x01\x01\x02\x00\x01\x03"             /* a finished step */
    "\xef\xd7\xfa\xf7\x3f\x01\x04\x05\x06"             /* a command with every number */
    "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\xac\x02" /* ... its successes and dueAt */
    "\x09\x88\x02\x07\x08\x0a\x0b\x0c\x0d\x0e\x0f\x10\x11\x12\x13\x14\x15"
    "\x81\x98\x83\x18\x0b\x16\x16"              /* its undo and its step */
    "\x81\xe0\x03\x08\x81\x80\x04\x03\x38\x02"; /* the third step */

/* The same for the fields that release 0.1.0 did not have. */
static Step NewerSteps[] = {
    {.forward = {.phase = PHASE_AWAITING_AMENDMENT,
                 .keys.standing = 1,
                 .keys.payloadSince = 2,
                 .isPassedOver = true,
                 .isOnlyAsked = true,
                 .skippedAttempts = 3},
     .undo = {.lacksPayload = true, .isOnlyAsked = true},
     .rejections = 4,
     .timedFrom = 5,
     .wasNotSent = true,
     .wasUndoneBefore = true,
     .children = {.areStarted = true,
                  .isCalledOff = true,
                  .working = 6,
                  .standingBy = 7,
                  .succeeded = 8,
                  .directive = {.kind = DIRECTIVE_CANCEL, .hasBegun = true, .limit = 9}}},
    {.needsUndoCheck = true, .wasUndoneBefore = true, .children = {.hasFailure = true, .isCalledOff = true}},
    {.mayHaveOpenTry = true,
     .children = {.areStarted = true, .hasFailure = true, .mayHaveRun = true, .mayBeUndone = true}},
};

static const Saga Newer = {.steps = NewerSteps,
                           .isRevised = true,
                           .isCatchingUp = true,
                           .attemptFloor = 10,
                           .parent = {.exists = true,
                                      .isAwaited = true,
                                      .knows = STANDING_LATE,
                                      .directive = {.kind = DIRECTIVE_PAUSE, .hasBegun = true, .limit = 11}}};

static const char NewerBytes[] =
    "\x01\xd0\xeb\x03\x0a\x04\x01\x0b\x03"                             /* the format, the saga, three steps */
    "\x81\x80\x80\x80\xc0\x1b\x0c\x01\x02\x03\x80\x80\x80\x80\x80\x0c" /* two commands */
    "\x80\xb7\xfd\x01\x04\x05\x06\x07\x08\x02\x09"                     /* their step */
    "\x00\x00\x80\xd8\x01\x00\x00\x80\xe0\x82\x06";                    /* two more steps */

#define GOLDEN_SIZE (sizeof GoldenBytes - 1)

static Step Steps[MAX_STEPS];
static uint8_t Bytes[3 * sizeof Steps];

static bool Unpack(Saga *saga, int stepCount, const void *bytes, size_t size)
{
    memset(Steps, 0, sizeof Steps);
    *saga = (Saga){.steps = Steps};
    return MachineUnpack(saga, stepCount, bytes, size);
}

static bool PacksTo(const Saga *saga, int stepCount, const char *expected, size_t expectedSize)
{
    size_t size = MachinePack(saga, stepCount, Bytes);

    if (size == expectedSize && memcmp(Bytes, expected, size) == 0)
        return true;
    printf("# got ");
    for (size_t index = 0; index < size; index++)
        printf("\\x%02x", Bytes[index]);
    printf("\n");
    return false;
}

static void TestGoldenBytes(const char *name, const Saga *golden, int stepCount, const char *bytes,
                            size_t size)
{
    Saga saga;

    Tap(PacksTo(golden, stepCount, bytes, size), "%s packs to its golden bytes", name);
    Tap(Unpack(&saga, stepCount, bytes, size) && PacksTo(&saga, stepCount, bytes, size) &&
            /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): static padding is zero */
            memcmp(Steps, golden->steps, stepCount * sizeof(Step)) == 0,
        "those bytes unpack to that saga");
}

static void TestBadBytes(void)
{
    static const struct {
        const char *what;
        const char *bytes;
        size_t size;
    } bad[] = {
        {"another format", "\x02\x00\x00", 3},
        {"a byte too many", "\x01\x00\x00\x00", 4},
        {"more steps than the plan has", "\x01\x00\x05", 3},
        {"a cause of turning back at a step that is not there", "\x01\x08\x04\x00", 4},
        {"a field of a later release", "\x01\x00\x01\x00\x00\x80\x80\x80\x80\x80\x01", 11},
        {"a number without end", "\x01\x08\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x00\x00", 14},
        {"a phase that does not exist", "\x01\x00\x01\x01\x7f\x00\x00", 7},
        {"a kind of case that does not exist", "\x01\x00\x01\x80\x02\x80\x04\x00\x00", 9},
    };
    size_t readable = 0;
    Saga saga;

    for (size_t index = 0; index < sizeof bad / sizeof *bad; index++)
        Tap(!Unpack(&saga, GOLDEN_STEPS, bad[index].bytes, bad[index].size), "%s is refused",
            bad[index].what);
    for (size_t size = 0; size < GOLDEN_SIZE; size++)
        readable += Unpack(&saga, GOLDEN_STEPS, GoldenBytes, size);
    Tap(readable == 0, "bytes cut short anywhere are refused");
}

static void TestSizeLimit(void)
{
    Saga saga = {.steps = Steps, .backCause = UINT8_MAX, .backStep = INT32_MAX};

    /* Booleans must be one, and then every number is as long as a positive one gets. */
    for (int fill = 0; fill < MAX_STEPS * 2; fill++) {
        Command *command = CommandOf(&saga, fill / 2, fill % 2);

        memset(command, 1, sizeof *command);
        command->attempt = command->executions = command->spent = command->polls = INT32_MAX;
        command->lastSucceededAttempt = command->lateUndo.firstFinishingAttempt = INT32_MAX;
        command->keys = (Keys){true,      INT32_MAX, INT32_MAX, INT32_MAX, INT32_MAX,
                               INT32_MAX, INT32_MAX, INT32_MAX, INT32_MAX};
        command->succeededAttempts = UINT64_MAX;
        command->issuedVersion = command->dueAt = command->firstClaimAt = INT64_MAX;
        command->lease.claimedAt = command->lease.executionEndsAt = command->doubt.pendingSince = INT64_MAX;
        command->skippedAttempts = Steps[fill / 2].rejections = INT32_MAX;
        Steps[fill / 2].timedFrom = INT64_MAX;
        Steps[fill / 2].children = (Children){
            true, true, true, true, true, INT32_MAX, INT32_MAX, INT32_MAX, {UINT8_MAX, true, INT64_MAX}};
        Steps[fill / 2].resultVersion = Steps[fill / 2].holdExpiresAt = INT64_MAX;
    }
    Tap(MachinePack(&saga, MAX_STEPS, Bytes) <= MachinePackedSizeLimit(MAX_STEPS),
        "the fullest saga stays within the size limit");
}

static void TestTrimming(void)
{
    Saga saga = {.steps = Steps};

    memset(Steps, 0, sizeof Steps);
    Steps[2].undo.polls = 1;

    size_t size = MachinePack(&saga, GOLDEN_STEPS, Bytes);

    Tap(Unpack(&saga, GOLDEN_STEPS, (const char *)Bytes, size) && Steps[2].undo.polls == 1,
        "any field keeps its step from being left out");
}

static void TestStepChanges(void)
{
    uint8_t statuses[GOLDEN_STEPS] = {STEP_SUCCEEDED, STEP_PENDING, STEP_RUNNING};
    size_t size = MachinePackChanges(&Golden, GOLDEN_STEPS, statuses, Bytes);
    size_t count;

    Tap(size == 3 && memcmp(Bytes, "\x01\x02\x0e", size) == 0 &&
            MachineUnpackChanges(Bytes, size, &count) == Bytes + 1 && count == 1,
        "step changes have a format byte");
    Tap(MachineUnpackChanges(Bytes + 1, 2, &count) == Bytes + 1 && count == 1, "those of 0.1.0 have none");
    Tap(MachineUnpackChanges((const uint8_t *)"\x02\x00\x00", 3, &count) == NULL,
        "a later format is refused");
}

static Decision LastDecision;

static void Decide(const SagaPlan *plan, Saga *saga, Event event)
{
    event.now = DAY;
    MachineDecide(plan, saga, &event, &LastDecision);
}

static Saga Start(const SagaPlan *plan)
{
    Saga saga = {.steps = Steps};

    memset(Steps, 0, sizeof Steps);
    Decide(plan, &saga, (Event){.kind = EVENT_START});
    return saga;
}

static void TestResults(void)
{
    static const struct {
        Outcome outcome;
        bool hasResult;
        int64_t resultVersion;
    } reports[] = {{OUTCOME_UNKNOWN, true, 0},   {OUTCOME_PENDING, true, 3},   {OUTCOME_PENDING, false, 3},
                   {OUTCOME_SUCCEEDED, true, 5}, {OUTCOME_SUCCEEDED, true, 5}, {OUTCOME_REVERSED, true, 5}};
    const SagaPlan *plan = FindPlan("tour");
    Saga saga = Start(plan);

    for (size_t index = 0; index < sizeof reports / sizeof *reports; index++) {
        Decide(plan, &saga,
               (Event){.kind = EVENT_REPORT,
                       .outcome = reports[index].outcome,
                       .hasResult = reports[index].hasResult});
        Tap(Steps[0].resultVersion == reports[index].resultVersion,
            "after %s the result is that of version %d", OutcomeNames[reports[index].outcome],
            (int)reports[index].resultVersion);
    }
}

static void TestDelays(void)
{
    static const struct {
        Outcome outcome;
        int polls;
        uint32_t jitter;
        Micros delay;
    } lookups[] = {{OUTCOME_RETRY, 2, 0, 4 * SECOND},
                   {OUTCOME_RETRY, 2, 0x8000, 3500000},
                   {OUTCOME_RETRY, 1000000, 0, 5 * SECOND},
                   {OUTCOME_RETRY, 1000000, UINT32_MAX, 3750020},
                   {OUTCOME_PENDING, 1000000, 0, HOUR}};
    const SagaPlan *plan = FindPlan("wait");

    for (size_t index = 0; index < sizeof lookups / sizeof *lookups; index++) {
        Saga saga = Start(plan);
        Offer offer;

        Decide(plan, &saga, (Event){.kind = EVENT_REPORT, .outcome = OUTCOME_UNKNOWN});
        MachineNoteClaim(plan, &saga, 0, false, DAY, DAY + SECOND);
        Steps[0].forward.polls = lookups[index].polls;
        Decide(plan, &saga,
               (Event){.kind = EVENT_REPORT,
                       .outcome = lookups[index].outcome,
                       .attempt = 1,
                       .jitter = lookups[index].jitter});
        Tap(MachineOffer(plan, &saga, 0, false, &offer) && offer.dueAt == DAY + lookups[index].delay,
            "%s after %d looks, with jitter %x, waits %lld microseconds",
            OutcomeNames[lookups[index].outcome], lookups[index].polls, lookups[index].jitter,
            (long long)lookups[index].delay);
    }
}

/* One cancel closes a case on every branch of the widest parallel step. */
static void TestLargestPlan(void)
{
    static StepPlan steps[MAX_STEPS] = {{.name = "all", .kind = STEP_PARALLEL, .branches = MAX_STEPS - 1}};
    SagaPlan plan = {.steps = steps, .stepCount = MAX_STEPS, .pivot = NO_STEP, .deadline = DAY};
    Action action;

    for (int step = 1; step < MAX_STEPS; step++)
        steps[step] = (StepPlan){.name = "branch", .kind = STEP_QUEUE, .hasArgs = true};

    Saga saga = Start(&plan);

    while (MachineNextAction(&plan, &saga, DAY, &action))
        Decide(&plan, &saga, (Event){.kind = EVENT_ANSWER, .step = action.step, .answer = ANSWER_BROKEN});
    Decide(&plan, &saga, (Event){.kind = EVENT_CANCEL});
    Tap(saga.status == STATUS_CANCELLED && LastDecision.caseChangeCount == MAX_STEPS - 1,
        "one decision lists a case change for each of %d branches", MAX_STEPS - 1);
}

int main(void)
{
    TestGoldenBytes("a saga of release 0.1.0", &Golden, GOLDEN_STEPS, GoldenBytes, GOLDEN_SIZE);
    TestGoldenBytes("a saga with the newer fields", &Newer, sizeof NewerSteps / sizeof(Step), NewerBytes,
                    sizeof NewerBytes - 1);
    TestBadBytes();
    TestSizeLimit();
    TestTrimming();
    TestStepChanges();
    TestResults();
    TestDelays();
    TestLargestPlan();
    return TapDone();
}
