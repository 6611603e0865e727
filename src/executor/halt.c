/* Takes a saga that the sweep cannot process out of its way, and shows it to a person. */
#include "postgres.h"

#include "miscadmin.h"

#include "executor/journal.h"
#include "executor/sweep.h"
#include "executor/wake.h"
#include "machine/pack.h"
#include "participant/events.h"
#include "pg/engine.h"
#include "pg/errors.h"
#include "pg/json.h"
#include "storage/outbox.h"

typedef struct RowWrite {
    const Sweep *sweep;
    SagaState saga;
} RowWrite;

static bool WriteBusinessRow(void *argument)
{
    const RowWrite *write = argument;
    bool isBusy = false;

    AttachLockRows(&write->saga, 1, &isBusy);
    if (!isBusy)
        SweepWriteStates((StateWrites){&write->saga, 1, write->sweep->endsTransaction}, false);
    SweepCheckDeferred(write->sweep);
    return true;
}

/* The business row may be the very thing that failed. It then catches up when the case is resolved. */
static void Announce(const Sweep *sweep, const SagaRow *row)
{
    DefinitionRow definition = FindDefinition(row->definitionId);

    if (definition.id == 0)
        return;

    RowWrite write = {sweep, {.sagaId = row->id, .definition = definition.name, .state = row->state}};
    const char *topic = JsonString(JsonField(JsonRoot(definition.json), "publish"));

    if (topic != NULL)
        EmitEvent(topic, row->id, StateEvent(row, definition.name), NULL);

    ErrorData *error = AttachExists(definition.name) ? TryEverything(WriteBusinessRow, &write) : NULL;

    if (error != NULL && IsCallersBusiness(error) && !IsLostRace(error))
        ReThrowError(error);
}

/* Its leases stay, since the machine may not have noted them yet. */
static void WithdrawOffers(SagaRow *saga)
{
    OutboxChanges changes = {0};

    ReadOutboxRows(&saga, 1);
    foreach_ptr (OutboxRow, row, saga->outbox) {
        if (row->claimedAt == 0)
            DeleteOutboxRow(&changes, row);
        else
            ChangeLease(&changes, row, row->dueAt, true);
    }
    WriteOutbox(&changes);
}

/* It uses no batch, because what failed may be unpacking the saga or decoding its definition. */
bool HaltQuietly(const Sweep *sweep, const char *id, const ErrorData *error)
{
    SagaRow row = {.id = id};
    PendingHistory history = {0};
    uint8 changes[STEP_CHANGES_SIZE];
    Decision decision;

    LockSagas(&(SagaRow *){&row}, 1, true);

    Saga saga = {.version = row.version, .status = (uint8)row.status, .halted = row.halted};

    MachineHalt(&saga, &decision);
    if (row.definitionId == 0 || decision.entry == NULL)
        return false;

    bool isNewState = row.status != saga.status;

    row.version = saga.version;
    row.status = saga.status;
    row.state = MachineState(NULL, &saga, NULL);
    row.halted = saga.halted;
    row.wakeAt = MachineWakeAt(NULL, &saga);
    row.updatedAt = EngineNow();
    UpdateSagas(&(SagaRow *){&row}, 1);
    AddHistory(&history, &row,
               &(HistoryEntry){.event = decision.entry,
                               .actor = GetUserNameFromId(GetUserId(), false),
                               .stepChanges = cstring_to_text_with_len(
                                   (char *)changes, (int)MachinePackChanges(&saga, 0, NULL, changes)),
                               .data = BodyOfError(error)});
    AddCaseChange(&history, &row, WHOLE_SAGA, CaseKindNames[decision.caseChanges[0].kind], NULL);
    WriteHistory(&history);
    WithdrawOffers(&row);
    WakeWatchersAtCommit(id);
    if (isNewState)
        Announce(sweep, &row);
    return true;
}

bool HaltSaga(const Sweep *sweep, const char *id, const ErrorData *error)
{
    if (!HaltQuietly(sweep, id, error))
        return false;
    ereport(WARNING, errcode(error->sqlerrcode),
            errmsg("the sweep could not process saga \"%s\", and opened a case", id),
            errhint("The view saga_data has the error. Mend its cause, then resolve command \"" WHOLE_SAGA
                    "\" with \"retry\"."));
    return true;
}
