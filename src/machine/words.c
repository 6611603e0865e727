#include <stdio.h>

#include "transition.h"

const char *const StepKindNames[STEP_KINDS] = {"queue", "function", "hold",     "confirm",
                                               "wait",  "sleep",    "parallel", "saga"};

const char *const StatusNames[STATUS_CANCELLED + 1] = {"RUNNING", "COMPENSATING", "NEEDS_REVIEW", "COMPLETED",
                                                       "CANCELLED"};

const char *const StepStatusNames[STEP_STATUSES] = {
    "not_started", "skipped",         "running",     "pending",      "unknown",  "succeeded",
    "rejected",    "failed",          "given_up",    "reversed",     "accepted", "undoing",
    "undone",      "nothing_to_undo", "undo_failed", "undo_accepted"};

const char *const OutcomeNames[OUTCOMES] = {NULL,      "succeeded", "rejected", "retry", "unknown",
                                            "pending", "absent",    "reversed", "error"};

const char *const ResolutionNames[RESOLUTIONS] = {"retry", "succeeded", "rejected", "accept"};

const char *const DispositionNames[DISPOSITIONS] = {"applied",    "duplicate", "stale",    "version_conflict",
                                                    "unexpected", "deferred",  "too_late", "conflict",
                                                    "invalid",    "refused"};

const char *const CaseKindNames[CASE_KINDS] = {
    "outcome_unknown", "step_failed", "undo_failed",        "conflict",       "error",
    "hold_lost",       "late_effect", "unexpected_success", "cancel_too_late"};

const char *MachineStepState(const StepPlan *step, Holdup holdup, char buffer[LABEL_SIZE])
{
    static const char *const suffixes[HOLDUPS] = {"PENDING", "UNKNOWN", "REJECTED"};
    bool canBe[HOLDUPS] = {IsCall(step) || step->kind == STEP_WAIT, step->kind == STEP_QUEUE,
                           step->maxRejections > 0};

    if (!canBe[holdup])
        return NULL;
    (void)snprintf(buffer, LABEL_SIZE, "%s_%s", step->name, suffixes[holdup]);
    /* Not toupper(), which in a Turkish locale leaves the "i" alone. */
    for (char *letter = buffer; *letter != '\0'; letter++) {
        if (*letter >= 'a' && *letter <= 'z')
            *letter = (char)(*letter - 'a' + 'A');
    }
    return buffer;
}

const char *MachineState(const SagaPlan *plan, const Saga *saga, char buffer[LABEL_SIZE])
{
    const char *reached = FIRST_STATE;
    int pending = NO_STEP;

    if (saga->status != STATUS_RUNNING)
        return StatusNames[saga->status];
    if (saga->parent.isAwaited)
        return STANDING_BY_STATE;

    for (int index = 0; index < plan->stepCount; index++) {
        const StepPlan *step = &plan->steps[index];
        const Command *command = &saga->steps[index].forward;

        if (command->phase == PHASE_AWAITING_AMENDMENT)
            return MachineStepState(step, HOLDUP_REJECTED, buffer);
        if (command->phase == PHASE_OPEN && command->doubt.isUnknown)
            return MachineStepState(step, HOLDUP_UNKNOWN, buffer);
        if (command->phase == PHASE_OPEN && (command->doubt.isPending || command->retrying) &&
            pending == NO_STEP)
            pending = index;
        if (command->phase != PHASE_SUCCEEDED || step->state == NULL)
            continue;

        /* A parallel step finishes after its branches. */
        const StepPlan *stage = &plan->steps[step->stage];
        bool stageSpeaks = stage->state != NULL && saga->steps[step->stage].forward.phase == PHASE_SUCCEEDED;

        reached = stageSpeaks ? stage->state : step->state;
    }
    return pending == NO_STEP ? reached : MachineStepState(&plan->steps[pending], HOLDUP_PENDING, buffer);
}

static const char *CauseInWords(const SagaPlan *plan, const Saga *saga, Cause cause, int step,
                                char buffer[LABEL_SIZE])
{
    const char *suffix = "failed";

    switch (cause) {
    case CAUSE_CANCELLED:
        return "cancelled";
    case CAUSE_DEADLINE:
        return "deadline";
    case CAUSE_INSUFFICIENT_STOCK:
        return "insufficient_stock";
    case CAUSE_HOLD_LOST: /* "payment" stands for any queue step, even an email */
        return QueueStepSucceededAfter(plan, saga, step) ? "payment_succeeded_but_hold_lost" : "hold_lost";
    case CAUSE_REJECTED:
        suffix = "rejected";
        break;
    case CAUSE_TIMED_OUT:
        suffix = "timed_out";
        break;
    case CAUSE_UNKNOWN:
        suffix = "unknown";
        break;
    case CAUSE_REVERSED:
        suffix = "reversed";
        break;
    default:
        break;
    }
    (void)snprintf(buffer, LABEL_SIZE, "%s_%s", plan->steps[step].name, suffix);
    return buffer;
}

const char *MachineReason(const SagaPlan *plan, const Saga *saga, char buffer[LABEL_SIZE])
{
    if (saga->turnedBack)
        return CauseInWords(plan, saga, saga->backCause, saga->backStep, buffer);
    if (saga->status != STATUS_NEEDS_REVIEW)
        return NULL;

    for (int step = 0; step < plan->stepCount; step++) {
        unsigned holding = HoldingCases(plan, saga, step, false);
        Cause cause = saga->steps[step].forward.cause;

        if (holding & CASE_BIT(CASE_HOLD_LOST))
            cause = CAUSE_HOLD_LOST;
        else if ((holding & CASE_BIT(CASE_OUTCOME_UNKNOWN)) || cause == CAUSE_NONE)
            cause = CAUSE_UNKNOWN;
        if (holding != 0)
            return CauseInWords(plan, saga, cause, step, buffer);
    }
    return NULL;
}

static StepStatus UndoStatus(const Command *undo)
{
    switch (undo->phase) {
    case PHASE_OPEN:
        return STEP_UNDOING;
    case PHASE_SUCCEEDED:
        return STEP_UNDONE;
    case PHASE_ABSENT:
        return STEP_NOTHING_TO_UNDO;
    case PHASE_ACCEPTED:
        return STEP_UNDO_ACCEPTED;
    default:
        return STEP_UNDO_FAILED;
    }
}

StepStatus MachineStepStatus(const Step *step)
{
    const Command *command = &step->forward;

    if (step->undo.phase != PHASE_NONE && !step->undo.isOnlyAsked && command->phase != PHASE_OPEN)
        return UndoStatus(&step->undo);

    switch (command->phase) {
    case PHASE_NONE:
        return STEP_NOT_STARTED;
    case PHASE_OPEN:
    case PHASE_PREPARING:
        if (command->doubt.isUnknown)
            return STEP_UNKNOWN;
        return command->doubt.isPending ? STEP_PENDING : STEP_RUNNING;
    case PHASE_SUCCEEDED:
        return STEP_SUCCEEDED;
    case PHASE_REJECTED:
    case PHASE_AWAITING_AMENDMENT:
        return STEP_REJECTED;
    case PHASE_GIVEN_UP:
        return STEP_GIVEN_UP;
    case PHASE_REVERSED:
        return STEP_REVERSED;
    case PHASE_ACCEPTED:
        return STEP_ACCEPTED;
    case PHASE_SKIPPED:
        return STEP_SKIPPED;
    default:
        return STEP_FAILED;
    }
}

const char *MachineCustomerPhase(const SagaPlan *plan, const Saga *saga, const bool *exposes)
{
    bool needsCustomer = false;
    bool isInDoubt = false;
    bool owesUndo = false;

    if (StatusIsFinished(saga->status))
        return saga->status == STATUS_COMPLETED ? "confirmed" : "undone";
    if (saga->status == STATUS_COMPENSATING)
        return "undoing";
    for (int step = 0; step < plan->stepCount; step++) {
        StepStatus status = MachineStepStatus(&saga->steps[step]);

        needsCustomer |= saga->steps[step].forward.phase == PHASE_AWAITING_AMENDMENT ||
                         (status == STEP_PENDING && exposes != NULL && exposes[step]);
        isInDoubt |= status == STEP_UNKNOWN;
        owesUndo |= status == STEP_UNDOING || status == STEP_UNDO_FAILED;
    }
    if (saga->status == STATUS_RUNNING && needsCustomer && saga->backCause == CAUSE_NONE &&
        !saga->isCatchingUp)
        return "action_required";
    if (saga->status == STATUS_RUNNING)
        return isInDoubt || saga->backCause != CAUSE_NONE ? "checking" : "processing";

    /* After a late pivot no undo has failed: a person decides which way the saga goes. */
    bool pivotStands =
        plan->pivot != NO_STEP && MachineStepStatus(&saga->steps[plan->pivot]) == STEP_SUCCEEDED;

    return owesUndo && !pivotStands ? "undo_failed" : "checking";
}
