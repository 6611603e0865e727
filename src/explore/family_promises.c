/* The promises between a parent and its children. */
#include "family.h"

static bool AnyStep(const World *world, bool (*holds)(const World *world, int step))
{
    for (int step = 0; step < world->model->plan.stepCount; step++) {
        if (holds(world, step))
            return true;
    }
    return false;
}

bool ChildEffectStands(const World *parent, int step)
{
    FOR_EACH_CHILD(child, parent, step)
    {
        if (AnyStep(child, EffectStands))
            return true;
    }
    return false;
}

/* A child that was cancelled undoes a late effect alone, unless that is its pivot's. */
bool ChildEffectIsOwed(const World *parent, int step)
{
    /* Those that a restore has lost are left to a case. */
    if (parent->ledgers[step].hasHappened && HAS_CASE(&parent->saga.steps[step].forward, CASE_CONFLICT))
        return false;
    FOR_EACH_CHILD(child, parent, step)
    {
        int pivot = child->model->plan.pivot;
        bool isOwed = child->saga.parent.knewFailure ? pivot != NO_STEP && EffectIsOwed(child, pivot)
                                                     : AnyStep(child, EffectIsOwed);

        if (isOwed && !parent->ledgers[step].conflictWasSeen)
            return true;
    }
    return false;
}

static bool IsOutOfForce(const World *world, int step)
{
    return !IsInForce(world, step);
}

/* A child that has completed only gains a case when an effect is taken back. */
static bool ChildIsInForce(const World *child)
{
    return IsStarted(child) && (child->saga.status == STATUS_COMPLETED ||
                                (!child->saga.turnedBack && !AnyStep(child, IsOutOfForce)));
}

bool ChildrenAreInForce(const World *parent, int step)
{
    unsigned items = 0;

    FOR_EACH_CHILD(child, parent, step)
    items |= (unsigned)ChildIsInForce(child) << child->role->item;
    if (parent->ledgers[step].conflictWasSeen || parent->ledgers[step].hasHappened)
        return true;
    return StepPlanOf(parent, step)->requiresAny ? items != 0
                                                 : items + 1 == 1U << ItemCount(StepPlanOf(parent, step));
}

static bool HasConflict(const World *world, int step)
{
    return HAS_CASE(&world->saga.steps[step].forward, CASE_CONFLICT);
}

static bool HasLostHold(const World *world, int step)
{
    return world->ledgers[step].stock == STOCK_EXPIRED &&
           StepPlanOf(world, step)->onLost == ON_LOST_COMPENSATE;
}

static bool SiblingHasFailed(const World *world)
{
    FOR_EACH_CHILD(sibling, ParentOf(world), world->role->step)
    {
        if (sibling->role->item != world->role->item && sibling->saga.status == STATUS_CANCELLED &&
            !sibling->role->hasAlternative)
            return true;
    }
    return false;
}

/* Before a child that could still turn back executes a step. Within a transaction it may not have heard yet.
 */
void CheckAncestors(World *world)
{
    if (world->family->shared->deliveryCount > 0)
        return;
    for (const World *parent = ParentOf(world); parent != NULL;
         world = ParentOf(world), parent = ParentOf(world)) {
        const Saga *saga = &parent->saga;

        Promise(world,
                saga->steps[world->role->step].forward.phase != PHASE_OPEN || !AnyStep(parent, HasConflict),
                "A child went on past its parent's conflict.");
        Promise(world, StepPlanOf(parent, world->role->step)->requiresAny || !SiblingHasFailed(world),
                "A child went on after its sibling had failed.");
        if (saga->pivotPassed || saga->isCatchingUp ||
            (world->role->step != parent->model->plan.pivot && PivotMayBeInEffect(parent)))
            return;
        Promise(world, saga->backCause == CAUSE_NONE, "A child went on while its parent was turning back.");
        Promise(world, saga->deadline > NOW && !AnyStep(parent, HasLostHold),
                "A child went on after its parent's deadline or hold had passed.");
    }
}

static void CheckAlternatives(World *parent, int step)
{
    int completed[ITEMS] = {0};

    FOR_EACH_CHILD(child, parent, step)
    {
        completed[child->role->item] += child->saga.status == STATUS_COMPLETED;
        if (child->role->hasAlternative && IsStarted(&parent->family->members[child->role->end]))
            Promise(parent, child->saga.parent.knewFailure,
                    "An alternative began before the last had ended.");
        Promise(parent,
                completed[child->role->item] <= 1 || HasConflict(parent, step) ||
                    parent->ledgers[step].conflictWasSeen,
                "Two alternatives completed, and there is no case.");
    }
}

/* Between transactions. */
void CheckChildren(World *parent, int step)
{
    const Children *counted = &parent->saga.steps[step].children;
    bool mayTurnBack = !parent->saga.pivotPassed && parent->saga.status != STATUS_COMPLETED;
    int standingBy = 0;
    int completed = 0;

    FOR_EACH_CHILD(child, parent, step)
    {
        standingBy += child->saga.parent.isAwaited;
        completed += child->saga.status == STATUS_COMPLETED;
    }
    Promise(parent,
            counted->standingBy == standingBy && counted->succeeded == completed && counted->working >= 0,
            "A parent has lost count of its children.");
    Promise(parent,
            standingBy == 0 || parent->saga.steps[step].forward.phase == PHASE_OPEN ||
                (mayTurnBack && parent->saga.status != STATUS_CANCELLED),
            "A child stands by for a parent that has decided.");
    Promise(parent, completed == 0 || !mayTurnBack || !StepPlanOf(parent, step)->hasUndo,
            "A child completed while its parent could still turn back.");
    Promise(parent,
            completed == 0 || parent->saga.status != STATUS_CANCELLED ||
                parent->ledgers[step].conflictWasSeen,
            "A parent was cancelled although a child had completed.");
    CheckAlternatives(parent, step);
}
