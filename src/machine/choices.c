#include "choices.h"

#include <string.h>

#include "transition.h"

static const char *const AfterReversal[RESOLUTIONS] = {
    [RESOLUTION_RETRY] = "does_again",
    [RESOLUTION_SUCCEEDED] = "overrules_reversal",
    [RESOLUTION_REJECTED] = "confirms_reversal",
    [RESOLUTION_ACCEPT] = "accepts_reversal",
};

static Choice Works(const char *effect)
{
    return (Choice){.works = true, .effect = effect};
}

static Choice JudgeCancel(const Saga *saga, Disposition disposition)
{
    if (MachineCanCancel(saga))
        return Works(disposition == DISPOSITION_DEFERRED ? "waits" : "cancels");
    if (saga->parent.isAwaited)
        return (Choice){.effect = "stands_by"};
    if (disposition == DISPOSITION_TOO_LATE)
        return (Choice){.effect = "too_late"};
    return (Choice){.effect = saga->turnedBack ? "already_turned_back" : "already_waiting"};
}

static Choice JudgeResolution(const SagaPlan *plan, const Saga *saga, const Saga *tried, const Event *event)
{
    if (event->step == NO_STEP)
        return Works("retries");

    const Command *before = CommandOf(saga, event->step, event->undo);
    const Command *after = CommandOf(tried, event->step, event->undo);

    if (saga->turnedBack && !tried->turnedBack)
        return Works("goes_forward");
    if (before->phase == PHASE_REVERSED && !event->undo && after->phase != PHASE_REVERSED)
        return Works(AfterReversal[event->resolution]);
    if (event->resolution == RESOLUTION_RETRY)
        return Works(saga->steps[event->step].holdLost || plan->steps[event->step].kind == STEP_CONFIRM
                         ? "holds_again"
                         : "retries");
    if (before->isOnlyAsked)
        return Works(event->resolution == RESOLUTION_SUCCEEDED ? "counts_as_done" : "counts_as_not_sent");
    if (event->resolution == RESOLUTION_SUCCEEDED) {
        bool isCorrection = before->phase == PHASE_SUCCEEDED && before->cases == after->cases;

        return Works(isCorrection ? "corrects_result" : "counts_as_done");
    }
    if (event->resolution == RESOLUTION_REJECTED) {
        /* A failure's case opens again at once. */
        if (HasFailed(before) && !IsUncertain(before) && before->cases == after->cases)
            return (Choice){.effect = "changes_nothing"};
        return Works("counts_as_failed");
    }
    if (after->phase != PHASE_ACCEPTED || before->phase == PHASE_ACCEPTED)
        return Works("closes_case");
    if (event->undo)
        return Works("writes_off");
    return Works(before->phase == PHASE_SUCCEEDED ? "leaves_standing" : "goes_without");
}

static bool LetsUndosGoOn(const SagaPlan *plan, const Saga *saga, const Saga *tried)
{
    return plan->pivot != NO_STEP && HoldingCases(plan, saga, plan->pivot, false) != 0 &&
           HoldingCases(plan, tried, plan->pivot, false) == 0;
}

Choice MachineTry(const SagaPlan *plan, const Saga *saga, Event event, Trial *trial)
{
    Saga tried = *saga;
    Revision revision = {.steps = trial->changes, .earlierPlan = plan};
    const Decision *decision = &trial->decision;
    Choice choice;

    tried.steps = memcpy(trial->steps, saga->steps, sizeof(Step) * plan->stepCount);
    memset(trial->changes, 0, sizeof(StepChange) * plan->stepCount);
    event.revision = &revision;
    /* Without one, a result cannot be corrected. */
    event.hasResult = event.kind == EVENT_RESOLVE && event.resolution == RESOLUTION_SUCCEEDED;
    MachineDecide(plan, &tried, &event, &trial->decision);

    if (event.kind == EVENT_CANCEL)
        choice = JudgeCancel(saga, decision->disposition);
    else if (decision->entry == NULL)
        choice = (Choice){.effect = decision->refusal != NULL ? "refused" : "changes_nothing",
                          .refusal = decision->refusal};
    else if (event.kind == EVENT_RESOLVE)
        choice = JudgeResolution(plan, saga, &tried, &event);
    else
        choice = Works(event.kind == EVENT_AMEND ? "amends" : "migrates");
    choice.turnsBack =
        choice.works && tried.turnedBack && (!saga->turnedBack || LetsUndosGoOn(plan, saga, &tried));
    return choice;
}

bool MachineMayResolve(const SagaPlan *plan, const Saga *saga, int step, bool undo)
{
    const Command *command = CommandOf(saga, step, undo);

    if (command->cases != 0 || command->phase == PHASE_OPEN || command->phase == PHASE_AWAITING_AMENDMENT)
        return true;
    return !undo && plan->steps[step].isResultRead && command->phase == PHASE_SUCCEEDED &&
           LaterStepIsBroken(plan, saga, step);
}
