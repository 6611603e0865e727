/* The promises. Wherever the ledgers can tell, they are asked and not the machine. */
#include <string.h>

#include "family.h"

/* The first broken promise of a move stays. */
void Promise(World *world, bool isKept, const char *otherwise)
{
    if (!isKept && world->family->brokenPromise == NULL)
        world->family->brokenPromise = otherwise;
}

/* A step before the pivot that has no undo says that it has no effect. */
static bool HasEffect(const World *world, int step)
{
    const StepPlan *plan = StepPlanOf(world, step);
    int pivot = world->model->plan.pivot;

    return IsCallKind(plan) && (plan->hasUndo || (pivot != NO_STEP && step >= pivot));
}

bool EffectStands(const World *world, int step)
{
    const Ledger *ledger = &world->ledgers[step];

    return ledger->stock == STOCK_HELD || ledger->stock == STOCK_CONFIRMED ||
           (ledger->standing > 0 && HasEffect(world, step)) || ChildEffectStands(world, step);
}

static bool ReversalIsOnItsWay(const World *world, int step, bool undo)
{
    for (int index = 0; index < world->outside->messageCount; index++) {
        if (IsAbout(&world->messages[index], step, undo) &&
            world->messages[index].outcome == OUTCOME_REVERSED && world->messages[index].attempt == 0)
            return true;
    }
    return false;
}

/* An effect that stands or may yet, which the saga knows of or should suspect, and which nobody accepted. */
bool EffectIsOwed(const World *world, int step)
{
    const Ledger *ledger = &world->ledgers[step];
    bool isPivot = step == world->model->plan.pivot;
    bool isPending = HasEffect(world, step) && LedgerHas(ledger, false, ENTRY_PENDING);
    bool isWellBehaved = world->outside->participant == PARTICIPANT_WELL_BEHAVED;

    if (CommandOf(&world->saga, step, !isPivot)->phase == PHASE_ACCEPTED ||
        ReversalIsOnItsWay(world, step, true))
        return false;
    if (StepPlanOf(world, step)->kind == STEP_SAGA)
        return ChildEffectIsOwed(world, step);
    if (EffectStands(world, step))
        return isWellBehaved || ledger->isReported || !ledger->isStraggler;
    return isPending && (isWellBehaved || !(ledger->isStraggler || ledger->undoArrived));
}

/* Whether the saga may rely on the step. */
bool IsInForce(const World *world, int step)
{
    const Ledger *ledger = &world->ledgers[step];
    Phase phase = world->saga.steps[step].forward.phase;

    if (phase == PHASE_SKIPPED || phase == PHASE_ACCEPTED || world->saga.steps[step].forward.isPassedOver)
        return true;
    switch (StepPlanOf(world, step)->kind) {
    case STEP_QUEUE:
    case STEP_FUNCTION:
        return ledger->standing > 0 || ledger->lossWasAccepted || ReversalIsOnItsWay(world, step, false);
    case STEP_HOLD:
        return ledger->stock != STOCK_FREE;
    case STEP_CONFIRM:
        return world->ledgers[StepPlanOf(world, step)->partner].stock == STOCK_CONFIRMED;
    case STEP_SAGA:
        return ChildrenAreInForce(world, step);
    case STEP_WAIT:
        return ledger->hasHappened || (phase == PHASE_SUCCEEDED && EraOf(world) > ERA_LOST);
    default:
        return phase == PHASE_SUCCEEDED;
    }
}

bool PivotMayBeInEffect(const World *world)
{
    if (world->model->plan.pivot == NO_STEP)
        return false;

    const Command *pivot = &world->saga.steps[world->model->plan.pivot].forward;

    return pivot->lease.isHeld || pivot->doubt.isPending || pivot->doubt.isUnknown ||
           (pivot->phase == PHASE_REVERSED && !world->saga.turnedBack) ||
           (world->saga.steps[world->model->plan.pivot].children.areStarted &&
            world->saga.backCause != CAUSE_NONE);
}

static void CheckUndo(World *world, int step)
{
    const SagaPlan *plan = &world->model->plan;

    Promise(world,
            world->saga.steps[step].forward.attempt > 0 || world->ledgers[step].hasHappened ||
                plan->steps[step].undoAlways,
            "A step that never left was undone.");
    Promise(world, !PivotMayBeInEffect(world),
            "An undo ran while the pivot was leased, pending or in doubt.");
    Promise(world, plan->pivot == NO_STEP || !EffectIsOwed(world, plan->pivot),
            "An undo ran although the pivot had taken effect.");
    for (int later = step + 1; later < plan->stepCount; later++) {
        const Command *undo = &world->saga.steps[later].undo;
        bool hasFailed = undo->phase != PHASE_OPEN && undo->cases != 0;

        if (plan->steps[later].stage == plan->steps[step].stage || !EffectIsOwed(world, later))
            continue;
        Promise(world, hasFailed, "An undo ran before that of a later step.");
        Promise(world, !plan->stopOnUndoFailure, "An undo ran after another had failed, against the policy.");
    }
}

static bool CertainWaitIsRejected(const World *world)
{
    const SagaPlan *plan = &world->model->plan;

    for (int step = 0; step < plan->stepCount && (plan->pivot == NO_STEP || step <= plan->pivot); step++) {
        if (world->saga.steps[step].earlyOutcome == OUTCOME_REJECTED && !plan->steps[step].hasCondition &&
            !plan->steps[plan->steps[step].stage].hasCondition)
            return true;
    }
    return false;
}

static void CheckStillGoingForward(World *world)
{
    Promise(world, !CertainWaitIsRejected(world),
            "A step was executed for a saga that was sure to be rejected.");
    Promise(world, !world->saga.turnedBack && !world->outside->cancelWasApplied,
            "A step was executed after the saga had turned back.");
    CheckAncestors(world);
    Promise(world, world->saga.deadline > NOW, "A step was executed after the deadline.");
    for (int hold = 0; hold < world->model->plan.stepCount; hold++)
        Promise(world,
                world->ledgers[hold].stock != STOCK_EXPIRED ||
                    StepPlanOf(world, hold)->onLost != ON_LOST_COMPENSATE,
                "A step was executed for stock that was gone.");
}

static void CheckStep(World *world, int step)
{
    const SagaPlan *plan = &world->model->plan;
    const Command *command = &world->saga.steps[step].forward;
    const Ledger *ledger = &world->ledgers[step];

    /* So it need not wait for a restored saga to ask after its undos. */
    bool isTakenBackFreely = plan->steps[step].kind == STEP_HOLD || plan->steps[step].kind == STEP_CONFIRM;

    for (int earlier = 0; earlier < plan->steps[step].stage && !command->doubt.isPending; earlier++) {
        Promise(world, IsInForce(world, earlier) || (isTakenBackFreely && EraOf(world) > ERA_LOST),
                "The saga moved on past a step that had not taken effect.");
        Promise(world, !HAS_CASE(&world->saga.steps[earlier].forward, CASE_CONFLICT),
                "The saga moved on past a conflict.");
    }
    if (!world->saga.pivotPassed && !world->saga.isCatchingUp && !IsInactive(world) &&
        !PivotMayBeInEffect(world))
        CheckStillGoingForward(world);
    if (plan->steps[step].forward.hasLookup && !plan->steps[step].undoAlways && !ledger->isUnforeseen &&
        world->outside->participant == PARTICIPANT_WELL_BEHAVED)
        Promise(world, ledger->standing == 0 && !LedgerHas(ledger, false, ENTRY_PENDING),
                "A step that has a lookup was executed again although the participant had it.");
}

/* Before a command is claimed for execution or run in place. */
void CheckExecution(World *world, int step, bool undo)
{
    (undo ? CheckUndo : CheckStep)(world, step);
    CheckPayloadSent(world, step, undo);
}

static void CheckCaseChanges(World *world, const World *before, const Decision *decision)
{
    int stepCount = world->model->stepRoom;
    uint16_t cases[MAX_STEPS][2];
    bool isHalted = before->saga.halted;
    bool doMatch = decision->caseChangeCount <= MAX_CASE_CHANGES;

    for (int step = 0; step < stepCount; step++) {
        cases[step][false] = before->saga.steps[step].forward.cases;
        cases[step][true] = before->saga.steps[step].undo.cases;
    }
    for (int index = 0; doMatch && index < decision->caseChangeCount; index++) {
        CaseChange change = decision->caseChanges[index];

        if (change.step == NO_STEP) {
            isHalted = change.opens;
            continue;
        }
        /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): a change names a step of the plan */
        cases[change.step][change.undo] ^= 1U << change.kind;
        doMatch = ((cases[change.step][change.undo] >> change.kind) & 1) == change.opens;
    }
    for (int step = 0; step < stepCount; step++)
        doMatch &= cases[step][false] == world->saga.steps[step].forward.cases &&
                   cases[step][true] == world->saga.steps[step].undo.cases;
    Promise(world, doMatch && isHalted == world->saga.halted,
            "The list of case changes does not lead to the open cases.");
}

static bool LooksTheSame(const World *world, const World *before)
{
    const SagaPlan *plan = &world->model->plan;
    char label[LABEL_SIZE];
    char earlierLabel[LABEL_SIZE];

    for (int step = 0; step < plan->stepCount; step++) {
        if (MachineStepStatus(&world->saga.steps[step]) != MachineStepStatus(&before->saga.steps[step]))
            return false;
    }
    return world->saga.status == before->saga.status &&
           strcmp(MachineState(plan, &world->saga, label), MachineState(plan, &before->saga, earlierLabel)) ==
               0;
}

/* Nothing is asked of a success that its provider has taken back. */
static void CheckSuccessIsKept(World *world, const Event *event)
{
    const Step *step = &world->saga.steps[event->step];
    bool isOnRecord = step->forward.hasSucceeded || step->earlyOutcome == OUTCOME_SUCCEEDED ||
                      HAS_CASE(&step->forward, CASE_UNEXPECTED_SUCCESS) ||
                      HAS_CASE(&step->forward, CASE_CONFLICT);

    Promise(world, isOnRecord || LedgerHas(&world->ledgers[event->step], false, ENTRY_REVERSED),
            "A reported success was dropped.");
}

void CheckDecision(World *world, const World *before, const Event *event, const Decision *decision)
{
    bool isRecorded = decision->entry != NULL;
    Disposition disposition = decision->disposition;

    Promise(world, world->saga.version == before->saga.version + isRecorded,
            "The version does not rise by one with each recorded change.");
    Promise(world, MachineStatusMayFollow(before->saga.status, world->saga.status),
            "The status changed in a way that the guard would refuse.");
    Promise(world, before->saga.status != STATUS_COMPLETED || world->saga.status == STATUS_COMPLETED,
            "COMPLETED was not final.");
    if (isRecorded)
        Promise(world,
                disposition != DISPOSITION_DUPLICATE && disposition != DISPOSITION_STALE &&
                    disposition != DISPOSITION_TOO_LATE && disposition != DISPOSITION_INVALID &&
                    disposition != DISPOSITION_REFUSED,
                "An event was recorded although its disposition says that nothing changed.");
    else
        Promise(world, decision->caseChangeCount == 0 && LooksTheSame(world, before),
                "An event that was not recorded changed the saga.");
    CheckCaseChanges(world, before, decision);
    if (event->kind == EVENT_REPORT && event->outcome == OUTCOME_SUCCEEDED && !event->undo)
        CheckSuccessIsKept(world, event);
    if (event->kind == EVENT_REPORT && event->outcome == OUTCOME_REJECTED &&
        StepPlanOf(world, event->step)->kind == STEP_WAIT && MachineCanCancel(&before->saga))
        Promise(world, !world->saga.steps[event->step].forward.isPassedOver,
                "The saga went on past a wait that was rejected.");
}

static void CheckCompleted(World *world)
{
    Promise(world, !world->outside->cancelWasApplied, "COMPLETED after a cancel was applied.");
    for (int step = 0; step < world->model->plan.stepCount; step++) {
        const Command *command = &world->saga.steps[step].forward;
        const Ledger *ledger = &world->ledgers[step];

        /* A completed saga only gains a case when an effect is taken back. */
        Promise(world, IsInForce(world, step) || LedgerHas(ledger, false, ENTRY_REVERSED),
                "COMPLETED with a step that is not in effect.");
        Promise(world, IsInForce(world, step) || command->cases != 0 || command->phase != PHASE_SUCCEEDED,
                "COMPLETED with a reversal that nobody was told of.");
        Promise(world, !ledger->undoArrived || (EraOf(world) > ERA_LOST && IsInForce(world, step)),
                "COMPLETED after an undo.");
    }
}

static void CheckCancelled(World *world)
{
    for (int step = 0; step < world->model->plan.stepCount; step++) {
        Promise(world, !EffectIsOwed(world, step), "CANCELLED with an effect that stands.");
        Promise(world,
                world->ledgers[step].openTry == 0 || world->saga.steps[step].undo.phase == PHASE_ACCEPTED,
                "CANCELLED with a rejected try that the buyer can still complete.");
    }
}

static void CheckPassedOver(World *world, int step)
{
    const StepPlan *plan = StepPlanOf(world, step);

    Promise(world, plan->isOptional || plan->continuesOnTimeout || world->model->otherVersion != NULL,
            "A step that is needed was passed over.");
    Promise(world, !EffectMayStand(world, step) || plan->undoAlways, "A step in doubt was passed over.");
}

/* Reports each failure for an attempt that is closed. A running lease is passed off as the next attempt's. */
static void CheckStaleReports(World *world, int step, bool undo)
{
    static const Outcome failures[] = {OUTCOME_REJECTED, OUTCOME_RETRY,  OUTCOME_UNKNOWN,
                                       OUTCOME_PENDING,  OUTCOME_ABSENT, OUTCOME_ERROR};
    Command *command = CommandOf(&world->saga, step, undo);
    Event event = {.kind = EVENT_REPORT, .now = NOW, .step = step, .undo = undo, .attempt = command->attempt};
    int32_t attempt = command->attempt;
    Command untouched;
    Decision decision;

    command->attempt += command->lease.isHeld;
    memcpy(&untouched, command, sizeof untouched);
    for (size_t index = 0; index < sizeof failures / sizeof *failures; index++) {
        event.outcome = failures[index];
        MachineDecide(&world->model->plan, &world->saga, &event, &decision);
        Promise(world,
                decision.disposition ==
                        (command->issuedVersion != 0 ? DISPOSITION_STALE : DISPOSITION_UNEXPECTED) &&
                    decision.entry == NULL,
                "From here a failure of a closed attempt is not stale.");
    }
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): the copy has the same padding */
    Promise(world, memcmp(&untouched, command, sizeof untouched) == 0,
            "From here a failure of a closed attempt changes its command.");
    command->attempt = attempt;
}

static void CheckNotStuck(World *world)
{
    const SagaPlan *plan = &world->model->plan;
    const Saga *saga = &world->saga;
    Action action;
    Offer offer;
    bool hasAction = MachineNextAction(plan, saga, NOW, &action);
    bool hasWork = hasAction && action.kind != ACTION_DIRECT_CHILDREN && action.kind != ACTION_TELL_PARENT;
    bool hasCase = saga->halted;
    bool waitsForFamily = hasAction || saga->parent.isAwaited ||
                          saga->parent.directive.kind == DIRECTIVE_PAUSE || saga->parent.directive.limit != 0;

    for (int step = 0; step < plan->stepCount; step++) {
        waitsForFamily |= saga->steps[step].children.working + saga->steps[step].children.standingBy > 0;
        for (int undo = 0; undo <= 1; undo++) {
            const Command *command = CommandOf(saga, step, undo);

            hasWork |= command->lease.isHeld || MachineOffer(plan, saga, step, undo, &offer);
            hasCase |= command->cases != 0;
        }
    }

    if (saga->status == STATUS_NEEDS_REVIEW)
        Promise(world, hasCase, "NEEDS_REVIEW without a case.");
    else if (StatusIsFinished(saga->status))
        Promise(world, !hasWork, "A finished saga still has a command out.");
    else
        Promise(world, hasWork || waitsForFamily || MachineWakeAt(plan, saga) != NEVER,
                "An unfinished saga has no command and no timer, and does not ask for review.");
}

static bool IsBetweenTransactions(const Family *family)
{
    Action action;

    for (const World *world = family->members; world < family->backup; world++) {
        if (IsStarted(world) && MachineNextAction(&world->model->plan, &world->saga, NOW, &action))
            return false;
    }
    return family->shared->deliveryCount == 0;
}

void CheckState(World *world)
{
    const SagaPlan *plan = &world->model->plan;
    const Saga *saga = &world->saga;
    bool isVisible = world->family->cast->count == 1 || IsBetweenTransactions(world->family);

    for (int step = 0; step < plan->stepCount; step++) {
        if (saga->steps[step].forward.isPassedOver)
            CheckPassedOver(world, step);
        CheckPayloadOfEffect(world, step);
        if (plan->steps[step].kind == STEP_SAGA && isVisible)
            CheckChildren(world, step);
        for (int undo = 0; undo <= 1 && plan->steps[step].kind == STEP_QUEUE; undo++) {
            if (CommandOf(saga, step, undo)->attempt > 0)
                CheckStaleReports(world, step, undo);
        }
    }
    CheckNotStuck(world);
    if (saga->status == STATUS_COMPLETED && isVisible)
        CheckCompleted(world);
    else if (saga->status == STATUS_CANCELLED && isVisible)
        CheckCancelled(world);
}
