#include "plans.h"

#include <string.h>

#define LOOKUP true
#define NO_LOOKUP false
#define UNDO true
#define NO_UNDO false

#define RETRY(lookup)                                                                                        \
    {                                                                                                        \
        .hasLookup = (lookup), .attempts = 3, .delay = SECOND, .maxDelay = 5 * SECOND                        \
    }
#define STEP(index, label, stepKind) .name = (label), .kind = (stepKind), .stage = (index)

/* Shorter than the holds and the deadline, so that the explorer lets these timers fire on their own. */
#define QUEUE(index, label, lookup, undoable)                                                                \
    STEP(index, label, STEP_QUEUE), .hasUndo = (undoable), .duration = 10 * SECOND,                          \
                                    .pendingFor = 5 * MINUTE, .reviewAfter = 2 * MINUTE,                     \
                                    .forward = RETRY(lookup), .undo = RETRY((lookup) && (undoable))
#define FUNCTION(index, label, undoable)                                                                     \
    STEP(index, label, STEP_FUNCTION), .hasUndo = (undoable), .forward = RETRY(false), .undo = RETRY(false)
#define HOLD(index, label, confirm, policy)                                                                  \
    STEP(index, label, STEP_HOLD), .hasUndo = true, .duration = 10 * MINUTE, .partner = (confirm),           \
                                   .onLost = (policy)
#define CONFIRM(index, label, hold) STEP(index, label, STEP_CONFIRM), .partner = (hold)

#define ORDER(policy)                                                                                        \
    {HOLD(0, "inventory", 2, policy), .state = "INVENTORY_HELD"},                                            \
        {QUEUE(1, "payment", LOOKUP, UNDO), .hasArgs = true, .state = "PAYMENT_AUTHORIZED"},                 \
        {CONFIRM(2, "allocation", 0)}, {QUEUE(3, "shipping", LOOKUP, NO_UNDO), .state = "SHIPPING_CREATED"}, \
        {QUEUE(4, "receipt", NO_LOOKUP, NO_UNDO)},

static const StepPlan Order[] = {ORDER(ON_LOST_COMPENSATE)};
static const StepPlan Rehold[] = {ORDER(ON_LOST_REHOLD)};
static const StepPlan Review[] = {ORDER(ON_LOST_REVIEW)};

static const StepPlan Tour[] = {
    {QUEUE(0, "flight", NO_LOOKUP, UNDO)},
    {QUEUE(1, "hotel", NO_LOOKUP, UNDO)},
    {QUEUE(2, "payment", NO_LOOKUP, UNDO)},
};

/* Its pivot has no lookup. */
static const StepPlan Parallel[] = {
    {STEP(0, "booking", STEP_PARALLEL), .branches = 2, .state = "BOOKED"},
    {QUEUE(0, "flight", LOOKUP, UNDO), .state = "FLIGHT_BOOKED"},
    {QUEUE(0, "hotel", NO_LOOKUP, UNDO)},
    {QUEUE(3, "ticket", NO_LOOKUP, NO_UNDO)},
};

static const StepPlan Wait[] = {
    {QUEUE(0, "deposit", LOOKUP, UNDO)},
    {STEP(1, "approval", STEP_WAIT), .duration = 5 * MINUTE},
    {QUEUE(2, "payout", LOOKUP, NO_UNDO)},
    {STEP(3, "pause", STEP_SLEEP), .duration = MINUTE},
    {STEP(4, "signature", STEP_WAIT), .duration = 5 * MINUTE},
};

static const StepPlan Function[] = {
    {FUNCTION(0, "points", UNDO), .hasArgs = true},
    {QUEUE(1, "payment", NO_LOOKUP, UNDO)},
    {FUNCTION(2, "ledger", NO_UNDO)},
    {FUNCTION(3, "badge", NO_UNDO), .hasCondition = true},
};

/* Conditions everywhere, local steps as branches, and a step without an effect. */
static const StepPlan Conditions[] = {
    {HOLD(0, "seat", 5, ON_LOST_REVIEW), .hasCondition = true},
    {STEP(1, "checks", STEP_PARALLEL), .branches = 3, .hasCondition = true},
    {QUEUE(1, "fraud", NO_LOOKUP, NO_UNDO), .hasCondition = true},
    {STEP(1, "consent", STEP_WAIT), .duration = 5 * MINUTE},
    {FUNCTION(1, "coupon", UNDO)},
    {CONFIRM(5, "keep", 0), .hasCondition = true},
    {QUEUE(6, "ticket", LOOKUP, NO_UNDO), .hasCondition = true},
};

/* The buyer may have paid in the browser before the saga gets there. */
static const StepPlan Prepaid[] = {
    {HOLD(0, "inventory", 2, ON_LOST_COMPENSATE)},
    {QUEUE(1, "payment", LOOKUP, UNDO), .hasArgs = true, .undoAlways = true},
    {CONFIRM(2, "allocation", 0)},
    {QUEUE(3, "shipping", LOOKUP, NO_UNDO)},
};

/* The review's condition reads the score. */
static const StepPlan Screened[] = {
    {FUNCTION(0, "score", NO_UNDO)},
    {QUEUE(1, "payment", LOOKUP, UNDO)},
    {STEP(2, "review", STEP_WAIT), .duration = 5 * MINUTE, .hasCondition = true, .stepsRead = 1},
};

#define ON_REJECT(times) .maxRejections = (times), .rejectWait = 5 * MINUTE
#define BY_PATH(index, label, stepKind) STEP(index, label, stepKind), .isTimedByPath = true

static const StepPlan Amended[] = {
    {HOLD(0, "inventory", 2, ON_LOST_COMPENSATE)},
    {QUEUE(1, "payment", LOOKUP, UNDO), .hasArgs = true},
    {CONFIRM(2, "allocation", 0)},
    {QUEUE(3, "shipping", LOOKUP, NO_UNDO), .hasArgs = true},
};

/* The approval is about an amount, and the ledger reads the whole input. */
static const StepPlan Approved[] = {
    {STEP(0, "approval", STEP_WAIT), .duration = 5 * MINUTE, .hasArgs = true, .hasCondition = true},
    {FUNCTION(1, "points", UNDO), .hasArgs = true, ON_REJECT(2)},
    {FUNCTION(2, "ledger", NO_UNDO)},
};

static const StepPlan Cards[] = {
    {QUEUE(0, "payment", LOOKUP, UNDO), .hasArgs = true, ON_REJECT(3)},
    {FUNCTION(1, "shipping", NO_UNDO), .hasArgs = true},
};

static const StepPlan Browser[] = {
    {HOLD(0, "inventory", 2, ON_LOST_COMPENSATE), ON_REJECT(2)},
    {QUEUE(1, "payment", NO_LOOKUP, UNDO), .hasArgs = true, .undoAlways = true, ON_REJECT(2)},
    {CONFIRM(2, "allocation", 0)},
};

static const StepPlan Optional[] = {
    {QUEUE(0, "insurance", LOOKUP, UNDO), .isOptional = true},
    {STEP(1, "objection", STEP_WAIT), .duration = 5 * MINUTE, .continuesOnTimeout = true},
    {FUNCTION(2, "ticket", NO_UNDO)},
    {QUEUE(3, "receipt", NO_LOOKUP, NO_UNDO), .isOptional = true},
};

static const StepPlan Dated[] = {
    {BY_PATH(0, "seat", STEP_HOLD), .hasUndo = true, .partner = 3},
    {BY_PATH(1, "release", STEP_SLEEP)},
    {BY_PATH(2, "answer", STEP_WAIT)},
    {CONFIRM(3, "keep", 0)},
    {FUNCTION(4, "ticket", NO_UNDO), .hasArgs = true},
};

/* Its second version gains a lookup and a step, and loses "on_reject". */
static const StepPlan Draft[] = {
    {QUEUE(0, "payment", NO_LOOKUP, UNDO), .hasArgs = true, ON_REJECT(2)},
    {STEP(1, "pause", STEP_SLEEP), .duration = MINUTE},
    {QUEUE(2, "shipping", LOOKUP, NO_UNDO), .hasArgs = true},
};

static const StepPlan Mended[] = {
    {QUEUE(0, "payment", LOOKUP, UNDO), .hasArgs = true},
    {STEP(1, "pause", STEP_SLEEP), .duration = 2 * MINUTE},
    {FUNCTION(2, "fraud", NO_UNDO), .hasArgs = true},
    {QUEUE(3, "shipping", LOOKUP, NO_UNDO), .hasArgs = true},
};

static const StepPlan Final[] = {
    {QUEUE(0, "payment", NO_LOOKUP, NO_UNDO), .hasArgs = true, ON_REJECT(2)},
};

static const StepPlan LateFee[] = {
    {FUNCTION(0, "ticket", NO_UNDO), .hasArgs = true},
    {QUEUE(1, "fee", NO_LOOKUP, NO_UNDO), .hasArgs = true, ON_REJECT(2)},
    {QUEUE(2, "receipt", NO_LOOKUP, NO_UNDO), .isOptional = true},
};

static const StepPlan Shipment[] = {
    {QUEUE(0, "payment", LOOKUP, UNDO)},
    {QUEUE(1, "shipping", LOOKUP, NO_UNDO)},
};

static const StepPlan Trip[] = {
    {QUEUE(0, "flight", LOOKUP, UNDO)},
    {QUEUE(1, "hotel", LOOKUP, UNDO)},
};

static const StepPlan Held[] = {
    {HOLD(0, "inventory", 3, ON_LOST_COMPENSATE)},
    {QUEUE(1, "payment", LOOKUP, UNDO)},
    {STEP(2, "approval", STEP_WAIT), .duration = 5 * MINUTE},
    {CONFIRM(3, "allocation", 0)},
    {QUEUE(4, "shipping", LOOKUP, NO_UNDO)},
};

static const StepPlan Reviewed[] = {
    {STEP(0, "review", STEP_WAIT), .duration = 5 * MINUTE},
    {QUEUE(1, "payment", LOOKUP, UNDO), .undoAlways = true},
};

/* Children: one that can be undone, one that is a pivot, and one that runs in the database. */
static const StepPlan Booking[] = {{QUEUE(0, "room", LOOKUP, UNDO)}};
static const StepPlan Parcel[] = {{QUEUE(0, "label", LOOKUP, NO_UNDO)}};
static const StepPlan Voucher[] = {{FUNCTION(0, "code", UNDO)}};

#define SAGA(index, label) STEP(index, label, STEP_SAGA), .forward = RETRY(false), .undo = RETRY(false)
#define ROOMS(any)                                                                                           \
    {FUNCTION(0, "deposit", UNDO)},                                                                          \
        {SAGA(1, "rooms"), .hasUndo = true, .hasEach = true, .requiresAny = (any)},                          \
        {FUNCTION(2, "ticket", NO_UNDO)},
#define PARCELS(each, any)                                                                                   \
    {FUNCTION(0, "deposit", UNDO)}, {SAGA(1, "parcels"), .hasEach = (each), .requiresAny = (any)},

static const StepPlan RoomsAll[] = {ROOMS(false)};
static const StepPlan RoomsAny[] = {ROOMS(true)};
static const StepPlan ParcelsAll[] = {PARCELS(true, false)};
static const StepPlan ParcelsAny[] = {PARCELS(true, true)};
static const StepPlan Carriers[] = {PARCELS(false, false)};

static const StepPlan Stay[] = {
    {HOLD(0, "seat", 2, ON_LOST_COMPENSATE)},
    {SAGA(1, "rooms"), .hasUndo = true},
    {CONFIRM(2, "keep", 0)},
    {QUEUE(3, "ticket", LOOKUP, NO_UNDO)},
};

static const StepPlan PaidCarriers[] = {
    {QUEUE(0, "payment", LOOKUP, UNDO)},
    {SAGA(1, "parcels")},
};

static const StepPlan Agent[] = {{SAGA(0, "bookings"), .hasUndo = true}};

#define PLAN(stepPlans, pivotIndex, stops)                                                                   \
    .plan = {.steps = (stepPlans),                                                                           \
             .stepCount = sizeof(stepPlans) / sizeof(StepPlan),                                              \
             .pivot = (pivotIndex),                                                                          \
             .deadline = 30 * MINUTE,                                                                        \
             .stopOnUndoFailure = (stops)}

const NamedPlan Plans[] = {
    {.name = "order", PLAN(Order, 3, false)},
    {.name = "order_rehold", PLAN(Rehold, 3, false)},
    {.name = "order_review", PLAN(Review, 3, false)},
    {.name = "order_stop", PLAN(Order, 3, true)},
    {.name = "tour", PLAN(Tour, NO_STEP, false)},
    {.name = "tour_stop", PLAN(Tour, NO_STEP, true), .fewerFaults = 1},
    {.name = "parallel", PLAN(Parallel, 3, false)},
    {.name = "wait", PLAN(Wait, 2, false)},
    {.name = "function", PLAN(Function, 2, false)},
    {.name = "conditions", PLAN(Conditions, 6, false)},
    {.name = "prepaid", PLAN(Prepaid, 3, false)},
    {.name = "screened", PLAN(Screened, NO_STEP, false)},
    {.name = "amended", PLAN(Amended, 3, false), .changes = CHANGE_AMEND | CHANGE_EXTEND},
    {.name = "approved", PLAN(Approved, 2, false), .changes = CHANGE_AMEND},
    {.name = "cards", PLAN(Cards, 1, false), .changes = CHANGE_AMEND | CHANGE_EXTEND},
    {.name = "browser", PLAN(Browser, NO_STEP, false), .changes = CHANGE_AMEND},
    {.name = "optional", PLAN(Optional, 2, false)},
    {.name = "dated", PLAN(Dated, 4, false), .changes = CHANGE_AMEND},
    {.name = "draft", PLAN(Draft, 2, false), .otherVersion = "mended"},
    {.name = "mended", PLAN(Mended, 3, false), .fewerFaults = 1, .otherVersion = "draft"},
    {.name = "final", PLAN(Final, NO_STEP, false), .otherVersion = "draft"},
    {.name = "late_fee", PLAN(LateFee, 0, false), .changes = CHANGE_AMEND},
    {.name = "restored", PLAN(Shipment, 1, false), .changes = CHANGE_RESTORE},
    {.name = "restored_trip", PLAN(Trip, NO_STEP, false), .fewerFaults = 1, .changes = CHANGE_RESTORE},
    {.name = "restored_wait", PLAN(Held, 4, false), .fewerFaults = 1, .changes = CHANGE_RESTORE},
    {.name = "restored_cards", PLAN(Cards, 1, false), .changes = CHANGE_RESTORE},
    {.name = "reviewed", PLAN(Reviewed, NO_STEP, false), .fewerFaults = 1, .changes = CHANGE_RESTORE},
    {.name = "reconciled", PLAN(Shipment, 1, false), .changes = CHANGE_SECOND_EFFECT},
    {.name = "booking", PLAN(Booking, NO_STEP, false)},
    {.name = "parcel", PLAN(Parcel, 0, false)},
    {.name = "voucher", PLAN(Voucher, NO_STEP, false)},
    {.name = "rooms_all", PLAN(RoomsAll, 2, false), .fewerFaults = 1, .children = {"booking"}},
    {.name = "rooms_any", PLAN(RoomsAny, 2, false), .fewerFaults = 1, .children = {"booking"}},
    {.name = "parcels_all", PLAN(ParcelsAll, 1, false), .fewerFaults = 1, .children = {"parcel"}},
    {.name = "parcels_any", PLAN(ParcelsAny, 1, false), .fewerFaults = 1, .children = {"parcel"}},
    {.name = "carriers", PLAN(Carriers, 1, false), .children = {"parcel", "parcel"}},
    {.name = "stay", PLAN(Stay, 3, false), .fewerFaults = 1, .children = {"booking", "voucher"}},
    {.name = "paid_carriers",
     PLAN(PaidCarriers, 1, false),
     .fewerFaults = 1,
     .children = {"parcel", "parcel"}},
    {.name = "agent", PLAN(Agent, NO_STEP, false), .children = {"booking"}},
    {.name = "nested", PLAN(Stay, 3, false), .fewerFaults = 1, .children = {"agent"}},
    {.name = "restored_carriers",
     PLAN(PaidCarriers, 1, false),
     .fewerFaults = 1,
     .changes = CHANGE_RESTORE,
     .children = {"parcel", "parcel"}},
    {.name = "restored_stay",
     PLAN(Stay, 3, false),
     .fewerFaults = 1,
     .changes = CHANGE_RESTORE,
     .children = {"booking"}},
    {.name = NULL},
};

const NamedPlan *FindNamedPlan(const char *name)
{
    for (const NamedPlan *named = Plans; named->name != NULL; named++) {
        if (strcmp(named->name, name) == 0)
            return named;
    }
    return NULL;
}

const SagaPlan *FindPlan(const char *name)
{
    const NamedPlan *named = name != NULL ? FindNamedPlan(name) : NULL;

    return named != NULL ? &named->plan : NULL;
}

const SagaPlan *ChildPlan(const SagaPlan *parent, int step, int alternative)
{
    const NamedPlan *named = (const NamedPlan *)parent;

    (void)step;
    return alternative < 2 ? FindPlan(named->children[alternative]) : NULL;
}
