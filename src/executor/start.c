/* Starting sagas, and telling a repeated start from a reused id. */
#include "postgres.h"

#include "executor/batch.h"
#include "executor/family.h"
#include "executor/journal.h"
#include "executor/restarts.h"
#include "pg/engine.h"

static void AddSaga(Batch *batch, Request *request, const Definition *definition)
{
    batch->sagas[batch->count++] = (LockedSaga){
        .row = {.id = request->sagaId, .definitionId = definition->row.id, .token = request->token},
        .definition = definition,
        .link = request->link,
        .saga.steps = palloc0(sizeof(Step) * definition->plan.stepCount),
        .stepStatuses = palloc0(definition->plan.stepCount),
        .values = {.input = request->data, .meta = request->meta, .isMetaKnown = true},
        .requests.unanswered = request,
        .isMoving = true};
}

/* The first good request for an id gets a saga. */
static void AddIfGood(Batch *batch, Request *request)
{
    if (batch->count > 0 && strcmp(batch->sagas[batch->count - 1].row.id, request->sagaId) == 0)
        return;

    const Definition *definition = LatestDefinition(request->definition);

    if (definition == NULL)
        request->problem = NoSuchDefinition(request->definition);
    else if (strstr(request->sagaId, CHILD_SEPARATOR) != NULL)
        request->problem =
            MakeProblem(ERRCODE_INVALID_PARAMETER_VALUE, NULL, "Only the ids of child sagas have it.",
                        "saga_id \"%s\" must not contain \"" CHILD_SEPARATOR "\"", request->sagaId);
    else
        request->problem = CheckInput(definition, request->sagaId, request->data);
    if (definition != NULL && request->problem == NULL)
        AddSaga(batch, request, definition);
}

/* A draw costs about the same for one as for many. */
static int64 DrawToken(void)
{
    static int64 tokens[64];
    static int left;

    if (left == 0) {
        if (!pg_strong_random(tokens, sizeof(tokens)))
            ereport(ERROR, errcode(ERRCODE_INTERNAL_ERROR), errmsg("could not generate random values"));
        left = lengthof(tokens);
    }
    return tokens[--left];
}

/* Nothing that has an effect runs until the insert has shown that the id is new. */
static void StartBatch(Batch *batch)
{
    Decision decision;

    LockBusinessRows(batch, false);
    batch->now = EngineNow();

    Event start = {.kind = EVENT_START, .now = batch->now};

    for (LockedSaga *locked = batch->sagas; locked < batch->sagas + batch->count; locked++) {
        start.until =
            GivenDeadline(locked->definition, locked->row.id, locked->values.input, batch->now, batch->now);
        start.childStart = locked->requests.unanswered->event.childStart;
        MachineDecide(&locked->definition->plan, &locked->saga, &start, &decision);
        FollowVersion(locked, batch->now);
    }
    InsertBatch(batch);
    /* A start only ever records that it started, so the last decision stands for all. */
    for (LockedSaga *locked = batch->sagas; locked < batch->sagas + batch->count; locked++) {
        Journal(batch, locked, &start, locked->requests.unanswered, locked->values.input, &decision);
        if (locked->definition->facts != NIL)
            NoteFacts(batch, locked);
    }
    RunBatch(batch);
    StoreBatch(batch);
}

static Problem *IdReused(const Request *request, const char *detail)
{
    return MakeProblem(
        ERRCODE_SAGA_ID_REUSED, detail,
        "All sagas of a database share one namespace. Give each kind a prefix, such as \"return/17\".",
        "saga \"%s\" already exists", request->sagaId);
}

/* A repeat is judged by the saga that exists, whatever the latest definition thinks of its input. */
static void AnswerRepeat(Request *request)
{
    SagaRow found = FindSaga(request->sagaId, false);

    if (found.definitionId == 0) {
        if (request->problem == NULL)
            request->problem = OrphanInTheWay(request->sagaId);
        if (request->problem == NULL)
            request->problem = MakeProblem(
                ERRCODE_SAGA_ID_REUSED, "Starting it again could repeat its effects.",
                "Give a new saga a new id.", "saga \"%s\" has finished and was purged", request->sagaId);
        return;
    }

    const char *definition = DefinitionById(found.definitionId)->row.name;

    if (strcmp(definition, request->definition) != 0) {
        if (request->problem == NULL || request->problem->code != ERRCODE_SAGA_DEFINITION_NOT_FOUND)
            request->problem =
                IdReused(request, psprintf("It was started with definition \"%s\".", definition));
        return;
    }

    InputMatch match = CompareInput(&found, request->data);

    request->problem =
        match == INPUT_SAME
            ? NULL
            : IdReused(request, match == INPUT_OTHER ? "It was started with another input."
                                                     : "It was erased, so its input cannot be compared.");
    request->disposition = DISPOSITION_DUPLICATE;
    AnswerRequest(request, &found);
}

void StartSagas(Request *requests, int count, CallOptions options)
{
    Request **sorted = RequestsInIdOrder(requests, &count);
    Batch batch;

    BatchBegin(&batch, count, options);
    for (int i = 0; i < count; i++) {
        AddIfGood(&batch, sorted[i]);
        /* Now, before a later element can start a saga of that id. */
        if (sorted[i]->problem != NULL)
            AnswerRepeat(sorted[i]);
    }

    for (int i = 0; i < batch.count; i++)
        batch.sagas[i].row.token = DrawToken();
    if (batch.count > 0)
        StartBatch(&batch);
    for (int i = 0; i < count; i++) {
        if (sorted[i]->problem == NULL && sorted[i]->version == 0)
            AnswerRepeat(sorted[i]);
    }
}

void StartChildren(Batch *batch, Request **sorted, int count)
{
    List *links = NIL;

    for (int i = 0; i < count; i++) {
        AddSaga(batch, sorted[i], DefinitionById(sorted[i]->definitionId));
        links = lappend(links, unconstify(ChildLink *, sorted[i]->link));
    }
    StartBatch(batch);
    for (int i = 0; i < count; i++) {
        if (sorted[i]->version != 0)
            continue;
        RaiseIfProblem(OrphanInTheWay(sorted[i]->sagaId));
        RaiseIfProblem(IdReused(sorted[i], "A child needs that id."));
    }
    InsertChildLinks(links);
}
