#include "summary.h"

#include "transition.h"

#define CONTRADICTIONS (CASE_BIT(CASE_CONFLICT) | CASE_BIT(CASE_UNEXPECTED_SUCCESS))

static bool WasReversed(const Command *forward)
{
    return forward->phase == PHASE_REVERSED || (KeyWasReversed(forward) && forward->phase != PHASE_OPEN);
}

static const char *EffectOfUndo(const Step *step)
{
    const Command *undo = &step->undo;
    bool wasDone = step->forward.hasSucceeded || WasReversed(&step->forward);

    switch (undo->phase) {
    case PHASE_OPEN:
        return IsUncertain(undo) && !undo->doubt.isPending ? "undo_in_doubt" : "undoing";
    case PHASE_SUCCEEDED:
        return wasDone ? "undone" : "none";
    case PHASE_ABSENT:
        if (WasReversed(&step->forward))
            return "taken_back";
        return undo->lateUndo.undoneOnce ? "undone" : "none";
    case PHASE_ACCEPTED:
        return "written_off";
    default:
        return IsUncertain(undo) || undo->cause == CAUSE_NOTHING_TO_UNDO ? "undo_in_doubt" : "undo_failed";
    }
}

static const char *EffectOfForward(const SagaPlan *plan, const Saga *saga, int index)
{
    const Step *step = &saga->steps[index];
    const Command *forward = &step->forward;

    if (WasReversed(forward))
        return "taken_back";
    if (forward->phase == PHASE_SUCCEEDED || (forward->phase == PHASE_ACCEPTED && forward->hasSucceeded)) {
        if (step->holdLost)
            return "lost";
        return saga->turnedBack && plan->steps[index].hasUndo ? "undo_waits" : "stands";
    }
    /* Accepting a command clears its doubt, but only a refusal answers it. */
    if (forward->phase == PHASE_ACCEPTED)
        return forward->doubt.wasEver && !forward->keys.isSpent ? "in_doubt" : "gone_without";
    if (forward->phase == PHASE_OPEN && !forward->doubt.isUnknown)
        return forward->doubt.isPending ? "pending" : "under_way";
    return IsUncertain(forward) ? "in_doubt" : "none";
}

const char *MachineEffectOf(const SagaPlan *plan, const Saga *saga, int index)
{
    const Step *step = &saga->steps[index];
    const Command *forward = &step->forward;

    if (!IsCall(&plan->steps[index]) && plan->steps[index].kind != STEP_HOLD)
        return NULL;
    if (((forward->cases & CONTRADICTIONS) && forward->phase != PHASE_REVERSED) ||
        (step->undo.cases & CASE_BIT(CASE_UNEXPECTED_SUCCESS)))
        return "disputed";
    if (forward->phase == PHASE_NONE || forward->phase == PHASE_SKIPPED)
        return NULL;
    if (step->undo.phase != PHASE_NONE && !step->undo.isOnlyAsked && forward->phase != PHASE_OPEN)
        return EffectOfUndo(step);
    return EffectOfForward(plan, saga, index);
}
