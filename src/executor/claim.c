/* saga_claim: takes what the machine has offered. It decides nothing, and leaves the sagas' rows alone. */
#include "postgres.h"

#include "executor/executor.h"
#include "funcapi.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

#include "executor/command.h"
#include "storage/queue_head.h"
#include "executor/overload.h"
#include "executor/wake.h"
#include "pg/durable.h"
#include "pg/engine.h"
#include "pg/record.h"

#define DUE_IN(columns, lane, isFirst, head)                                                                 \
    "SELECT " columns " FROM saga.outbox WHERE lane = " lane " AND is_first_call = " isFirst                 \
    " AND due_at BETWEEN " head " AND $1 AND " CLAIMABLE_AT("$1")
#define OLDEST " ORDER BY due_at LIMIT $2 FOR UPDATE SKIP LOCKED"

/*
 * Subqueries and no joins: for a small claim, setting up the plan is most of the cost.
 * A large input is left where it is, since a step with "args" has no use for it.
 */
#define LEASE(due)                                                                                           \
    "UPDATE saga.outbox o SET lane = '', attempt = attempt + 1, claimed_at = $1, worker = $3, "              \
    "was_due_at = due_at, due_at = least($1 + lease, deadline), was_first_call = is_first_call, "            \
    "is_first_call = false "                                                                                 \
    "WHERE ctid = ANY (ARRAY(" due ")) "                                                                     \
    "RETURNING o, (SELECT ROW(definition_id, token, CASE WHEN pg_column_size(data) < 1000 THEN data END, "   \
    "meta) "                                                                                                 \
    "FROM saga.history WHERE ordinal = o.ordinal AND saga_id = o.saga_id AND version = 1)"

/* How far back a crowded queue is searched for first calls that are not held. */
#define NEWEST_SEARCHED "1000"

typedef struct Leased {
    Delivery delivery;
    Value ordinal;
    Value resultVersion;
    TimestampTz wasDueAt;
    bool wasFirstCall;
    bool wasBehind;
} Leased;

typedef struct Claim {
    char **queues;
    int queueCount;
    int limit;
    const char *worker;
    TimestampTz now;

    LaneId *lanes; /* those that are taken oldest first */
    int laneCount;
    Leased *leased;
    int count;
} Claim;

static Value ArrayValue(Datum *elements, int count, Oid type)
{
    int16 length;
    bool isByValue;
    char alignment;

    get_typlenbyvalalign(type, &length, &isByValue, &alignment);
    return DatumValue(get_array_type(type),
                      PointerGetDatum(construct_array(elements, count, type, length, isByValue, alignment)));
}

/* First calls come after all other commands. */
static QueryResult LeaseOldest(const Claim *claim)
{
    static KeptQuery oneQueue = {.sql = LEASE("SELECT * FROM (" DUE_IN("ctid", "$4", "false", "$5") OLDEST
                                              ") begun UNION ALL "
                                              "SELECT * FROM (" DUE_IN("ctid", "$4", "true", "$6") OLDEST
                                              ") first LIMIT $2")};
    static KeptQuery manyLanes = {
        .sql = LEASE(
            "SELECT due.ctid FROM (SELECT unnest($4), unnest($5), unnest($6)) AS q (name, is_first, head), "
            "LATERAL (" DUE_IN("ctid, due_at", "q.name", "q.is_first", "q.head") OLDEST
            ") due "
            "ORDER BY q.is_first, due.due_at LIMIT $2")};
    int count = claim->laneCount;

    if (claim->queueCount == 1 && count == 2)
        return RUN(&oneQueue, TimeValue(claim->now), BigintValue(claim->limit), TextValue(claim->worker),
                   TextValue(claim->queues[0]), TimeValue(LaneHead(claim->lanes[0], claim->now)),
                   TimeValue(LaneHead(claim->lanes[1], claim->now)));

    Datum *names = palloc(sizeof(Datum) * count);
    Datum *areFirst = palloc(sizeof(Datum) * count);
    Datum *heads = palloc(sizeof(Datum) * count);

    for (int i = 0; i < count; i++) {
        names[i] = CStringGetTextDatum(claim->lanes[i].name);
        areFirst[i] = BoolGetDatum(claim->lanes[i].hasFirstCalls);
        heads[i] = TimestampTzGetDatum(LaneHead(claim->lanes[i], claim->now));
    }
    return RUN(&manyLanes, TimeValue(claim->now), BigintValue(claim->limit), TextValue(claim->worker),
               ArrayValue(names, count, TEXTOID), ArrayValue(areFirst, count, BOOLOID),
               ArrayValue(heads, count, TIMESTAMPTZOID));
}

static QueryResult LeaseNewest(const Claim *claim, const char *queue, Admission admission)
{
    static KeptQuery query = {
        .sql = LEASE(DUE_IN(
            "ctid", "$4", "true",
            "coalesce((SELECT due_at FROM saga.outbox WHERE $6 <> '{}' AND lane = $4 AND is_first_call "
            "AND due_at BETWEEN $5 AND $1 ORDER BY due_at DESC OFFSET " NEWEST_SEARCHED
            " LIMIT 1), $5)") " AND ($6 = '{}' OR (SELECT definition_id FROM saga.saga WHERE saga_id = "
                              "outbox.saga_id) <> ALL ($6))"
                              " ORDER BY due_at DESC LIMIT $2 FOR UPDATE SKIP LOCKED")};
    int count = list_length(admission.heldDefinitions);
    Datum *held = palloc(sizeof(Datum) * count);

    for (int i = 0; i < count; i++)
        held[i] = Int32GetDatum(list_nth_int(admission.heldDefinitions, i));
    return RUN(&query, TimeValue(claim->now), BigintValue(Min(claim->limit - claim->count, admission.room)),
               TextValue(claim->worker), TextValue(queue),
               TimeValue(LaneHead((LaneId){queue, true}, claim->now)), ArrayValue(held, count, INT4OID));
}

static Value FieldOf(HeapTupleHeader record, AttrNumber number, Oid type)
{
    Value value = {.type = type};

    value.datum = GetAttributeByNum(record, number, &value.isNull);
    return value;
}

static void ReadStart(Delivery *delivery, Value start)
{
    if (start.isNull)
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
                errmsg("saga \"%s\" has no history", delivery->sagaId));

    HeapTupleHeader record = DatumGetHeapTupleHeader(start.datum);

    delivery->definition = DefinitionById(DatumGetInt32(FieldOf(record, 1, INT4OID).datum));
    delivery->token = DatumGetInt64(FieldOf(record, 2, INT8OID).datum);
    delivery->payload = FieldOf(record, 3, JSONBOID);
    delivery->meta = FieldOf(record, 4, JSONBOID);
}

static Leased ReadLeased(QueryResult result, uint64 row, TimestampTz now)
{
    enum {
        ORDINAL,
        SAGA,
        STEP,
        UNDO,
        IS_LOOKUP,
        ATTEMPT,
        KEY,
        VERSION,
        DUE_AT,
        RESULT_VERSION,
        WAS_DUE_AT,
        WAS_FIRST_CALL,
        DEADLINE,
        CLAIM_BY,
        COLUMNS
    };
    static KeptColumns wanted = {.names = {"ordinal", "saga_id", "step_number", "undo", "is_lookup",
                                           "attempt", "key_number", "version", "due_at", "result_version",
                                           "was_due_at", "was_first_call", "deadline", "hold_expires_at"}};
    Value values[COLUMNS];

    ReadRecord(ResultDatum(result, row, 0), &wanted, values);

    Delivery delivery = {.sagaId = StringOf(values[SAGA]),
                         .step = DatumGetInt16(values[STEP].datum) - 1,
                         .undo = DatumGetBool(values[UNDO].datum),
                         .isLookup = DatumGetBool(values[IS_LOOKUP].datum),
                         .attempt = DatumGetInt32(values[ATTEMPT].datum),
                         .key = DatumGetInt32(values[KEY].datum),
                         .version = DatumGetInt64(values[VERSION].datum),
                         .expiresAt = values[DUE_AT],
                         .result = NullValue(JSONBOID)};

    ReadStart(&delivery, ResultValue(result, row, 1));
    if (delivery.step < 0 || delivery.step >= delivery.definition->plan.stepCount)
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
                errmsg("saga \"%s\" has a command for no step of its definition", delivery.sagaId));

    TimestampTz wasDueAt = DatumGetTimestampTz(values[WAS_DUE_AT].datum);
    Value limit = values[values[CLAIM_BY].isNull ? DEADLINE : CLAIM_BY];

    return (Leased){.delivery = delivery,
                    .ordinal = values[ORDINAL],
                    .resultVersion = values[RESULT_VERSION],
                    .wasDueAt = wasDueAt,
                    .wasFirstCall = DatumGetBool(values[WAS_FIRST_CALL].datum),
                    .wasBehind = !limit.isNull && IsBehind(wasDueAt, DatumGetTimestampTz(limit.datum), now)};
}

static void AddLeased(Claim *claim, QueryResult result)
{
    for (uint64 row = 0; row < result.count; row++)
        claim->leased[claim->count++] = ReadLeased(result, row, claim->now);
}

static int CompareLeased(const void *left, const void *right)
{
    const Leased *first = left;
    const Leased *second = right;

    if (first->wasFirstCall != second->wasFirstCall)
        return first->wasFirstCall - second->wasFirstCall;
    if (first->wasDueAt != second->wasDueAt)
        return first->wasDueAt < second->wasDueAt ? -1 : 1;

    int order = strcmp(first->delivery.sagaId, second->delivery.sagaId);

    return order != 0 ? order : first->delivery.step - second->delivery.step;
}

static const char *QueueOf(const Leased *leased)
{
    return leased->delivery.definition->specs[leased->delivery.step].queue;
}

static void NoteClearLanes(const Claim *claim)
{
    /* A full claim that has no first call may not have looked at any. */
    TimestampTz oldest[2] = {claim->now, claim->count < claim->limit ? claim->now : DT_NOBEGIN};

    for (int i = claim->count - 1; i >= 0; i--)
        oldest[claim->leased[i].wasFirstCall] = claim->leased[i].wasDueAt;
    for (int i = 0; i < claim->laneCount; i++) {
        if (oldest[claim->lanes[i].hasFirstCalls] != DT_NOBEGIN)
            LaneIsClearUpTo(claim->lanes[i], oldest[claim->lanes[i].hasFirstCalls]);
    }
}

/* For each queue that is behind with sagas that have begun, how many of its commands this claim took. */
static void NotePace(const Claim *claim)
{
    Rows rows = {0};

    for (int queue = 0; queue < claim->queueCount; queue++) {
        bool isBehind = false;
        int count = 0;

        for (int i = 0; i < claim->count && !claim->leased[i].wasFirstCall; i++) {
            if (claim->queueCount > 1 && strcmp(QueueOf(&claim->leased[i]), claim->queues[queue]) != 0)
                continue;
            isBehind |= claim->leased[i].wasBehind;
            count++;
        }
        if (isBehind)
            ADD_ROW(&rows, TextValue(claim->queues[queue]), TimeValue(claim->now), IntValue(count),
                    IntValue(0));
    }
    NoteLoad(&rows);
}

static void TakeOldest(Claim *claim)
{
    QueryResult result = LeaseOldest(claim);
    bool mayHaveMissed = false;

    for (int i = 0; result.count == 0 && i < claim->laneCount; i++)
        mayHaveMissed |= LaneReconsider(claim->lanes[i]);
    AddLeased(claim, mayHaveMissed ? LeaseOldest(claim) : result);
    qsort(claim->leased, claim->count, sizeof(Leased), CompareLeased);
    NoteClearLanes(claim);
    NotePace(claim);
}

static void TakeCommands(Claim *claim)
{
    static unsigned turn; /* so that no crowded queue always comes last */
    Admission *admissions = palloc(sizeof(Admission) * claim->queueCount);

    claim->lanes = palloc(sizeof(LaneId) * 2 * claim->queueCount);
    claim->leased = palloc(sizeof(Leased) * claim->limit);
    for (int i = 0; i < claim->queueCount; i++) {
        admissions[i] = AdmissionTo(claim->queues[i], claim->now);
        claim->lanes[claim->laneCount++] = (LaneId){claim->queues[i], false};
        if (!admissions[i].isCrowded)
            claim->lanes[claim->laneCount++] = (LaneId){claim->queues[i], true};
    }
    TakeOldest(claim);
    turn++;
    for (int i = 0; i < claim->queueCount && claim->count < claim->limit; i++) {
        int queue = (int)((turn + i) % claim->queueCount);

        if (!admissions[queue].isCrowded)
            continue;

        QueryResult newest = LeaseNewest(claim, claim->queues[queue], admissions[queue]);

        NoteAdmitted(claim->queues[queue], (int)newest.count);
        AddLeased(claim, newest);
    }
}

static bool HasArgs(const Delivery *delivery)
{
    return delivery->definition->plan.steps[delivery->step].hasArgs;
}

/* Only for the commands that have more than a small input. */
static void FetchPayloadsAndResults(Leased *leased, int count)
{
    static KeptQuery query = {
        .sql =
            "SELECT r.n, (SELECT payload FROM saga.payload WHERE saga_id = r.id AND step_number = r.step), "
            "(SELECT data FROM saga.history WHERE ordinal = r.ordinal AND saga_id = r.id AND version = "
            "r.input_version), "
            "(SELECT data FROM saga.history WHERE ordinal = r.ordinal AND saga_id = r.id AND version = "
            "r.result_version) "
            "FROM %s AS r (n, ordinal, id, step, input_version, result_version)"};
    Rows wanted = {0};

    for (int i = 0; i < count; i++) {
        const Delivery *delivery = &leased[i].delivery;
        bool lacksInput = !HasArgs(delivery) && delivery->payload.isNull;

        if (HasArgs(delivery) || lacksInput || !leased[i].resultVersion.isNull)
            ADD_ROW(&wanted, IntValue(i), leased[i].ordinal, TextValue(delivery->sagaId),
                    NullIf(!HasArgs(delivery), IntValue(delivery->step + 1)),
                    NullIf(!lacksInput, BigintValue(1)), leased[i].resultVersion);
    }

    QueryResult found = QueryRunRows(&query, &wanted);

    for (uint64 row = 0; row < found.count; row++) {
        Delivery *delivery = &leased[DatumGetInt32(ResultDatum(found, row, 0))].delivery;

        if (HasArgs(delivery) || delivery->payload.isNull)
            delivery->payload = ResultValue(found, row, HasArgs(delivery) ? 1 : 2);
        delivery->result = ResultValue(found, row, 3);
    }
}

static void ReturnCommands(Leased *leased, int count, const ReturnSetInfo *set)
{
    FetchPayloadsAndResults(leased, count);
    for (int i = 0; i < count; i++) {
        Value columns[COMMAND_COLUMNS];
        Datum values[COMMAND_COLUMNS];
        bool nulls[COMMAND_COLUMNS];

        DeliveryColumns(&leased[i].delivery, columns);
        for (int column = 0; column < COMMAND_COLUMNS; column++) {
            values[column] = columns[column].datum;
            nulls[column] = columns[column].isNull;
        }
        tuplestore_putvalues(set->setResult, set->setDesc, values, nulls);
    }
}

PG_FUNCTION_INFO_V1(saga_claim);
Datum saga_claim(PG_FUNCTION_ARGS)
{
    int given;
    Claim claim = {.queues = IdArrayArgument(fcinfo, 0, "queues", &given),
                   .limit = CountArgument(fcinfo, 1, "max_count"),
                   .worker = PG_ARGISNULL(2) ? NULL : IdArgument(fcinfo, 2, "worker")};
    Engine engine;

    RefuseInsideStepFunction("saga_claim");
    InitMaterializedSRF(fcinfo, 0);
    EngineEnter(&engine);
    for (int i = 0; i < given; i++) {
        if (!QueueIsPaused(claim.queues[i]))
            claim.queues[claim.queueCount++] = claim.queues[i];
    }
    claim.now = EngineNow();
    if (claim.queueCount > 0 && claim.limit > 0)
        TakeCommands(&claim);
    if (claim.count > 0)
        ReturnCommands(claim.leased, claim.count, (ReturnSetInfo *)fcinfo->resultinfo);
    EngineLeave(&engine);

    /* From a claim on, the effect may exist. Neither a crash nor a failover may forget that. */
    if (claim.count > 0) {
        MakeCommitDurable();
        NoteFruitfulClaim();
    }
    return (Datum)0;
}
