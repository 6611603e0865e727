/* Which cases are open, and which of them hold the saga up. */
#include "transition.h"

#define ALWAYS_HOLDING                                                                                       \
    (CASE_BIT(CASE_OUTCOME_UNKNOWN) | CASE_BIT(CASE_STEP_FAILED) | CASE_BIT(CASE_UNDO_FAILED) |              \
     CASE_BIT(CASE_CONFLICT) | CASE_BIT(CASE_ERROR))

void NoteCaseChange(Transition *transition, CaseChange change)
{
    transition->decision->caseChanges[transition->decision->caseChangeCount++] = change;
}

void OpenCase(Transition *transition, int step, bool undo, CaseKind kind)
{
    Command *command = CommandOf(transition->saga, step, undo);

    if (command->cases & CASE_BIT(kind))
        return;
    command->cases |= CASE_BIT(kind);
    NoteCaseChange(transition,
                   (CaseChange){.step = (int16_t)step, .undo = undo, .kind = kind, .opens = true});
}

void CloseCases(Transition *transition, int step, bool undo, unsigned kinds, bool byOperator)
{
    Command *command = CommandOf(transition->saga, step, undo);

    for (int kind = 0; command->cases & kinds; kind++) {
        if (!(command->cases & kinds & CASE_BIT(kind)))
            continue;
        command->cases &= ~CASE_BIT(kind);
        NoteCaseChange(
            transition,
            (CaseChange){.step = (int16_t)step, .undo = undo, .kind = kind, .byOperator = byOperator});
    }
}

/* Only a restored saga can pass its pivot before a confirm, and then it cannot turn back. */
static bool LossNeedsPerson(const SagaPlan *plan, const Saga *saga, int hold)
{
    return plan->steps[hold].onLost == ON_LOST_REVIEW || saga->pivotPassed;
}

unsigned HoldingCases(const SagaPlan *plan, const Saga *saga, int step, bool undo)
{
    unsigned holding = ALWAYS_HOLDING;

    if (LossNeedsPerson(plan, saga, step) && !saga->turnedBack)
        holding |= CASE_BIT(CASE_HOLD_LOST);
    if (step == plan->pivot && saga->turnedBack)
        holding |= CASE_BIT(CASE_LATE_EFFECT);
    return CommandOf(saga, step, undo)->cases & holding;
}

bool PivotCameLate(const SagaPlan *plan, const Saga *saga)
{
    return plan->pivot != NO_STEP &&
           (HoldingCases(plan, saga, plan->pivot, false) & CASE_BIT(CASE_LATE_EFFECT));
}

static void SetCase(Transition *transition, int step, bool undo, CaseKind kind, bool isWanted)
{
    if (isWanted)
        OpenCase(transition, step, undo, kind);
    else
        CloseCases(transition, step, undo, CASE_BIT(kind), false);
}

/* Nothing undoes a late pivot or a late answer to a wait, so those are left to a person. */
static bool LateEffectIsSettled(const Transition *transition, int step)
{
    const StepPlan *plan = &transition->plan->steps[step];
    Phase undo = transition->saga->steps[step].undo.phase;

    if (!transition->saga->turnedBack)
        return !plan->isOptional;
    if (step == transition->plan->pivot || plan->kind == STEP_WAIT)
        return false;
    return !plan->hasUndo || undo == PHASE_SUCCEEDED || undo == PHASE_ABSENT;
}

static void SyncHoldCase(Transition *transition, int step)
{
    const StepPlan *plan = &transition->plan->steps[step];
    Saga *saga = transition->saga;
    Step *hold = &saga->steps[step];
    bool asksAPerson = LossNeedsPerson(transition->plan, saga, step) &&
                       saga->steps[plan->partner].forward.phase == PHASE_OPEN;

    if (hold->holdLost && (!hold->lossHasCase || saga->pivotPassed) && !hold->wantsNewGrant &&
        (asksAPerson || QueueStepSucceededAfter(transition->plan, saga, step))) {
        hold->lossHasCase = true;
        OpenCase(transition, step, false, CASE_HOLD_LOST);
    }
    if (!hold->holdLost || (plan->onLost == ON_LOST_REVIEW && saga->turnedBack))
        CloseCases(transition, step, false, CASE_BIT(CASE_HOLD_LOST), false);
}

static void SyncForwardCases(Transition *transition, int step)
{
    const Saga *saga = transition->saga;
    const Command *command = &saga->steps[step].forward;
    bool cannotGoOn = saga->pivotPassed && saga->status != STATUS_COMPLETED &&
                      (HasFailed(command) || command->phase == PHASE_GIVEN_UP);

    if (command->phase != PHASE_OPEN)
        SetCase(transition, step, false, CASE_OUTCOME_UNKNOWN,
                step == transition->plan->pivot && command->phase == PHASE_FAILED &&
                    PivotIsUndecided(transition->plan, saga));
    /* It may not be sent again, and the saga cannot turn back without its outcome. */
    if (command->blocked && IsUncertain(command) &&
        ((step == transition->plan->pivot && saga->backCause != CAUSE_NONE) ||
         (command->isOnlyAsked && command->doubt.isPending)))
        OpenCase(transition, step, false, CASE_OUTCOME_UNKNOWN);
    SetCase(transition, step, false, CASE_STEP_FAILED, cannotGoOn);
    SetCase(transition, step, false, CASE_ERROR, command->phase == PHASE_BROKEN);
    if (LateEffectIsSettled(transition, step))
        CloseCases(transition, step, false, CASE_BIT(CASE_LATE_EFFECT), false);
}

static void SyncUndoCases(Transition *transition, int step)
{
    const Command *undo = &transition->saga->steps[step].undo;

    if (undo->phase != PHASE_OPEN)
        CloseCases(transition, step, true, CASE_BIT(CASE_OUTCOME_UNKNOWN), false);
    SetCase(transition, step, true, CASE_UNDO_FAILED,
            HasFailed(undo) && undo->cause != CAUSE_NOTHING_TO_UNDO);
    SetCase(transition, step, true, CASE_ERROR, undo->phase == PHASE_BROKEN);
}

/* Opens the cases that follow from where each command stands, and closes those that no longer do. */
void SyncCases(Transition *transition)
{
    for (int step = 0; step < transition->plan->stepCount; step++) {
        const Step *state = &transition->saga->steps[step];

        if (state->forward.cases != 0 || (state->forward.phase != PHASE_NONE && !IsFinished(&state->forward)))
            SyncForwardCases(transition, step);
        if (state->undo.phase != PHASE_NONE)
            SyncUndoCases(transition, step);
        if (transition->plan->steps[step].kind == STEP_HOLD)
            SyncHoldCase(transition, step);
    }
}
