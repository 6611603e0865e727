/* Locks, finds and writes the business rows of sagas. */
#include "postgres.h"

#include "access/table.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

#include "attach/attachment.h"

#define EQUALS "OPERATOR(pg_catalog.=)"

/* The keys of those of some sagas that could have a row. */
typedef struct Keys {
    Oid type;
    Datum *datums;
    int *sagas; /* where each came from */
    int count;
} Keys;

/* Rises with each AttachWriteStates, which tells an outer call that a trigger has moved sagas. */
static uint64 writeCalls;

static Keys FindKeys(const Attachment *attachment, const AttachedSaga *sagas, int count)
{
    Keys keys = {.type = KeySearchType(attachment->idType),
                 .datums = palloc(sizeof(Datum) * count),
                 .sagas = palloc(sizeof(int) * count)};

    for (int i = 0; i < count; i++)
        if (KeyOfSaga(attachment, &sagas[i], &keys.datums[keys.count]))
            keys.sagas[keys.count++] = i;
    return keys;
}

static Value KeyArray(const Keys *keys)
{
    int16 length;
    bool byValue;
    char alignment;

    get_typlenbyvalalign(keys->type, &length, &byValue, &alignment);
    return DatumValue(
        get_array_type(keys->type),
        PointerGetDatum(construct_array(keys->datums, keys->count, keys->type, length, byValue, alignment)));
}

/* A condition on parameter $number, and its value. A lone key lets a kept plan prune partitions. */
static char *MatchKeys(const Attachment *attachment, const Keys *keys, int number, Value *parameter)
{
    bool isLone = keys->count == 1;

    *parameter = isLone ? DatumValue(keys->type, keys->datums[0]) : KeyArray(keys);
    return psprintf("%s " EQUALS " %s($%d)", ColumnSql(attachment, attachment->idColumn),
                    isLone ? "" : "ANY ", number);
}

/* The places in keys, from 1, for which a condition holds. Its "%1$s" are the key's rows. */
static QueryResult SelectKeys(const Attachment *attachment, const Keys *keys, const char *condition)
{
    char *rows = psprintf("FROM %s r WHERE r.%s " EQUALS " k.key", TableSql(attachment),
                          ColumnSql(attachment, attachment->idColumn));
    char *sql = psprintf("SELECT k.place FROM pg_catalog.unnest($1) WITH ORDINALITY k (key, place) WHERE %s",
                         psprintf(condition, rows));

    return RunAsTableOwner(attachment, sql, VALUE_LIST(KeyArray(keys)));
}

static int SelectedSaga(const Keys *keys, QueryResult selected, uint64 row)
{
    return keys->sagas[DatumGetInt64(ResultDatum(selected, row, 0)) - 1];
}

/* Takes the lock that writing will need, so that it is never raised while rows are held. */
static List *OpenAttachments(Oid relation)
{
    Relation table = try_table_open(relation, RowExclusiveLock);

    if (!table)
        return NIL;

    List *attachments = AttachmentReadAll(table);
    table_close(table, NoLock);
    return attachments;
}

/* One statement and one order for all of a table's definitions, since their sagas may share rows. */
static void LockInOrder(List *attachments, const AttachedSaga *sagas, int count)
{
    Value *parameters = palloc(sizeof(Value) * list_length(attachments));
    int used = 0;
    StringInfoData conditions;
    ListCell *cell;

    initStringInfo(&conditions);
    foreach (cell, attachments) {
        Keys keys = FindKeys(lfirst(cell), sagas, count);

        if (keys.count == 0)
            continue;
        appendStringInfo(&conditions, "%s%s", used > 0 ? " OR " : "",
                         MatchKeys(lfirst(cell), &keys, used + 1, &parameters[used]));
        used++;
    }
    if (used == 0)
        return;

    const Attachment *first = linitial(attachments);
    char *sql = psprintf("SELECT FROM %s WHERE %s ORDER BY %s FOR NO KEY UPDATE", TableSql(first),
                         conditions.data, ColumnSql(first, first->idColumn));

    ResultFree(RunAsTableOwner(first, sql, parameters, used));
}

static void LockOrMarkBusy(const Attachment *attachment, AttachedSaga *sagas, int count)
{
    Keys keys = FindKeys(attachment, sagas, count);

    if (keys.count == 0)
        return;

    QueryResult busy =
        SelectKeys(attachment, &keys,
                   "(SELECT pg_catalog.count(*) %1$s) OPERATOR(pg_catalog.>)"
                   " (SELECT pg_catalog.count(*) FROM (SELECT %1$s FOR NO KEY UPDATE SKIP LOCKED) l)");
    for (uint64 row = 0; row < busy.count; row++)
        sagas[SelectedSaga(&keys, busy, row)].isBusy = true;
    ResultFree(busy);
}

static void MarkTableBusy(Oid table, AttachedSaga *sagas, int count)
{
    for (int i = 0; i < count; i++)
        if (list_member_oid(AttachedTables(&sagas[i], 1), table))
            sagas[i].isBusy = true;
}

void AttachLockRows(AttachedSaga *sagas, int count, bool skipBusy)
{
    ListCell *table;
    ListCell *attachment;

    foreach (table, AttachedTables(sagas, count)) {
        if (!skipBusy)
            LockInOrder(OpenAttachments(lfirst_oid(table)), sagas, count);
        else if (!ConditionalLockRelationOid(lfirst_oid(table), RowExclusiveLock))
            MarkTableBusy(lfirst_oid(table), sagas, count);
        else
            foreach (attachment, OpenAttachments(lfirst_oid(table)))
                LockOrMarkBusy(lfirst(attachment), sagas, count);
    }
}

const char *AnySagaWithRow(const Attachment *attachment, const AttachedSaga *sagas, int count)
{
    Keys keys = FindKeys(attachment, sagas, count);

    if (keys.count == 0)
        return NULL;

    QueryResult found = SelectKeys(attachment, &keys, "EXISTS (SELECT %1$s OFFSET 0) LIMIT 1");
    return found.count > 0 ? sagas[SelectedSaga(&keys, found, 0)].sagaId : NULL;
}

static void NameWrite(void *argument)
{
    const Attachment *attachment = argument;

    errcontext("writing the state of a saga of definition \"%s\" to its attached table",
               attachment->definition);
}

static void WriteValue(const Attachment *attachment, const Keys *keys, const char *value)
{
    const char *column = ColumnSql(attachment, attachment->stateColumn);
    Value parameters[] = {DatumValue(UNKNOWNOID, CStringGetDatum(value)), {0}};
    char *sql = psprintf(
        "UPDATE %s SET %s = $1 WHERE %s"
        " AND (%s::pg_catalog.text COLLATE pg_catalog.\"C\" " EQUALS " $1::pg_catalog.text) IS NOT TRUE",
        TableSql(attachment), column, MatchKeys(attachment, keys, 2, &parameters[1]), column);
    ErrorContextCallback context = {error_context_stack, NameWrite, (void *)attachment};

    error_context_stack = &context;
    RunAsTableOwner(attachment, sql, parameters, lengthof(parameters));
    error_context_stack = context.previous;
}

/* One statement for each value. Stops, with false, once a trigger of the table has moved sagas itself. */
static bool WriteStates(const Attachment *attachment, const AttachedSaga *sagas, int count)
{
    uint64 calls = writeCalls;
    Keys keys = FindKeys(attachment, sagas, count);
    const char **values = palloc(sizeof(char *) * keys.count);
    Keys alike = {.type = keys.type, .datums = palloc(sizeof(Datum) * keys.count)};

    for (int i = 0; i < keys.count; i++)
        values[i] = AttachmentValue(attachment, sagas[keys.sagas[i]].state);

    for (int first = 0; first < keys.count && writeCalls == calls; first++) {
        const char *value = values[first];

        if (!value)
            continue;
        alike.count = 0;
        for (int i = first; i < keys.count; i++) {
            if (values[i] && strcmp(values[i], value) == 0) {
                alike.datums[alike.count++] = keys.datums[i];
                values[i] = NULL;
            }
        }
        WriteValue(attachment, &alike, value);
    }
    return writeCalls == calls;
}

static bool WriteAllTables(const AttachedSaga *sagas, int count)
{
    ListCell *table;
    ListCell *attachment;

    foreach (table, AttachedTables(sagas, count))
        foreach (attachment, OpenAttachments(lfirst_oid(table)))
            if (!WriteStates(lfirst(attachment), sagas, count))
                return false;
    return true;
}

/* Reads rows of (saga id, definition, state). */
static AttachedSaga *ReadSagas(QueryResult result, int *count)
{
    AttachedSaga *sagas = palloc0(sizeof(AttachedSaga) * result.count);

    for (uint64 row = 0; row < result.count; row++)
        sagas[row] = (AttachedSaga){.sagaId = ResultText(result, row, 0),
                                    .definition = ResultText(result, row, 1),
                                    .state = ResultText(result, row, 2)};
    *count = (int)result.count;
    ResultFree(result);
    return sagas;
}

#define SELECT_SAGAS                                                                                         \
    "SELECT s.saga_id, d.name, s.state FROM saga.saga s JOIN saga.definition d USING (definition_id)"

void AttachWriteStates(const AttachedSaga *sagas, int count)
{
    static KeptQuery reread = {.sql = SELECT_SAGAS " WHERE s.saga_id = ANY ($1)"};

    if (count > 0)
        writeCalls++;
    while (!WriteAllTables(sagas, count)) {
        char **ids = palloc(sizeof(char *) * count);

        CHECK_FOR_INTERRUPTS();
        for (int i = 0; i < count; i++)
            ids[i] = unconstify(char *, sagas[i].sagaId);
        sagas = ReadSagas(RUN(&reread, TextArrayValue(ids, count)), &count);
    }
}

void CatchUpRows(const char *definition, char *const *sagaIds, int count)
{
    static KeptQuery lock = {.sql = SELECT_SAGAS " WHERE s.saga_id = ANY ($1) AND d.name = $2"
                                                 " ORDER BY s.saga_id FOR NO KEY UPDATE OF s"};
    AttachedSaga *sagas =
        ReadSagas(RUN(&lock, TextArrayValue(sagaIds, count), TextValue(definition)), &count);

    AttachWriteStates(sagas, count);
}

AttachedSaga *UnfinishedSagas(const Attachment *attachment, int *count)
{
    static KeptQuery find = {.sql = SELECT_SAGAS " WHERE s.wake_at IS NOT NULL AND d.name = $1",
                             .readsLatest = true};

    return ReadSagas(RUN(&find, TextValue(attachment->definition)), count);
}
