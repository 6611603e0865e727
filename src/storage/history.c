#include "storage/history.h"

#include "machine/words.h"
#include "storage/facts.h"

#define SELECT_ENTRY(column)                                                                                 \
    "SELECT " column " FROM saga.history WHERE ordinal = $1 AND saga_id = $2 AND version = $3"

void AddHistory(PendingHistory *pending, const SagaRow *saga, const HistoryEntry *entry)
{
    bool isStart = saga->version == START_VERSION;

    ADD_ROW(&pending->entries, BigintValue(saga->ordinal), BigintValue(saga->version),
            TimeValue(saga->updatedAt), TimeOrNull(entry->claimedAt),
            NullIf(!isStart, BigintValue(saga->token)),
            NullIf(!isStart && !entry->isMigration, IntValue(saga->definitionId)),
            NullIf(entry->attempt == 0, IntValue(entry->attempt)), BoolValue(entry->wasLookup),
            TextValue(saga->id), TextValue(entry->event), TextValue(entry->disposition),
            TextValue(entry->command), TextValue(StatusNames[saga->status]), TextValue(saga->state),
            TextValue(saga->reason), TextValue(saga->owner), TextValue(entry->actor),
            TextValue(entry->worker), DatumValue(BYTEAOID, PointerGetDatum(entry->stepChanges)),
            JsonbDatumValue(entry->data), JsonbDatumValue(entry->meta), TextValue(entry->note));
}

void AddPayload(PendingHistory *pending, const SagaRow *saga, int step, int32 key, Jsonb *payload)
{
    ADD_ROW(&pending->payloads, TextValue(saga->id), IntValue(step + 1), BigintValue(saga->version),
            JsonbDatumValue(payload), IntValue(key));
}

void WriteHistory(PendingHistory *pending)
{
    static KeptQuery history = {
        .sql = "INSERT INTO saga.history (ordinal, version, occurred_at, claimed_at, token, definition_id, "
               "attempt, was_lookup, saga_id, event, disposition, command, status, state, reason, owner, "
               "actor, worker, step_changes, data, meta, note) SELECT * FROM %s AS r",
        .isWholeRows = true};
    static KeptQuery payloads = {.sql = "INSERT INTO saga.payload (saga_id, step_number, version, payload, "
                                        "key_number) SELECT * FROM %s AS r",
                                 .isWholeRows = true};

    WriteCases(pending);
    QueryRunRows(&history, &pending->entries);
    QueryRunRows(&payloads, &pending->payloads);
    WriteFacts(&pending->facts);
}

static Jsonb *OnlyValue(QueryResult result)
{
    return result.count == 1 ? ResultJsonb(result, 0, 0) : NULL;
}

Jsonb *ReadResult(const SagaRow *saga, int64 version)
{
    return OnlyValue(
        RUN_SQL(SELECT_ENTRY("data"), BigintValue(saga->ordinal), TextValue(saga->id), BigintValue(version)));
}

Jsonb *ReadMeta(const SagaRow *saga)
{
    return OnlyValue(RUN_SQL(SELECT_ENTRY("meta"), BigintValue(saga->ordinal), TextValue(saga->id),
                             BigintValue(START_VERSION)));
}

Jsonb *ReadPayload(const SagaRow *saga, int step, int32 key)
{
    return OnlyValue(
        RUN_SQL(SELECT_PAYLOAD("$1", "$2", "$3"), TextValue(saga->id), IntValue(step + 1), IntValue(key)));
}

void KeepInputAsPayload(const SagaRow *saga, int step)
{
    RUN_SQL(
        "INSERT INTO saga.payload (saga_id, step_number, version, payload) SELECT saga_id, $3, version, data "
        "FROM saga.history WHERE ordinal = $1 AND saga_id = $2 AND " IS_START
        " AND NOT EXISTS (" SELECT_PAYLOAD("$2", "$3", "0") ")",
        BigintValue(saga->ordinal), TextValue(saga->id), IntValue(step + 1));
}

void ChangeDefinition(SagaRow *saga, int32 earlierId)
{
    RUN_SQL("UPDATE saga.history SET definition_id = $3 WHERE ordinal = $1 AND saga_id = $2 AND "
            "definition_id IS NULL",
            BigintValue(saga->ordinal), TextValue(saga->id), IntValue(earlierId));
    saga->tid = ResultTid(RUN_SQL("UPDATE saga.saga SET definition_id = $2 WHERE ctid = $1 RETURNING ctid",
                                  TidValue(&saga->tid), IntValue(saga->definitionId)),
                          0, 0);
}

static int32 OnlyId(QueryResult result)
{
    return result.count == 1 && !ResultIsNull(result, 0, 0) ? ResultInt(result, 0, 0) : 0;
}

int32 DefinitionAt(const SagaRow *saga, int64 version)
{
    return OnlyId(RUN_SQL(SELECT_ENTRY("definition_id"), BigintValue(saga->ordinal), TextValue(saga->id),
                          BigintValue(version)));
}

int32 DefinitionThatSkipped(const SagaRow *saga, const char *step)
{
    return OnlyId(RUN_SQL("SELECT definition_id FROM saga.history WHERE ordinal = $1 AND saga_id = $2 AND "
                          "event = 'skipped' AND command = $3 ORDER BY version LIMIT 1",
                          BigintValue(saga->ordinal), TextValue(saga->id), TextValue(step)));
}

InputMatch CompareInput(const SagaRow *saga, Jsonb *input)
{
    QueryResult result =
        RUN_SQL("SELECT coalesce((" SELECT_ENTRY("data = $4") "), "
                                                              "(SELECT digest = saga.input_digest($5, $4) "
                                                              "FROM saga.erased_input WHERE saga_id = $2))",
                BigintValue(saga->ordinal), TextValue(saga->id), BigintValue(START_VERSION),
                JsonbDatumValue(input), BigintValue(saga->token));
    Value isSame = ResultValue(result, 0, 0);

    ResultFree(result);
    if (isSame.isNull)
        return INPUT_ERASED;
    return DatumGetBool(isSame.datum) ? INPUT_SAME : INPUT_OTHER;
}
