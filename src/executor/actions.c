#include "executor/batch.h"

#include "executor/command.h"
#include "executor/journal.h"
#include "pg/engine.h"
#include "pg/json.h"

static void Tell(Batch *batch, LockedSaga *locked, Action action, Answer answer, Jsonb *data)
{
    Event event = {.kind = EVENT_ANSWER,
                   .step = action.step,
                   .undo = action.undo,
                   .action = action.kind,
                   .answer = answer};
    Decision decision;

    Decide(batch, locked, event, NULL, data, &decision);
}

static Jsonb *DocumentFor(LockedSaga *locked, int step)
{
    Jsonb *results = SagaResults(locked, locked->definition->specs[step].resultsRead);
    Jsonb *document = PathDocument(locked->row.id, SagaInput(locked), results);

    pfree(results);
    return document;
}

/* Returns a complaint, or NULL. A step without a condition is wanted. */
static const char *EvaluateWhen(LockedSaga *locked, int step, bool *isWanted)
{
    const SagaPath *condition = locked->definition->specs[step].condition;

    *isWanted = true;
    if (condition == NULL)
        return NULL;

    Jsonb *document = DocumentFor(locked, step);
    const char *complaint = EvaluateCondition(condition, document, isWanted);

    pfree(document);
    return complaint;
}

/* For a step that the saga has not reached, so that its parallel step's condition counts too. */
static const char *EvaluateWhenAhead(LockedSaga *locked, int step, bool *isWanted)
{
    int stage = locked->definition->plan.steps[step].stage;
    const char *complaint = EvaluateWhen(locked, stage, isWanted);

    return complaint == NULL && *isWanted && stage != step ? EvaluateWhen(locked, step, isWanted) : complaint;
}

/* Returns a complaint, or NULL. */
static const char *FixPayload(Batch *batch, LockedSaga *locked, int step)
{
    const Template *args = locked->definition->specs[step].args;
    Jsonb *payload = NULL;

    if (args == NULL)
        return NULL;

    Jsonb *document = DocumentFor(locked, step);
    const char *complaint = RenderTemplate(args, document, &payload);

    pfree(document);
    if (complaint != NULL)
        return complaint;
    locked->values.payloads = RememberValue(locked->values.payloads, step, payload);
    AddPayload(&batch->history, &locked->row, step, payload);
    return NULL;
}

static void Prepare(Batch *batch, LockedSaga *locked, Action action)
{
    bool isWanted = true;
    const char *complaint =
        action.kind == ACTION_PREPARE ? EvaluateWhen(locked, action.step, &isWanted) : NULL;

    if (complaint == NULL && isWanted)
        complaint = FixPayload(batch, locked, action.step);
    if (complaint != NULL)
        Tell(batch, locked, action, ANSWER_BROKEN, ErrorBody(complaint));
    else
        Tell(batch, locked, action, isWanted ? ANSWER_DONE : ANSWER_REFUSED, NULL);
}

static void CheckAhead(Batch *batch, LockedSaga *locked, Action action)
{
    bool isWanted;

    if (EvaluateWhenAhead(locked, action.step, &isWanted) != NULL)
        Tell(batch, locked, action, ANSWER_BROKEN, NULL);
    else
        Tell(batch, locked, action, isWanted ? ANSWER_DONE : ANSWER_REFUSED, NULL);
}

static const char *HoldIdOf(const LockedSaga *locked, int step)
{
    return EffectId(locked->row.id, locked->row.token, step, locked->definition->plan.steps[step].name);
}

static void LockHold(Batch *batch, const LockedSaga *locked, int step, Hold *hold)
{
    if (!HoldLock(&batch->stock, HoldIdOf(locked, step), hold))
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
                errmsg("the hold of saga \"%s\" is missing", locked->row.id));
}

/* Returns false if the items are bad, which the machine has then been told. */
static bool AskForHold(Batch *batch, LockedSaga *locked, Action action)
{
    JsonbValue *lines = NULL;
    const char *complaint =
        EvaluatePath(locked->definition->specs[action.step].items, DocumentFor(locked, action.step), &lines);

    locked->stock.hold =
        (Hold){.id = HoldIdOf(locked, action.step), .sagaId = locked->row.id, .status = HOLD_HELD};
    if (complaint == NULL) {
        const Problem *problem = ReadItems(lines, &locked->stock.hold.items);

        if (problem == NULL)
            return true;
        complaint = problem->message;
    }
    Tell(batch, locked, action, ANSWER_BROKEN, ErrorBody(complaint));
    return false;
}

/* Only its saga can renew a saga's hold, so a hold that is still held is still that saga's. */
static void Confirm(Batch *batch, LockedSaga *locked, Action action)
{
    Hold hold;

    LockHold(batch, locked, locked->definition->plan.steps[action.step].partner, &hold);
    if (hold.status == HOLD_HELD)
        HoldSettle(&batch->stock, &hold, HOLD_CONFIRMED);
    Tell(batch, locked, action, hold.status == HOLD_CONFIRMED ? ANSWER_DONE : ANSWER_REFUSED, NULL);
}

static void Release(Batch *batch, LockedSaga *locked, Action action)
{
    Hold hold;

    LockHold(batch, locked, action.step, &hold);
    if (hold.status != HOLD_EXPIRED)
        HoldSettle(&batch->stock, &hold, HOLD_RELEASED);
    Tell(batch, locked, action, ANSWER_DONE, NULL);
}

bool Perform(Batch *batch, LockedSaga *locked, Action action)
{
    Jsonb *data = NULL;

    locked->stock.action = action;
    switch (action.kind) {
    case ACTION_PREPARE:
    case ACTION_PREPARE_AHEAD:
        Prepare(batch, locked, action);
        break;
    case ACTION_CHECK_AHEAD:
        CheckAhead(batch, locked, action);
        break;
    case ACTION_CALL: {
        Answer answer = CallStepFunction(batch, locked, action, &data);

        Tell(batch, locked, action, answer, data);
        break;
    }
    case ACTION_HOLD:
        return !AskForHold(batch, locked, action);
    case ACTION_REHOLD:
        LockHold(batch, locked, action.step, &locked->stock.hold);
        HoldSettle(&batch->stock, &locked->stock.hold, HOLD_EXPIRED);
        return false;
    case ACTION_CONFIRM:
        Confirm(batch, locked, action);
        break;
    case ACTION_RELEASE:
        Release(batch, locked, action);
        break;
    }
    return true;
}

/* Returns whether that made a new hold, which is yet to be inserted. */
static bool Grant(Batch *batch, LockedSaga *locked)
{
    Action action = locked->stock.action;
    Hold *hold = &locked->stock.hold;
    const char *shortSku = StockReserve(&batch->stock, hold->items);

    if (shortSku != NULL) {
        JsonObject body = {0};

        JsonPutText(&body, "message", "insufficient stock");
        JsonPutText(&body, "sku", shortSku);
        Tell(batch, locked, action, ANSWER_REFUSED, JsonFinish(&body));
        return false;
    }

    hold->expiresAt = batch->now + locked->definition->plan.steps[action.step].duration;
    if (action.kind == ACTION_REHOLD)
        HoldGrantAnew(hold, hold->expiresAt);
    Tell(batch, locked, action, ANSWER_DONE, NULL);
    return action.kind == ACTION_HOLD;
}

void ServeStock(Batch *batch, List *sagas)
{
    Hold **holds = palloc(sizeof(Hold *) * list_length(sagas));
    int count = 0;

    foreach_ptr (LockedSaga, locked, sagas)
        StockWant(&batch->stock, locked->stock.hold.items);
    StockFetch(&batch->stock);
    /* That may have waited, and a hold's time starts now. */
    batch->now = EngineNow();
    foreach_ptr (LockedSaga, locked, sagas) {
        if (Grant(batch, locked))
            holds[count++] = &locked->stock.hold;
    }
    InsertHolds(holds, count);
    for (int i = 0; i < count; i++) {
        if (!holds[i]->isStored)
            ereport(ERROR, errcode(ERRCODE_SAGA_STOCK),
                    errmsg("hold id \"%s\" of saga \"%s\" is taken", holds[i]->id, holds[i]->sagaId));
    }
}
