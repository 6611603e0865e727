/* Which cases are open, and which of them hold the saga up. */
#include "turn.h"

#define ALWAYS_HOLDING                                                                                       \
    (CASE_BIT(CASE_OUTCOME_UNKNOWN) | CASE_BIT(CASE_STEP_FAILED) | CASE_BIT(CASE_UNDO_FAILED) |              \
     CASE_BIT(CASE_CONFLICT) | CASE_BIT(CASE_ERROR))

void NoteCaseChange(Turn *turn, CaseChange change)
{
    turn->decision->caseChanges[turn->decision->caseChangeCount++] = change;
}

void OpenCase(Turn *turn, int step, bool undo, CaseKind kind)
{
    Command *command = CommandOf(turn->saga, step, undo);

    if (command->cases & CASE_BIT(kind))
        return;
    command->cases |= CASE_BIT(kind);
    NoteCaseChange(turn, (CaseChange){.step = (int16_t)step, .undo = undo, .kind = kind, .opens = true});
}

void CloseCases(Turn *turn, int step, bool undo, unsigned kinds, bool byOperator)
{
    Command *command = CommandOf(turn->saga, step, undo);

    for (int kind = 0; command->cases & kinds; kind++) {
        if (!(command->cases & kinds & CASE_BIT(kind)))
            continue;
        command->cases &= ~CASE_BIT(kind);
        NoteCaseChange(
            turn, (CaseChange){.step = (int16_t)step, .undo = undo, .kind = kind, .byOperator = byOperator});
    }
}

unsigned HoldingCases(const SagaPlan *plan, const Saga *saga, int step, bool undo)
{
    unsigned holding = ALWAYS_HOLDING;

    if (plan->steps[step].onLost == ON_LOST_REVIEW && !saga->turnedBack)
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

static void SetCase(Turn *turn, int step, bool undo, CaseKind kind, bool isWanted)
{
    if (isWanted)
        OpenCase(turn, step, undo, kind);
    else
        CloseCases(turn, step, undo, CASE_BIT(kind), false);
}

/* Nothing undoes a late pivot or a late answer to a wait, so those are left to a person. */
static bool LateEffectIsSettled(const Turn *turn, int step)
{
    const StepPlan *plan = &turn->plan->steps[step];
    Phase undo = turn->saga->steps[step].undo.phase;

    if (!turn->saga->turnedBack)
        return true;
    if (step == turn->plan->pivot || plan->kind == STEP_WAIT)
        return false;
    return !plan->hasUndo || undo == PHASE_SUCCEEDED || undo == PHASE_ABSENT;
}

static void SyncHoldCase(Turn *turn, int step)
{
    const StepPlan *plan = &turn->plan->steps[step];
    Saga *saga = turn->saga;
    Step *hold = &saga->steps[step];
    bool asksAPerson =
        plan->onLost == ON_LOST_REVIEW && saga->steps[plan->partner].forward.phase == PHASE_OPEN;

    if (hold->holdLost && !hold->lossHasCase && !hold->wantsNewGrant &&
        (asksAPerson || QueueStepSucceededAfter(turn->plan, saga, step))) {
        hold->lossHasCase = true;
        OpenCase(turn, step, false, CASE_HOLD_LOST);
    }
    if (!hold->holdLost || (plan->onLost == ON_LOST_REVIEW && saga->turnedBack))
        CloseCases(turn, step, false, CASE_BIT(CASE_HOLD_LOST), false);
}

static void SyncForwardCases(Turn *turn, int step)
{
    const Saga *saga = turn->saga;
    const Command *command = &saga->steps[step].forward;
    bool cannotGoOn = saga->pivotPassed && saga->status != STATUS_COMPLETED &&
                      (HasFailed(command) || command->phase == PHASE_GIVEN_UP);

    if (command->phase != PHASE_OPEN)
        SetCase(turn, step, false, CASE_OUTCOME_UNKNOWN,
                step == turn->plan->pivot && command->phase == PHASE_FAILED &&
                    PivotIsUndecided(turn->plan, saga));
    SetCase(turn, step, false, CASE_STEP_FAILED, cannotGoOn);
    SetCase(turn, step, false, CASE_ERROR, command->phase == PHASE_BROKEN);
    if (LateEffectIsSettled(turn, step))
        CloseCases(turn, step, false, CASE_BIT(CASE_LATE_EFFECT), false);
}

static void SyncUndoCases(Turn *turn, int step)
{
    const Command *undo = &turn->saga->steps[step].undo;

    if (undo->phase != PHASE_OPEN)
        CloseCases(turn, step, true, CASE_BIT(CASE_OUTCOME_UNKNOWN), false);
    SetCase(turn, step, true, CASE_UNDO_FAILED, HasFailed(undo) && undo->cause != CAUSE_NOTHING_TO_UNDO);
    SetCase(turn, step, true, CASE_ERROR, undo->phase == PHASE_BROKEN);
}

/* Opens the cases that follow from where each command stands, and closes those that no longer do. */
void SyncCases(Turn *turn)
{
    for (int step = 0; step < turn->plan->stepCount; step++) {
        const Step *state = &turn->saga->steps[step];

        if (state->forward.cases != 0 || (state->forward.phase != PHASE_NONE && !IsFinished(&state->forward)))
            SyncForwardCases(turn, step);
        if (state->undo.phase != PHASE_NONE)
            SyncUndoCases(turn, step);
        if (turn->plan->steps[step].kind == STEP_HOLD)
            SyncHoldCase(turn, step);
    }
}
