#include "storage/sagas.h"

#include "machine/words.h"
#include "pg/digest.h"
#include "pg/problem.h"
#include "pg/record.h"
#include "storage/outbox.h"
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

static Rows NumberedIds(SagaRow **rows, int count)
{
    Rows ids = {0};

    for (int i = 0; i < count; i++)
        ADD_ROW(&ids, IntValue(i), TextValue(rows[i]->id));
    return ids;
}

/*
 * After the insert, which has waited for any purge of that id that was under way. A child that is started
 * again has the token of its orphans, and takes them over.
 */
static void TakeBackUsedIds(SagaRow **rows, const Rows *digests)
{
    static KeptQuery find = {.sql = "SELECT r.n FROM %s AS r (n, digest, id, token) "
                                    "WHERE (SELECT true FROM saga.purged_id WHERE digest = r.digest) "
                                    "OR (SELECT true FROM saga.standing_orphan WHERE saga_id = r.id "
                                    "AND right(effect_id, 16) <> encode(int8send(r.token), 'hex') LIMIT 1)",
                             .readsLatest = true};
    QueryResult used = QueryRunRows(&find, digests);

    for (uint64 found = 0; found < used.count; found++) {
        SagaRow *row = rows[ResultInt(used, found, 0)];

        if (ItemPointerIsValid(&row->tid))
            RUN_SQL("DELETE FROM saga.saga WHERE saga_id = $1", TextValue(row->id));
        ItemPointerSetInvalid(&row->tid);
    }
}

void InsertSagas(SagaRow **rows, int count)
{
    static KeptQuery query = {
        .sql = "INSERT INTO saga.saga (ordinal, token, started_at, deadline, definition_id, halted, saga_id, "
               "reference, wake_at, finished_at, updated_at, version, status, state, reason, owner, steps) "
               "SELECT * FROM %s AS r ON CONFLICT (saga_id) DO NOTHING RETURNING saga_id, ctid",
        .isWholeRows = true};
    Rows values = {0};
    Rows digests = {0};

    for (int i = 0; i < count; i++) {
        SagaRow *row = rows[i];
        const char *digest = Sha256(row->id);

        row->token =
            (int64)((DigestAsNumber(digest) & DIGEST_BITS_OF_TOKEN) | (row->token & ~DIGEST_BITS_OF_TOKEN));
        row->ordinal = row->updatedAt + i;
        ADD_ROW(&digests, IntValue(i), DatumValue(UUIDOID, PointerGetDatum(digest)), TextValue(row->id),
                BigintValue(row->token));
        ADD_ROW(&values, BigintValue(row->ordinal), BigintValue(row->token), TimeValue(row->updatedAt),
                TimeValue(row->deadline), IntValue(row->definitionId), BoolValue(row->halted),
                TextValue(row->id), ReferenceOf(row->token), TimeOrNull(row->wakeAt),
                TimeOrNull(row->finishedAt), TimeValue(row->updatedAt), BigintValue(row->version),
                TextValue(StatusNames[row->status]), TextValue(row->state), TextValue(row->reason),
                TextValue(row->owner), DatumValue(BYTEAOID, PointerGetDatum(row->steps)));
    }

    /* The rows come back in the order in which they went in. */
    QueryResult inserted = QueryRunRows(&query, &values);
    uint64 next = 0;

    for (int i = 0; i < count && next < inserted.count; i++) {
        if (inserted.count == (uint64)count || strcmp(rows[i]->id, ResultText(inserted, next, 0)) == 0)
            rows[i]->tid = ResultTid(inserted, next++, 1);
    }
    TakeBackUsedIds(rows, &digests);
}

static void ReadSagaRow(Datum record, SagaRow *row)
{
    static KeptColumns wanted = {.names = {"definition_id", "ordinal", "token", "deadline", "wake_at",
                                           "finished_at", "updated_at", "version", "halted", "status",
                                           "state", "reason", "owner", "steps"}};
    Value values[MAX_RECORD_COLUMNS];
    const Value *next = values;

    ReadRecord(record, &wanted, values);
    row->definitionId = DatumGetInt32(next++->datum);
    row->ordinal = DatumGetInt64(next++->datum);
    row->token = DatumGetInt64(next++->datum);
    row->deadline = DatumGetTimestampTz(next++->datum);
    row->wakeAt = DatumGetTimestampTz(next++->datum);
    row->finishedAt = DatumGetTimestampTz(next++->datum);
    row->updatedAt = DatumGetTimestampTz(next++->datum);
    row->version = DatumGetInt64(next++->datum);
    row->halted = DatumGetBool(next++->datum);
    row->status = ChoiceOf("status", StringOf(*next++), StatusNames, lengthof(StatusNames));
    row->state = StringOf(*next++);
    row->reason = StringOf(*next++);
    row->owner = StringOf(*next++);
    row->steps = DatumGetByteaPP(next->datum);
}

/* FOR UPDATE would block a foreign key's check. */
#define LOCK_ONE(waiting)                                                                                    \
    "SELECT 0, s.ctid, s, o.ctid, o FROM saga.saga s LEFT JOIN saga.outbox o "                               \
    "ON o.ordinal = s.ordinal AND o.saga_id = $1 WHERE s.saga_id = $1 FOR NO KEY UPDATE OF s" waiting

/* LATERAL fixes the order of locking, and makes a plan that is slower to start. */
#define LOCK_MANY(waiting)                                                                                   \
    "SELECT r.n, s.ctid, s.saga, o.* FROM %s AS r (n, id) CROSS JOIN LATERAL ("                              \
    "SELECT ctid, saga, ordinal FROM saga.saga WHERE saga_id = r.id FOR NO KEY UPDATE" waiting ") s "        \
    "LEFT JOIN LATERAL (SELECT o.ctid, o FROM saga.outbox o WHERE ordinal = s.ordinal AND saga_id = r.id "   \
    "OFFSET 0) o ON true"

void LockSagas(SagaRow **rows, int count, bool skipsLocked)
{
    static KeptQuery one[] = {{.sql = LOCK_ONE("")}, {.sql = LOCK_ONE(" SKIP LOCKED")}};
    static KeptQuery many[] = {{.sql = LOCK_MANY("")}, {.sql = LOCK_MANY(" SKIP LOCKED")}};
    Rows ids = NumberedIds(rows, count > 1 ? count : 0);
    QueryResult result =
        count == 1 ? RUN(&one[skipsLocked], TextValue(rows[0]->id)) : QueryRunRows(&many[skipsLocked], &ids);

    for (uint64 found = 0; found < result.count; found++) {
        SagaRow *row = rows[ResultInt(result, found, 0)];

        if (row->definitionId == 0)
            ReadSagaRow(ResultDatum(result, found, 2), row);
        row->tid = ResultTid(result, found, 1);
        if (!ResultIsNull(result, found, 3))
            AddOutboxRow(row, ResultDatum(result, found, 3), ResultDatum(result, found, 4));
    }
}

void UpdateSagas(SagaRow **rows, int count)
{
    static KeptQuery query = {
        .sql =
            "UPDATE saga.saga s SET deadline = r.deadline, wake_at = r.wake_at, finished_at = r.finished_at, "
            "updated_at = r.updated_at, version = r.version, halted = r.halted, status = r.status, "
            "state = r.state, reason = r.reason, owner = r.owner, steps = r.steps "
            "FROM %s AS r (tid, deadline, wake_at, finished_at, updated_at, version, halted, status, state, "
            "reason, owner, steps) WHERE s.ctid = r.tid"};
    Rows values = {0};

    for (int i = 0; i < count; i++) {
        SagaRow *row = rows[i];

        ADD_ROW(&values, TidValue(&row->tid), TimeValue(row->deadline), TimeOrNull(row->wakeAt),
                TimeOrNull(row->finishedAt), TimeValue(row->updatedAt), BigintValue(row->version),
                BoolValue(row->halted), TextValue(StatusNames[row->status]), TextValue(row->state),
                TextValue(row->reason), TextValue(row->owner),
                DatumValue(BYTEAOID, PointerGetDatum(row->steps)));
    }
    ChangeLockedRows(&query, &values);
}

int32 *FindDefinitionIds(SagaRow **rows, int count)
{
    static KeptQuery query = {
        .sql = "SELECT (SELECT definition_id FROM saga.saga WHERE saga_id = r.id) FROM %s AS r (n, id)"};
    Rows ids = NumberedIds(rows, count);
    QueryResult found = QueryRunRows(&query, &ids);
    int32 *definitionIds = palloc(sizeof(int32) * count);

    for (int i = 0; i < count; i++)
        definitionIds[i] = ResultInt(found, i, 0);
    return definitionIds;
}

#define FIND_SAGA "SELECT s FROM saga.saga s WHERE saga_id = $1"

SagaRow FindSaga(const char *id, bool isLatest)
{
    static KeptQuery queries[] = {{.sql = FIND_SAGA}, {.sql = FIND_SAGA, .readsLatest = true}};
    QueryResult found = RUN(&queries[isLatest], TextValue(id));
    SagaRow row = {.id = id};

    if (found.count == 1)
        ReadSagaRow(ResultDatum(found, 0, 0), &row);
    row.steps = NULL;
    ResultFree(found);
    return row;
}

/* The reference is made from the token, so its index serves. */
SagaRow *FindSagasByToken(const int64 *tokens, int count)
{
    static KeptQuery query = {
        .sql = "SELECT r.n, s.* FROM %s AS r (n, reference, token) CROSS JOIN LATERAL (SELECT saga_id, saga "
               "FROM saga.saga WHERE reference = r.reference AND token = r.token LIMIT 1) s"};
    SagaRow *rows = palloc0(sizeof(SagaRow) * count);
    Rows wanted = {0};

    for (int i = 0; i < count; i++)
        ADD_ROW(&wanted, IntValue(i), ReferenceOf(tokens[i]), BigintValue(tokens[i]));

    QueryResult found = QueryRunRows(&query, &wanted);

    for (uint64 i = 0; i < found.count; i++) {
        SagaRow *row = &rows[ResultInt(found, i, 0)];

        row->id = ResultText(found, i, 1);
        ReadSagaRow(ResultDatum(found, i, 2), row);
    }
    return rows;
}

SagaRow ReadSaga(const char *id)
{
    QueryResult found = RUN_SQL(FIND_SAGA, TextValue(id));
    SagaRow row = {.id = id};

    if (found.count == 1) {
        ReadSagaRow(ResultDatum(found, 0, 0), &row);
        row.steps = DatumGetByteaPCopy(PointerGetDatum(row.steps));
    }
    ResultFree(found);
    return row;
}

TimestampTz FindStart(const SagaRow *row)
{
    return ResultBigint(RUN_SQL("SELECT started_at FROM saga.saga WHERE saga_id = $1", TextValue(row->id)), 0,
                        0);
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
