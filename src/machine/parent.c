/* A child's side of a family: what its parent's directives mean, and what it tells its parent. */
#include "transition.h"

static void Obey(Saga *saga, Directive directive)
{
    saga->parent.directive = directive;
    if (directive.kind == DIRECTIVE_COMPLETE)
        saga->parent.mayTurnBack = false;
    if (directive.kind == DIRECTIVE_CANCEL && !saga->pivotPassed)
        NoteCauseToTurnBack(saga, CAUSE_CANCELLED, NO_STEP);
}

void StartAsChild(Transition *transition)
{
    const ChildStart *childStart = transition->event->childStart;

    transition->saga->parent = childStart->parent;
    transition->saga->attemptFloor = childStart->attemptFloor;
    Obey(transition->saga, childStart->parent.directive);
    if (childStart->mayHaveRun)
        NoteRestored(transition);
}

Disposition HandleDirective(Transition *transition)
{
    static const char *const entries[] = {[DIRECTIVE_GO_ON] = "parent_goes_on",
                                          [DIRECTIVE_PAUSE] = "parent_paused",
                                          [DIRECTIVE_CANCEL] = "parent_cancelled",
                                          [DIRECTIVE_COMPLETE] = "parent_decided"};

    if (StatusIsFinished(transition->saga->status))
        return DISPOSITION_STALE;
    Record(transition, entries[transition->event->directive->kind], NO_STEP, false);
    Obey(transition->saga, *transition->event->directive);
    return DISPOSITION_APPLIED;
}

/* When its parent turns back by the clock, unless that could no longer stop this saga. Or NEVER. */
Micros ParentsLimit(const SagaPlan *plan, const Saga *saga)
{
    Micros limit = saga->parent.directive.limit;

    return limit != 0 && !saga->pivotPassed && !DirectionIsUndecided(plan, saga) ? limit : NEVER;
}

bool ParentHoldsBack(const Transition *transition)
{
    return transition->saga->parent.directive.kind == DIRECTIVE_PAUSE ||
           (ParentsLimit(transition->plan, transition->saga) <= transition->now &&
            !transition->event->isInactive);
}

/* A cancelled child that must undo a late effect sees to that alone. */
Standing StandingOf(const SagaPlan *plan, const Saga *saga)
{
    if (saga->status == STATUS_COMPLETED)
        return STANDING_SUCCEEDED;
    if (PivotCameLate(plan, saga))
        return STANDING_LATE;
    if (saga->status == STATUS_CANCELLED || (saga->turnedBack && saga->parent.knows == STANDING_FAILED))
        return STANDING_FAILED;
    return saga->parent.isAwaited ? STANDING_BY : STANDING_WORKING;
}

void TellParent(Transition *transition)
{
    Parent *parent = &transition->saga->parent;
    Standing standing = StandingOf(transition->plan, transition->saga);

    transition->decision->news = (News){.from = parent->knows,
                                        .to = standing,
                                        .isFirstFailure = standing == STANDING_FAILED && !parent->knewFailure,
                                        .wasCancelled = transition->saga->backCause == CAUSE_CANCELLED};
    parent->knows = (uint8_t)standing;
    parent->knewFailure |= standing == STANDING_FAILED;
}
