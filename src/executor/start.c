/* Starting sagas, and telling a repeated start from a reused id. */
#include "postgres.h"

#include "executor/batch.h"
#include "executor/journal.h"
#include "pg/engine.h"

/* The first good request for an id gets a saga. */
static void AddSaga(Batch *batch, Request *request)
{
    if (batch->count > 0 && strcmp(batch->sagas[batch->count - 1].row.id, request->sagaId) == 0)
        return;

    const Definition *definition = LatestDefinition(request->definition);

    if (definition == NULL) {
        request->problem = NoSuchDefinition(request->definition);
        return;
    }
    request->problem = CheckInput(definition, request->sagaId, request->data);
    if (request->problem != NULL)
        return;
    batch->sagas[batch->count++] =
        (LockedSaga){.row = {.id = request->sagaId, .definitionId = definition->row.id},
                     .definition = definition,
                     .saga.steps = palloc0(sizeof(Step) * definition->plan.stepCount),
                     .stepStatuses = palloc0(definition->plan.stepCount),
                     .values = {.input = request->data, .meta = request->meta, .isMetaKnown = true},
                     .requests.unanswered = request,
                     .isMoving = true};
}

static void DrawTokens(const Batch *batch)
{
    int64 *tokens = palloc(sizeof(int64) * batch->count);

    if (!pg_strong_random(tokens, sizeof(int64) * batch->count))
        ereport(ERROR, errcode(ERRCODE_INTERNAL_ERROR), errmsg("could not generate random values"));
    for (int i = 0; i < batch->count; i++)
        batch->sagas[i].row.token = tokens[i];
}

/* Nothing that has an effect runs until the insert has shown that the id is new. */
static void StartBatch(Batch *batch)
{
    Event start = {.kind = EVENT_START, .now = batch->now};
    Decision decision;

    for (int i = 0; i < batch->count; i++) {
        LockedSaga *locked = &batch->sagas[i];

        MachineDecide(&locked->definition->plan, &locked->saga, &start, &decision);
        FollowVersion(locked, batch->now);
    }
    InsertBatch(batch);
    /* A start only ever records that it started, so the last decision stands for all. */
    for (int i = 0; i < batch->count; i++)
        Journal(batch, &batch->sagas[i], &start, batch->sagas[i].requests.unanswered,
                batch->sagas[i].values.input, &decision);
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
        AddSaga(&batch, sorted[i]);
        /* Now, before a later element can start a saga of that id. */
        if (sorted[i]->problem != NULL)
            AnswerRepeat(sorted[i]);
    }

    if (batch.count > 0) {
        DrawTokens(&batch);
        LockBusinessRows(&batch, false);
        batch.now = EngineNow();
        StartBatch(&batch);
    }
    for (int i = 0; i < count; i++) {
        if (sorted[i]->problem == NULL && sorted[i]->version == 0)
            AnswerRepeat(sorted[i]);
    }
}
