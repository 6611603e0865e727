/* Carries starts, directives and news between a parent and its children, as one transaction does. */
#include <string.h>

#include "family.h"

int ItemCount(const StepPlan *step)
{
    return step->hasEach ? ITEMS : 1;
}

static bool ItemIsMet(const World *parent, int step, int item)
{
    FOR_EACH_CHILD(child, parent, step)
    {
        const Saga *saga = &child->saga;

        if (child->role->item == item &&
            (saga->status == STATUS_COMPLETED || (saga->deadline == NEVER && !saga->turnedBack)))
            return true;
    }
    return false;
}

int UnmetItems(const World *parent, int step)
{
    int count = 0;

    for (int item = 0; item < ItemCount(StepPlanOf(parent, step)); item++)
        count += !ItemIsMet(parent, step, item);
    return count;
}

/* New children take the places of the old, which must have nothing more to say, and be in no backup. */
bool ChildrenMayBeReplaced(const World *parent, int step)
{
    FOR_EACH_CHILD(child, parent, step)
    {
        for (const World *world = child; world < parent->family->members + child->role->end; world++) {
            if (world->outside->messageCount > 0 ||
                (IsStarted(world) && (!StatusIsFinished(world->saga.status) || EraOf(world) == ERA_LOST)))
                return false;
        }
    }
    return true;
}

/* Starts come first. */
static void Post(World *world, Delivery delivery)
{
    Family *family = world->family;
    int place = family->shared->deliveryCount;

    Promise(world, place < MaxDeliveries(family->cast), "A family does not stop talking.");
    if (family->brokenPromise != NULL)
        return;
    for (;
         delivery.kind == DELIVERY_START && place > 0 && family->deliveries[place - 1].kind != DELIVERY_START;
         place--)
        family->deliveries[place] = family->deliveries[place - 1];
    family->deliveries[place] = delivery;
    family->shared->deliveryCount++;
}

static Delivery DirectiveTo(int child, Directive directive)
{
    return (Delivery){.kind = DELIVERY_DIRECTIVE,
                      .child = (uint8_t)child,
                      .directive = directive.kind,
                      .limit = (uint8_t)directive.limit,
                      .hasBegun = directive.hasBegun};
}

static void PostStart(World *parent, int child, const ChildStart *start)
{
    Delivery delivery = DirectiveTo(child, start->parent.directive);

    delivery.kind = DELIVERY_START;
    delivery.mayTurnBack = start->parent.mayTurnBack;
    delivery.mayHaveRun = start->mayHaveRun;
    delivery.attemptFloor = start->attemptFloor != 0 ? ATTEMPT_FLOOR : 0;
    Post(parent, delivery);
}

static void ClearChild(World *child)
{
    for (World *world = child; world < child->family->members + child->role->end; world++)
        WorldClear(world);
}

static void StartItems(World *parent, int step, const ChildStart *start)
{
    bool isMet = false;

    FOR_EACH_CHILD(child, parent, step)
    {
        if (child->role->alternative == 0)
            isMet = ItemIsMet(parent, step, child->role->item);
        if (isMet)
            continue;
        if (IsStarted(child))
            ClearChild(child);
        if (child->role->alternative == 0)
            PostStart(parent, child->role->member, start);
    }
}

/* After an answer. */
void PostDecision(World *world, const Event *event, const Decision *decision)
{
    if (decision->startsChildren)
        StartItems(world, event->step, &decision->childStart);
    if (event->action == ACTION_DIRECT_CHILDREN) {
        FOR_EACH_CHILD(child, world, event->step)
        Post(world, DirectiveTo(child->role->member, world->saga.steps[event->step].children.directive));
    }
    if (event->action == ACTION_TELL_PARENT)
        Post(world, (Delivery){.kind = DELIVERY_NEWS,
                               .child = (uint8_t)world->role->member,
                               .from = decision->news.from,
                               .to = decision->news.to,
                               .isFirstFailure = decision->news.isFirstFailure,
                               .wasCancelled = decision->news.wasCancelled});
}

static Delivery TakeDelivery(Family *family)
{
    Delivery delivery = family->deliveries[0];

    memmove(family->deliveries, family->deliveries + 1, --family->shared->deliveryCount * sizeof delivery);
    return delivery;
}

void DropIdleDeliveries(Family *family)
{
    while (family->shared->deliveryCount > 0 && family->deliveries[0].kind == DELIVERY_DIRECTIVE) {
        const World *child = &family->members[family->deliveries[0].child];

        if (IsStarted(child) && !StatusIsFinished(child->saga.status))
            return;
        TakeDelivery(family);
    }
}

static void DeliverNews(World *child, const Family *before, Delivery delivery)
{
    World *parent = ParentOf(child);
    News news = {.from = delivery.from,
                 .to = delivery.to,
                 .isFirstFailure = delivery.isFirstFailure,
                 .wasCancelled = delivery.wasCancelled,
                 .hasAlternative = child->role->hasAlternative};
    Decision decision;

    FeedAndHear(parent, &before->members[child->role->parent],
                (Event){.kind = EVENT_NEWS, .step = child->role->step, .news = &news}, &decision);
    if (decision.startsChildren)
        PostStart(parent, child->role->end, &decision.childStart);
}

void DeliverNext(Family *family, const Family *before)
{
    Delivery delivery = TakeDelivery(family);
    World *child = &family->members[delivery.child];
    Directive directive = {
        .kind = delivery.directive, .hasBegun = delivery.hasBegun, .limit = delivery.limit};
    ChildStart start = {
        .parent = {.exists = true, .mayTurnBack = delivery.mayTurnBack, .directive = directive},
        .mayHaveRun = delivery.mayHaveRun,
        .attemptFloor = delivery.attemptFloor};

    if (delivery.kind == DELIVERY_NEWS) {
        DeliverNews(child, before, delivery);
    } else if (delivery.kind == DELIVERY_DIRECTIVE) {
        Feed(child, &before->members[delivery.child],
             (Event){.kind = EVENT_DIRECTIVE, .directive = &directive});
    } else {
        Promise(child, !IsStarted(child), "A child was started twice.");
        Feed(child, &before->members[delivery.child], (Event){.kind = EVENT_START, .childStart = &start});
        if (EraOf(child) > ERA_LOST)
            ReconcileWorld(child);
    }
}

static void PassLimit(Directive *directive, Micros from, Micros to)
{
    if (directive->limit > NOW && directive->limit <= from)
        directive->limit = to;
}

/* An instant of a saga's has moved into the past, and with it the limits that were no later. */
void PassLimits(World *parent, Micros from, Micros to)
{
    for (World *world = parent; world < parent->family->members + parent->role->end; world++) {
        if (world != parent)
            PassLimit(&world->saga.parent.directive, from, to);
        for (int step = 0; step < world->model->plan.stepCount; step++)
            PassLimit(&world->saga.steps[step].children.directive, from, to);
    }
}
