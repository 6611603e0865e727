/* Small plans of every shape that saga_define accepts, from a seed. */
#include <stdio.h>

#include "plans.h"

#define MOST_STEPS 6

typedef struct Builder {
    StepPlan steps[MOST_STEPS];
    SagaPlan plan;
    uint64_t seed;
    int openHold; /* one that waits for its confirm, or NO_STEP */
} Builder;

static int Draw(Builder *builder, int choices)
{
    builder->seed = builder->seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (int)((builder->seed >> 33) % (uint64_t)choices);
}

static CommandPlan DrawCommand(Builder *builder, bool mayLookUp)
{
    CommandPlan plan = {.attempts = 1 + Draw(builder, 2), .delay = SECOND, .maxDelay = SECOND};

    plan.hasLookup = mayLookUp && Draw(builder, 2);
    return plan;
}

/* Some outlast the holds, and some the deadline. */
static Micros DrawDuration(Builder *builder)
{
    static const Micros durations[] = {MINUTE, MINUTE, 20 * MINUTE, DAY};

    return durations[Draw(builder, 4)];
}

static void AddStep(Builder *builder, StepKind kind, int stage)
{
    static const char *const names[MOST_STEPS] = {"a", "b", "c", "d", "e", "f"};
    int index = builder->plan.stepCount++;
    StepPlan *step = &builder->steps[index];
    bool isCommand = kind == STEP_QUEUE || kind == STEP_FUNCTION;

    *step = (StepPlan){.name = names[index], .kind = kind, .stage = stage};
    step->hasCondition = Draw(builder, 4) == 0;
    step->hasArgs = isCommand && Draw(builder, 4) == 0;
    step->hasUndo = kind == STEP_HOLD || (isCommand && builder->plan.pivot == NO_STEP && Draw(builder, 5));
    step->duration = DrawDuration(builder);
    step->pendingFor = DrawDuration(builder);
    step->reviewAfter = DrawDuration(builder);
    step->forward = DrawCommand(builder, kind == STEP_QUEUE);
    step->undo = DrawCommand(builder, kind == STEP_QUEUE && step->hasUndo);

    step->undoAlways = kind == STEP_QUEUE && step->hasUndo && Draw(builder, 5) == 0;
    step->stepsRead = step->hasCondition ? Draw(builder, stage + 1) : 0;
    if (kind == STEP_HOLD) {
        step->onLost = Draw(builder, 3);
        builder->openHold = index;
    } else if (kind == STEP_CONFIRM) {
        step->partner = builder->openHold;
        builder->steps[step->partner].partner = index;
        builder->openHold = NO_STEP;
    }
}

static StepKind DrawKind(Builder *builder, int stage)
{
    static const StepKind kinds[] = {STEP_QUEUE, STEP_QUEUE, STEP_FUNCTION, STEP_WAIT,
                                     STEP_SLEEP, STEP_HOLD,  STEP_HOLD};
    StepKind kind = kinds[Draw(builder, sizeof kinds / sizeof *kinds)];

    if (kind != STEP_HOLD)
        return kind;
    if (builder->openHold != NO_STEP)
        return builder->openHold < stage ? STEP_CONFIRM : STEP_QUEUE;
    return builder->plan.pivot == NO_STEP ? STEP_HOLD : STEP_QUEUE;
}

static void AddStage(Builder *builder)
{
    int stage = builder->plan.stepCount;

    if (Draw(builder, 4) == 0) {
        AddStep(builder, STEP_PARALLEL, stage);
        builder->steps[stage].branches = 2;
        AddStep(builder, DrawKind(builder, stage), stage);
        AddStep(builder, DrawKind(builder, stage), stage);
        return;
    }

    StepKind kind = DrawKind(builder, stage);

    if (builder->plan.pivot == NO_STEP && builder->openHold == NO_STEP && kind != STEP_HOLD &&
        Draw(builder, 2))
        builder->plan.pivot = stage;
    AddStep(builder, kind, stage);
}

static void AddNewerKeys(Builder *builder, int index)
{
    StepPlan *step = &builder->steps[index];
    bool isCommand = step->kind == STEP_QUEUE || step->kind == STEP_FUNCTION;
    bool isTimed = step->kind == STEP_HOLD || step->kind == STEP_WAIT || step->kind == STEP_SLEEP;

    step->hasArgs = (isCommand || step->kind == STEP_WAIT) && Draw(builder, 5);
    step->isOptional = isCommand && index != builder->plan.pivot && Draw(builder, 3) == 0;
    step->continuesOnTimeout = step->kind == STEP_WAIT && Draw(builder, 2);
    step->isTimedByPath = isTimed && Draw(builder, 2);
    if (step->isTimedByPath)
        step->duration = 0;
    step->maxRejections = (isCommand || step->kind == STEP_HOLD) && Draw(builder, 3) == 0 ? 2 : 0;
    step->rejectWait = DrawDuration(builder);
}

/* Only lookups can tell a restored saga what it has forgotten. */
static void AddLookups(StepPlan *step)
{
    step->forward.hasLookup = step->kind == STEP_QUEUE;
    step->undo.hasLookup = step->kind == STEP_QUEUE && step->hasUndo;
}

/* The first queue step runs children instead. */
static void AddChildren(Builder *builder, NamedPlan *named)
{
    int index = 0;

    while (index < builder->plan.stepCount && builder->steps[index].kind != STEP_QUEUE)
        index++;
    if (index == builder->plan.stepCount)
        return;

    StepPlan *step = &builder->steps[index];

    step->kind = STEP_SAGA;
    step->hasUndo = builder->plan.pivot == NO_STEP || index < builder->plan.pivot;
    step->undoAlways = step->forward.hasLookup = step->undo.hasLookup = false;
    step->maxRejections = 0;
    step->hasEach = step->stage == index && Draw(builder, 4) == 0;
    step->requiresAny = step->hasEach && Draw(builder, 2);
    named->children[0] = step->hasUndo || Draw(builder, 3) == 0 ? "booking" : "parcel";
    named->children[1] = step->hasEach || Draw(builder, 2) ? NULL : "voucher";
}

/* The same steps with other keys, and the last under another name. */
static const SagaPlan *Vary(const Builder *builder)
{
    static Builder other;

    other = *builder;
    other.plan.steps = other.steps;
    for (int index = 0; index < other.plan.stepCount; index++) {
        AddNewerKeys(&other, index);
        other.steps[index].hasCondition ^= Draw(&other, 4) == 0;
    }
    other.steps[other.plan.stepCount - 1].name = "z";
    return &other.plan;
}

/*
 * Every other one has steps that are optional, tried again or timed by a path. Of seven, one is restored,
 * one has children, one both, one is migrated and one is amended.
 */
const NamedPlan *RandomPlan(unsigned seed)
{
    static Builder builder;
    static NamedPlan named;
    static char name[LABEL_SIZE];
    bool isRestored = seed % 7 == 0 || seed % 7 == 1;

    builder = (Builder){.plan = {.steps = builder.steps, .pivot = NO_STEP, .deadline = 30 * MINUTE},
                        .seed = seed,
                        .openHold = NO_STEP};
    builder.plan.stopOnUndoFailure = Draw(&builder, 2);
    while (builder.plan.stepCount < MOST_STEPS - 3)
        AddStage(&builder);
    if (builder.openHold != NO_STEP)
        AddStep(&builder, STEP_CONFIRM, builder.plan.stepCount);
    for (int index = 0; seed % 2 == 0 && index < builder.plan.stepCount; index++)
        AddNewerKeys(&builder, index);
    for (int index = 0; isRestored && index < builder.plan.stepCount; index++)
        AddLookups(&builder.steps[index]);

    (void)snprintf(name, sizeof name, "seed %u", seed);
    named = (NamedPlan){.name = name, .plan = builder.plan, .changes = isRestored ? CHANGE_RESTORE : 0};
    if (seed % 7 == 1 || seed % 7 == 2)
        AddChildren(&builder, &named);
    else if (seed % 7 == 3)
        named.variant = Vary(&builder);
    else if (seed % 7 == 4)
        named.changes = CHANGE_AMEND | CHANGE_EXTEND;
    return &named;
}

void PrintPlan(const SagaPlan *plan)
{
    for (int index = 0; index < plan->stepCount; index++) {
        const StepPlan *step = &plan->steps[index];

        printf("# %s: %s in stage %d%s%s%s%s%s%s%s%s\n", step->name, StepKindNames[step->kind], step->stage,
               index == plan->pivot ? ", pivot" : "", step->hasCondition ? ", when" : "",
               step->forward.hasLookup ? ", lookup" : "", step->hasUndo ? ", undo" : "",
               step->undoAlways ? " always" : "",
               step->isOptional || step->continuesOnTimeout ? ", optional" : "",
               step->maxRejections > 0 ? ", on_reject" : "", step->isTimedByPath ? ", timed by a path" : "");
    }
}
