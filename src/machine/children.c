/* A saga step, as its parent sees it: what the children are told, and what their news means. */
#include "transition.h"

bool HasConflict(const SagaPlan *plan, const Saga *saga)
{
    for (int step = 0; step < plan->stepCount; step++) {
        if (saga->steps[step].forward.cases & CASE_BIT(CASE_CONFLICT))
            return true;
    }
    return false;
}

static DirectiveKind DirectiveKindFor(const SagaPlan *plan, const Saga *saga, int index)
{
    const StepPlan *kind = &plan->steps[index];
    const Step *step = &saga->steps[index];
    bool isDecided = saga->pivotPassed || saga->status == STATUS_COMPLETED;

    if (saga->turnedBack && kind->hasUndo)
        return step->undo.phase == PHASE_NONE || step->undo.blocked ? DIRECTIVE_PAUSE : DIRECTIVE_CANCEL;
    if (step->forward.phase != PHASE_OPEN)
        return kind->hasUndo && isDecided ? DIRECTIVE_COMPLETE : DIRECTIVE_GO_ON;
    if (step->children.isCalledOff || (step->children.hasFailure && !kind->requiresAny))
        return DIRECTIVE_CANCEL;
    /* A later step may yet turn out to have passed the pivot, and would need these children. */
    if (saga->backCause != CAUSE_NONE)
        return kind->hasUndo ? DIRECTIVE_PAUSE : DIRECTIVE_CANCEL;
    return step->forward.blocked || HasConflict(plan, saga) ? DIRECTIVE_PAUSE : DIRECTIVE_GO_ON;
}

/* When the saga will turn back by the clock, which binds its children before any sweep. */
static Micros LimitFor(const SagaPlan *plan, const Saga *saga)
{
    Micros limit = saga->deadline;

    if (saga->pivotPassed || saga->isCatchingUp)
        return 0;
    if (saga->parent.directive.limit != 0 && saga->parent.directive.limit < limit)
        limit = saga->parent.directive.limit;
    for (int step = 0; step < plan->stepCount; step++) {
        if (HoldMayExpire(plan, saga, step) && plan->steps[step].onLost == ON_LOST_COMPENSATE &&
            saga->steps[step].holdExpiresAt < limit)
            limit = saga->steps[step].holdExpiresAt;
    }
    return limit;
}

static Directive DirectiveFor(const SagaPlan *plan, const Saga *saga, int index)
{
    Directive directive = saga->steps[index].children.directive;

    directive.kind = (uint8_t)DirectiveKindFor(plan, saga, index);
    /* Children that stand by have no use for a new limit, and there may be a thousand. */
    if (saga->steps[index].children.working > 0)
        directive.limit = directive.kind == DIRECTIVE_GO_ON ? LimitFor(plan, saga) : 0;
    return directive;
}

bool DirectiveHasChanged(const SagaPlan *plan, const Saga *saga, int step)
{
    const Directive *given = &saga->steps[step].children.directive;
    Directive directive = DirectiveFor(plan, saga, step);

    return directive.kind != given->kind || directive.limit != given->limit;
}

bool ChildrenNeedAction(const SagaPlan *plan, const Saga *saga, int index, ActionKind *kind)
{
    const Step *step = &saga->steps[index];
    const Children *children = &step->children;

    if (step->forward.phase != PHASE_OPEN || step->forward.isOnlyAsked ||
        (step->forward.cases & CASE_BIT(CASE_CONFLICT)))
        return false;
    *kind = children->areStarted ? ACTION_COLLECT : ACTION_START_CHILDREN;
    if (!children->areStarted)
        return !step->forward.blocked;
    return children->working == 0 &&
           (children->standingBy == 0 || DirectiveKindFor(plan, saga, index) != DIRECTIVE_CANCEL);
}

static void StartChildren(Transition *transition, int index, int count)
{
    Children *children = &transition->saga->steps[index].children;

    children->working += count;
    transition->decision->startsChildren = true;
    transition->decision->childStart =
        (ChildStart){.parent = {.exists = true,
                                .mayTurnBack = transition->plan->steps[index].hasUndo,
                                .directive = children->directive},
                     .mayHaveRun = children->mayHaveRun,
                     .attemptFloor = transition->saga->attemptFloor};
}

static void AnswerStart(Transition *transition, int index, Step *step)
{
    Children *children = &step->children;

    Record(transition, "children_started", index, false);
    transition->decision->attempt = ++step->forward.attempt;
    step->forward.executions++;
    children->mayHaveRun =
        transition->saga->isCatchingUp || (transition->saga->wasRestored && step->forward.attempt > 1);
    children->hasFailure = children->isCalledOff = false;
    children->directive =
        (Directive){.kind = (uint8_t)DirectiveKindFor(transition->plan, transition->saga, index),
                    .hasBegun = FamilyHasBegun(transition->plan, transition->saga)};
    if (children->directive.kind == DIRECTIVE_GO_ON)
        children->directive.limit = LimitFor(transition->plan, transition->saga);
    children->areStarted = true;
    StartChildren(transition, index, transition->event->count);
}

static void AnswerCollect(Transition *transition, int index, Step *step)
{
    const Event *event = transition->event;
    bool isMet =
        transition->plan->steps[index].requiresAny ? event->count < event->itemCount : event->count == 0;

    Record(transition, isMet ? OutcomeNames[OUTCOME_SUCCEEDED] : "children_failed", index, false);
    CloseCommand(&step->forward, isMet ? PHASE_SUCCEEDED : PHASE_FAILED, isMet ? CAUSE_NONE : CAUSE_FAILED);
    step->forward.hasSucceeded = isMet;
    step->children.areStarted = step->children.mayHaveRun = false;
    if (isMet)
        step->resultVersion = transition->saga->version;
}

void AnswerAboutChildren(Transition *transition)
{
    int index = transition->event->step;
    Step *step = &transition->saga->steps[index];

    if (transition->event->action == ACTION_START_CHILDREN) {
        AnswerStart(transition, index, step);
    } else if (transition->event->action == ACTION_COLLECT) {
        AnswerCollect(transition, index, step);
    } else {
        step->children.directive = DirectiveFor(transition->plan, transition->saga, index);
        if (step->undo.phase == PHASE_OPEN && step->children.directive.kind == DIRECTIVE_CANCEL)
            step->undo.attempt = step->undo.executions = 1;
    }
}

static void Count(Children *children, Standing standing, int change)
{
    if (standing == STANDING_BY)
        children->standingBy += change;
    else if (standing == STANDING_SUCCEEDED)
        children->succeeded += change;
    else if (standing != STANDING_FAILED)
        children->working += change;
}

static void NoteFailure(Transition *transition, int index, Step *step)
{
    const News *news = transition->event->news;
    bool isCancelled =
        news->wasCancelled || DirectiveKindFor(transition->plan, transition->saga, index) == DIRECTIVE_CANCEL;

    /* After a restore even a cancelled item must find out what its later alternatives had done. */
    if (step->forward.phase == PHASE_OPEN && news->hasAlternative &&
        (!isCancelled || step->children.mayHaveRun)) {
        StartChildren(transition, index, 1);
        if (isCancelled)
            transition->decision->childStart.parent.directive =
                (Directive){.kind = DIRECTIVE_CANCEL, .hasBegun = true};
        return;
    }
    step->children.hasFailure = true;
    if (step->forward.phase != PHASE_SUCCEEDED || transition->saga->turnedBack)
        return;
    /* It had stood by, and the step's result counts on it. */
    if (transition->plan->steps[index].requiresAny || transition->saga->pivotPassed ||
        transition->saga->status == STATUS_COMPLETED)
        OpenCase(transition, index, false, CASE_CONFLICT);
    else
        CloseCommand(&step->forward, PHASE_FAILED, CAUSE_FAILED);
}

Disposition HandleNews(Transition *transition)
{
    static const char *const entries[] = {[STANDING_WORKING] = "child_reopened",
                                          [STANDING_BY] = "child_stands_by",
                                          [STANDING_SUCCEEDED] = "child_completed",
                                          [STANDING_FAILED] = "child_cancelled",
                                          [STANDING_LATE] = "child_came_late"};
    const News *news = transition->event->news;
    int index = transition->event->step;
    Step *step = &transition->saga->steps[index];

    Count(&step->children, news->from, -1);
    Count(&step->children, news->to, 1);
    if (news->from == STANDING_BY && news->to == STANDING_SUCCEEDED)
        return DISPOSITION_APPLIED;
    Record(transition, entries[news->to], index, false);
    if (news->isFirstFailure)
        NoteFailure(transition, index, step);
    if (news->to != STANDING_LATE)
        return DISPOSITION_APPLIED;
    OpenCase(transition, index, false, CASE_CONFLICT);
    return DISPOSITION_CONFLICT;
}

/* The child that came late has been sent forward, and is to count. */
static Disposition ResolveLateChild(Transition *transition, int index, Step *step)
{
    if (step->children.succeeded == 0)
        return Decline(transition, DISPOSITION_INVALID, NULL,
                       "No child has completed. Resolve the child that came late first.");
    if (transition->saga->turnedBack && AnyUndoHasBegun(transition))
        return Decline(transition, DISPOSITION_INVALID, NULL,
                       "An undo has already begun, so the saga cannot go forward.");
    RecordResolution(transition, index, HoldingCases(transition->plan, transition->saga, index, false));
    if (transition->saga->turnedBack)
        TurnForwardAgain(transition);
    if (step->forward.phase != PHASE_OPEN && !IsFinished(&step->forward))
        RenewAttempts(transition, &step->forward);
    step->children.areStarted = step->forward.phase == PHASE_OPEN;
    step->children.isCalledOff = !transition->plan->steps[index].hasEach;
    return DISPOSITION_APPLIED;
}

/* Returns false for a resolution that means the same as for any other step. */
bool ResolveChildren(Transition *transition, Disposition *disposition)
{
    const Event *event = transition->event;
    Step *step = &transition->saga->steps[event->step];
    bool hasConflict = !event->undo && (step->forward.cases & CASE_BIT(CASE_CONFLICT));

    if (hasConflict && event->resolution == RESOLUTION_ACCEPT)
        return false;
    if (hasConflict && event->resolution == RESOLUTION_SUCCEEDED &&
        !transition->plan->steps[event->step].hasUndo)
        *disposition = ResolveLateChild(transition, event->step, step);
    else if (hasConflict || HasLiveChildren(step))
        *disposition =
            Decline(transition, DISPOSITION_INVALID, NULL,
                    "Its children decide this step. Resolve or cancel them, and accept any conflict.");
    else
        return false;
    return true;
}
