/*
 * Moves a saga to another version of its definition. A step's place and name make its effect id, so a step
 * that anybody outside knows of keeps both.
 */
#include <string.h>

#include "transition.h"

static bool MustStay(const SagaPlan *earlier, const Saga *saga, int step)
{
    const Command *command = &saga->steps[step].forward;
    bool isCause = saga->backCause >= CAUSE_INSUFFICIENT_STOCK && saga->backStep == step;

    for (int branch = step + 1; branch <= step + earlier->steps[step].branches; branch++) {
        if (MustStay(earlier, saga, branch))
            return true;
    }
    return MachineStepIsTouched(earlier, saga, step) || command->attempt > 0 || command->keys.isSpent ||
           command->keys.current > 0 || isCause;
}

static int SideOfPivot(const SagaPlan *plan, int step)
{
    return plan->pivot == NO_STEP || step < plan->pivot ? -1 : step > plan->pivot;
}

static bool IsSameStep(const SagaPlan *earlier, const SagaPlan *plan, int step)
{
    return step < plan->stepCount && plan->steps[step].kind == earlier->steps[step].kind &&
           strcmp(plan->steps[step].name, earlier->steps[step].name) == 0;
}

/* Returns why a step that must stay cannot move to the new plan, or NULL. */
static const char *Objection(const Transition *transition, const SagaPlan *earlier, int step)
{
    if (!IsSameStep(earlier, transition->plan, step))
        return "has been reached, so it must keep its position, name and kind.";

    const StepPlan *from = &earlier->steps[step];
    const StepPlan *to = &transition->plan->steps[step];
    bool isFinished = IsFinished(&transition->saga->steps[step].forward);

    if (SideOfPivot(earlier, step) != SideOfPivot(transition->plan, step))
        return "has been reached, so it must keep its place before, at or after the pivot.";
    if (from->stage != to->stage || (isFinished && from->branches != to->branches))
        return "has been reached, so it must keep its place in or out of a parallel step.";
    if (from->kind == STEP_CONFIRM && from->partner != to->partner)
        return "has been reached, so it must confirm the same hold.";
    if (MayHaveOpenTry(from, &transition->saga->steps[step]) && !to->hasUndo)
        return "may have a try that the buyer can still complete, so it cannot lose its undo.";
    if (MayHaveOpenTry(from, &transition->saga->steps[step]) &&
        transition->event->revision->steps[step].queue)
        return "may have a try that the buyer can still complete, so it must keep its queue.";
    if (!MachineStepIsTouched(earlier, transition->saga, step) ||
        transition->saga->steps[step].forward.phase == PHASE_SKIPPED)
        return NULL;
    if (transition->event->revision->steps[step].target)
        return "may have had its effect, so it must keep its queue and action, function or children.";
    if ((from->hasUndo && !to->hasUndo) || (from->undoAlways && !to->undoAlways))
        return "may have had its effect, so it cannot lose its undo.";
    if ((from->forward.hasLookup && !to->forward.hasLookup) || (from->undo.hasLookup && !to->undo.hasLookup))
        return "may have had its effect, so it cannot lose a lookup.";
    return NULL;
}

/* An open step that the new version leaves as it is keeps its place in the queue, and its age. */
static bool IsAsBefore(const Transition *transition, const SagaPlan *earlier, int step)
{
    const StepPlan *from = &earlier->steps[step];
    const StepChange *change = &transition->event->revision->steps[step];

    return (from->kind == STEP_QUEUE || from->kind == STEP_PARALLEL) &&
           transition->saga->steps[step].forward.phase == PHASE_OPEN && !change->payload && !change->target &&
           !change->condition && Objection(transition, earlier, step) == NULL &&
           (from->stage == step || IsAsBefore(transition, earlier, from->stage));
}

/* A sleep that the new plan also has does not begin again. */
static void DropStep(Transition *transition, const SagaPlan *earlier, int index)
{
    Step *step = &transition->saga->steps[index];
    bool goesOn = earlier->steps[index].kind == STEP_SLEEP && step->forward.phase == PHASE_OPEN &&
                  IsSameStep(earlier, transition->plan, index);
    Micros timedFrom = goesOn ? MachineTimerStart(earlier, transition->saga, index, transition->now) : 0;

    CloseCases(transition, index, false, step->forward.cases, false);
    memset(step, 0, sizeof(Step));
    step->timedFrom = timedFrom;
}

/* A move never brings an end forward, or one statement could cancel a thousand orders. */
static void Prolong(Micros *end, Micros until, Micros now)
{
    if (*end > now && until > *end)
        *end = until;
}

/* What an error stopped is tried again. If the move is no cure, its case comes back. */
static void KeepStep(Transition *transition, const SagaPlan *earlier, int index)
{
    const StepChange *change = &transition->event->revision->steps[index];
    Step *step = &transition->saga->steps[index];
    Command *command = &step->forward;
    bool isBroken = command->phase == PHASE_BROKEN;
    bool isTimed = earlier->steps[index].kind == STEP_HOLD
                       ? step->holdExpiresAt != 0
                       : IsTimer(&earlier->steps[index]) && command->phase == PHASE_OPEN;

    step->mayBeSkipped = false;
    step->mayHaveOpenTry = MayHaveOpenTry(&earlier->steps[index], step);
    if (isTimed) {
        step->timedFrom = MachineTimerStart(earlier, transition->saga, index, transition->now);
        Prolong(earlier->steps[index].kind == STEP_HOLD ? &step->holdExpiresAt : &command->dueAt,
                change->until, transition->now);
    }
    if (step->undo.phase == PHASE_BROKEN)
        RenewAttempts(transition, &step->undo);
    if (transition->saga->turnedBack || command->phase == PHASE_NONE)
        return;

    bool isChanged = change->payload || change->target || change->condition;
    bool mayBeIssuedAnew = !MachineStepIsTouched(earlier, transition->saga, index) &&
                           (earlier->steps[index].kind != STEP_PARALLEL || isBroken) &&
                           (transition->saga->backCause == CAUSE_NONE || transition->saga->backStep != index);

    if (mayBeIssuedAnew && (isChanged || isBroken)) {
        CloseCases(transition, index, false, command->cases, false);
        IssueAnew(command);
    } else if (isBroken) {
        CloseCases(transition, index, false, CASE_BIT(CASE_ERROR), false);
        if (command->issuedVersion == 0 || command->lacksPayload)
            Withdraw(command);
        else
            RenewAttempts(transition, command);
    } else if (command->phase == PHASE_AWAITING_AMENDMENT &&
               transition->plan->steps[index].maxRejections == 0) {
        CloseCommand(command, PHASE_REJECTED, command->cause);
    }
}

Disposition HandleMigrate(Transition *transition)
{
    const SagaPlan *earlier = transition->event->revision->earlierPlan;
    Disposition disposition = JudgeRevision(transition);
    bool stays[MAX_STEPS];

    if (disposition != DISPOSITION_APPLIED)
        return disposition;
    if (transition->saga->parent.exists &&
        (earlier->pivot == NO_STEP) != (transition->plan->pivot == NO_STEP))
        return Decline(transition, DISPOSITION_REFUSED,
                       earlier->pivot != NO_STEP ? &earlier->steps[earlier->pivot]
                                                 : &transition->plan->steps[transition->plan->pivot],
                       "is the pivot of one version only, and a child cannot gain or lose a pivot.");
    for (int step = 0; step < earlier->stepCount; step++) {
        stays[step] = MustStay(earlier, transition->saga, step);

        const char *objection = stays[step] ? Objection(transition, earlier, step) : NULL;

        if (objection != NULL)
            return Decline(transition, DISPOSITION_REFUSED, &earlier->steps[step], objection);
        stays[step] |= IsAsBefore(transition, earlier, step);
    }
    if (transition->event->revision->lack != NULL)
        return Decline(transition, DISPOSITION_REFUSED, NULL, transition->event->revision->lack);

    Record(transition, "migrated", NO_STEP, false);
    transition->saga->isRevised = true;
    Prolong(&transition->saga->deadline, transition->event->revision->deadline, transition->now);
    for (int step = 0; step < earlier->stepCount; step++)
        (stays[step] ? KeepStep : DropStep)(transition, earlier, step);
    transition->decision->earlierCaseChanges = transition->decision->caseChangeCount;
    return DISPOSITION_APPLIED;
}
