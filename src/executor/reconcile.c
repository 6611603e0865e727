/* Nearly all effects agree, so a page is judged without locks. Only a saga that gets a report is locked. */
#include "executor/reconcile.h"

#include "miscadmin.h"

#include "executor/batch.h"
#include "executor/command.h"
#include "executor/restarts.h"
#include "pg/digest.h"
#include "pg/engine.h"
#include "storage/orphans.h"
#include "storage/reconciliation.h"

/* The elements of a page that have one effect id. */
typedef struct Effect {
    PageElement **elements;
    int count;
    bool hasToken;
    int step;
    const SagaRow *saga; /* NULL unless a saga here has the effect */
    const char *sagaId;  /* that saga's, or that of one which has yet to claim it */
    Finding finding;
    Request report; /* its sagaId is NULL if nothing follows */
} Effect;

typedef struct PendingFindings {
    Rows sightings;
    PendingOrphans orphans;
    TimestampTz lostSince; /* 0 until it is needed */
} PendingFindings;

static int CompareElements(const void *left, const void *right)
{
    return strcmp((*(PageElement *const *)left)->effectId, (*(PageElement *const *)right)->effectId);
}

static Effect *GroupByEffect(const ListingPage *page, int *count)
{
    PageElement **sorted = palloc(sizeof(PageElement *) * page->count);
    Effect *effects = palloc0(sizeof(Effect) * page->count);

    for (int i = 0; i < page->count; i++)
        sorted[i] = &page->elements[i];
    qsort(sorted, page->count, sizeof(PageElement *), CompareElements);
    *count = 0;
    for (int i = 0; i < page->count; i++) {
        if (i == 0 || CompareElements(&sorted[i - 1], &sorted[i]) != 0)
            effects[(*count)++].elements = &sorted[i];
        effects[*count - 1].count++;
    }
    return effects;
}

static bool HasEffect(const SagaRow *saga, int step, const char *effectId)
{
    const SagaPlan *plan = &DefinitionById(saga->definitionId)->plan;

    return step < plan->stepCount && plan->steps[step].kind == STEP_QUEUE &&
           strcmp(effectId, EffectId(saga->id, saga->token, step, plan->steps[step].name)) == 0;
}

/* The saga is NULL for an effect that none has. */
static Evidence GatherEvidence(const ListingPage *page, const Effect *effect, const LockedSaga *saga,
                               const List *earlier)
{
    Sighting *sightings = palloc(sizeof(Sighting) * (effect->count + list_length(earlier)));
    int count = 0;

    for (int i = 0; i < effect->count; i++) {
        const PageElement *element = effect->elements[i];

        sightings[count++] =
            (Sighting){.reference = element->reference == NULL ? NO_REFERENCE
                                                               : DigestAsNumber(Sha256(element->reference)),
                       .asOf = page->asOf,
                       .stands = element->stands,
                       .key = saga == NULL ? KEY_UNNAMED
                                           : KeyNamedBy(saga, effect->step, false, element->idempotencyKey),
                       .element = i};
    }
    foreach_ptr (Sighting, sighting, earlier)
        sightings[count++] = *sighting;
    qsort(sightings, count, sizeof(Sighting), MachineCompareSightings);
    return (Evidence){.sightings = sightings, .count = count};
}

/* A page that names no reference speaks of the whole effect. */
static bool NamesReference(const Effect *effect)
{
    for (int i = 0; i < effect->count; i++) {
        if (effect->elements[i]->reference != NULL)
            return true;
    }
    return false;
}

static bool IsElsewhere(const Effect *effect)
{
    for (int i = 0; i < effect->count; i++) {
        if (effect->elements[i]->isElsewhere)
            return true;
    }
    return false;
}

static Request ReportOf(const Effect *effect, const SagaStep *step, const Verdict *verdict)
{
    const Event *event = &verdict->event;
    const char *finding = FindingNames[verdict->finding];
    Request report = {.event = *event,
                      .sagaId = step->saga->id,
                      .command = event->undo ? step->undoName : step->name,
                      .note = psprintf("Reconciliation: %s.", finding)};

    if (verdict->sighting->element != FROM_EARLIER_PAGE) {
        const PageElement *element = effect->elements[verdict->sighting->element];

        report.data = element->result;
        if (element->reference != NULL)
            report.note = psprintf("Reconciliation: %s, reference %s.", finding, element->reference);
        if (event->key == KEY_FOREIGN)
            report.idempotencyKey = element->idempotencyKey;
        if (verdict->finding == FINDING_TAKEN_BACK)
            report.eventId = element->eventId;
    }
    if (event->key > 0)
        report.idempotencyKey = IdempotencyKey(effect->elements[0]->effectId, event->undo, event->key - 1);
    if (event->hasEventId && report.eventId == NULL)
        report.eventId =
            psprintf("reconciliation-%s-%llx", finding, (unsigned long long)verdict->fingerprint);
    return report;
}

static void JudgeKnown(const ListingPage *page, Effect *effect, PendingFindings *pending)
{
    LockedSaga read = {.row = *effect->saga, .definition = DefinitionById(effect->saga->definitionId)};
    SagaStep step = {effect->saga, effect->step, CommandSpecOf(read.definition, effect->step, false)->name,
                     CommandSpecOf(read.definition, effect->step, true)->name};
    Evidence evidence =
        GatherEvidence(page, effect, &read, NamesReference(effect) ? ReadSightings(&step) : NIL);

    for (const Sighting *one = evidence.sightings; one < evidence.sightings + evidence.count; one++) {
        if (one->element != FROM_EARLIER_PAGE && one->reference != NO_REFERENCE &&
            MachineBelieves(&evidence, one))
            AddSighting(&pending->sightings, &step, one);
    }
    evidence.stepChanged = StepChangedAfter(&step, page->asOf);

    /* One saga that cannot be read must not fail every page that names it. */
    if (!UnpackSaga(&read)) {
        ereport(WARNING, errcode(ERRCODE_DATA_CORRUPTED),
                errmsg("the stored state of saga \"%s\" is unreadable", read.row.id));
        effect->finding = FINDING_UNDECIDED;
        return;
    }

    Verdict verdict = MachineReconcile(&read.saga, effect->step, &evidence);

    effect->finding = verdict.finding;
    if (verdict.sighting != NULL)
        effect->report = ReportOf(effect, &step, &verdict);
    pfree(read.saga.steps);
}

static void NoteOrphans(const ListingPage *page, const Effect *effect, const Evidence *evidence,
                        PendingOrphans *pending)
{
    bool isListed = !IsElsewhere(effect);

    if (!isListed)
        AddNotOrphan(pending, effect->elements[0]->effectId, false);
    for (const Sighting *one = evidence->sightings; one < evidence->sightings + evidence->count; one++) {
        const PageElement *element = effect->elements[one->element];

        if (MachineBelieves(evidence, one) && (isListed || element->isOrphanElsewhere || !one->stands))
            AddOrphan(pending, &(Orphan){.effectId = element->effectId,
                                         .reference = element->reference,
                                         .queue = page->queue,
                                         .sagaId = element->madeBy != NULL ? element->madeBy
                                                                           : SagaIdIn(element->effectId),
                                         .asOf = page->asOf,
                                         .stands = one->stands,
                                         .isListed = isListed});
    }
}

static void JudgeUnknown(const ListingPage *page, Effect *effect, bool wasPurged, PendingFindings *pending)
{
    const PageElement *first = effect->elements[0];
    Evidence evidence = GatherEvidence(page, effect, NULL, NIL);
    bool isUnmarked = first->stands && first->madeBy != NULL && strcmp(first->madeBy, first->effectId) == 0;
    bool isKnown = wasPurged || (isUnmarked && first->reference != NULL && PaymentHasOwner(first->reference));

    if (isUnmarked && pending->lostSince == 0)
        pending->lostSince = LatestLostSince();
    effect->finding = MachineReconcileUnknown(&evidence, isKnown);
    if (isKnown) {
        AddNotOrphan(&pending->orphans, first->effectId, true);
    } else if (isUnmarked && MayYetClaim(first->madeBy, pending->lostSince)) {
        effect->finding = FINDING_UNDECIDED;
        effect->sagaId = first->madeBy;
    } else {
        NoteOrphans(page, effect, &evidence, &pending->orphans);
    }
}

static void JudgeEffects(const ListingPage *page, Effect *effects, int count, PendingFindings *pending)
{
    int64 *tokens = palloc0(sizeof(int64) * count);

    for (int i = 0; i < count; i++)
        effects[i].hasToken = ReadEffectId(effects[i].elements[0]->effectId, &tokens[i], &effects[i].step);

    const SagaRow *sagas = FindSagasByToken(tokens, count);

    for (int i = 0; i < count; i++) {
        Effect *effect = &effects[i];
        const char *effectId = effect->elements[0]->effectId;

        CHECK_FOR_INTERRUPTS();
        if (effect->hasToken && sagas[i].id != NULL && HasEffect(&sagas[i], effect->step, effectId)) {
            effect->saga = &sagas[i];
            effect->sagaId = sagas[i].id;
            JudgeKnown(page, effect, pending);
            AddNotOrphan(&pending->orphans, effectId, true);
        } else {
            JudgeUnknown(page, effect, effect->hasToken && TokenWasPurged(tokens[i]), pending);
        }
    }
}

static int CompareBySaga(const ListCell *left, const ListCell *right)
{
    const Effect *first = lfirst(left);
    const Effect *second = lfirst(right);
    int order = strcmp(first->saga->id, second->saga->id);

    return order != 0 ? order : first->step - second->step;
}

/* Locks their sagas, and leaves out the effects of any that has moved since it was judged. */
static List *KeepUnchanged(List *differing, CallOptions options)
{
    List *kept = NIL;
    ListCell *cell;
    Batch batch;
    int next = 0;

    list_sort(differing, CompareBySaga);
    BatchBegin(&batch, list_length(differing), options);
    foreach (cell, differing) {
        const char *id = ((Effect *)lfirst(cell))->saga->id;

        if (batch.count == 0 || strcmp(batch.sagas[batch.count - 1].row.id, id) != 0)
            batch.sagas[batch.count++].row.id = id;
    }
    LoadSagas(&batch);
    foreach (cell, differing) {
        Effect *effect = lfirst(cell);

        while (next < batch.count && strcmp(batch.sagas[next].row.id, effect->saga->id) < 0)
            next++;
        if (next < batch.count && strcmp(batch.sagas[next].row.id, effect->saga->id) == 0 &&
            batch.sagas[next].row.version == effect->saga->version)
            kept = lappend(kept, effect);
        else
            effect->finding = FINDING_UNDECIDED;
    }
    return kept;
}

static void SendReports(const List *effects, CallOptions options)
{
    Request *reports = palloc(sizeof(Request) * list_length(effects));
    ListCell *cell;

    foreach (cell, effects)
        reports[foreach_current_index(cell)] = ((Effect *)lfirst(cell))->report;
    ExecuteDespiteRefusals(MoveSagas, reports, list_length(effects), options);
    foreach (cell, effects) {
        const Problem *problem = reports[foreach_current_index(cell)].problem;
        Effect *effect = lfirst(cell);

        if (problem == NULL)
            continue;
        ereport(WARNING, errcode(problem->code),
                errmsg("could not record the finding \"%s\": %s", FindingNames[effect->finding],
                       problem->message));
        effect->finding = FINDING_UNDECIDED;
    }
}

/* An empty page is a listing too. One that is all another database's says nothing of this one's queue. */
static bool CountsHere(const ListingPage *page)
{
    for (int i = 0; i < page->count; i++) {
        if (!page->elements[i].isElsewhere)
            return true;
    }
    return page->count == 0;
}

void Reconcile(const ListingPage *page, CallOptions options)
{
    PendingFindings pending = {0};
    List *differing = NIL;
    int count;
    Effect *effects = GroupByEffect(page, &count);

    BeginPage(page->queue, page->asOf, CountsHere(page), EngineNow());
    JudgeEffects(page, effects, count, &pending);
    for (int i = 0; i < count; i++) {
        if (effects[i].report.sagaId != NULL)
            differing = lappend(differing, &effects[i]);
    }
    if (differing != NIL)
        SendReports(KeepUnchanged(differing, options), options);
    /* After the sagas' locks, which is the order in which a purge takes them. */
    WriteSightings(&pending.sightings);
    HaltRestarts(WriteOrphans(&pending.orphans), options.endsTransaction);

    for (const Effect *effect = effects; effect < effects + count; effect++) {
        for (int i = 0; i < effect->count; i++) {
            effect->elements[i]->sagaId = effect->sagaId;
            effect->elements[i]->finding = effect->finding;
        }
    }
}
