/* Does what the machine asks for inside the transaction, and hands it the answer. */
#include "driver/road.h"

#include "driver/command.h"
#include "engine/engine.h"
#include "engine/json.h"

Jsonb *ErrorBody(const char *message)
{
    JsonObject body = {0};

    JsonPutText(&body, "message", message);
    return JsonFinish(&body);
}

static void Tell(Road *road, Run *run, Action action, Answer answer, Jsonb *data)
{
    Event event = {.kind = EVENT_ANSWER,
                   .step = action.step,
                   .undo = action.undo,
                   .action = action.kind,
                   .answer = answer};
    Decision decision;

    Decide(road, run, event, NULL, data, &decision);
}

static Jsonb *DocumentFor(Run *run, int step)
{
    Jsonb *results = RunResults(run, run->definition->specs[step].resultsRead);
    Jsonb *document = PathDocument(run->id, RunInput(run), results);

    pfree(results);
    return document;
}

/* Returns a complaint, or NULL. A step without a condition is wanted. */
static const char *EvaluateWhen(Run *run, int step, bool *isWanted)
{
    const SagaPath *condition = run->definition->specs[step].condition;

    *isWanted = true;
    if (condition == NULL)
        return NULL;

    Jsonb *document = DocumentFor(run, step);
    const char *complaint = EvaluateCondition(condition, document, isWanted);

    pfree(document);
    return complaint;
}

/* For a step that the saga has not reached, so that its parallel step's condition counts too. */
static const char *EvaluateWhenAhead(Run *run, int step, bool *isWanted)
{
    int stage = run->definition->plan.steps[step].stage;
    const char *complaint = EvaluateWhen(run, stage, isWanted);

    return complaint == NULL && *isWanted && stage != step ? EvaluateWhen(run, step, isWanted) : complaint;
}

/* Returns a complaint, or NULL. */
static const char *FixPayload(Road *road, Run *run, int step)
{
    const Template *args = run->definition->specs[step].args;
    Jsonb *payload = NULL;

    if (args == NULL)
        return NULL;

    Jsonb *document = DocumentFor(run, step);
    const char *complaint = RenderTemplate(args, document, &payload);

    pfree(document);
    if (complaint != NULL)
        return complaint;
    run->unwrittenPayloads = RememberValue(run->unwrittenPayloads, step + 1, payload);
    ADD_ROW(&road->payloads, TextValue(run->id), IntValue(step + 1), BigintValue(run->saga.version),
            JsonbDatumValue(payload));
    return NULL;
}

static void Prepare(Road *road, Run *run, Action action)
{
    bool isWanted;
    const char *complaint = NULL;

    /* An undo that finds nothing does no harm, so only a condition that is known to be false stops it. */
    if (!run->saga.turnedBack)
        complaint = EvaluateWhen(run, action.step, &isWanted);
    else if (EvaluateWhenAhead(run, action.step, &isWanted) != NULL)
        isWanted = true;
    if (complaint == NULL && isWanted)
        complaint = FixPayload(road, run, action.step);
    if (complaint != NULL)
        Tell(road, run, action, ANSWER_BROKEN, ErrorBody(complaint));
    else
        Tell(road, run, action, isWanted ? ANSWER_DONE : ANSWER_REFUSED, NULL);
}

static void CheckAhead(Road *road, Run *run, Action action)
{
    bool isWanted;
    bool isCertain = EvaluateWhenAhead(run, action.step, &isWanted) == NULL && isWanted;

    Tell(road, run, action, isCertain ? ANSWER_DONE : ANSWER_REFUSED, NULL);
}

static const char *HoldIdOf(const Run *run, int step)
{
    return EffectId(run->id, run->token, step, run->definition->plan.steps[step].name);
}

static void LockHold(Road *road, const Run *run, int step, Hold *hold)
{
    if (!HoldLock(&road->stock, HoldIdOf(run, step), hold))
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
                errmsg("the hold of saga \"%s\" is missing", run->id));
}

/* Returns false if the items are bad, which the machine has then been told. */
static bool AskForHold(Road *road, Run *run, Action action)
{
    JsonbValue *lines = NULL;
    const char *complaint =
        EvaluatePath(run->definition->specs[action.step].items, DocumentFor(run, action.step), &lines);

    run->wantedHold = (Hold){.id = HoldIdOf(run, action.step), .sagaId = run->id, .status = HOLD_HELD};
    if (complaint == NULL) {
        const Problem *problem = ReadItems(lines, &run->wantedHold.items);

        if (problem == NULL)
            return true;
        complaint = problem->message;
    }
    Tell(road, run, action, ANSWER_BROKEN, ErrorBody(complaint));
    return false;
}

/* Only its saga can renew a saga's hold, so a hold that is still held is still that saga's. */
static void Confirm(Road *road, Run *run, Action action)
{
    Hold hold;

    LockHold(road, run, run->definition->plan.steps[action.step].partner, &hold);
    if (hold.status == HOLD_HELD)
        HoldSettle(&road->stock, &hold, HOLD_CONFIRMED);
    Tell(road, run, action, hold.status == HOLD_CONFIRMED ? ANSWER_DONE : ANSWER_REFUSED, NULL);
}

static void Release(Road *road, Run *run, Action action)
{
    Hold hold;

    LockHold(road, run, action.step, &hold);
    if (hold.status != HOLD_EXPIRED)
        HoldSettle(&road->stock, &hold, HOLD_RELEASED);
    Tell(road, run, action, ANSWER_DONE, NULL);
}

bool Perform(Road *road, Run *run, Action action)
{
    Jsonb *data = NULL;

    run->stockAction = action;
    switch (action.kind) {
    case ACTION_PREPARE:
        Prepare(road, run, action);
        break;
    case ACTION_CHECK_AHEAD:
        CheckAhead(road, run, action);
        break;
    case ACTION_CALL: {
        Answer answer = CallStepFunction(road, run, action, &data);

        Tell(road, run, action, answer, data);
        break;
    }
    case ACTION_HOLD:
        return !AskForHold(road, run, action);
    case ACTION_REHOLD:
        LockHold(road, run, action.step, &run->wantedHold);
        HoldSettle(&road->stock, &run->wantedHold, HOLD_EXPIRED);
        return false;
    case ACTION_CONFIRM:
        Confirm(road, run, action);
        break;
    case ACTION_RELEASE:
        Release(road, run, action);
        break;
    }
    return true;
}

static void Grant(Road *road, Run *run)
{
    Action action = run->stockAction;
    Hold *hold = &run->wantedHold;
    const char *shortSku = StockReserve(&road->stock, hold->items);

    if (shortSku != NULL) {
        JsonObject body = {0};

        JsonPutText(&body, "message", "insufficient stock");
        JsonPutText(&body, "sku", shortSku);
        Tell(road, run, action, ANSWER_REFUSED, JsonFinish(&body));
        return;
    }

    hold->expiresAt = road->now + run->definition->plan.steps[action.step].duration;
    if (action.kind == ACTION_REHOLD)
        HoldGrantAnew(hold, hold->expiresAt);
    else if (!HoldInsert(hold))
        ereport(ERROR, errcode(ERRCODE_SAGA_STOCK),
                errmsg("hold id \"%s\" of saga \"%s\" is taken", hold->id, run->id));
    Tell(road, run, action, ANSWER_DONE, NULL);
}

void ServeStock(Road *road, List *runs)
{
    ListCell *cell;

    foreach (cell, runs)
        StockWant(&road->stock, ((Run *)lfirst(cell))->wantedHold.items);
    StockFetch(&road->stock);
    /* That may have waited, and a hold's time starts now. */
    road->now = EngineNow();
    foreach (cell, runs)
        Grant(road, lfirst(cell));
}
