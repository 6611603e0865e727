/* A restored saga may have turned back in the lost time, so it asks after its undos before it goes on. */
#include "transition.h"

Disposition EndUndoCheck(Transition *transition, Outcome outcome)
{
    int index = transition->event->step;
    Step *step = &transition->saga->steps[index];

    DropQuestion(transition, index, true);
    step->needsUndoCheck = false;
    if (outcome == OUTCOME_ABSENT)
        return DISPOSITION_APPLIED;
    if (outcome == OUTCOME_SUCCEEDED || outcome == OUTCOME_PENDING) {
        step->wasUndoneBefore = true;
        MarkReversed(&step->forward);
    }
    OpenCase(transition, index, false, CASE_CONFLICT);
    return DISPOSITION_CONFLICT;
}

/* Any outcome but "retry", "unknown" and "error". All but "absent" show that the saga had turned back. */
Disposition ReportOnUndoCheck(Transition *transition)
{
    const Event *event = transition->event;
    const Command *undo = &transition->saga->steps[event->step].undo;
    bool isAwaited = undo->lease.isHeld && event->attempt == undo->attempt;

    if (!isAwaited && event->outcome != OUTCOME_SUCCEEDED &&
        (event->attempt != 0 || event->outcome == OUTCOME_ABSENT))
        return DISPOSITION_STALE;
    Record(transition, OutcomeNames[event->outcome], event->step, true);
    return EndUndoCheck(transition, event->outcome);
}

/* Returns whether anything waits for a check. */
static bool HoldBackExecutions(Transition *transition, int checked)
{
    bool isNeeded = false;

    for (int index = checked + 1; index < transition->plan->stepCount; index++) {
        const StepPlan *plan = &transition->plan->steps[index];
        Command *command = &transition->saga->steps[index].forward;

        if ((IsCall(plan) || plan->kind == STEP_SAGA) && plan->stage > checked &&
            command->phase == PHASE_OPEN && !command->lease.isHeld && !NextIsLookup(&plan->forward, command))
            isNeeded = command->blocked = true;
    }
    return isNeeded;
}

/* Returns whether it asks. A pivot that a provider confirms shows that the saga had not turned back. */
bool CheckUndos(Transition *transition, bool allStepsFinished)
{
    bool isChecking = false;
    const SagaPlan *plan = transition->plan;
    bool hadGoneOn = transition->saga->pivotPassed && plan->steps[plan->pivot].kind == STEP_QUEUE &&
                     transition->saga->steps[plan->pivot].forward.phase == PHASE_SUCCEEDED;

    for (int index = 0; index < plan->stepCount; index++) {
        Step *step = &transition->saga->steps[index];

        if (hadGoneOn || !step->needsUndoCheck || !step->forward.hasSucceeded ||
            !(allStepsFinished || HoldBackExecutions(transition, index))) {
            if (step->undo.isOnlyAsked)
                DropQuestion(transition, index, true);
        } else if (step->undo.phase == PHASE_NONE) {
            OpenCommand(transition, index, true);
            step->undo.isOnlyAsked = true;
        }
        isChecking |= step->undo.isOnlyAsked;
    }
    return isChecking;
}
