/*
 * The outbox and the inbox for events.
 *
 * Relays read in id order, but an id is drawn long before its commit. So a
 * transaction that emitted takes its keys' locks just before it commits, and
 * draws new ids if another has overtaken it. Until then emitters never wait.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "common/hashfn.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "pg/durable.h"
#include "pg/engine.h"
#include "pg/json.h"
#include "pg/problem.h"
#include "pg/query.h"
#include "storage/event_backlog.h"
#include "participant/events.h"

#define EVENT_LEASE (30 * USECS_PER_SEC)

/* Keys share this many locks, so that no transaction can fill the lock table. */
#define KEY_LOCKS 1024

/* Kinds of advisory lock. SQL can take only 1 and 2, so no application meets these. */
#define LOCK_KIND_KEY 0x5345
#define LOCK_KIND_TOPIC 0x5346

/* What this transaction has emitted. */
static ArrayBuildState *emittedIds;
static Bitmapset *keyLocks;

static uint32 HashText(const char *string)
{
    return hash_bytes((const unsigned char *)string, (int)strlen(string));
}

static bool LockForTransaction(uint16 kind, uint32 number, bool waits)
{
    LOCKTAG tag;

    SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, 0, number, kind);
    return LockAcquire(&tag, ExclusiveLock, false, !waits) != LOCKACQUIRE_NOT_AVAIL;
}

static bool IsOvertaken(Value ids)
{
    static KeptQuery query = {
        .sql = "SELECT topic, key, min(id), count(*) FROM saga.event WHERE id = ANY ($1) GROUP BY topic, key",
        .readsLatest = true};
    QueryResult mine = RUN(&query, ids);

    for (uint64 row = 0; row < mine.count; row++) {
        CHECK_FOR_INTERRUPTS();
        if (CountEventsFrom(ResultDatum(mine, row, 0), ResultDatum(mine, row, 1),
                            DatumGetInt64(ResultDatum(mine, row, 2))) >
            DatumGetInt64(ResultDatum(mine, row, 3)))
            return true;
    }
    return false;
}

static void PutInCommitOrder(void)
{
    static KeptQuery renumber = {
        .sql = "WITH drawn AS MATERIALIZED (SELECT id, nextval('saga.event_id') AS new_id FROM unnest($1) id)"
               " UPDATE saga.event e SET id = new_id FROM drawn WHERE e.id = drawn.id"};

    /* The transaction may have gone on to drop the extension. */
    if (!OidIsValid(get_relname_relid("event", get_namespace_oid("saga", true))))
        return;

    for (int lock = -1; (lock = bms_next_member(keyLocks, lock)) >= 0;)
        LockForTransaction(LOCK_KIND_KEY, lock, true);

    Engine engine;

    PushActiveSnapshot(GetTransactionSnapshot());
    EngineEnter(&engine);
    Value ids = DatumValue(INT8ARRAYOID, makeMdArrayResult(emittedIds, 1, &emittedIds->nelems, (int[]){1},
                                                           CurrentMemoryContext, false));
    if (IsOvertaken(ids))
        RUN(&renumber, ids);
    EngineLeave(&engine);
    PopActiveSnapshot();
}

static void AtTransactionEvent(XactEvent event, void *argument pg_attribute_unused())
{
    if (keyLocks && (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE))
        PutInCommitOrder();
    emittedIds = NULL;
    keyLocks = NULL;
}

/* The engine's own events take no lock here: their key is a saga, whose row lock orders them. */
void EmitEvent(const char *topic, const char *key, const Jsonb *payload, const Jsonb *headers)
{
    static KeptQuery insert = {.sql = "INSERT INTO saga.event (id, emitted_at, topic, key, payload, headers)"
                                      " VALUES (nextval('saga.event_id'), $1, $2, $3, $4, $5) RETURNING id"};
    static bool isRegistered;

    if (!isRegistered) {
        RegisterXactCallback(AtTransactionEvent, NULL);
        isRegistered = true;
    }

    QueryResult inserted = RUN(&insert, TimeValue(EngineNow()), TextValue(topic), TextValue(key),
                               JsonbDatumValue(payload), JsonbDatumValue(headers));

    emittedIds =
        accumArrayResult(emittedIds, ResultDatum(inserted, 0, 0), false, INT8OID, TopTransactionContext);
    ResultFree(inserted);
}

PG_FUNCTION_INFO_V1(saga_emit);
Datum saga_emit(PG_FUNCTION_ARGS)
{
    char *topic = IdArgument(fcinfo, 0, "topic");
    char *key = IdArgument(fcinfo, 1, "key");
    Jsonb *payload = JsonbArgument(fcinfo, 2);
    Jsonb *headers = JsonbArgument(fcinfo, 3);
    Engine engine;

    RaiseIfProblem(CheckGiven("payload", payload != NULL));
    RaiseIfProblem(CheckJson("payload", payload));
    RaiseIfProblem(CheckJson("headers", headers));
    if (headers && !JB_ROOT_IS_OBJECT(headers))
        RaiseIfProblem(WrongType("headers", "a JSON object", JsonRoot(headers), NULL));

    EngineEnter(&engine);
    EmitEvent(topic, key, payload, headers);
    EngineLeave(&engine);

    MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
    keyLocks = bms_add_member(keyLocks, (int)(hash_combine(HashText(topic), HashText(key)) % KEY_LOCKS));
    MemoryContextSwitchTo(caller);
    PG_RETURN_VOID();
}

static Value IdArray(const int64 *ids, int count)
{
    ArrayBuildState *array = initArrayResult(INT8OID, CurrentMemoryContext, false);

    for (int i = 0; i < count; i++)
        accumArrayResult(array, Int64GetDatum(ids[i]), false, INT8OID, CurrentMemoryContext);
    return DatumValue(INT8ARRAYOID, makeArrayResult(array, CurrentMemoryContext));
}

PG_FUNCTION_INFO_V1(saga_claim_events);
Datum saga_claim_events(PG_FUNCTION_ARGS)
{
    static KeptQuery lease = {
        .sql = "WITH leased AS (UPDATE saga.event SET leased_until = $2 WHERE id = ANY ($1)"
               " RETURNING id, topic, key, payload, headers) SELECT * FROM leased ORDER BY id"};
    int topicCount;
    char **topics = IdArrayArgument(fcinfo, 0, "topics", &topicCount);
    int maxCount = CountArgument(fcinfo, 1, "max_count");
    ReturnSetInfo *set = (ReturnSetInfo *)fcinfo->resultinfo;
    Engine engine;

    InitMaterializedSRF(fcinfo, 0);

    /* Leases that are not committed yet cannot be seen, so such a topic is passed over. */
    int lockedCount = 0;
    for (int i = 0; i < topicCount; i++)
        if (LockForTransaction(LOCK_KIND_TOPIC, HashText(topics[i]), false))
            topics[lockedCount++] = topics[i];

    EngineEnter(&engine);
    TimestampTz now = EngineNow();
    int64 *ids = palloc(sizeof(int64) * maxCount);
    int count = FindFreeEvents(topics, lockedCount, now, maxCount, ids);
    QueryResult events = RUN(&lease, IdArray(ids, count), TimeValue(now + EVENT_LEASE));

    for (uint64 row = 0; row < events.count; row++)
        tuplestore_puttuple(set->setResult, events.table->vals[row]);
    EngineLeave(&engine);
    /* This flushes the events too, so that none is delivered and then lost with the work that it tells of. */
    if (count > 0)
        MakeCommitDurable();
    return (Datum)0;
}

PG_FUNCTION_INFO_V1(saga_ack_events);
Datum saga_ack_events(PG_FUNCTION_ARGS)
{
    static KeptQuery acknowledge = {.sql = "DELETE FROM saga.event WHERE id = ANY ($1)"};
    Engine engine;

    RaiseIfProblem(CheckGiven("ids", !PG_ARGISNULL(0)));
    ArrayType *ids = PG_GETARG_ARRAYTYPE_P(0);
    RaiseIfProblem(CheckCount("the number of ids", ArrayGetNItems(ARR_NDIM(ids), ARR_DIMS(ids))));
    RaiseIfProblem(CheckGiven("an element of ids", !array_contains_nulls(ids)));

    EngineEnter(&engine);
    uint64 count = RUN(&acknowledge, DatumValue(INT8ARRAYOID, PointerGetDatum(ids))).count;
    EngineLeave(&engine);
    PG_RETURN_INT32((int32)count);
}

PG_FUNCTION_INFO_V1(saga_receive);
Datum saga_receive(PG_FUNCTION_ARGS)
{
    static KeptQuery receive = {.sql = "INSERT INTO saga.consumer_inbox (consumer, event_id, received_at)"
                                       " VALUES ($1, $2, $3) ON CONFLICT DO NOTHING"};
    char *consumer = IdArgument(fcinfo, 0, "consumer");
    char *eventId = IdArgument(fcinfo, 1, "event_id");
    Engine engine;

    EngineEnter(&engine);
    bool isFirst = RUN(&receive, TextValue(consumer), TextValue(eventId), TimeValue(EngineNow())).count > 0;
    EngineLeave(&engine);
    if (isFirst)
        MakeCommitDurable();
    PG_RETURN_BOOL(isFirst);
}
