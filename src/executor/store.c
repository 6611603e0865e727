/* Writes a batch, and passes each change of state on to the attached business row. */
#include "postgres.h"

#include "attach/attach.h"
#include "executor/batch.h"
#include "executor/journal.h"
#include "executor/offers.h"
#include "machine/pack.h"
#include "pg/errors.h"

/* Only the sweep moves wake_at later. An early wake is harmless, and an unchanged index keeps the update
 * heap-only. */
static SagaRow *FinishRow(const Batch *batch, LockedSaga *locked)
{
    const SagaPlan *plan = &locked->definition->plan;
    SagaRow *row = &locked->row;
    uint8 *scratch = palloc(MachinePackedSizeLimit(plan->stepCount));
    TimestampTz wakeAt = MachineWakeAt(plan, &locked->saga);

    row->steps =
        cstring_to_text_with_len((char *)scratch, (int)MachinePack(&locked->saga, plan->stepCount, scratch));
    pfree(scratch);
    if (StatusIsFinished(locked->saga.status))
        row->wakeAt = 0;
    else if (batch->sweep != NULL || row->wakeAt == 0 || wakeAt < row->wakeAt)
        row->wakeAt = wakeAt;
    return row;
}

void InsertBatch(Batch *batch)
{
    SagaRow **rows = palloc(sizeof(SagaRow *) * batch->count);
    int kept = 0;

    for (int i = 0; i < batch->count; i++)
        rows[i] = FinishRow(batch, &batch->sagas[i]);
    InsertSagas(rows, batch->count);
    for (int i = 0; i < batch->count; i++) {
        if (ItemPointerIsValid(&rows[i]->tid))
            batch->sagas[kept++] = batch->sagas[i];
    }
    batch->count = kept;
}

static void UpdateChangedSagas(const Batch *batch)
{
    SagaRow **rows = palloc(sizeof(SagaRow *) * batch->count);
    int count = 0;

    for (int i = 0; i < batch->count; i++) {
        if (batch->sagas[i].needsWrite || batch->sweep != NULL)
            rows[count++] = FinishRow(batch, &batch->sagas[i]);
    }
    UpdateSagas(rows, count);
}

typedef struct StateWrites {
    const SagaState *sagas;
    int count;
} StateWrites;

static bool WriteStates(void *argument)
{
    const StateWrites *writes = argument;

    AttachWriteStates(writes->sagas, writes->count);
    return true;
}

static List *FindRefusals(const SagaState *sagas, int count)
{
    const ErrorData *error = TryInSubtransaction(WriteStates, &(StateWrites){sagas, count});

    if (error == NULL)
        return NIL;
    if (count > 1) {
        List *first = FindRefusals(sagas, count / 2);

        return list_concat(first, FindRefusals(sagas + count / 2, count - count / 2));
    }

    Refusal *refusal = palloc(sizeof(Refusal));

    *refusal = (Refusal){.sagaId = sagas->sagaId,
                         .problem = MakeProblem(error->sqlerrcode, NULL, NULL,
                                                "the business row of saga \"%s\" refused state %s: %s",
                                                sagas->sagaId, sagas->state, Excerpt(error->message))};
    return list_make1(refusal);
}

static void WriteBusinessRows(const Batch *batch)
{
    if (!AttachExists(NULL))
        return;

    SagaState *changed = palloc(sizeof(SagaState) * batch->count);
    int count = 0;

    for (int i = 0; i < batch->count; i++) {
        const LockedSaga *locked = &batch->sagas[i];
        bool isChanged = locked->shownState == NULL || strcmp(locked->shownState, locked->row.state) != 0;

        if (isChanged && !locked->saga.halted && AttachExists(locked->definition->row.name))
            changed[count++] = (SagaState){.sagaId = locked->row.id,
                                           .definition = locked->definition->row.name,
                                           .state = locked->row.state};
    }
    if (count > 0 && batch->options.refusals != NULL)
        *batch->options.refusals = FindRefusals(changed, count);
    else if (count > 0)
        AttachWriteStates(changed, count);
}

void StoreBatch(Batch *batch)
{
    StockWrite(&batch->stock);
    UpdateChangedSagas(batch);
    StoreOffers(batch);
    JournalWrite(batch);
    /* Last, as it can run a user's triggers. */
    WriteBusinessRows(batch);
}
