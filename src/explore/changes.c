/* What is done to a saga in flight: amendments, migration and longer leases. */
#include <string.h>

#include "family.h"

static void ListAmendments(Choices *choices, int step)
{
    const StepPlan *plan = StepPlanOf(choices->world, step);

    if (plan->hasArgs || IsCallKind(plan) || plan->kind == STEP_HOLD)
        AddMove(choices, MOVE_AMEND, DIFFERENCE_PAYLOAD, FAULT);
    if (plan->hasCondition)
        AddMove(choices, MOVE_AMEND, DIFFERENCE_CONDITION, FAULT);
    if (plan->isTimedByPath) {
        AddMove(choices, MOVE_AMEND, DIFFERENCE_LATER_END, FAULT);
        AddMove(choices, MOVE_AMEND, DIFFERENCE_PAST_END, FAULT);
    }
}

static void ListChangesOfStep(Choices *choices, int step)
{
    const Model *model = choices->world->model;
    const Step *state = &choices->world->saga.steps[step];

    AskAbout(choices, step, false);
    if (state->forward.phase == PHASE_AWAITING_AMENDMENT)
        AddMove(choices, MOVE_AMEND, DIFFERENCE_PAYLOAD, FREE);
    else if (model->changes & CHANGE_AMEND)
        ListAmendments(choices, step);
    if (model->otherVersion != NULL && state->forward.phase != PHASE_NONE &&
        IsCallKind(&model->plan.steps[step])) {
        AddMove(choices, MOVE_MIGRATE, DIFFERENCE_PAYLOAD, FAULT);
        AddMove(choices, MOVE_MIGRATE, DIFFERENCE_TARGET, FAULT);
    }
    for (int undo = 0; undo <= 1; undo++) {
        choices->subject.undo = undo;
        if ((model->changes & CHANGE_EXTEND) && CommandOf(&choices->world->saga, step, undo)->lease.isHeld)
            AddMove(choices, MOVE_EXTEND, 0, FREE);
    }
}

void ListChanges(Choices *choices)
{
    const Model *model = choices->world->model;

    AskAbout(choices, 0, false);
    if (model->changes & CHANGE_AMEND) {
        AddMove(choices, MOVE_AMEND, DIFFERENCE_LATER_DEADLINE, FAULT);
        AddMove(choices, MOVE_AMEND, DIFFERENCE_PAST_DEADLINE, FAULT);
    }
    if (model->otherVersion != NULL)
        AddMove(choices, MOVE_MIGRATE, DIFFERENCE_NONE, FAULT);
    for (int step = 0; step < model->plan.stepCount; step++)
        ListChangesOfStep(choices, step);
}

static Revision RevisionOf(const World *world, Move move, StepChange *changes)
{
    static const Micros ends[] = {
        [DIFFERENCE_LATER_END] = NOW + SPAN, [DIFFERENCE_PAST_END] = PAST, [DIFFERENCE_PAST_DEADLINE] = 0};
    static const Micros deadlines[] = {
        [DIFFERENCE_LATER_DEADLINE] = DEADLINE_AHEAD, [DIFFERENCE_PAST_DEADLINE] = DEADLINE_PASSED};

    memset(changes, 0, world->model->plan.stepCount * sizeof *changes);
    changes[move.index] = (StepChange){.payload = move.choice == DIFFERENCE_PAYLOAD,
                                       .condition = move.choice == DIFFERENCE_CONDITION,
                                       .target = move.choice == DIFFERENCE_TARGET,
                                       .until = ends[move.choice]};
    return (Revision){.steps = changes, .deadline = deadlines[move.choice]};
}

static void CheckNotRevived(World *world, const World *before)
{
    bool isOver = before->saga.deadline <= NOW || before->outside->cancelWasApplied;

    for (int step = 0; step < before->model->plan.stepCount; step++)
        isOver |= before->ledgers[step].stock == STOCK_EXPIRED &&
                  StepPlanOf(before, step)->onLost == ON_LOST_COMPENSATE;
    Promise(world, !isOver || before->saga.pivotPassed, "A saga that had to turn back was amended.");
}

static void AmendLedger(World *world, const World *before, int step, const StepChange *change)
{
    Ledger *ledger = &world->ledgers[step];
    int pivot = world->model->plan.pivot;

    ledger->askedPayload += change->payload && StepPlanOf(world, step)->kind != STEP_HOLD;
    if (change->payload && ledger->stock != STOCK_FREE && pivot != NO_STEP)
        Promise(world, !EffectMayStand(world, pivot), "A hold's lines changed behind the pivot.");
    if (change->condition &&
        before->saga.steps[StepPlanOf(world, step)->stage].forward.phase != PHASE_SKIPPED)
        Promise(world,
                !EffectMayStand(world, step) && ledger->stock == STOCK_FREE &&
                    before->saga.steps[step].forward.phase != PHASE_SKIPPED,
                "The answer of a \"when\" changed after it was acted on.");
    if (change->until == PAST && ledger->stock == STOCK_HELD)
        ledger->stock = STOCK_EXPIRED;
}

void AmendWorld(World *world, const World *before, Move move)
{
    const SagaPlan *plan = &world->model->plan;
    StepChange changes[MAX_STEPS];
    Revision revision = RevisionOf(world, move, changes);

    for (int step = 0; step < plan->stepCount; step++)
        changes[step].payload |= IsCallKind(&plan->steps[step]) && !plan->steps[step].hasArgs;
    revision.isFromParent = world->saga.parent.exists;
    if (!Feed(world, before, (Event){.kind = EVENT_AMEND, .revision = &revision}))
        return;
    CheckNotRevived(world, before);
    for (int step = 0; step < plan->stepCount; step++)
        AmendLedger(world, before, step, &changes[step]);
}

static bool IsSameStep(const SagaPlan *from, const SagaPlan *to, int step)
{
    return step < to->stepCount && from->steps[step].kind == to->steps[step].kind &&
           strcmp(from->steps[step].name, to->steps[step].name) == 0;
}

static void MigrateLedger(World *world, const World *before, int step, const StepChange *change)
{
    const SagaPlan *from = &before->model->plan;
    const SagaPlan *to = &world->model->plan;
    Ledger *ledger = &world->ledgers[step];

    if (!IsSameStep(from, to, step)) {
        Promise(world, ledger->sentKeys == 0 && !ledger->hasHappened,
                "A step that was handed out lost its place.");
        *ledger = (Ledger){0};
        return;
    }
    if (EffectMayStand(before, step)) {
        Promise(world,
                world->saga.steps[step].forward.keys.current == before->saga.steps[step].forward.keys.current,
                "A touched step lost its key in a migration.");
        Promise(world, !change->target && to->steps[step].hasUndo >= from->steps[step].hasUndo,
                "A touched step lost its queue or its undo in a migration.");
    }
    ledger->askedPayload +=
        change->payload && !before->saga.turnedBack && !MachineStepIsTouched(from, &before->saga, step);
}

void MigrateWorld(World *world, const World *before, Move move)
{
    const SagaPlan *from = &before->model->plan;
    const SagaPlan *to = &before->model->otherVersion->plan;
    StepChange changes[MAX_STEPS];
    Revision revision = RevisionOf(world, move, changes);
    Event event = {.kind = EVENT_MIGRATE, .now = NOW, .revision = &revision};
    Decision decision;

    revision.earlierPlan = from;
    for (int step = 0; step < from->stepCount; step++)
        changes[step].condition =
            IsSameStep(from, to, step) && from->steps[step].hasCondition != to->steps[step].hasCondition;
    MachineDecide(to, &world->saga, &event, &decision);
    world->family->disposition = decision.disposition;
    if (decision.entry != NULL)
        world->model = before->model->otherVersion;
    CheckDecision(world, before, &event, &decision);
    for (int step = 0; decision.entry != NULL && step < from->stepCount; step++)
        MigrateLedger(world, before, step, &changes[step]);
}

/* A lease on the pivot does not lift the deadline. Doubt about it does, as only the worker can end that. */
static bool DeadlineBindsLease(const World *world, int step, bool undo)
{
    const Saga *saga = &world->saga;
    int pivot = world->model->plan.pivot;

    if (undo || saga->steps[step].forward.lease.isLookup || saga->pivotPassed || saga->isCatchingUp)
        return false;
    if (pivot == NO_STEP)
        return true;

    const Command *command = &saga->steps[pivot].forward;

    return !command->doubt.isUnknown && !command->doubt.isPending && command->phase != PHASE_REVERSED &&
           (step == pivot || !command->lease.isHeld);
}

/* The worker asks for more time than the deadline leaves, and works on until the earlier end has passed. */
void ExtendInWorld(World *world, int step, bool undo)
{
    Command *command = CommandOf(&world->saga, step, undo);
    Micros earlierEnd = command->dueAt;
    Event event = {.kind = EVENT_EXTEND,
                   .now = NOW,
                   .step = step,
                   .undo = undo,
                   .attempt = command->attempt,
                   .until = DEADLINE_AHEAD + SPAN};
    Decision decision;

    MachineDecide(&world->model->plan, &world->saga, &event, &decision);
    Promise(world, decision.entry == NULL, "A longer lease was recorded.");
    Promise(world,
            earlierEnd > NOW ? decision.leaseEnd >= earlierEnd && decision.leaseEnd == command->dueAt
                             : decision.leaseEnd == 0,
            "A lease was cut short, or came back after its end.");
    if (decision.leaseEnd <= earlierEnd)
        return;
    Promise(world, decision.leaseEnd <= world->saga.deadline || !DeadlineBindsLease(world, step, undo),
            "A lease was extended past a deadline that binds it.");
    command->dueAt = NOW + SPAN;
    if (!command->lease.isLookup)
        command->lease.executionEndsAt = command->lease.executionEndsAt > earlierEnd ? NOW + SPAN : PAST;
}
