/* A saga's input, results and payloads, read when they are needed. */
#include "postgres.h"

#include "executor/locked_saga.h"
#include "pg/json.h"
#include "storage/history.h"

typedef struct Remembered {
    int64 number;
    Jsonb *json;
} Remembered;

List *RememberValue(List *values, int64 number, Jsonb *json)
{
    Remembered *value = palloc(sizeof(Remembered));

    *value = (Remembered){.number = number, .json = json};
    return lappend(values, value);
}

static Jsonb *Recall(const List *values, int64 number)
{
    for (int i = list_length(values) - 1; i >= 0; i--) {
        const Remembered *value = list_nth(values, i);

        if (value->number == number)
            return value->json;
    }
    return NULL;
}

Jsonb *ErasedValue(void)
{
    return JsonFinish(&(JsonObject){0});
}

Jsonb *SagaInput(LockedSaga *locked)
{
    if (locked->values.input == NULL && locked->saga.isRevised)
        locked->values.input = ReadPayload(&locked->row, AMENDED_INPUT, 0);
    if (locked->values.input == NULL)
        locked->values.input = ReadResult(&locked->row, START_VERSION);
    if (locked->values.input == NULL)
        locked->values.input = ErasedValue();
    return locked->values.input;
}

Jsonb *SagaMeta(LockedSaga *locked)
{
    if (!locked->values.isMetaKnown)
        locked->values.meta = ReadMeta(&locked->row);
    locked->values.isMetaKnown = true;
    return locked->values.meta;
}

Jsonb *SagaResult(LockedSaga *locked, int step)
{
    int64 version = locked->saga.steps[step].resultVersion;
    Jsonb *result = Recall(locked->values.results, version);

    return result != NULL || version == 0 ? result : ReadResult(&locked->row, version);
}

Jsonb *SagaPayload(LockedSaga *locked, int step, bool undo)
{
    const SagaPlan *plan = &locked->definition->plan;
    int32 key = MachinePayloadKey(&locked->saga, step, undo);

    if (!MachineStoresPayload(plan, &locked->saga, step))
        return SagaInput(locked);

    Jsonb *payload =
        key == locked->saga.steps[step].forward.keys.current ? Recall(locked->values.payloads, step) : NULL;

    if (payload == NULL)
        payload = ReadPayload(&locked->row, step, key);
    return payload != NULL || plan->steps[step].hasArgs ? payload : ReadResult(&locked->row, START_VERSION);
}

/* A step that did not succeed has no key, so a strict path to it fails. */
Jsonb *SagaResults(LockedSaga *locked, const Bitmapset *steps)
{
    JsonObject results = {0};

    for (int step = -1; (step = bms_next_member(steps, step)) >= 0;) {
        if (locked->saga.steps[step].forward.hasSucceeded)
            JsonPutJsonb(&results, locked->definition->plan.steps[step].name, SagaResult(locked, step));
    }
    return JsonFinish(&results);
}

Jsonb *StepDocument(LockedSaga *locked, const StepSpec *spec, Jsonb *input)
{
    Jsonb *results = SagaResults(locked, spec->resultsRead);
    Jsonb *document = PathDocument(locked->row.id, input, results);

    pfree(results);
    return document;
}
