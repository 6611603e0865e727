/* The one door through which every event comes. */
#include "turn.h"

/* Makes the event a version of the saga. */
void Record(Turn *turn, const char *entry, int step, bool undo)
{
    turn->saga->version++;
    turn->decision->entry = entry;
    turn->decision->step = step;
    turn->decision->undo = undo;
}

static Disposition Handle(Turn *turn)
{
    const Event *event = turn->event;

    if (event->checksVersion && event->expectedVersion != turn->saga->version)
        return DISPOSITION_VERSION_CONFLICT;

    switch (event->kind) {
    case EVENT_START:
        turn->saga->deadline = turn->now + turn->plan->deadline;
        Record(turn, "started", NO_STEP, false);
        break;
    case EVENT_REPORT:
        return HandleReport(turn);
    case EVENT_CANCEL:
        return HandleCancel(turn);
    case EVENT_RESOLVE:
        return HandleResolve(turn);
    case EVENT_ASSIGN:
        Record(turn, "assigned", NO_STEP, false);
        break;
    case EVENT_TIMER:
        return HandleTimer(turn);
    case EVENT_ANSWER:
        HandleAnswer(turn);
        break;
    }
    return DISPOSITION_APPLIED;
}

void MachineDecide(const SagaPlan *plan, Saga *saga, const Event *event, Decision *decision)
{
    Turn turn = {.plan = plan, .saga = saga, .event = event, .decision = decision, .now = event->now};

    decision->refusal = NULL;
    decision->entry = NULL;
    decision->step = NO_STEP;
    decision->undo = false;
    decision->attempt = 0;
    decision->wasLookup = false;
    decision->caseChangeCount = 0;

    decision->disposition = Handle(&turn);
    if (decision->entry != NULL)
        Settle(&turn);
}
