/* Work inside the transaction: what is asked of the caller, and what its answers mean. */
#include "turn.h"

static bool IsReady(const Command *command, Micros now)
{
    return command->phase == PHASE_OPEN && !command->blocked && command->dueAt <= now;
}

static bool Ask(Action *action, ActionKind kind, int step, bool undo)
{
    *action = (Action){.kind = kind, .step = step, .undo = undo};
    return true;
}

static bool ActionOfStep(const SagaPlan *plan, const Saga *saga, int index, Micros now, Action *action)
{
    const StepPlan *step = &plan->steps[index];
    const Step *state = &saga->steps[index];

    if (state->forward.phase == PHASE_PREPARING)
        return Ask(action, ACTION_PREPARE, index, false);
    if (state->wantsNewGrant)
        return Ask(action, ACTION_REHOLD, index, false);
    if (step->kind != STEP_QUEUE && IsReady(&state->undo, now))
        return Ask(action, step->kind == STEP_HOLD ? ACTION_RELEASE : ACTION_CALL, index, true);
    if (!IsReady(&state->forward, now))
        return false;

    if (step->kind == STEP_FUNCTION)
        return Ask(action, ACTION_CALL, index, false);
    if (step->kind == STEP_HOLD)
        return Ask(action, ACTION_HOLD, index, false);
    if (step->kind != STEP_CONFIRM)
        return false;
    if (!saga->steps[step->partner].holdLost)
        return Ask(action, ACTION_CONFIRM, index, false);
    return plan->steps[step->partner].onLost == ON_LOST_REHOLD &&
           Ask(action, ACTION_REHOLD, step->partner, false);
}

/* Whether a wait is rejected already, and all that its conditions read is known. */
static bool NeedsCheckAhead(const SagaPlan *plan, const Saga *saga, int index)
{
    const Step *step = &saga->steps[index];
    const StepPlan *wait = &plan->steps[index];

    if (step->earlyOutcome != OUTCOME_REJECTED || step->forward.phase != PHASE_NONE || step->mayBeSkipped ||
        saga->turnedBack || !IsUpToPivot(plan, index))
        return false;
    for (int read = 0; read < wait->stepsRead || read < plan->steps[wait->stage].stepsRead; read++) {
        if (!IsFinished(&saga->steps[read].forward))
            return false;
    }
    return true;
}

bool MachineNextAction(const SagaPlan *plan, const Saga *saga, Micros now, Action *action)
{
    if (saga->halted)
        return false;
    for (int step = 0; step < plan->stepCount; step++) {
        if (NeedsCheckAhead(plan, saga, step))
            return Ask(action, ACTION_CHECK_AHEAD, step, false);
    }
    for (int step = 0; step < plan->stepCount; step++) {
        if (ActionOfStep(plan, saga, step, now, action))
            return true;
    }
    return false;
}

static void RecordAnswer(Turn *turn, const char *entry)
{
    Record(turn, entry, turn->event->step, turn->event->undo);
}

static void Succeed(Turn *turn, Command *command)
{
    RecordAnswer(turn, OutcomeNames[OUTCOME_SUCCEEDED]);
    CloseCommand(command, PHASE_SUCCEEDED, CAUSE_NONE);
    command->hasSucceeded = true;
    if (turn->event->hasResult && !turn->event->undo)
        turn->saga->steps[turn->event->step].resultVersion = turn->saga->version;
}

static void Reject(Turn *turn, Command *command, Cause cause)
{
    RecordAnswer(turn, OutcomeNames[OUTCOME_REJECTED]);
    CloseCommand(command, PHASE_REJECTED, cause);
}

static void Break(Turn *turn, Command *command)
{
    RecordAnswer(turn, OutcomeNames[OUTCOME_ERROR]);
    CloseCommand(command, PHASE_BROKEN, CAUSE_FAILED);
}

/* Going on without the confirm would ship stock that is about to be sold again. */
static bool SkipsNeededConfirm(const Turn *turn, int first)
{
    for (int index = first; index <= first + turn->plan->steps[first].branches; index++) {
        const StepPlan *step = &turn->plan->steps[index];

        if (step->kind == STEP_CONFIRM && turn->saga->steps[step->partner].forward.phase != PHASE_SKIPPED)
            return true;
    }
    return false;
}

/* Opens a step, and gives it any answer that came ahead of the saga. */
static void Enter(Turn *turn, int index, Step *step)
{
    OpenCommand(turn, index, false);
    if (step->earlyOutcome == OUTCOME_SUCCEEDED)
        Succeed(turn, &step->forward);
    else if (step->earlyOutcome == OUTCOME_REJECTED)
        Reject(turn, &step->forward, CAUSE_REJECTED);
    step->earlyOutcome = OUTCOME_NONE;
}

static void AnswerPrepare(Turn *turn, int index, Step *step)
{
    const StepPlan *plan = &turn->plan->steps[index];

    if (turn->event->answer == ANSWER_REFUSED) {
        if (SkipsNeededConfirm(turn, index)) {
            Break(turn, &step->forward);
            return;
        }
        RecordAnswer(turn, "skipped");
        for (int skipped = index; skipped <= index + plan->branches; skipped++)
            turn->saga->steps[skipped].forward.phase = PHASE_SKIPPED;
        return;
    }

    /* Issuing the step belongs to the version that reached it, unless more follows from it. */
    if (plan->kind == STEP_PARALLEL ||
        (plan->kind == STEP_CONFIRM && turn->saga->steps[plan->partner].holdLost))
        RecordAnswer(turn, "entered");
    Enter(turn, index, step);
}

/* The saga has turned back without reaching the step, and its undo needs the payload. */
static void AnswerPrepareForUndo(Turn *turn, Command *command)
{
    if (turn->event->answer == ANSWER_DONE) {
        RecordAnswer(turn, "given_up");
        GiveUpUnsent(turn, command);
    } else if (turn->event->answer == ANSWER_REFUSED) {
        RecordAnswer(turn, "skipped");
        command->phase = PHASE_SKIPPED;
    } else {
        RecordAnswer(turn, OutcomeNames[OUTCOME_ERROR]);
        CloseCommand(command, PHASE_GIVEN_UP, CAUSE_NONE);
    }
}

/* A rejection that the saga is sure to meet turns it back now, before it does more that must be undone. */
static void AnswerCheckAhead(Turn *turn, int index, Step *step)
{
    if (turn->event->answer == ANSWER_DONE)
        Enter(turn, index, step);
    else
        step->mayBeSkipped = true;
}

static void AnswerCall(Turn *turn, Command *command)
{
    const Event *event = turn->event;

    if (event->answer == ANSWER_DONE) {
        Succeed(turn, command);
    } else if (event->answer == ANSWER_REFUSED) {
        Reject(turn, command, CAUSE_REJECTED);
    } else {
        RecordAnswer(turn, OutcomeNames[OUTCOME_RETRY]);
        command->spent++;
        CloseAttempt(turn, event->step, event->undo, OUTCOME_RETRY);
    }
}

static void AnswerRehold(Turn *turn, int index, Step *hold)
{
    bool wasAsked = hold->wantsNewGrant;

    hold->wantsNewGrant = false;
    if (turn->event->answer == ANSWER_DONE) {
        RecordAnswer(turn, "regranted");
        hold->holdLost = hold->lossHasCase = false;
        hold->holdExpiresAt = turn->now + turn->plan->steps[index].duration;
        return;
    }
    RecordAnswer(turn, "regrant_refused");
    if (!wasAsked)
        WishToTurnBack(turn->saga, CAUSE_HOLD_LOST, index);
}

static void AnswerHold(Turn *turn, int index, Step *hold)
{
    if (turn->event->answer != ANSWER_DONE) {
        Reject(turn, &hold->forward, CAUSE_INSUFFICIENT_STOCK);
        return;
    }
    Succeed(turn, &hold->forward);
    hold->holdExpiresAt = turn->now + turn->plan->steps[index].duration;
}

static void AnswerConfirm(Turn *turn, int index, Command *confirm)
{
    int hold = turn->plan->steps[index].partner;

    if (turn->event->answer == ANSWER_DONE) {
        Succeed(turn, confirm);
        turn->saga->steps[hold].holdExpiresAt = 0;
    } else {
        Record(turn, "hold_expired", hold, false);
        turn->saga->steps[hold].holdLost = true;
    }
}

void HandleAnswer(Turn *turn)
{
    const Event *event = turn->event;
    Step *step = &turn->saga->steps[event->step];
    Command *command = CommandOf(turn->saga, event->step, event->undo);

    if (event->answer == ANSWER_POSTPONED) {
        command->dueAt = turn->now + 1;
        return;
    }
    if (event->action == ACTION_CHECK_AHEAD) {
        AnswerCheckAhead(turn, event->step, step);
        return;
    }
    if (event->action == ACTION_PREPARE && turn->saga->turnedBack) {
        AnswerPrepareForUndo(turn, command);
        return;
    }
    if (event->answer == ANSWER_BROKEN) {
        Break(turn, command);
        return;
    }
    if (event->action != ACTION_PREPARE) {
        command->executions++;
        turn->decision->attempt = ++command->attempt;
    }

    switch (event->action) {
    case ACTION_PREPARE:
        AnswerPrepare(turn, event->step, step);
        break;
    case ACTION_CALL:
        AnswerCall(turn, command);
        break;
    case ACTION_HOLD:
        AnswerHold(turn, event->step, step);
        break;
    case ACTION_REHOLD:
        AnswerRehold(turn, event->step, step);
        break;
    case ACTION_CONFIRM:
        AnswerConfirm(turn, event->step, command);
        break;
    case ACTION_RELEASE:
        Succeed(turn, command);
        step->holdExpiresAt = 0;
        break;
    case ACTION_CHECK_AHEAD:
        break;
    }
}
