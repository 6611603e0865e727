/* saga_claim: takes what the machine has offered. It decides nothing, and leaves the sagas' rows alone. */
#include "postgres.h"

#include "access/xact.h"
#include "funcapi.h"
#include "utils/guc.h"

#include "driver/command.h"
#include "driver/lanes.h"
#include "driver/wake.h"
#include "engine/engine.h"

#define DUE_IN(lane, head)                                                                                   \
    "SELECT ctid, saga_id, due_at FROM saga.outbox WHERE lane = " lane " AND due_at BETWEEN " head           \
    " AND $1 AND " CLAIMABLE_AT("$1") " ORDER BY due_at LIMIT $2 FOR UPDATE SKIP LOCKED"

#define LEASE(due)                                                                                           \
    "UPDATE saga.outbox o SET lane = '', attempt = o.attempt + 1, claimed_at = $1, worker = $3, "            \
    "due_at = least($1 + o.lease_micros * interval '1 microsecond', o.deadline) FROM (" due ") d, LATERAL (" \
    "SELECT definition_id, token, data, meta FROM saga.history WHERE saga_id = d.saga_id AND version = 1 "   \
    "OFFSET 0) h "                                                                                           \
    "WHERE o.ctid = d.ctid RETURNING o.saga_id, h.definition_id, h.token, o.step_number, o.undo, "           \
    "o.is_lookup, "                                                                                          \
    "o.attempt, o.key_number, o.version, o.due_at, h.data, h.meta, o.result_version, d.due_at"

enum {
    RESULT_VERSION_COLUMN = 12,
    WAS_DUE_COLUMN = 13
};

typedef struct Claim {
    char **queues;
    int queueCount;
    int limit;
    const char *worker;
    TimestampTz now;
} Claim;

static QueryResult LeaseDueCommands(const Claim *claim)
{
    static KeptQuery oneQueue = {.sql = LEASE(DUE_IN("$4", "$5"))};
    static KeptQuery manyQueues = {
        .sql = LEASE("SELECT due.* FROM (SELECT unnest($4), unnest($5)) AS q (name, head), LATERAL (" DUE_IN(
            "q.name", "q.head") ") due ORDER BY due.due_at LIMIT $2")};
    Value values[] = {TimeValue(claim->now), BigintValue(claim->limit), TextValue(claim->worker),
                      TextValue(claim->queues[0]), TimeValue(LaneHead(claim->queues[0], claim->now))};

    if (claim->queueCount == 1)
        return QueryRun(&oneQueue, values, lengthof(values));

    Datum *heads = palloc(sizeof(Datum) * claim->queueCount);

    for (int i = 0; i < claim->queueCount; i++)
        heads[i] = TimestampTzGetDatum(LaneHead(claim->queues[i], claim->now));
    values[3] = TextArrayValue(claim->queues, claim->queueCount);
    values[4] =
        DatumValue(TIMESTAMPTZARRAYOID,
                   PointerGetDatum(construct_array(heads, claim->queueCount, TIMESTAMPTZOID,
                                                   sizeof(TimestampTz), FLOAT8PASSBYVAL, TYPALIGN_DOUBLE)));
    return QueryRun(&manyQueues, values, lengthof(values));
}

static QueryResult Lease(const Claim *claim)
{
    QueryResult leased = LeaseDueCommands(claim);
    bool mayHaveMissed = false;

    for (int i = 0; leased.count == 0 && i < claim->queueCount; i++)
        mayHaveMissed |= LaneReconsider(claim->queues[i]);
    if (mayHaveMissed)
        leased = LeaseDueCommands(claim);

    TimestampTz oldest =
        leased.count == 0 ? claim->now : DatumGetTimestampTz(ResultDatum(leased, 0, WAS_DUE_COLUMN));

    for (int i = 0; i < claim->queueCount; i++)
        LaneIsClearUpTo(claim->queues[i], oldest);
    return leased;
}

static Delivery ReadDelivery(QueryResult leased, uint64 row)
{
    Delivery delivery = {.sagaId = ResultText(leased, row, 0),
                         .definition = DefinitionById(DatumGetInt32(ResultDatum(leased, row, 1))),
                         .token = DatumGetInt64(ResultDatum(leased, row, 2)),
                         .step = DatumGetInt16(ResultDatum(leased, row, 3)) - 1,
                         .undo = DatumGetBool(ResultDatum(leased, row, 4)),
                         .isLookup = DatumGetBool(ResultDatum(leased, row, 5)),
                         .attempt = DatumGetInt32(ResultDatum(leased, row, 6)),
                         .key = DatumGetInt32(ResultDatum(leased, row, 7)),
                         .version = DatumGetInt64(ResultDatum(leased, row, 8)),
                         .expiresAt = ResultValue(leased, row, 9),
                         .payload = ResultValue(leased, row, 10),
                         .meta = ResultValue(leased, row, 11),
                         .result = NullValue(JSONBOID)};

    if (delivery.step < 0 || delivery.step >= delivery.definition->plan.stepCount)
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
                errmsg("saga \"%s\" has a command for no step of its definition", delivery.sagaId));
    return delivery;
}

/* Only for the commands that have more than their saga's input. */
static void FetchPayloadsAndResults(QueryResult leased, Delivery *deliveries)
{
    static KeptQuery query = {
        .sql =
            "SELECT r.n, (SELECT payload FROM saga.payload WHERE saga_id = r.id AND step_number = r.step), "
            "(SELECT data FROM saga.history WHERE saga_id = r.id AND version = r.result_version) "
            "FROM %s AS r (n, id, step, result_version)"};
    Rows wanted = {0};

    for (uint64 row = 0; row < leased.count; row++) {
        const Delivery *delivery = &deliveries[row];
        bool hasArgs = delivery->definition->plan.steps[delivery->step].hasArgs;

        if (hasArgs || !ResultIsNull(leased, row, RESULT_VERSION_COLUMN))
            ADD_ROW(&wanted, BigintValue((int64)row), TextValue(delivery->sagaId),
                    NullIf(!hasArgs, IntValue(delivery->step + 1)),
                    ResultValue(leased, row, RESULT_VERSION_COLUMN));
    }

    QueryResult found = QueryRunRows(&query, &wanted);

    for (uint64 row = 0; row < found.count; row++) {
        Delivery *delivery = &deliveries[DatumGetInt64(ResultDatum(found, row, 0))];

        if (delivery->definition->plan.steps[delivery->step].hasArgs)
            delivery->payload = ResultValue(found, row, 1);
        delivery->result = ResultValue(found, row, 2);
    }
}

static void ReturnCommands(QueryResult leased, const ReturnSetInfo *set)
{
    Delivery *deliveries = palloc(sizeof(Delivery) * leased.count);

    for (uint64 row = 0; row < leased.count; row++)
        deliveries[row] = ReadDelivery(leased, row);
    FetchPayloadsAndResults(leased, deliveries);

    for (uint64 row = 0; row < leased.count; row++) {
        Value columns[COMMAND_COLUMNS];
        Datum values[COMMAND_COLUMNS];
        bool nulls[COMMAND_COLUMNS];

        DeliveryColumns(&deliveries[row], columns);
        for (int i = 0; i < COMMAND_COLUMNS; i++) {
            values[i] = columns[i].datum;
            nulls[i] = columns[i].isNull;
        }
        tuplestore_putvalues(set->setResult, set->setDesc, values, nulls);
    }
}

/* From a claim on, the effect may exist. Neither a crash nor a failover may forget that. */
static void MakeCommitDurable(void)
{
    ForceSyncCommit();
    if (synchronous_commit < SYNCHRONOUS_COMMIT_REMOTE_WRITE)
        set_config_option("synchronous_commit", "on", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0,
                          false);
}

PG_FUNCTION_INFO_V1(saga_claim);
Datum saga_claim(PG_FUNCTION_ARGS)
{
    int given;
    Claim claim = {.queues = IdArrayArgument(fcinfo, 0, "queues", &given),
                   .limit = CountArgument(fcinfo, 1, "max_count"),
                   .worker = PG_ARGISNULL(2) ? NULL : IdArgument(fcinfo, 2, "worker")};
    QueryResult leased = {0};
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
        leased = Lease(&claim);
    ReturnCommands(leased, (ReturnSetInfo *)fcinfo->resultinfo);
    EngineLeave(&engine);

    if (leased.count > 0) {
        MakeCommitDurable();
        NoteFruitfulClaim();
    }
    return (Datum)0;
}
