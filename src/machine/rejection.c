/* Failures that do not end the saga: "on_reject", "optional" and "on_timeout". */
#include "transition.h"

bool MachineMayRetry(const SagaPlan *plan, const Saga *saga, int step)
{
    return saga->steps[step].rejections + 1 < plan->steps[step].maxRejections &&
           saga->backCause == CAUSE_NONE;
}

/* The provider may have kept a rejected delivery open for another try, and only the undo closes it. */
bool MayHaveOpenTry(const StepPlan *plan, const Step *step)
{
    return plan->kind == STEP_QUEUE && plan->hasUndo && (step->forward.attempt > 0 || step->rejections > 0) &&
           (plan->maxRejections > 0 || step->mayHaveOpenTry);
}

/* By the provider, the function or the stock. The event must be recorded. */
void RejectCommand(Transition *transition, int step, bool undo, Cause cause)
{
    const StepPlan *plan = &transition->plan->steps[step];
    Command *command = CommandOf(transition->saga, step, undo);

    if (undo || !MachineMayRetry(transition->plan, transition->saga, step)) {
        CloseCommand(command, PHASE_REJECTED, cause);
        return;
    }
    transition->saga->steps[step].rejections++;
    CloseCommand(command, PHASE_AWAITING_AMENDMENT, cause);
    command->dueAt = transition->now + plan->rejectWait;
}

void PassOverFailures(Transition *transition)
{
    for (int step = 0; step < transition->plan->stepCount; step++) {
        const StepPlan *plan = &transition->plan->steps[step];
        Command *command = &transition->saga->steps[step].forward;

        if (HasFailed(command) && !IsUncertain(command))
            command->isPassedOver =
                plan->isOptional || (plan->continuesOnTimeout && command->cause == CAUSE_TIMED_OUT);
    }
}
