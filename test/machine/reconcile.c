/* Which finding a step's record and a provider's listing come to. */
#include "machine/reconcile.h"

#include <stdlib.h>

#include "plans.h"
#include "tap.h"

#define PAYMENT 1
#define MOST_SIGHTINGS 3

#define STANDS(object, keyNumber)                                                                            \
    {                                                                                                        \
        .reference = (object), .asOf = 20, .stands = true, .key = (keyNumber)                                \
    }
#define FALLEN(object, keyNumber)                                                                            \
    {                                                                                                        \
        .reference = (object), .asOf = 20, .key = (keyNumber)                                                \
    }
#define SEEN(object, time, stood)                                                                            \
    {                                                                                                        \
        .reference = (object), .asOf = (time), .stands = (stood), .element = FROM_EARLIER_PAGE               \
    }

#define IN(commandPhase) .phase = (commandPhase), .issuedVersion = 1
#define PAID IN(PHASE_SUCCEEDED), .hasSucceeded = true
#define SECOND_KEY .keys.current = 1

typedef struct Row {
    const char *name;
    Finding finding;
    Command forward;
    Command undo;
    Sighting sightings[MOST_SIGHTINGS];
} Row;

static const Row Rows[] = {
    {"paid", FINDING_AGREES, {PAID}, {0}, {STANDS(1, 1)}},
    {"declined", FINDING_AGREES, {IN(PHASE_REJECTED)}, {0}, {FALLEN(1, 1)}},
    {"never issued, and not there", FINDING_AGREES, {0}, {0}, {FALLEN(1, 0)}},
    {"refunded", FINDING_AGREES, {PAID}, {IN(PHASE_SUCCEEDED)}, {FALLEN(1, 0)}},
    {"vouched for by an operator", FINDING_AGREES, {IN(PHASE_SUCCEEDED)}, {0}, {STANDS(1, 0)}},
    {"a refund that is known to have failed", FINDING_AGREES, {PAID}, {IN(PHASE_REJECTED)}, {STANDS(1, 0)}},
    {"a refund that was written off", FINDING_AGREES, {PAID}, {IN(PHASE_ACCEPTED)}, {STANDS(1, 0)}},
    {"a known reversal", FINDING_AGREES, {IN(PHASE_REVERSED), .keys.reversed = 1}, {0}, {FALLEN(1, 0)}},
    {"a known reversal of a part",
     FINDING_AGREES,
     {IN(PHASE_REVERSED), .keys.reversed = 1},
     {0},
     {STANDS(1, 0)}},
    {"one of two parts stands", FINDING_AGREES, {PAID}, {0}, {FALLEN(1, 0), STANDS(1, 0)}},

    {"an open step", FINDING_UNDECIDED, {IN(PHASE_OPEN)}, {0}, {STANDS(1, 0), STANDS(2, 0)}},
    {"an open undo", FINDING_UNDECIDED, {PAID}, {IN(PHASE_OPEN)}, {FALLEN(1, 0)}},

    {"paid after a decline", FINDING_UNRECORDED, {IN(PHASE_REJECTED)}, {0}, {STANDS(1, 0)}},
    {"paid after the undo found nothing",
     FINDING_UNRECORDED,
     {IN(PHASE_GIVEN_UP)},
     {IN(PHASE_ABSENT)},
     {STANDS(1, 0)}},
    {"paid while it waits for another card",
     FINDING_UNRECORDED,
     {IN(PHASE_AWAITING_AMENDMENT)},
     {0},
     {STANDS(1, 1)}},
    {"paid, and never issued", FINDING_UNRECORDED, {0}, {0}, {STANDS(1, 0)}},
    {"paid under a key that a restore has lost", FINDING_UNRECORDED, {PAID}, {0}, {STANDS(1, 2)}},

    {"two references", FINDING_TWICE, {PAID}, {0}, {STANDS(1, 0), STANDS(2, 0)}},
    {"two references and no success", FINDING_TWICE, {IN(PHASE_REJECTED)}, {0}, {STANDS(1, 0), STANDS(2, 0)}},
    {"one from an earlier page", FINDING_TWICE, {PAID}, {0}, {STANDS(2, 0), SEEN(1, 10, true)}},
    {"the same from an earlier page", FINDING_AGREES, {PAID}, {0}, {STANDS(1, 0), SEEN(1, 10, true)}},
    {"a row without a reference is no second",
     FINDING_AGREES,
     {PAID},
     {0},
     {STANDS(1, 0), STANDS(NO_REFERENCE, 0)}},
    {"the second was refunded",
     FINDING_AGREES,
     {PAID},
     {0},
     {FALLEN(2, 0), SEEN(1, 10, true), SEEN(2, 10, true)}},

    {"refunded by someone else", FINDING_TAKEN_BACK, {PAID}, {0}, {FALLEN(1, 0), SEEN(1, 10, true)}},
    {"a corrected listing wins", FINDING_TAKEN_BACK, {PAID}, {0}, {FALLEN(1, 0), SEEN(1, 20, true)}},
    {"an outdated one does not", FINDING_AGREES, {PAID}, {0}, {FALLEN(1, 0), SEEN(1, 30, true)}},

    {"a refund that did not happen", FINDING_NOT_UNDONE, {PAID}, {IN(PHASE_SUCCEEDED)}, {STANDS(1, 0)}},
    {"an undo that found nothing", FINDING_NOT_UNDONE, {PAID}, {IN(PHASE_ABSENT)}, {STANDS(1, 0)}},

    {"the first card was declined", FINDING_AGREES, {PAID, SECOND_KEY}, {0}, {FALLEN(1, 1)}},
    {"and the second paid the same intent",
     FINDING_AGREES,
     {PAID, SECOND_KEY},
     {0},
     {FALLEN(1, 1), STANDS(1, 2)}},
    {"the second card was refunded",
     FINDING_TAKEN_BACK,
     {PAID, SECOND_KEY},
     {0},
     {FALLEN(1, 1), FALLEN(1, 2)}},
    {"the first card paid after all", FINDING_UNRECORDED, {PAID, SECOND_KEY}, {0}, {STANDS(1, 1)}},
    {"which is on record", FINDING_AGREES, {PAID, SECOND_KEY, .keys.stray = 1}, {0}, {STANDS(1, 1)}},
    {"so the second need not stand",
     FINDING_AGREES,
     {PAID, SECOND_KEY, .keys.standing = 1},
     {0},
     {FALLEN(1, 2)}},
    {"and was then refunded", FINDING_TAKEN_BACK, {PAID, SECOND_KEY, .keys.stray = 1}, {0}, {FALLEN(1, 1)}},
};

/* The event must leave a trace that a person or an undo will follow up. */
static bool LeadsSomewhere(Saga *saga, const Verdict *verdict)
{
    Event event = verdict->event;
    Decision decision;

    event.now = HOUR;
    MachineDecide(FindPlan("tour"), saga, &event, &decision);
    return CommandOf(saga, PAYMENT, event.undo)->cases != 0;
}

static bool Holds(const Row *row)
{
    Step steps[MAX_STEPS] = {{.forward = {PAID}}, {.forward = row->forward, .undo = row->undo}};
    Saga saga = {.steps = steps, .deadline = DAY, .turnedBack = true, .backCause = CAUSE_CANCELLED};
    Sighting sightings[MOST_SIGHTINGS];
    Evidence evidence = {.sightings = sightings};

    for (; evidence.count < MOST_SIGHTINGS && row->sightings[evidence.count].asOf != 0; evidence.count++)
        sightings[evidence.count] = row->sightings[evidence.count];
    qsort(sightings, evidence.count, sizeof(Sighting), MachineCompareSightings);

    Verdict verdict = MachineReconcile(&saga, PAYMENT, &evidence);
    bool isDifference = row->finding != FINDING_AGREES && row->finding != FINDING_UNDECIDED;

    if (verdict.finding != row->finding) {
        printf("# got: %s\n", FindingNames[verdict.finding]);
        return false;
    }
    evidence.stepChanged = true;
    return MachineReconcile(&saga, PAYMENT, &evidence).finding == FINDING_UNDECIDED &&
           (verdict.sighting != NULL) == isDifference && (!isDifference || LeadsSomewhere(&saga, &verdict));
}

int main(void)
{
    const Evidence standing = {.sightings = &(Sighting)STANDS(1, 0), .count = 1};
    const Evidence fallen = {.sightings = &(Sighting)FALLEN(1, 0), .count = 1};

    for (const Row *row = Rows; row < Rows + sizeof Rows / sizeof *Rows; row++)
        Tap(Holds(row), "%s: %s", row->name, FindingNames[row->finding]);
    Tap(MachineReconcileUnknown(&standing, false) == FINDING_ORPHAN, "what stands with no saga is an orphan");
    Tap(MachineReconcileUnknown(&standing, true) == FINDING_AGREES, "unless that was purged");
    Tap(MachineReconcileUnknown(&fallen, false) == FINDING_AGREES, "what does not stand is none");
    return TapDone();
}
