#include "storage/claims.h"

#include "executor/executor.h"

#include "pg/record.h"
#include "storage/backlog.h"
#include "storage/children.h"
#include "storage/history.h"

#define DUE_IN(columns, part, isFirst, head)                                                                 \
    "SELECT " columns " FROM saga.outbox WHERE lane = " part " AND is_first_call = " isFirst                 \
    " AND due_at BETWEEN " head " AND $1 AND " CLAIMABLE_AT("$1")
#define OLDEST " ORDER BY due_at LIMIT $2 FOR UPDATE SKIP LOCKED"

/*
 * Subqueries and no joins: for a small claim, setting up the plan is most of the cost.
 * A large input is left where it is, since a step with "args" has no use for it.
 */
#define LEASE(due)                                                                                           \
    "UPDATE saga.outbox o SET lane = '', attempt = attempt + 1, claimed_at = $1, worker = $3, "              \
    "was_due_at = due_at, due_at = saga.lease_end(lease, deadline, $1), was_first_call = is_first_call, "    \
    "is_first_call = false "                                                                                 \
    "WHERE ctid = ANY (ARRAY(" due ")) "                                                                     \
    "RETURNING o, (SELECT ROW(definition_id, token, CASE WHEN pg_column_size(data) < 1000 THEN data END, "   \
    "meta) "                                                                                                 \
    "FROM saga.history WHERE ordinal = o.ordinal AND saga_id = o.saga_id AND " IS_START ")"

/* While any first calls are held, only the newest thousand are searched for one that is not. */
#define SEARCHED_FROM                                                                                        \
    "coalesce((SELECT due_at FROM saga.outbox WHERE $6 <> '{}' AND lane = $4 AND is_first_call "             \
    "AND due_at BETWEEN $5 AND $8 ORDER BY due_at DESC OFFSET 1000 LIMIT 1), $5)"
#define IS_NOT_HELD                                                                                          \
    "($6 = '{}' OR NOT EXISTS (SELECT FROM unnest($6, $7) AS held (id, before) WHERE outbox.due_at < "       \
    "held.before "                                                                                           \
    "AND held.id IN ((SELECT definition_id FROM saga.saga WHERE saga_id = outbox.saga_id), "                 \
    "(SELECT definition_id FROM saga.saga WHERE saga_id = "                                                  \
    "(SELECT root_id FROM saga.child WHERE saga_id = outbox.saga_id)))))"

static Micros LimitOf(Value value)
{
    return value.isNull ? NEVER : DatumGetTimestampTz(value.datum);
}

static Value FieldOf(HeapTupleHeader record, AttrNumber number, Oid type)
{
    Value value = {.type = type};

    value.datum = GetAttributeByNum(record, number, &value.isNull);
    return value;
}

static Delivery ReadDelivery(Datum record, Value start)
{
    static KeptColumns wanted = {.names = {"saga_id", "ordinal", "step_number", "undo", "attempt",
                                           "key_number", "version", "result_version", "due_at", "is_lookup",
                                           "was_due_at", "deadline", "hold_expires_at", "was_first_call",
                                           "may_retry", "definition_id", "payload_key"}};
    Delivery delivery = {.result = NullValue(JSONBOID)};
    Value values[MAX_RECORD_COLUMNS];
    const Value *next = values;

    ReadRecord(record, &wanted, values);
    delivery.sagaId = StringOf(*next++);
    delivery.ordinal = DatumGetInt64(next++->datum);
    delivery.step = DatumGetInt16(next++->datum) - 1;
    delivery.undo = DatumGetBool(next++->datum);
    delivery.attempt = DatumGetInt32(next++->datum);
    delivery.key = DatumGetInt32(next++->datum);
    delivery.issuedVersion = DatumGetInt64(next++->datum);
    delivery.resultVersion = DatumGetInt64(next++->datum);
    delivery.expiresAt = DatumGetTimestampTz(next++->datum);
    delivery.offer.isLookup = DatumGetBool(next++->datum);
    delivery.offer.dueAt = DatumGetTimestampTz(next++->datum);
    delivery.offer.deadline = LimitOf(*next++);
    delivery.offer.claimBy = LimitOf(*next++);
    delivery.offer.isFirstCall = DatumGetBool(next++->datum);
    delivery.offer.mayRetry = DatumGetBool(next++->datum);
    delivery.isRevised = !next->isNull;
    delivery.definitionId = DatumGetInt32(next++->datum);
    delivery.payloadKey = DatumGetInt32(next->datum);
    if (start.isNull)
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
                errmsg("saga \"%s\" has no history", delivery.sagaId));

    HeapTupleHeader fields = DatumGetHeapTupleHeader(start.datum);

    if (!delivery.isRevised)
        delivery.definitionId = DatumGetInt32(FieldOf(fields, 1, INT4OID).datum);
    delivery.token = DatumGetInt64(FieldOf(fields, 2, INT8OID).datum);
    delivery.payload = FieldOf(fields, 3, JSONBOID);
    delivery.meta = FieldOf(fields, 4, JSONBOID);
    return delivery;
}

static void AddDeliveries(Claim *claim, QueryResult result)
{
    for (uint64 row = 0; row < result.count; row++)
        claim->deliveries[claim->count++] =
            ReadDelivery(ResultDatum(result, row, 0), ResultValue(result, row, 1));
}

static QueryResult LeaseFromHeads(const Claim *claim, const QueuePart *parts, int count)
{
    static KeptQuery oneQueue = {.sql = LEASE("SELECT * FROM (" DUE_IN("ctid", "$4", "false", "$5") OLDEST
                                              ") begun UNION ALL "
                                              "SELECT * FROM (" DUE_IN("ctid", "$4", "true", "$6") OLDEST
                                              ") first LIMIT $2")};
    static KeptQuery manyParts = {
        .sql = LEASE(
            "SELECT due.ctid FROM (SELECT unnest($4), unnest($5), unnest($6)) AS q (name, is_first, head), "
            "LATERAL (" DUE_IN("ctid, due_at", "q.name", "q.is_first", "q.head") OLDEST
            ") due "
            "ORDER BY q.is_first, due.due_at LIMIT $2")};

    if (count == 2 && parts[1].hasFirstCalls)
        return RUN(&oneQueue, TimeValue(claim->now), BigintValue(claim->limit), TextValue(claim->worker),
                   TextValue(parts[0].queue), TimeValue(QueueHead(parts[0], claim->now)),
                   TimeValue(QueueHead(parts[1], claim->now)));

    Datum *names = palloc(sizeof(Datum) * count);
    Datum *areFirst = palloc(sizeof(Datum) * count);
    Datum *heads = palloc(sizeof(Datum) * count);

    for (int i = 0; i < count; i++) {
        names[i] = CStringGetTextDatum(parts[i].queue);
        areFirst[i] = BoolGetDatum(parts[i].hasFirstCalls);
        heads[i] = TimestampTzGetDatum(QueueHead(parts[i], claim->now));
    }
    return RUN(&manyParts, TimeValue(claim->now), BigintValue(claim->limit), TextValue(claim->worker),
               ArrayValue(names, count, TEXTOID), ArrayValue(areFirst, count, BOOLOID),
               ArrayValue(heads, count, TIMESTAMPTZOID));
}

static int CompareDeliveries(const void *left, const void *right)
{
    const Delivery *first = left;
    const Delivery *second = right;

    if (first->offer.isFirstCall != second->offer.isFirstCall)
        return first->offer.isFirstCall - second->offer.isFirstCall;
    if (first->offer.dueAt != second->offer.dueAt)
        return first->offer.dueAt < second->offer.dueAt ? -1 : 1;

    int order = strcmp(first->sagaId, second->sagaId);

    return order != 0 ? order : first->step - second->step;
}

void LeaseOldest(Claim *claim, const QueuePart *parts, int partCount)
{
    QueryResult result = LeaseFromHeads(claim, parts, partCount);
    bool mayHaveMissed = false;

    for (int i = 0; result.count == 0 && i < partCount; i++)
        mayHaveMissed |= ForgetQueueHead(parts[i]);
    AddDeliveries(claim, mayHaveMissed ? LeaseFromHeads(claim, parts, partCount) : result);
    qsort(claim->deliveries, claim->count, sizeof(Delivery), CompareDeliveries);

    /* A full claim that has no first call may not have looked at any. */
    TimestampTz oldest[2] = {claim->now, claim->count < claim->limit ? claim->now : DT_NOBEGIN};

    for (int i = claim->count - 1; i >= 0; i--)
        oldest[claim->deliveries[i].offer.isFirstCall] = claim->deliveries[i].offer.dueAt;
    for (int i = 0; i < partCount; i++) {
        if (oldest[parts[i].hasFirstCalls] != DT_NOBEGIN)
            AdvanceQueueHead(parts[i], oldest[parts[i].hasFirstCalls]);
    }
}

void LeaseNewest(Claim *claim, const char *queue, int limit, TimestampTz dueBy, const List *laterQueues)
{
    static KeptQuery query = {
        .sql = LEASE(DUE_IN("ctid", "$4", "true",
                            SEARCHED_FROM) " AND due_at <= $8 AND " IS_NOT_HELD
                                           " ORDER BY due_at DESC LIMIT $2 FOR UPDATE SKIP LOCKED")};
    Datum *ids = palloc(0);
    Datum *times = palloc(0);
    int count = 0;
    ListCell *cell;

    foreach (cell, laterQueues) {
        const LaterQueue *later = lfirst(cell);
        bool holds = later->heldBefore != DT_NOBEGIN && (later->isMeasured || dueBy == claim->now);
        int held = holds ? list_length(later->definitionIds) : 0;

        ids = repalloc(ids, sizeof(Datum) * (count + held));
        times = repalloc(times, sizeof(Datum) * (count + held));
        for (int i = 0; i < held; i++) {
            ids[count] = Int32GetDatum(list_nth_int(later->definitionIds, i));
            times[count++] = TimestampTzGetDatum(later->heldBefore);
        }
    }
    AddDeliveries(claim, RUN(&query, TimeValue(claim->now),
                             BigintValue(Min(claim->limit - claim->count, limit)), TextValue(claim->worker),
                             TextValue(queue), TimeValue(QueueHead((QueuePart){queue, true}, claim->now)),
                             ArrayValue(ids, count, INT4OID), ArrayValue(times, count, TIMESTAMPTZOID),
                             TimeValue(dueBy)));
}

/* Only for the commands that have more than a small input. */
void ReadPayloads(Claim *claim)
{
    static KeptQuery query = {
        .sql = "SELECT r.n, (" SELECT_PAYLOAD(
            "r.id", "r.step",
            "r.key") "), "
                     "(SELECT data FROM saga.history WHERE r.lacks_input AND ordinal = r.ordinal AND saga_id "
                     "= r.id "
                     "AND " IS_START "), "
                     "(SELECT data FROM saga.history WHERE ordinal = r.ordinal AND saga_id = r.id AND "
                     "version = "
                     "r.result_version) "
                     "FROM %s AS r (n, ordinal, id, step, key, lacks_input, result_version)"};
    Rows wanted = {0};

    for (int i = 0; i < claim->count; i++) {
        const Delivery *delivery = &claim->deliveries[i];
        bool mayHaveOwn = delivery->hasArgs || delivery->isRevised;

        if (mayHaveOwn || delivery->payload.isNull || delivery->resultVersion != 0)
            ADD_ROW(&wanted, IntValue(i), BigintValue(delivery->ordinal), TextValue(delivery->sagaId),
                    NullIf(!mayHaveOwn, IntValue(delivery->step + 1)), IntValue(delivery->payloadKey),
                    BoolValue(!delivery->hasArgs && delivery->payload.isNull),
                    NullIf(delivery->resultVersion == 0, BigintValue(delivery->resultVersion)));
    }

    QueryResult found = QueryRunRows(&query, &wanted);

    for (uint64 row = 0; row < found.count; row++) {
        Delivery *delivery = &claim->deliveries[ResultInt(found, row, 0)];

        if (delivery->hasArgs || !ResultIsNull(found, row, 1))
            delivery->payload = ResultValue(found, row, 1);
        else if (delivery->payload.isNull)
            delivery->payload = ResultValue(found, row, 2);
        delivery->result = ResultValue(found, row, 3);
    }
}

/* A child's time ends with its parent's, which only its claim limit tells. */
#define FIRST_IN_LANE(rest)                                                                                  \
    "SELECT due_at, CASE WHEN strpos(saga_id, '" CHILD_SEPARATOR "') > 0 "                                   \
    "THEN least(deadline, hold_expires_at) ELSE deadline END, hold_expires_at "                              \
    "FROM saga.outbox WHERE lane = $1 AND is_first_call = $2 "                                               \
    "AND due_at >= $3 AND " CLAIMABLE_AT("$4") rest " LIMIT 1"

static bool FindFirst(KeptQuery *query, QueuePart part, TimestampTz now, Offer *offer)
{
    QueryResult found = RUN(query, TextValue(part.queue), BoolValue(part.hasFirstCalls),
                            TimeValue(QueueHead(part, now)), TimeValue(now));

    if (found.count == 1)
        *offer = (Offer){.dueAt = ResultBigint(found, 0, 0),
                         .deadline = LimitOf(ResultValue(found, 0, 1)),
                         .claimBy = LimitOf(ResultValue(found, 0, 2))};
    ResultFree(found);
    return found.count == 1;
}

TimestampTz EarliestDue(QueuePart part, TimestampTz now)
{
    static KeptQuery query = {.sql = FIRST_IN_LANE(" ORDER BY due_at"), .readsLatest = true};
    Offer offer;

    return FindFirst(&query, part, now, &offer) ? offer.dueAt : DT_NOEND;
}

#define WAITING " AND due_at <= $4 AND deadline IS NOT NULL ORDER BY due_at"

bool FindWaiting(QueuePart part, bool isNewest, TimestampTz now, Offer *offer)
{
    static KeptQuery queries[] = {{.sql = FIRST_IN_LANE(WAITING)}, {.sql = FIRST_IN_LANE(WAITING " DESC")}};

    return FindFirst(&queries[isNewest], part, now, offer);
}
