#include "storage/stock.h"

#include "pg/errors.h"
#include "pg/query.h"

#define MAX_BUCKETS 64
#define LEAST_SHARE 8 /* a bucket is worth having if it can serve this many takes */
#define MAX_STOCKED INT64CONST(1000000000000000000)

#define TAKE_FROM(choice)                                                                                    \
    "UPDATE saga.stock SET available = available - $2, reserved = reserved + $2 "                            \
    "WHERE sku = $1 AND available >= $2 AND bucket = (SELECT bucket FROM saga.stock WHERE sku = $1 AND "     \
    "available >= $2 AND " choice ")"

typedef struct Take {
    KeptQuery *query;
    const char *sku;
    int64 wanted;
    bool isDone;
} Take;

static bool RunTake(void *argument)
{
    Take *take = argument;

    take->isDone = RUN(take->query, TextValue(take->sku), BigintValue(take->wanted)).count == 1;
    return take->isDone;
}

/*
 * A bucket that ran low just as we locked it stays locked, and waiting for
 * bucket 0 with it could deadlock. Rolling back a subtransaction lets it go.
 */
static bool TakeOrLetGo(KeptQuery *query, const char *sku, int64 wanted)
{
    Take take = {.query = query, .sku = sku, .wanted = wanted};
    ErrorData *error = TryInSubtransaction(RunTake, &take);

    if (error != NULL)
        ReThrowError(error);
    return take.isDone;
}

static void AddRow(StockChange *sum, QueryResult result, uint64 row)
{
    sum->available += ResultBigint(result, row, 0);
    sum->reserved += ResultBigint(result, row, 1);
    sum->confirmed += ResultBigint(result, row, 2);
    sum->stocked += ResultBigint(result, row, 3);
}

static void Rewrite(const char *sku, QueryResult others, StockChange total, int64 buckets)
{
    static KeptQuery remove = {.sql = "DELETE FROM saga.stock s USING %s AS r (tid) WHERE s.ctid = r.tid"};
    static KeptQuery updateFirst = {
        .sql = "UPDATE saga.stock SET available = $2, reserved = $3, confirmed = $4, stocked = $5 "
               "WHERE sku = $1 AND bucket = 0"};
    static KeptQuery spread = {.sql = "INSERT INTO saga.stock (sku, available, reserved, confirmed, stocked) "
                                      "SELECT $1, $2, 0, 0, $2 FROM generate_series(2, $3)"};
    int64 share = total.available / buckets;
    int64 elsewhere = share * (buckets - 1);
    Rows removed = {0};

    for (uint64 row = 0; row < others.count; row++)
        ADD_ROW(&removed, ResultValue(others, row, 4));
    QueryRunRows(&remove, &removed);
    RUN(&updateFirst, TextValue(sku), BigintValue(total.available - elsewhere), BigintValue(total.reserved),
        BigintValue(total.confirmed), BigintValue(total.stocked - elsewhere));
    if (buckets > 1)
        RUN(&spread, TextValue(sku), BigintValue(share), BigintValue(buckets));
}

/* With bucket 0 locked, nobody else moves stock between buckets. */
static int64 TakeFromAll(const char *sku, int64 wanted, StockChange total)
{
    QueryResult others = RUN_SQL("SELECT available, reserved, confirmed, stocked, ctid FROM saga.stock "
                                 "WHERE sku = $1 AND bucket > 0 ORDER BY bucket FOR UPDATE",
                                 TextValue(sku));
    /* If bucket 0 had enough, we came here only because another buyer had it locked. */
    bool isHot = total.available >= wanted || others.count >= LEAST_SHARE;

    for (uint64 row = 0; row < others.count; row++)
        AddRow(&total, others, row);

    int64 taken = Min(wanted, total.available);
    int64 buckets = isHot ? (total.available - taken) / wanted / LEAST_SHARE : 1;

    total.available -= taken;
    total.reserved += taken;
    if (taken > 0 || others.count > 0)
        Rewrite(sku, others, total, Max(1, Min(buckets, MAX_BUCKETS)));
    ResultFree(others);
    return taken;
}

int64 BucketsTake(const char *sku, int64 wanted)
{
    static KeptQuery freeFirst = {.sql = TAKE_FROM("bucket = 0 FOR NO KEY UPDATE SKIP LOCKED")};
    static KeptQuery freeBucket = {.sql = TAKE_FROM("bucket > 0 LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED")};
    /* With only a few buckets, it is better to lock bucket 0 and make more. */
    static KeptQuery busyBucket = {.sql = TAKE_FROM("bucket > 0 ORDER BY random() OFFSET 7 LIMIT 1")};
    static KeptQuery lockFirst = {.sql = "SELECT available, reserved, confirmed, stocked FROM saga.stock "
                                         "WHERE sku = $1 AND bucket = 0 FOR NO KEY UPDATE"};
    Take fromFirst = {.query = &freeFirst, .sku = sku, .wanted = wanted};

    if (RunTake(&fromFirst) || TakeOrLetGo(&freeBucket, sku, wanted) || TakeOrLetGo(&busyBucket, sku, wanted))
        return wanted;

    QueryResult first = RUN(&lockFirst, TextValue(sku));
    StockChange total = {0};

    if (first.count == 0)
        return 0;
    AddRow(&total, first, 0);
    ResultFree(first);

    /* Whoever we waited for may have spread it already. */
    if (total.available >= wanted &&
        ResultBigint(RUN_SQL("SELECT count(*) FROM saga.stock WHERE sku = $1 AND available >= $2",
                             TextValue(sku), BigintValue(wanted)),
                     0, 0) > LEAST_SHARE &&
        RunTake(&fromFirst))
        return wanted;
    return TakeFromAll(sku, wanted, total);
}

void BucketsChange(const char *sku, StockChange change)
{
    static KeptQuery update = {
        .sql = "UPDATE saga.stock SET available = available + $2, reserved = reserved + $3, "
               "confirmed = confirmed + $4, stocked = stocked + $5 WHERE sku = $1 AND bucket = "
               "(SELECT bucket FROM saga.stock WHERE sku = $1 LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED)"};
    static KeptQuery insert = {.sql = "INSERT INTO saga.stock (sku, available, reserved, confirmed, stocked) "
                                      "VALUES ($1, $2, $3, $4, $5)"};
    Value values[] = {TextValue(sku), BigintValue(change.available), BigintValue(change.reserved),
                      BigintValue(change.confirmed), BigintValue(change.stocked)};

    if (QueryRun(&update, values, lengthof(values)).count == 0)
        QueryRun(&insert, values, lengthof(values));
}

void BucketsRestock(const char *sku, int64 quantity)
{
    static KeptQuery upsert = {
        .sql =
            "INSERT INTO saga.stock AS s (sku, bucket, available, reserved, confirmed, stocked) VALUES ($1, "
            "0, $2, 0, 0, $2) "
            "ON CONFLICT (sku, bucket) DO UPDATE SET available = s.available + $2, stocked = s.stocked + $2"};

    RUN(&upsert, TextValue(sku), BigintValue(quantity));
    if (ResultBigint(RUN_SQL("SELECT sum(stocked)::bigint FROM saga.stock WHERE sku = $1", TextValue(sku)), 0,
                     0) > MAX_STOCKED)
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("SKU \"%s\" cannot have more than 10^18 units", sku));
}

int64 BucketsAvailable(const char *sku)
{
    return ResultBigint(
        RUN_SQL("SELECT sum(available)::bigint FROM saga.stock WHERE sku = $1", TextValue(sku)), 0, 0);
}
