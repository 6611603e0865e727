/* saga_claim: takes what the machine has offered. It decides nothing, and leaves the sagas' rows alone. */
#include "postgres.h"

#include "access/xact.h"
#include "funcapi.h"
#include "utils/guc.h"

#include "driver/command.h"
#include "driver/lanes.h"
#include "driver/wake.h"
#include "engine/engine.h"
#include "engine/record.h"

#define DUE_IN(columns, lane, head)                                                                          \
    "SELECT " columns " FROM saga.outbox WHERE lane = " lane " AND due_at BETWEEN " head                     \
    " AND $1 AND " CLAIMABLE_AT("$1") " ORDER BY due_at LIMIT $2 FOR UPDATE SKIP LOCKED"

/* Subqueries and no joins: for a small claim, setting up the plan is most of the cost. */
#define LEASE(due)                                                                                           \
    "UPDATE saga.outbox o SET lane = '', attempt = attempt + 1, claimed_at = $1, worker = $3, "              \
    "was_due_at = due_at, due_at = least($1 + lease, deadline) "                                             \
    "WHERE ctid = ANY (ARRAY(" due ")) "                                                                     \
    "RETURNING o, (SELECT h FROM saga.history h "                                                            \
    "WHERE ordinal = o.ordinal AND saga_id = o.saga_id AND version = 1)"

typedef struct Leased {
    Delivery delivery;
    Value ordinal;
    Value resultVersion;
    TimestampTz wasDueAt;
} Leased;

typedef struct Claim {
    char **queues;
    int queueCount;
    int limit;
    const char *worker;
    TimestampTz now;
} Claim;

static QueryResult LeaseDueCommands(const Claim *claim)
{
    static KeptQuery oneQueue = {.sql = LEASE(DUE_IN("ctid", "$4", "$5"))};
    static KeptQuery manyQueues = {
        .sql =
            LEASE("SELECT due.ctid FROM (SELECT unnest($4), unnest($5)) AS q (name, head), LATERAL (" DUE_IN(
                "ctid, due_at", "q.name", "q.head") ") due ORDER BY due.due_at LIMIT $2")};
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

static void ReadStart(Delivery *delivery, Value start)
{
    enum {
        DEFINITION,
        TOKEN,
        INPUT,
        META,
        COLUMNS
    };
    static KeptColumns wanted = {.names = {"definition_id", "token", "data", "meta"}};
    Value values[COLUMNS];

    if (start.isNull)
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
                errmsg("saga \"%s\" has no history", delivery->sagaId));
    ReadRecord(start.datum, &wanted, values);
    delivery->definition = DefinitionById(DatumGetInt32(values[DEFINITION].datum));
    delivery->token = DatumGetInt64(values[TOKEN].datum);
    delivery->payload = values[INPUT];
    delivery->meta = values[META];
}

static Leased ReadLeased(QueryResult result, uint64 row)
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
        COLUMNS
    };
    static KeptColumns wanted = {.names = {"ordinal", "saga_id", "step_number", "undo", "is_lookup",
                                           "attempt", "key_number", "version", "due_at", "result_version",
                                           "was_due_at"}};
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
    return (Leased){.delivery = delivery,
                    .ordinal = values[ORDINAL],
                    .resultVersion = values[RESULT_VERSION],
                    .wasDueAt = DatumGetTimestampTz(values[WAS_DUE_AT].datum)};
}

static int CompareLeased(const void *left, const void *right)
{
    const Leased *first = left;
    const Leased *second = right;

    if (first->wasDueAt != second->wasDueAt)
        return first->wasDueAt < second->wasDueAt ? -1 : 1;

    int order = strcmp(first->delivery.sagaId, second->delivery.sagaId);

    return order != 0 ? order : first->delivery.step - second->delivery.step;
}

/* The longest due first. */
static Leased *Lease(const Claim *claim, int *count)
{
    QueryResult result = LeaseDueCommands(claim);
    bool mayHaveMissed = false;

    for (int i = 0; result.count == 0 && i < claim->queueCount; i++)
        mayHaveMissed |= LaneReconsider(claim->queues[i]);
    if (mayHaveMissed)
        result = LeaseDueCommands(claim);

    Leased *leased = palloc(sizeof(Leased) * result.count);

    *count = (int)result.count;
    for (int i = 0; i < *count; i++)
        leased[i] = ReadLeased(result, i);
    qsort(leased, *count, sizeof(Leased), CompareLeased);

    for (int i = 0; i < claim->queueCount; i++)
        LaneIsClearUpTo(claim->queues[i], *count == 0 ? claim->now : leased[0].wasDueAt);
    return leased;
}

static bool HasArgs(const Delivery *delivery)
{
    return delivery->definition->plan.steps[delivery->step].hasArgs;
}

/* Only for the commands that have more than their saga's input. */
static void FetchPayloadsAndResults(Leased *leased, int count)
{
    static KeptQuery query = {
        .sql =
            "SELECT r.n, (SELECT payload FROM saga.payload WHERE saga_id = r.id AND step_number = r.step), "
            "(SELECT data FROM saga.history "
            "WHERE ordinal = r.ordinal AND saga_id = r.id AND version = r.result_version) "
            "FROM %s AS r (n, ordinal, id, step, result_version)"};
    Rows wanted = {0};

    for (int i = 0; i < count; i++) {
        const Delivery *delivery = &leased[i].delivery;

        if (HasArgs(delivery) || !leased[i].resultVersion.isNull)
            ADD_ROW(&wanted, IntValue(i), leased[i].ordinal, TextValue(delivery->sagaId),
                    NullIf(!HasArgs(delivery), IntValue(delivery->step + 1)), leased[i].resultVersion);
    }

    QueryResult found = QueryRunRows(&query, &wanted);

    for (uint64 row = 0; row < found.count; row++) {
        Delivery *delivery = &leased[DatumGetInt32(ResultDatum(found, row, 0))].delivery;

        if (HasArgs(delivery))
            delivery->payload = ResultValue(found, row, 1);
        delivery->result = ResultValue(found, row, 2);
    }
}

/* Returns how many. */
static int ReturnCommands(const Claim *claim, const ReturnSetInfo *set)
{
    int count;
    Leased *leased = Lease(claim, &count);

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
    return count;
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
    int count = 0;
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
        count = ReturnCommands(&claim, (ReturnSetInfo *)fcinfo->resultinfo);
    EngineLeave(&engine);

    if (count > 0) {
        MakeCommitDurable();
        NoteFruitfulClaim();
    }
    return (Datum)0;
}
