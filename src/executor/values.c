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

Jsonb *SagaPayload(LockedSaga *locked, int step)
{
    Jsonb *payload = locked->definition->plan.steps[step].hasArgs ? Recall(locked->values.payloads, step)
                                                                  : SagaInput(locked);

    return payload != NULL ? payload : ReadPayload(&locked->row, step);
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
