#include "storage/sagas.h"

#include "machine/words.h"
#include "pg/digest.h"
#include "pg/problem.h"
#include "storage/guards.h"
#include "storage/hot_tables.h"
#include "storage/queue_head.h"

#define LEAST_REFERENCE INT64CONST(1000000000)

/* A token begins as its id's digest does, so that the key of saga.purged_id finds a saga by either. */
#define DIGEST_BITS_OF_TOKEN (~UINT64CONST(0) << 40)

bool TokenIsOf(int64 token, const char *id)
{
    return ((DigestAsNumber(Sha256(id)) ^ token) & DIGEST_BITS_OF_TOKEN) == 0;
}

/* Ten digits to read out to support. They are random, so they give away no order count. */
static Value ReferenceOf(int64 token)
{
    char digits[MAXINT8LEN + 1];

    pg_lltoa(LEAST_REFERENCE + (int64)((uint64)token % (9 * LEAST_REFERENCE)), digits);
    return TextValue(digits);
}

static bool SeekSaga(Cursor *cursor, const char *id)
{
    Value key = TextValue(id);

    SEEK(cursor, EQUALS(SAGA_ID, key));

    bool isFound = CursorNext(cursor);

    pfree(DatumGetPointer(key.datum));
    return isFound;
}

/* Those of the rows whose key that table has. */
static List *RowsListedIn(TableSpec *spec, int column, SagaRow **rows, const Value *keys, int count)
{
    Table *table = TableOpen(spec, TO_READ_LATEST);
    Cursor *cursor = CursorOn(table);
    List *listed = NIL;

    for (int i = 0; i < count; i++) {
        SEEK(cursor, EQUALS(column, keys[i]));
        if (CursorNext(cursor))
            listed = lappend(listed, rows[i]);
    }
    TableClose(table);
    return listed;
}

/* A child that is started again has the token of its orphans, and takes them over. */
static bool HasForeignOrphan(const SagaRow *row)
{
    return READ_LATEST("SELECT FROM saga.standing_orphan WHERE saga_id = $1 "
                       "AND right(effect_id, 16) <> encode(int8send($2), 'hex') LIMIT 1",
                       TextValue(row->id), BigintValue(row->token))
               .count > 0;
}

static void TakeBack(SagaRow *row)
{
    if (!SagaIsLocked(row))
        return;

    Table *table = TableOpen(&SagaTable, TO_DELETE);
    Cursor *cursor = CursorOn(table);

    CursorFetch(cursor, &row->tid);
    CursorDelete(cursor);
    TableClose(table);
    ItemPointerSetInvalid(&row->tid);
}

/* After the insert, which has waited for any purge of that id that was under way. */
static void TakeBackUsedIds(SagaRow **rows, const Value *ids, const Value *digests, int count)
{
    const List *purged = RowsListedIn(&PurgedIdTable, PURGED_DIGEST, rows, digests, count);
    const List *withOrphans = RowsListedIn(&OrphanTable, ORPHAN_SAGA_ID, rows, ids, count);

    foreach_ptr (SagaRow, row, purged)
        TakeBack(row);
    foreach_ptr (SagaRow, row, withOrphans) {
        if (HasForeignOrphan(row))
            TakeBack(row);
    }
}

static void PutChangingColumns(const SagaRow *row, Value *values)
{
    values[SAGA_DEADLINE] = TimeValue(row->deadline);
    values[SAGA_DEFINITION_ID] = IntValue(row->definitionId);
    values[SAGA_HALTED] = BoolValue(row->halted);
    values[SAGA_WAKE_AT] = TimeOrNull(row->wakeAt);
    values[SAGA_FINISHED_AT] = TimeOrNull(row->finishedAt);
    values[SAGA_UPDATED_AT] = TimeValue(row->updatedAt);
    values[SAGA_LATEST_VERSION] = BigintValue(row->version);
    values[SAGA_STATUS] = TextValue(StatusNames[row->status]);
    values[SAGA_STATE] = TextValue(row->state);
    values[SAGA_REASON] = TextValue(row->reason);
    values[SAGA_OWNER] = TextValue(row->owner);
    values[SAGA_STEPS] = DatumValue(BYTEAOID, PointerGetDatum(row->steps));
}

void InsertSagas(SagaRow **rows, int count)
{
    Value *ids = palloc(sizeof(Value) * count);
    Value *digests = palloc(sizeof(Value) * count);
    Table *table = TableOpen(&SagaTable, TO_INSERT);

    for (int i = 0; i < count; i++) {
        SagaRow *row = rows[i];
        const char *digest = Sha256(row->id);

        row->token =
            (int64)((DigestAsNumber(digest) & DIGEST_BITS_OF_TOKEN) | (row->token & ~DIGEST_BITS_OF_TOKEN));
        row->startedAt = row->updatedAt;
        row->ordinal = row->startedAt + i;
        ids[i] = TextValue(row->id);
        digests[i] = DatumValue(UUIDOID, PointerGetDatum(digest));

        Value values[SAGA_COLUMNS] = {[SAGA_ORDINAL] = BigintValue(row->ordinal),
                                      [SAGA_TOKEN] = BigintValue(row->token),
                                      [SAGA_STARTED_AT] = TimeValue(row->startedAt),
                                      [SAGA_ID] = ids[i],
                                      [SAGA_REFERENCE] = ReferenceOf(row->token)};

        PutChangingColumns(row, values);
        row->tid = InsertIfNew(table, values, SAGA_ID);
    }
    TableClose(table);
    TakeBackUsedIds(rows, ids, digests, count);
}

static Status StatusAt(const Cursor *cursor)
{
    return ChoiceOf("status", CursorText(cursor, SAGA_STATUS), StatusNames, lengthof(StatusNames));
}

/* All but its steps. */
static void ReadSagaRow(const Cursor *cursor, SagaRow *row)
{
    row->definitionId = CursorInt(cursor, SAGA_DEFINITION_ID);
    row->ordinal = CursorBigint(cursor, SAGA_ORDINAL);
    row->token = CursorBigint(cursor, SAGA_TOKEN);
    row->startedAt = CursorBigint(cursor, SAGA_STARTED_AT);
    row->deadline = CursorBigint(cursor, SAGA_DEADLINE);
    row->wakeAt = CursorBigint(cursor, SAGA_WAKE_AT);
    row->finishedAt = CursorBigint(cursor, SAGA_FINISHED_AT);
    row->updatedAt = CursorBigint(cursor, SAGA_UPDATED_AT);
    row->version = CursorBigint(cursor, SAGA_LATEST_VERSION);
    row->halted = CursorBool(cursor, SAGA_HALTED);
    row->status = StatusAt(cursor);
    row->state = CursorText(cursor, SAGA_STATE);
    row->reason = CursorText(cursor, SAGA_REASON);
    row->owner = CursorText(cursor, SAGA_OWNER);
}

static void ReadWithSteps(const Cursor *cursor, SagaRow *row)
{
    ReadSagaRow(cursor, row);
    row->steps = DatumGetByteaPCopy(CursorPeek(cursor, SAGA_STEPS).datum);
}

void LockSagas(SagaRow **rows, int count, bool skipsLocked)
{
    if (count == 0)
        return;

    Table *table = TableOpen(&SagaTable, TO_LOCK);
    Cursor *cursor = CursorOn(table);

    for (int i = 0; i < count; i++) {
        /* An exclusive lock would block a foreign key's check. */
        if (!SeekSaga(cursor, rows[i]->id) ||
            !CursorLock(cursor, LockTupleNoKeyExclusive, skipsLocked ? LockWaitSkip : LockWaitBlock))
            continue;
        ReadWithSteps(cursor, rows[i]);
        rows[i]->tid = CursorTid(cursor);
    }
    TableClose(table);
}

void UpdateSagas(SagaRow **rows, int count)
{
    if (count == 0)
        return;

    Table *table = TableOpen(&SagaTable, TO_UPDATE);
    Cursor *cursor = CursorOn(table);

    for (int i = 0; i < count; i++) {
        SagaRow *row = rows[i];
        Value values[SAGA_COLUMNS] = {0};

        CursorFetch(cursor, &row->tid);
        CheckTransition(row->id, (Progress){StatusAt(cursor), CursorBigint(cursor, SAGA_LATEST_VERSION)},
                        (Progress){row->status, row->version});
        PutChangingColumns(row, values);
        CursorUpdate(cursor, values);
    }
    TableClose(table);
}

int32 *FindDefinitionIds(SagaRow **rows, int count)
{
    int32 *definitionIds = palloc(sizeof(int32) * count);
    Table *table = TableOpen(&SagaTable, TO_READ);
    Cursor *cursor = CursorOn(table);

    for (int i = 0; i < count; i++)
        definitionIds[i] = SeekSaga(cursor, rows[i]->id) ? CursorInt(cursor, SAGA_DEFINITION_ID) : 0;
    TableClose(table);
    return definitionIds;
}

static SagaRow LookUp(const char *id, TableUse use, void (*read)(const Cursor *, SagaRow *))
{
    Table *table = TableOpen(&SagaTable, use);
    Cursor *cursor = CursorOn(table);
    SagaRow row = {.id = id};

    if (SeekSaga(cursor, id))
        read(cursor, &row);
    TableClose(table);
    return row;
}

SagaRow FindSaga(const char *id, bool isLatest)
{
    return LookUp(id, isLatest ? TO_READ_LATEST : TO_READ, ReadSagaRow);
}

SagaRow ReadSaga(const char *id)
{
    return LookUp(id, TO_READ, ReadWithSteps);
}

/* The reference is made from the token, so its index serves. */
SagaRow *FindSagasByToken(const int64 *tokens, int count)
{
    SagaRow *rows = palloc0(sizeof(SagaRow) * count);
    Table *table = TableOpen(&SagaTable, TO_READ);
    Cursor *cursor = CursorOn(table);

    for (int i = 0; i < count; i++) {
        SEEK(cursor, EQUALS(SAGA_REFERENCE, ReferenceOf(tokens[i])));
        while (rows[i].id == NULL && CursorNext(cursor)) {
            if (CursorBigint(cursor, SAGA_TOKEN) == tokens[i]) {
                rows[i].id = CursorText(cursor, SAGA_ID);
                ReadWithSteps(cursor, &rows[i]);
            }
        }
    }
    TableClose(table);
    return rows;
}

int FindDueSagas(TimestampTz from, TimestampTz until, const List *exceptIds, int limit, DueSaga *due)
{
    bool isFromStart = from == DT_NOBEGIN;

    if (isFromStart)
        ForgetQueueHead(ALL_LEASES);

    QueryResult found =
        RUN_SQL("(SELECT saga_id, due_at FROM saga.outbox WHERE " IS_LEASE " AND due_at BETWEEN $4 AND $1 "
                "AND saga_id NOT IN (SELECT unnest($3)) ORDER BY due_at LIMIT $2) UNION ALL "
                "(SELECT saga_id, wake_at FROM saga.saga WHERE wake_at BETWEEN $5 AND $1 "
                "AND saga_id NOT IN (SELECT unnest($3)) ORDER BY wake_at LIMIT $2) ORDER BY 2 LIMIT $2",
                TimeValue(until), BigintValue(limit), TextListValue(exceptIds),
                TimeValue(isFromStart ? QueueHead(ALL_LEASES, until) : from), TimeValue(from));

    for (uint64 row = 0; row < found.count; row++)
        due[row] = (DueSaga){ResultText(found, row, 0), ResultBigint(found, row, 1)};
    if (isFromStart)
        AdvanceQueueHead(ALL_LEASES, found.count == 0 ? until : due[0].dueAt);
    return (int)found.count;
}
