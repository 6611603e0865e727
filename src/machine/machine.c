/* Takes an event to its handler. */
#include <string.h>

#include "transition.h"

/* Makes the event a version of the saga. */
void Record(Transition *transition, const char *entry, int step, bool undo)
{
    transition->saga->version++;
    transition->decision->entry = entry;
    transition->decision->step = step;
    transition->decision->undo = undo;
}

/* Nothing changes. The step may be NULL. */
Disposition Decline(Transition *transition, Disposition disposition, const StepPlan *step, const char *why)
{
    transition->decision->refusal = why;
    transition->decision->refusedStep = step == NULL ? NULL : step->name;
    return disposition;
}

static Disposition Handle(Transition *transition)
{
    const Event *event = transition->event;

    if (event->checksVersion && event->expectedVersion != transition->saga->version)
        return DISPOSITION_VERSION_CONFLICT;
    if (event->isInactive && event->kind != EVENT_ANSWER)
        NoteRestored(transition);

    switch (event->kind) {
    case EVENT_START:
        transition->saga->deadline =
            event->until != 0 ? event->until : transition->now + transition->plan->deadline;
        Record(transition, "started", NO_STEP, false);
        if (event->childStart != NULL)
            StartAsChild(transition);
        break;
    case EVENT_REPORT:
        return HandleReport(transition);
    case EVENT_CANCEL:
        return HandleCancel(transition);
    case EVENT_RESOLVE:
        return HandleResolve(transition);
    case EVENT_ASSIGN:
        Record(transition, "assigned", NO_STEP, false);
        break;
    case EVENT_NOTE:
        Record(transition, "noted", NO_STEP, false);
        break;
    case EVENT_TIMER:
        return HandleTimer(transition);
    case EVENT_SECOND_EFFECT:
        return HandleSecondEffect(transition);
    case EVENT_ANSWER:
        HandleAnswer(transition);
        break;
    case EVENT_DIRECTIVE:
        return HandleDirective(transition);
    case EVENT_NEWS:
        return HandleNews(transition);
    case EVENT_AMEND:
        return HandleAmend(transition);
    case EVENT_MIGRATE:
        return HandleMigrate(transition);
    case EVENT_EXTEND:
        return HandleExtend(transition);
    case EVENT_ACTIVATE:
        return HandleActivate(transition);
    }
    return DISPOSITION_APPLIED;
}

/* All but the list of case changes, which is long. */
static void ClearDecision(Decision *decision)
{
    memset(decision, 0, offsetof(Decision, caseChanges));
    decision->step = NO_STEP;
}

void MachineDecide(const SagaPlan *plan, Saga *saga, const Event *event, Decision *decision)
{
    Transition transition = {
        .plan = plan, .saga = saga, .event = event, .decision = decision, .now = event->now};

    ClearDecision(decision);
    decision->disposition = Handle(&transition);
    if (decision->entry != NULL)
        Settle(&transition);
}

void MachineHalt(Saga *saga, Decision *decision)
{
    Transition transition = {.saga = saga, .decision = decision};

    ClearDecision(decision);
    if (saga->halted || StatusIsFinished(saga->status))
        return;
    Record(&transition, "halted", NO_STEP, false);
    NoteCaseChange(&transition, (CaseChange){.step = NO_STEP, .kind = CASE_ERROR, .opens = true});
    saga->halted = true;
    saga->status = STATUS_NEEDS_REVIEW;
}
