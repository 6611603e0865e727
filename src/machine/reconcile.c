#include "reconcile.h"

#include "transition.h"

const char *const FindingNames[FINDINGS] = {
    [FINDING_AGREES] = "agrees", [FINDING_UNDECIDED] = "undecided",   [FINDING_UNRECORDED] = "unrecorded",
    [FINDING_TWICE] = "twice",   [FINDING_TAKEN_BACK] = "taken_back", [FINDING_NOT_UNDONE] = "not_undone",
    [FINDING_ORPHAN] = "orphan",
};

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

/* The later listing wins, then the page in hand. Within a page, an effect stands if any part of it does. */
int MachineCompareSightings(const void *left, const void *right)
{
    const Sighting *first = left;
    const Sighting *second = right;
    const int orders[] = {
        ORDER(first->reference, second->reference),
        ORDER(second->asOf, first->asOf),
        ORDER(first->element == FROM_EARLIER_PAGE, second->element == FROM_EARLIER_PAGE),
        ORDER(second->stands, first->stands),
        ORDER(second->key, first->key),
    };

    for (size_t i = 0; i < sizeof orders / sizeof *orders; i++) {
        if (orders[i] != 0)
            return orders[i];
    }
    return ORDER(first->element, second->element);
}

typedef struct Seen {
    const Sighting *sighting; /* NULL if nothing stands */
    int references;
    uint64_t sumOfReferences;
} Seen;

bool MachineBelieves(const Evidence *evidence, const Sighting *sighting)
{
    return sighting == evidence->sightings || sighting[-1].reference != sighting->reference;
}

static Seen FindStanding(const Evidence *evidence)
{
    Seen standing = {0};

    for (const Sighting *one = evidence->sightings; one < evidence->sightings + evidence->count; one++) {
        if (!one->stands || !MachineBelieves(evidence, one))
            continue;
        if (standing.sighting == NULL || standing.sighting->element == FROM_EARLIER_PAGE ||
            one->key > standing.sighting->key)
            standing.sighting = one;
        standing.references += one->reference != NO_REFERENCE;
        standing.sumOfReferences += (uint64_t)one->reference;
    }
    return standing;
}

static bool IsEarlierKey(const Command *command, int32_t key)
{
    return key > 0 && key <= command->keys.current;
}

/* A reversal can be of a part, so what stands after one is no news. */
static bool IsOnRecord(const Command *forward, int32_t key)
{
    if (key > forward->keys.current + 1) /* given out in a past that a restore has lost */
        return false;
    if (IsEarlierKey(forward, key))
        return key == forward->keys.stray || key == forward->keys.standing || key == forward->keys.reversed;
    return forward->hasSucceeded || forward->phase == PHASE_SUCCEEDED || KeyWasReversed(forward);
}

/* That a declined card does not stand says nothing of the card that paid. */
static bool MayHaveSucceeded(const Command *forward, int32_t key)
{
    if (IsEarlierKey(forward, key))
        return key == forward->keys.stray || key == forward->keys.standing;
    return key != forward->keys.current + 1 || forward->keys.standing == 0;
}

static const Sighting *FindFallenSuccess(const Command *forward, const Evidence *evidence)
{
    for (const Sighting *one = evidence->sightings; one < evidence->sightings + evidence->count; one++) {
        if (one->element != FROM_EARLIER_PAGE && !one->stands && MayHaveSucceeded(forward, one->key))
            return one;
    }
    return NULL;
}

static bool IsOpen(const Command *command)
{
    return command->phase == PHASE_OPEN || command->phase == PHASE_PREPARING;
}

static Event Report(int step, const Command *command, bool undo, Outcome outcome)
{
    return (Event){.kind = EVENT_REPORT,
                   .step = step,
                   .undo = undo,
                   .outcome = outcome,
                   .key = command->keys.current + 1};
}

static Verdict JudgeStanding(const Step *state, int step, Seen standing)
{
    Verdict verdict = {.sighting = standing.sighting};

    if (standing.references > 1) {
        verdict.finding = FINDING_TWICE;
        verdict.event = (Event){.kind = EVENT_SECOND_EFFECT, .step = step, .hasEventId = true};
        verdict.fingerprint = standing.sumOfReferences;
    } else if (!IsOnRecord(&state->forward, standing.sighting->key)) {
        verdict.finding = FINDING_UNRECORDED;
        verdict.event = Report(step, &state->forward, false, OUTCOME_SUCCEEDED);
        verdict.event.key = standing.sighting->key;
        verdict.event.hasEventId = true;
        /* Before the step is issued a success only gets a case, so it is news again afterwards. */
        verdict.fingerprint = (uint64_t)(uint32_t)verdict.event.key << 32 |
                              (state->forward.issuedVersion == 0 ? 0 : state->forward.keys.current + 1U);
    } else if (state->undo.phase == PHASE_SUCCEEDED || state->undo.phase == PHASE_ABSENT) {
        verdict.finding = FINDING_NOT_UNDONE;
        verdict.event = Report(step, &state->undo, true, OUTCOME_REVERSED);
    } else {
        return (Verdict){.finding = FINDING_AGREES};
    }
    return verdict;
}

Verdict MachineReconcile(const Saga *saga, int step, const Evidence *evidence)
{
    const Step *state = &saga->steps[step];

    if (saga->halted || evidence->stepChanged || IsOpen(&state->forward) || IsOpen(&state->undo))
        return (Verdict){.finding = FINDING_UNDECIDED};

    Seen standing = FindStanding(evidence);

    if (standing.sighting != NULL)
        return JudgeStanding(state, step, standing);

    const Sighting *fallen = FindFallenSuccess(&state->forward, evidence);

    if (fallen == NULL || state->forward.phase != PHASE_SUCCEEDED || state->undo.phase != PHASE_NONE)
        return (Verdict){.finding = FINDING_AGREES};

    Verdict verdict = {.finding = FINDING_TAKEN_BACK,
                       .sighting = fallen,
                       .event = Report(step, &state->forward, false, OUTCOME_REVERSED),
                       .fingerprint = (uint64_t)state->forward.keys.current};

    /* With an id it counts even if an operator has let an earlier, partial reversal pass. */
    verdict.event.hasEventId = true;
    return verdict;
}

Finding MachineReconcileUnknown(const Evidence *evidence, bool wasPurged)
{
    return wasPurged || FindStanding(evidence).sighting == NULL ? FINDING_AGREES : FINDING_ORPHAN;
}

Disposition HandleSecondEffect(Transition *transition)
{
    if (transition->event->seenBefore)
        return DISPOSITION_DUPLICATE;
    Record(transition, FindingNames[FINDING_TWICE], transition->event->step, false);
    OpenCase(transition, transition->event->step, false, CASE_CONFLICT);
    return DISPOSITION_CONFLICT;
}
