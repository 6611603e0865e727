/* saga_migrate: works out how each step differs in another version, and gives the saga that version. */
#include "postgres.h"

#include "executor/family.h"
#include "executor/journal.h"

static bool TextsDiffer(const char *left, const char *right)
{
    return left == NULL || right == NULL ? left != right : strcmp(left, right) != 0;
}

static bool KeyDiffers(const StepSpec *before, const StepSpec *after, const char *key)
{
    JsonbValue *left = JsonField(before->source, key);
    JsonbValue *right = JsonField(after->source, key);

    return left == NULL || right == NULL ? left != right
                                         : !JsonEquals(JsonbValueToJsonb(left), JsonbValueToJsonb(right));
}

static StepChange CompareStep(const StepSpec *before, const StepSpec *after)
{
    return (StepChange){.condition = KeyDiffers(before, after, "when"),
                        .payload = KeyDiffers(before, after, "args") || KeyDiffers(before, after, "hold"),
                        .queue = TextsDiffer(before->queue, after->queue),
                        .target = TextsDiffer(before->queue, after->queue) ||
                                  TextsDiffer(before->forward.action, after->forward.action) ||
                                  KeyDiffers(before, after, "saga") || KeyDiffers(before, after, "each")};
}

/* Its outbox rows may name steps that only the earlier version has. */
static void MakeRoom(LockedSaga *locked, const Definition *target)
{
    int had = locked->definition->plan.stepCount;
    int count = Max(had, target->plan.stepCount);

    locked->saga.steps = memcpy(palloc0(sizeof(Step) * count), locked->saga.steps, sizeof(Step) * had);
    /* No status is this, so the history entry lists every step anew. */
    locked->stepStatuses = memset(palloc(count), STEP_STATUSES, count);
}

static void KeepPayloads(const LockedSaga *locked, const Definition *earlier)
{
    for (int step = 0; step < Min(earlier->plan.stepCount, locked->definition->plan.stepCount); step++) {
        const Command *command = &locked->saga.steps[step].forward;
        bool wasIssuedBefore = command->issuedVersion != 0 && command->issuedVersion < locked->saga.version;

        if (wasIssuedBefore && !earlier->plan.steps[step].hasArgs &&
            locked->definition->plan.steps[step].hasArgs)
            KeepInputAsPayload(&locked->row, step);
    }
}

static TimestampTz NewDeadline(const Batch *batch, LockedSaga *locked)
{
    const Definition *target = locked->definition;
    TimestampTz start = locked->row.startedAt;

    return target->deadline == NULL
               ? start + target->plan.deadline
               : GivenDeadline(target, locked->row.id, SagaInput(locked), start, batch->now);
}

/* When the step's wait or grant would end by the new version. 0 if it has none, or the length is the same. */
static TimestampTz NewEnd(const Batch *batch, LockedSaga *locked, const Definition *earlier, int step)
{
    StepKind kind = earlier->plan.steps[step].kind;
    GivenTime time;

    if ((kind != STEP_WAIT && kind != STEP_HOLD) || kind != locked->definition->plan.steps[step].kind ||
        !KeyDiffers(&earlier->specs[step], &locked->definition->specs[step],
                    kind == STEP_WAIT ? "wait" : "ttl") ||
        TimeOfStep(locked, step, &time) != NULL)
        return 0;
    return EndOfTime(time, MachineTimerStart(&earlier->plan, &locked->saga, step, batch->now), batch->now);
}

static void ProlongHold(Batch *batch, const LockedSaga *locked, int step)
{
    Hold hold;

    LockHold(batch, locked, step, &hold);
    if (hold.status != HOLD_HELD)
        return;
    hold.expiresAt = locked->saga.steps[step].holdExpiresAt;
    HoldRewrite(&hold);
}

static Problem *NoSuchVersion(const Definition *definition, int32 version)
{
    return MakeProblem(ERRCODE_SAGA_DEFINITION_NOT_FOUND, NULL,
                       "The view saga_definitions lists the versions.",
                       "saga definition \"%s\" has no version %d", definition->row.name, version);
}

void ApplyMigration(Batch *batch, LockedSaga *locked, Request *request, Decision *decision)
{
    const Definition *earlier = locked->definition;
    int32 id = FindDefinitionId(earlier->row.name, request->toVersion);

    if (id == 0) {
        request->problem = NoSuchVersion(earlier, request->toVersion);
        return;
    }

    const Definition *target = DefinitionById(id);
    StepChange *changes = palloc0(sizeof(StepChange) * earlier->plan.stepCount);
    Revision revision = {.isSame = id == earlier->row.id, .steps = changes, .earlierPlan = &earlier->plan};
    /* One that has turned back runs no further step, and its input may have been erased. */
    bool readsInput = !revision.isSame && !locked->saga.turnedBack;
    const Problem *lack = readsInput ? CheckInput(target, locked->row.id, SagaInput(locked)) : NULL;
    Event event = request->event;
    int shared = Min(earlier->plan.stepCount, target->plan.stepCount);

    revision.lack = lack == NULL ? NULL : psprintf("The new version cannot run: %s.", lack->message);
    if (lack == NULL && readsInput && locked->link != NULL &&
        CountedAmountWouldChange(locked, target, SagaInput(locked)))
        revision.lack = "Its parent counts on its amount, which would change.";
    event.revision = &revision;

    MakeRoom(locked, target);
    locked->earlierDefinition = earlier;
    locked->definition = target;
    locked->row.definitionId = id;
    for (int step = 0; step < shared; step++) {
        changes[step] = CompareStep(&earlier->specs[step], &target->specs[step]);
        changes[step].until = NewEnd(batch, locked, earlier, step);
    }
    if (target->deadline != NULL || earlier->deadline != NULL ||
        target->plan.deadline != earlier->plan.deadline)
        revision.deadline = NewDeadline(batch, locked);
    Decide(batch, locked, event, request, NULL, decision);
    locked->earlierDefinition = NULL;
    if (decision->entry == NULL) {
        locked->definition = earlier;
        locked->row.definitionId = earlier->row.id;
        return;
    }
    KeepEarlierDefinition(&locked->row, earlier->row.id);
    KeepPayloads(locked, earlier);
    for (int step = 0; step < shared; step++) {
        if (changes[step].until != 0 && changes[step].until == locked->saga.steps[step].holdExpiresAt)
            ProlongHold(batch, locked, step);
    }
    if (readsInput && (earlier->facts != NIL || target->facts != NIL))
        NoteFacts(batch, locked);
}
