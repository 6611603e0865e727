#include "storage/stock.h"

#include "access/xact.h"

#include "pg/errors.h"
#include "pg/problem.h"
#include "pg/query.h"

#define MAX_BUCKETS 64
#define LEAST_SHARE 8 /* a bucket is worth having if it can serve this many takes */
#define MAX_STOCKED INT64CONST(1000000000000000000)

#define TAKE_FROM(choice)                                                                                    \
    "UPDATE saga.stock SET available = available - $2, reserved = reserved + $2 "                            \
    "WHERE sku = $1 AND available >= $2 AND bucket = (SELECT bucket FROM saga.stock WHERE sku = $1 AND "     \
    "available >= $2 AND NOT EXISTS (SELECT FROM saga.stock WHERE sku = $1 AND short > 0) AND " choice ")"

#define BUCKETS "SELECT available, reserved, confirmed, stocked, short, ctid FROM saga.stock WHERE sku = $1 "
#define FIRST_BUCKET BUCKETS "AND bucket = 0 FOR NO KEY UPDATE"
#define OTHER_BUCKETS BUCKETS "AND bucket <> 0 ORDER BY bucket FOR UPDATE"

static KeptQuery LockFirst = {.sql = FIRST_BUCKET};
static KeptQuery LockOthers = {.sql = OTHER_BUCKETS};
static KeptQuery FreeOthers = {.sql = OTHER_BUCKETS " SKIP LOCKED"};

typedef struct Take {
    KeptQuery *query;
    const char *sku;
    int64 wanted;
    bool isTrial;
    bool isDone;
} Take;

static bool RunTake(void *argument)
{
    Take *take = argument;

    take->isDone = RUN(take->query, TextValue(take->sku), BigintValue(take->wanted)).count == 1;
    return take->isDone && !take->isTrial;
}

/*
 * A bucket that ran low just as we locked it stays locked, and waiting for
 * bucket 0 with it could deadlock. Rolling back a subtransaction lets it go.
 *
 * But whoever waits for a committed subtransaction waits for the whole transaction, even after
 * a rollback further up. So a caller who may give way only tries there, and then takes it itself.
 */
static bool TakeOrLetGo(KeptQuery *query, const char *sku, int64 wanted, bool givesWay)
{
    Take take = {.query = query, .sku = sku, .wanted = wanted, .isTrial = givesWay};
    ErrorData *error = TryInSubtransaction(RunTake, &take);

    if (error != NULL)
        ReThrowError(error);
    if (!take.isTrial || !take.isDone)
        return take.isDone;
    take.isTrial = false;
    if (!RunTake(&take))
        ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE), errmsg("another transaction has locked the stock"));
    return true;
}

static void AddRow(StockChange *sum, QueryResult result, uint64 row)
{
    sum->available += ResultBigint(result, row, 0);
    sum->reserved += ResultBigint(result, row, 1);
    sum->confirmed += ResultBigint(result, row, 2);
    sum->stocked += ResultBigint(result, row, 3);
    sum->shortfall += ResultBigint(result, row, 4);
}

/* Adds it to the total. False if the SKU is unknown. */
static bool LockFirstBucket(const char *sku, StockChange *total)
{
    QueryResult first = RUN(&LockFirst, TextValue(sku));

    if (first.count > 0)
        AddRow(total, first, 0);
    ResultFree(first);
    return first.count > 0;
}

static void PayOff(StockChange *total)
{
    int64 paid = Min(total->available, total->shortfall);

    total->available -= paid;
    total->shortfall -= paid;
}

static void Rewrite(const char *sku, QueryResult others, StockChange total, int64 buckets)
{
    static KeptQuery remove = {.sql = "DELETE FROM saga.stock s USING %s AS r (tid) WHERE s.ctid = r.tid"};
    static KeptQuery updateFirst = {
        .sql = "UPDATE saga.stock SET available = $2, reserved = $3, confirmed = $4, stocked = $5, "
               "short = $6 WHERE sku = $1 AND bucket = 0"};
    static KeptQuery spread = {.sql = "INSERT INTO saga.stock (sku, available, reserved, confirmed, stocked) "
                                      "SELECT $1, $2, 0, 0, $2 FROM generate_series(2, $3)"};
    int64 share = total.available / buckets;
    int64 elsewhere = share * (buckets - 1);
    Rows removed = {0};

    for (uint64 row = 0; row < others.count; row++)
        ADD_ROW(&removed, ResultValue(others, row, 5));
    QueryRunRows(&remove, &removed);
    RUN(&updateFirst, TextValue(sku), BigintValue(total.available - elsewhere), BigintValue(total.reserved),
        BigintValue(total.confirmed), BigintValue(total.stocked - elsewhere), BigintValue(total.shortfall));
    if (buckets > 1)
        RUN(&spread, TextValue(sku), BigintValue(share), BigintValue(buckets));
}

/* With bucket 0 locked, nobody else moves stock between buckets. */
static int64 TakeFromAll(const char *sku, int64 wanted, StockChange total, KeptQuery *lockOthers)
{
    QueryResult others = RUN(lockOthers, TextValue(sku));
    /* If bucket 0 had enough, we came here only because another buyer had it locked. */
    bool isHot = total.available >= wanted || others.count >= LEAST_SHARE;

    for (uint64 row = 0; row < others.count; row++)
        AddRow(&total, others, row);
    isHot &= total.shortfall == 0;
    PayOff(&total);

    int64 taken = Min(wanted, total.available);
    int64 buckets = isHot ? (total.available - taken) / wanted / LEAST_SHARE : 1;

    total.available -= taken;
    total.reserved += taken;
    if (taken > 0 || others.count > 0)
        Rewrite(sku, others, total, Max(1, Min(buckets, MAX_BUCKETS)));
    ResultFree(others);
    return taken;
}

/* Buckets below 0 are short. Touching them finds them for less than a subquery would cost every order. */
static bool TakeFromFirst(const char *sku, int64 wanted)
{
    static KeptQuery query = {
        .sql = "UPDATE saga.stock SET available = available - CASE WHEN bucket = 0 THEN $2 ELSE 0 END, "
               "reserved = reserved + CASE WHEN bucket = 0 THEN $2 ELSE 0 END "
               "WHERE sku = $1 AND bucket <= (SELECT bucket FROM saga.stock WHERE sku = $1 AND bucket = 0 "
               "AND available - short >= $2 FOR NO KEY UPDATE SKIP LOCKED)"};
    uint64 touched = RUN(&query, TextValue(sku), BigintValue(wanted)).count;

    /* Put back into bucket 0 itself, which the caller may have read already. */
    if (touched > 1)
        RUN(&query, TextValue(sku), BigintValue(-wanted));
    return touched == 1;
}

int64 BucketsTake(const char *sku, int64 wanted, bool givesWay)
{
    static KeptQuery freeBucket = {.sql = TAKE_FROM("bucket > 0 LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED")};
    /* With only a few buckets, it is better to lock bucket 0 and make more. */
    static KeptQuery busyBucket = {.sql = TAKE_FROM("bucket > 0 ORDER BY random() OFFSET 7 LIMIT 1")};

    if (TakeFromFirst(sku, wanted) || TakeOrLetGo(&freeBucket, sku, wanted, givesWay) ||
        TakeOrLetGo(&busyBucket, sku, wanted, givesWay))
        return wanted;

    StockChange total = {0};

    if (!LockFirstBucket(sku, &total))
        return 0;

    /* Whoever we waited for may have spread it already. */
    if (total.available >= wanted &&
        ResultBigint(RUN_SQL("SELECT count(*) FROM saga.stock WHERE sku = $1 AND available >= $2",
                             TextValue(sku), BigintValue(wanted)),
                     0, 0) > LEAST_SHARE &&
        TakeFromFirst(sku, wanted))
        return wanted;
    return TakeFromAll(sku, wanted, total, &LockOthers);
}

void BucketsLock(const char *sku)
{
    ResultFree(RUN(&LockFirst, TextValue(sku)));
    ResultFree(RUN(&LockOthers, TextValue(sku)));
}

/* A bucket that has been added since may be a buyer's, who waits for another of the caller's SKUs. */
int64 BucketsTakeLocked(const char *sku, int64 wanted)
{
    StockChange total = {0};

    return LockFirstBucket(sku, &total) ? TakeFromAll(sku, wanted, total, &FreeOthers) : 0;
}

static void AddBucket(const char *sku, StockChange change)
{
    RUN_SQL(
        "INSERT INTO saga.stock (sku, available, reserved, confirmed, stocked) VALUES ($1, $2, $3, $4, $5)",
        TextValue(sku), BigintValue(change.available), BigintValue(change.reserved),
        BigintValue(change.confirmed), BigintValue(change.stocked));
}

/* Counts of a SKU take turns, so the number is free. */
static void AddShortBucket(const char *sku, int64 shortfall)
{
    RUN_SQL("INSERT INTO saga.stock (sku, bucket, available, reserved, confirmed, stocked, short) "
            "SELECT $1, min(bucket) - 1, 0, 0, 0, -$2, $2 FROM saga.stock WHERE sku = $1",
            TextValue(sku), BigintValue(shortfall));
}

void BucketsChange(const char *sku, StockChange change)
{
    static KeptQuery update = {
        .sql = "UPDATE saga.stock SET available = available + $2, reserved = reserved + $3, "
               "confirmed = confirmed + $4, stocked = stocked + $5 WHERE sku = $1 AND bucket = "
               "(SELECT bucket FROM saga.stock WHERE sku = $1 LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED)"};
    QueryResult updated =
        RUN(&update, TextValue(sku), BigintValue(change.available), BigintValue(change.reserved),
            BigintValue(change.confirmed), BigintValue(change.stocked));

    if (updated.count == 0)
        AddBucket(sku, change);
}

void BucketsRestock(const char *sku, int64 quantity)
{
    UPSERT("INSERT INTO saga.stock AS s (sku, bucket, available, reserved, confirmed, stocked) "
           "VALUES ($1, 0, $2, 0, 0, $2)",
           "(sku, bucket) DO UPDATE SET available = s.available + $2, stocked = s.stocked + $2", "",
           TextValue(sku), BigintValue(quantity));
    if (ResultBigint(RUN_SQL("SELECT sum(stocked)::bigint FROM saga.stock WHERE sku = $1", TextValue(sku)), 0,
                     0) > MAX_STOCKED)
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("SKU \"%s\" cannot have more than 10^18 units", sku));
}

Balance BucketsBalance(const char *sku, TimestampTz since)
{
    QueryResult sums = RUN_SQL(
        "SELECT sum(available - short)::bigint, (sum(stocked) + (SELECT coalesce(sum(quantity), 0) "
        "FROM saga.write_off WHERE sku = $1 AND taken_at > $2))::bigint FROM saga.stock WHERE sku = $1",
        TextValue(sku), TimeValue(since));
    Balance balance = {.exists = !ResultIsNull(sums, 0, 0),
                       .free = ResultBigint(sums, 0, 0),
                       .stocked = ResultBigint(sums, 0, 1)};

    ResultFree(sums);
    return balance;
}

int64 BucketsAvailable(const char *sku)
{
    int64 free = BucketsBalance(sku, DT_NOEND).free;

    return Max(free, 0);
}

/* Buyers lock SKUs in order, so waiting for one that comes before a SKU that we hold could deadlock. */
static bool MayWaitFor(const char *sku)
{
    static TransactionId transaction;
    static char last[MAX_ID_BYTES + 1];

    if (transaction == GetTopTransactionId() && strcmp(sku, last) <= 0)
        return false;
    transaction = GetTopTransactionId();
    strlcpy(last, sku, sizeof last);
    return true;
}

int64 BucketsSetStocked(const char *sku, int64 stocked, TimestampTz asOf)
{
    static KeptQuery firstIfFree = {.sql = FIRST_BUCKET " SKIP LOCKED"};
    Balance balance = BucketsBalance(sku, asOf);

    /* Most counts change nothing, and those stay out of the buyers' way. */
    if (balance.exists && balance.stocked == stocked)
        return balance.free;
    if (!balance.exists)
        BucketsRestock(sku, 0);

    bool mayWait = MayWaitFor(sku);
    QueryResult first = RUN(mayWait ? &LockFirst : &firstIfFree, TextValue(sku));
    QueryResult others = {0};

    if (first.count > 0)
        others = RUN(mayWait ? &LockOthers : &FreeOthers, TextValue(sku));
    balance = BucketsBalance(sku, asOf);

    int64 added = stocked - balance.stocked;
    StockChange total = {.available = Max(added, 0), .shortfall = Max(-added, 0), .stocked = added};

    if (first.count == 0 && added < 0) {
        AddShortBucket(sku, -added);
    } else if (first.count == 0) {
        AddBucket(sku, total);
    } else {
        AddRow(&total, first, 0);
        for (uint64 row = 0; row < others.count; row++)
            AddRow(&total, others, row);
        PayOff(&total);
        Rewrite(sku, others, total, 1);
    }
    return balance.free + added;
}
