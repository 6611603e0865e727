/* Timers. None is stored: each follows from where the saga stands. */
#include "transition.h"

#define AT_ONCE 1

typedef enum TimerKind {
    TIMER_LEASE,
    TIMER_DEADLINE,
    TIMER_HOLD,
    TIMER_WAIT,
    TIMER_SLEEP,
    TIMER_REVIEW,
    TIMER_PENDING,
    TIMER_AMENDMENT,
    TIMER_CHILDREN, /* they have been activated too */
    TIMER_PARENT,   /* stops a function's tries, as an offer stops claims */
    TIMER_CALL      /* a function's next try, which is an action and no event */
} TimerKind;

typedef struct Timer {
    Micros at;
    TimerKind kind;
    int step;
    bool undo;
} Timer;

typedef struct Search {
    Timer earliest;
    TimerKind ignored;
} Search;

static void Consider(Search *search, TimerKind kind, Micros at, int step, bool undo)
{
    if (kind != search->ignored && at < search->earliest.at)
        search->earliest = (Timer){.at = at, .kind = kind, .step = step, .undo = undo};
}

static void ConsiderCommand(Search *search, const StepPlan *plan, const Command *command, int step, bool undo)
{
    if (plan->kind == STEP_WAIT)
        Consider(search, TIMER_WAIT, command->dueAt, step, undo);
    else if (plan->kind == STEP_SLEEP)
        Consider(search, TIMER_SLEEP, command->dueAt, step, undo);
    else if (plan->kind == STEP_FUNCTION && !command->blocked)
        Consider(search, TIMER_CALL, command->dueAt, step, undo);
    if (plan->kind != STEP_QUEUE)
        return;

    if (command->lease.isHeld)
        Consider(search, TIMER_LEASE, command->dueAt, step, undo);
    if (command->blocked || (command->cases & CASE_BIT(CASE_OUTCOME_UNKNOWN)))
        return;
    if (command->doubt.isPending)
        Consider(search, TIMER_PENDING, command->doubt.pendingSince + plan->pendingFor, step, undo);
    else if (command->firstClaimAt != 0)
        Consider(search, TIMER_REVIEW, command->firstClaimAt + plan->reviewAfter, step, undo);
}

static bool CanTurnBackNow(const SagaPlan *plan, const Saga *saga)
{
    return !saga->turnedBack && !saga->pivotPassed && !DirectionIsUndecided(plan, saga);
}

static Timer EarliestTimer(const SagaPlan *plan, const Saga *saga, TimerKind ignored)
{
    Search search = {.earliest = {.at = NEVER}, .ignored = ignored};

    if (saga->halted || StatusIsFinished(saga->status))
        return search.earliest;

    for (int step = 0; step < plan->stepCount; step++) {
        const Step *state = &saga->steps[step];

        if (state->forward.phase == PHASE_OPEN)
            ConsiderCommand(&search, &plan->steps[step], &state->forward, step, false);
        else if (state->forward.phase == PHASE_AWAITING_AMENDMENT)
            Consider(&search, TIMER_AMENDMENT, state->forward.dueAt, step, false);
        if (saga->parent.exists && !saga->turnedBack && plan->steps[step].kind == STEP_FUNCTION &&
            state->forward.phase == PHASE_OPEN && !state->forward.blocked && !IsUncertain(&state->forward))
            Consider(&search, TIMER_PARENT, ParentsLimit(plan, saga), step, false);
        if (state->children.mayBeUndone)
            Consider(&search, TIMER_CHILDREN, AT_ONCE, step, false);
        if (state->undo.phase == PHASE_OPEN)
            ConsiderCommand(&search, &plan->steps[step], &state->undo, step, true);
        if (state->holdExpiresAt != 0 && HoldMayExpire(plan, saga, step))
            Consider(&search, TIMER_HOLD, state->holdExpiresAt, step, false);
    }
    if (DeadlineBinds(plan, saga))
        Consider(&search, TIMER_DEADLINE, saga->deadline, NO_STEP, false);
    return search.earliest;
}

Micros MachineWakeAt(const SagaPlan *plan, const Saga *saga)
{
    return EarliestTimer(plan, saga, TIMER_LEASE).at;
}

static void ExpireLease(Transition *transition, Timer timer)
{
    const Command *command = CommandOf(transition->saga, timer.step, timer.undo);

    Record(transition, "lease_expired", timer.step, timer.undo);
    transition->decision->attempt = command->attempt;
    transition->decision->wasLookup = command->lease.isLookup;
    CloseAttempt(transition, timer.step, timer.undo, OUTCOME_UNKNOWN);
}

static void AskForReview(Transition *transition, Timer timer)
{
    Record(transition, "overdue", timer.step, timer.undo);
    OpenCase(transition, timer.step, timer.undo, CASE_OUTCOME_UNKNOWN);
}

Disposition HandleTimer(Transition *transition)
{
    Timer timer = EarliestTimer(transition->plan, transition->saga, TIMER_CALL);

    if (timer.at > transition->now || transition->event->isInactive)
        return DISPOSITION_STALE;

    switch (timer.kind) {
    case TIMER_LEASE:
        ExpireLease(transition, timer);
        break;
    case TIMER_DEADLINE: /* Settle reads the clock for this, whatever the event */
        Record(transition, "deadline", NO_STEP, false);
        break;
    case TIMER_PARENT:
        Record(transition, "parent_paused", NO_STEP, false);
        break;
    case TIMER_CHILDREN:
        Record(transition, "children_activated", timer.step, false);
        transition->saga->steps[timer.step].children.mayBeUndone = false;
        break;
    case TIMER_HOLD:
        Record(transition, "hold_expired", timer.step, false);
        transition->saga->steps[timer.step].holdLost = true;
        break;
    case TIMER_AMENDMENT: {
        Command *command = &transition->saga->steps[timer.step].forward;

        Record(transition, "timed_out", timer.step, false);
        CloseCommand(command, PHASE_REJECTED, command->cause);
        break;
    }
    case TIMER_WAIT:
        Record(transition, "timed_out", timer.step, false);
        CloseCommand(&transition->saga->steps[timer.step].forward, PHASE_FAILED, CAUSE_TIMED_OUT);
        break;
    case TIMER_SLEEP:
        Record(transition, OutcomeNames[OUTCOME_SUCCEEDED], timer.step, false);
        ApplySuccess(transition, timer.step);
        break;
    case TIMER_PENDING:
        if (CanTurnBackNow(transition->plan, transition->saga)) {
            Record(transition, "timed_out", timer.step, false);
            NoteCauseToTurnBack(transition->saga, CAUSE_TIMED_OUT, timer.step);
        } else {
            AskForReview(transition, timer);
        }
        break;
    case TIMER_REVIEW:
        AskForReview(transition, timer);
        break;
    case TIMER_CALL:
        break;
    }
    return DISPOSITION_APPLIED;
}
