#include "storage/history.h"

#include "machine/words.h"
#include "pg/json.h"
#include "storage/facts.h"
#include "storage/hot_tables.h"

void AddHistory(PendingHistory *pending, const SagaRow *saga, const HistoryEntry *entry)
{
    bool isStart = saga->version == START_VERSION;
    Value values[HISTORY_COLUMNS] = {
        [HISTORY_ORDINAL] = BigintValue(saga->ordinal),
        [HISTORY_VERSION] = BigintValue(saga->version),
        [HISTORY_OCCURRED_AT] = TimeValue(saga->updatedAt),
        [HISTORY_CLAIMED_AT] = TimeOrNull(entry->claimedAt),
        [HISTORY_TOKEN] = NullIf(!isStart, BigintValue(saga->token)),
        [HISTORY_DEFINITION_ID] = NullIf(!isStart && !entry->isMigration, IntValue(saga->definitionId)),
        [HISTORY_ATTEMPT] = NullIf(entry->attempt == 0, IntValue(entry->attempt)),
        [HISTORY_WAS_LOOKUP] = BoolValue(entry->wasLookup),
        [HISTORY_SAGA_ID] = TextValue(saga->id),
        [HISTORY_EVENT] = TextValue(entry->event),
        [HISTORY_DISPOSITION] = TextValue(entry->disposition),
        [HISTORY_COMMAND] = TextValue(entry->command),
        [HISTORY_STATUS] = TextValue(StatusNames[saga->status]),
        [HISTORY_STATE] = TextValue(saga->state),
        [HISTORY_REASON] = TextValue(saga->reason),
        [HISTORY_OWNER] = TextValue(saga->owner),
        [HISTORY_ACTOR] = TextValue(entry->actor),
        [HISTORY_WORKER] = TextValue(entry->worker),
        [HISTORY_STEP_CHANGES] = DatumValue(BYTEAOID, PointerGetDatum(entry->stepChanges)),
        [HISTORY_DATA] = JsonbDatumValue(entry->data),
        [HISTORY_META] = JsonbDatumValue(entry->meta),
        [HISTORY_NOTE] = TextValue(entry->note)};

    RowsAdd(&pending->entries, values, HISTORY_COLUMNS);
}

void AddPayload(PendingHistory *pending, const SagaRow *saga, int step, int32 key, Jsonb *payload)
{
    Value values[PAYLOAD_COLUMNS] = {[PAYLOAD_SAGA_ID] = TextValue(saga->id),
                                     [PAYLOAD_STEP_NUMBER] = IntValue(step + 1),
                                     [PAYLOAD_VERSION] = BigintValue(saga->version),
                                     [PAYLOAD_PAYLOAD] = JsonbDatumValue(payload),
                                     [PAYLOAD_KEY_NUMBER] = IntValue(key)};

    RowsAdd(&pending->payloads, values, PAYLOAD_COLUMNS);
}

void WriteHistory(PendingHistory *pending)
{
    WriteCases(pending);
    InsertRows(&HistoryTable, &pending->entries);
    InsertRows(&PayloadTable, &pending->payloads);
    WriteFacts(&pending->facts);
}

bool SeekEntry(Cursor *history, int64 ordinal, const char *sagaId, int64 version)
{
    SEEK(history, EQUALS(HISTORY_ORDINAL, BigintValue(ordinal)),
         EQUALS(HISTORY_VERSION, BigintValue(version)), EQUALS(HISTORY_SAGA_ID, TextValue(sagaId)));
    return CursorNext(history);
}

bool SeekPayload(Cursor *payloads, const char *sagaId, int step, int32 key)
{
    SEEK(payloads, EQUALS(PAYLOAD_SAGA_ID, TextValue(sagaId)),
         EQUALS(PAYLOAD_STEP_NUMBER, IntValue(step + 1)), AT_MOST(PAYLOAD_KEY_NUMBER, IntValue(key)));
    return CursorPrevious(payloads);
}

Value PayloadAt(const Cursor *payloads)
{
    return CursorIsNull(payloads, PAYLOAD_PAYLOAD) ? JsonbDatumValue(JsonFinish(&(JsonObject){0}))
                                                   : CursorCopy(payloads, PAYLOAD_PAYLOAD);
}

static Value ReadEntry(const SagaRow *saga, int64 version, int column)
{
    Table *table = TableOpen(&HistoryTable, TO_READ);
    Cursor *cursor = CursorOn(table);
    Value value = SeekEntry(cursor, saga->ordinal, saga->id, version) ? CursorCopy(cursor, column)
                                                                      : NullValue(InvalidOid);

    TableClose(table);
    return value;
}

static Jsonb *JsonbOf(Value value)
{
    return value.isNull ? NULL : DatumGetJsonbP(value.datum);
}

Jsonb *ReadResult(const SagaRow *saga, int64 version)
{
    return JsonbOf(ReadEntry(saga, version, HISTORY_DATA));
}

Jsonb *ReadMeta(const SagaRow *saga)
{
    return JsonbOf(ReadEntry(saga, START_VERSION, HISTORY_META));
}

Jsonb *ReadPayload(const SagaRow *saga, int step, int32 key)
{
    Table *table = TableOpen(&PayloadTable, TO_READ);
    Cursor *cursor = CursorOn(table);
    Jsonb *payload = SeekPayload(cursor, saga->id, step, key) ? JsonbOf(PayloadAt(cursor)) : NULL;

    TableClose(table);
    return payload;
}

int64 FindPayloadVersion(const SagaRow *saga, int step, int32 key)
{
    Table *table = TableOpen(&PayloadTable, TO_READ);
    Cursor *cursor = CursorOn(table);
    int64 version = SeekPayload(cursor, saga->id, step, key) ? CursorBigint(cursor, PAYLOAD_VERSION) : 0;

    TableClose(table);
    return version;
}

void KeepInputAsPayload(const SagaRow *saga, int step)
{
    RUN_SQL(
        "INSERT INTO saga.payload (saga_id, step_number, version, payload) SELECT saga_id, $3, version, data "
        "FROM saga.history WHERE ordinal = $1 AND saga_id = $2 AND " IS_START
        " AND NOT EXISTS (SELECT FROM saga.payload WHERE saga_id = $2 AND step_number = $3 AND key_number = "
        "0)",
        BigintValue(saga->ordinal), TextValue(saga->id), IntValue(step + 1));
}

void KeepEarlierDefinition(const SagaRow *saga, int32 earlierId)
{
    RUN_SQL("UPDATE saga.history SET definition_id = $3 WHERE ordinal = $1 AND saga_id = $2 AND "
            "definition_id IS NULL",
            BigintValue(saga->ordinal), TextValue(saga->id), IntValue(earlierId));
}

int32 DefinitionAt(const SagaRow *saga, int64 version)
{
    return DatumGetInt32(ReadEntry(saga, version, HISTORY_DEFINITION_ID).datum);
}

int32 DefinitionThatSkipped(const SagaRow *saga, const char *step)
{
    QueryResult found =
        RUN_SQL("SELECT definition_id FROM saga.history WHERE ordinal = $1 AND saga_id = $2 AND "
                "event = 'skipped' AND command = $3 ORDER BY version LIMIT 1",
                BigintValue(saga->ordinal), TextValue(saga->id), TextValue(step));

    return found.count == 1 ? ResultInt(found, 0, 0) : 0;
}

InputMatch CompareInput(const SagaRow *saga, Jsonb *input)
{
    QueryResult result = RUN_SQL(
        "SELECT coalesce("
        "(SELECT data = $3 FROM saga.history WHERE ordinal = $1 AND saga_id = $2 AND " IS_START "), "
        "(SELECT digest = saga.input_digest($4, $3) FROM saga.erased_input WHERE saga_id = $2))",
        BigintValue(saga->ordinal), TextValue(saga->id), JsonbDatumValue(input), BigintValue(saga->token));
    Value isSame = ResultValue(result, 0, 0);

    ResultFree(result);
    if (isSame.isNull)
        return INPUT_ERASED;
    return DatumGetBool(isSame.datum) ? INPUT_SAME : INPUT_OTHER;
}
