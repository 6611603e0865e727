/* Gives the sagas and holds of an inactive database the lost time back, and lets it act again. */
#include "executor/activate.h"

#include "executor/command.h"
#include "executor/journal.h"
#include "executor/restarts.h"
#include "executor/sweep.h"
#include "pg/engine.h"
#include "pg/errors.h"
#include "storage/activation.h"
#include "storage/orphans.h"

#define PAGE 200

typedef struct SagaPage {
    const char *note;
    bool endsTransaction;
    TimestampTz lostSince;
    const List *ids;
    int first;
    int count;
} SagaPage;

static void MoveHold(const LockedSaga *locked, int step)
{
    Hold *hold = palloc0(sizeof(Hold));

    hold->id = EffectId(locked->row.id, locked->row.token, step, locked->definition->plan.steps[step].name);
    LockHolds(&hold, 1);
    hold->expiresAt = locked->saga.steps[step].holdExpiresAt;
    if (hold->isStored && hold->status == HOLD_HELD)
        UpdateHolds(&hold, 1);
}

/* A report can arrive before a restore has brought the attachment's triggers. */
static void CatchUpBusinessRows(const Batch *batch)
{
    List *ids = NIL;
    StateWrites writes = {.checksDeferred = batch->options.endsTransaction};

    for (int i = 0; i < batch->count; i++) {
        if (AttachExists(batch->sagas[i].definition->row.name))
            ids = lappend(ids, unconstify(char *, batch->sagas[i].row.id));
    }
    if (ids == NIL)
        return;
    writes.sagas = StatesOfSagas(ids, &writes.count);

    ErrorData **errors = AttachTryStates(writes);

    for (int i = 0; i < writes.count; i++) {
        if (errors[i] != NULL)
            ereport(WARNING, errcode(errors[i]->sqlerrcode),
                    errmsg("the row of saga \"%s\" refused its state, and is left as it is: %s",
                           writes.sagas[i].sagaId, errors[i]->message));
    }
}

static bool ActivatePage(void *argument)
{
    const SagaPage *page = argument;
    /* Entered anew, so that each page gives its memory back. */
    Engine engine = EngineEnter();
    Batch batch;

    BatchBegin(&batch, page->count, (CallOptions){.endsTransaction = page->endsTransaction});
    for (int i = 0; i < page->count; i++)
        batch.sagas[batch.count++] = (LockedSaga){.row.id = list_nth(page->ids, page->first + i)};
    LoadSagas(&batch);
    batch.now = EngineNow();
    for (LockedSaga *locked = batch.sagas; locked < batch.sagas + batch.count; locked++) {
        /* Its ordinal is its start, which may have come since. */
        Event event = {.kind = EVENT_ACTIVATE, .lostSince = Max(page->lostSince, locked->row.ordinal)};
        Decision decision;

        if (StatusIsFinished(locked->saga.status))
            continue;
        Decide(&batch, locked, event, &(Request){.event = event, .note = page->note}, NULL, &decision);
        for (int step = 0; step < locked->definition->plan.stepCount; step++) {
            if (locked->saga.steps[step].holdExpiresAt != 0)
                MoveHold(locked, step);
        }
    }
    RunBatch(&batch);
    StoreBatch(&batch);
    CatchUpBusinessRows(&batch);
    EngineLeave(&engine);
    return true;
}

/* One saga that cannot be processed must not keep the whole database inactive. */
static void SetAside(const SagaPage *page, ErrorData *error)
{
    Sweep sweep = {.context = CurrentMemoryContext, .endsTransaction = page->endsTransaction};
    const char *id = list_nth(page->ids, page->first);

    HaltSaga(&sweep, id, error);
    ereport(WARNING, errcode(error->sqlerrcode), errmsg("saga \"%s\" could not be activated", id),
            errhint("It may have gone on in the lost time. Compare it with the providers before you settle "
                    "its case."));
}

static void ActivateInHalves(SagaPage page)
{
    ErrorData *error = TryInSubtransaction(ActivatePage, &page);
    int count = page.count;

    if (error == NULL)
        return;
    if (IsPassingError(error))
        ReThrowError(error);
    if (count == 1) {
        SetAside(&page, error);
        return;
    }
    page.count = count / 2;
    ActivateInHalves(page);
    page.first += page.count;
    page.count = count - page.count;
    ActivateInHalves(page);
}

/* The database stays inactive until the end, so that no hold expires before it has its time back. */
void Activate(const char *note, bool endsTransaction)
{
    SagaPage page = {.note = note, .endsTransaction = endsTransaction, .lostSince = FindLostSince()};

    MoveSequencesForward();
    page.ids = FindSagasLiveSince(page.lostSince);
    for (; page.first < list_length(page.ids); page.first += PAGE) {
        page.count = Min(PAGE, list_length(page.ids) - page.first);
        ActivateInHalves(page);
    }
    ExtendHoldsWithoutSaga(page.lostSince);
    /* A start may have passed the page that listed its orphan. */
    HaltRestarts(FindSagasWithOrphans(), endsTransaction);
    EndInactivity(note, page.lostSince);
}
