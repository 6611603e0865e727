/* Starting sagas, and telling a repeated start from a reused id. */
#include "executor/batch.h"

#include "attach/attach.h"
#include "pg/engine.h"

static void LockBusinessRows(const Batch *batch)
{
    if (!AttachExists(NULL))
        return;

    AttachedSaga *attached = palloc(sizeof(AttachedSaga) * batch->count);
    int count = 0;

    for (int i = 0; i < batch->count; i++) {
        const LockedSaga *locked = &batch->sagas[i];

        if (AttachExists(locked->definition->name))
            attached[count++] = (AttachedSaga){.sagaId = locked->id, .definition = locked->definition->name};
    }
    if (count > 0)
        AttachLockRows(attached, count, false);
}

/* The first good request for an id gets a run. */
static void AddSaga(Batch *batch, Request *request)
{
    if (batch->count > 0 && strcmp(batch->sagas[batch->count - 1].id, request->sagaId) == 0)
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
        (LockedSaga){.id = request->sagaId,
                     .definition = definition,
                     .saga.steps = palloc0(sizeof(Step) * definition->plan.stepCount),
                     .stepStatuses = palloc0(definition->plan.stepCount),
                     .input = request->data,
                     .meta = request->meta,
                     .isMetaKnown = true,
                     .unanswered = request,
                     .isMoving = true};
}

static void DrawTokens(const Batch *batch)
{
    int64 *tokens = palloc(sizeof(int64) * batch->count);

    if (!pg_strong_random(tokens, sizeof(int64) * batch->count))
        ereport(ERROR, errcode(ERRCODE_INTERNAL_ERROR), errmsg("could not generate random values"));
    for (int i = 0; i < batch->count; i++)
        batch->sagas[i].token = tokens[i];
}

/* After the insert, which has waited for any purge of that id that was under way. */
static void DropPurgedIds(Batch *batch)
{
    static KeptQuery find = {.sql = "SELECT r.n FROM %s AS r (n, id) WHERE (SELECT true FROM saga.purged_id "
                                    "WHERE digest = saga.id_digest(r.id))",
                             .readsLatest = true};
    static KeptQuery takeBack = {.sql = "DELETE FROM saga.saga WHERE saga_id = $1"};
    Rows ids = {0};
    uint64 next = 0;
    int kept = 0;

    for (int i = 0; i < batch->count; i++)
        ADD_ROW(&ids, IntValue(i), TextValue(batch->sagas[i].id));

    QueryResult purged = QueryRunRows(&find, &ids);

    if (purged.count == 0)
        return;
    for (int i = 0; i < batch->count; i++) {
        if (next < purged.count && DatumGetInt32(ResultDatum(purged, next, 0)) == i) {
            RUN(&takeBack, TextValue(batch->sagas[i].id));
            next++;
        } else {
            batch->sagas[kept++] = batch->sagas[i];
        }
    }
    batch->count = kept;
}

/* Nothing that has an effect runs until the insert has shown that the id is new. */
static void StartBatch(Batch *batch)
{
    Event start = {.kind = EVENT_START, .now = batch->now};
    char buffer[LABEL_SIZE];
    Decision decision;

    for (int i = 0; i < batch->count; i++) {
        LockedSaga *locked = &batch->sagas[i];

        MachineDecide(&locked->definition->plan, &locked->saga, &start, &decision);
        locked->state = pstrdup(MachineState(&locked->definition->plan, &locked->saga, buffer));
    }
    InsertRuns(batch);
    DropPurgedIds(batch);
    /* A start only ever records that it started, so the last decision stands for all. */
    for (int i = 0; i < batch->count; i++)
        Journal(batch, &batch->sagas[i], &start, NULL, batch->sagas[i].input, &decision);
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
    static KeptQuery query = {
        .sql =
            "SELECT definition_id, status, state, reason, version, (SELECT h.data = $2 FROM saga.history h "
            "WHERE h.ordinal = s.ordinal AND h.saga_id = $1 AND h.version = 1), "
            "(SELECT digest = saga.input_digest(s.token, $2) FROM saga.erased_input WHERE saga_id = $1) "
            "FROM saga.saga s WHERE saga_id = $1"};
    QueryResult found = RUN(&query, TextValue(request->sagaId), JsonbDatumValue(request->data));
    int status;

    if (found.count == 0) {
        if (request->problem == NULL)
            request->problem = MakeProblem(
                ERRCODE_SAGA_ID_REUSED, "Starting it again could repeat its effects.",
                "Give a new saga a new id.", "saga \"%s\" has finished and was purged", request->sagaId);
        return;
    }

    const char *definition = DefinitionById(DatumGetInt32(ResultDatum(found, 0, 0)))->name;

    if (strcmp(definition, request->definition) != 0) {
        if (request->problem == NULL || request->problem->code != ERRCODE_SAGA_DEFINITION_NOT_FOUND)
            request->problem =
                IdReused(request, psprintf("It was started with definition \"%s\".", definition));
    } else if (ResultIsNull(found, 0, 5) && ResultIsNull(found, 0, 6)) {
        request->problem = IdReused(request, "It was erased, so its input cannot be compared.");
    } else if (!DatumGetBool(ResultDatum(found, 0, 5)) && !DatumGetBool(ResultDatum(found, 0, 6))) {
        request->problem = IdReused(request, "It was started with another input.");
    } else {
        request->problem =
            CheckChoice("status", ResultText(found, 0, 1), StatusNames, lengthof(StatusNames), &status);
        request->disposition = DISPOSITION_DUPLICATE;
        request->status = (Status)status;
        request->state = ResultText(found, 0, 2);
        request->reason = ResultText(found, 0, 3);
        request->version = DatumGetInt64(ResultDatum(found, 0, 4));
    }
    ResultFree(found);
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
        LockBusinessRows(&batch);
        batch.now = EngineNow();
        StartBatch(&batch);
    }
    for (int i = 0; i < count; i++) {
        if (sorted[i]->problem == NULL && sorted[i]->version == 0)
            AnswerRepeat(sorted[i]);
    }
}
