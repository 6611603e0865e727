/* saga_set_stock: makes what was stocked equal a count, plus the units that had left by then. */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "pg/engine.h"
#include "pg/problem.h"
#include "stock/departures.h"
#include "stock/items.h"
#include "storage/counts.h"
#include "storage/stock.h"

#define CLOCK_TOLERANCE USECS_PER_MINUTE
#define BLANKS " \t\r\n"
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

/* Without what a CSV leaves around it, unless a SKU is really spelled so. */
static const char *CleanSku(const char *given)
{
    const char *start = given;

    if (GetDatabaseEncoding() == PG_UTF8 && strncmp(start, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        start += strlen(BYTE_ORDER_MARK);
    start += strspn(start, BLANKS);

    size_t length = strlen(start);

    while (length > 0 && strchr(BLANKS, start[length - 1]) != NULL)
        length--;
    return length == strlen(given) || BucketsBalance(given, DT_NOEND).exists ? given
                                                                             : pnstrdup(start, length);
}

static const char *SkuArgument(FunctionCallInfo fcinfo)
{
    const char *sku = PG_ARGISNULL(0) ? NULL : CleanSku(TextArgument(fcinfo, 0));

    RaiseIfProblem(CheckId(
        sku != NULL && strlen(sku) > MAX_ID_BYTES ? psprintf("SKU \"%s\"", Excerpt(sku)) : "sku", sku));
    return sku;
}

static int64 OnHandArgument(FunctionCallInfo fcinfo, const char *sku)
{
    if (PG_ARGISNULL(1))
        RaiseIfProblem(CheckGiven(psprintf("on_hand of SKU \"%s\"", sku), false));

    int64 onHand = PG_GETARG_INT64(1);

    if (onHand < 0 || onHand > MAX_QUANTITY)
        ereport(ERROR, errcode(onHand < 0 ? ERRCODE_INVALID_PARAMETER_VALUE : ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("on_hand of SKU \"%s\" is out of range: %lld", sku, (long long)onHand),
                errhint("Use 0 to 10^15."));
    return onHand;
}

/* A clock that is a little ahead means now. Taken as it is, it would make the next count look old. */
static TimestampTz AsOfArgument(FunctionCallInfo fcinfo, const char *sku)
{
    TimestampTz asOf = PG_GETARG_TIMESTAMPTZ(2);
    TimestampTz now = EngineNow();

    if (TIMESTAMP_NOT_FINITE(asOf) || asOf > now + CLOCK_TOLERANCE)
        ereport(
            ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
            errmsg("as_of of SKU \"%s\" is %s: %s", sku, asOf > now ? "in the future" : "not a time",
                   timestamptz_to_str(asOf)),
            errhint("Give the time of the count with its offset, and check the clock that it came from."));
    return Min(asOf, now);
}

SQL_FUNCTION(saga_set_stock)
{
    Engine engine = EngineEnter();
    Count count = {.sku = SkuArgument(fcinfo)};

    count.onHand = OnHandArgument(fcinfo, count.sku);

    /* Before any wait: an order that leaves meanwhile was still there when they counted. */
    TimestampTz readAt = BeginReading();

    count.asOf = PG_ARGISNULL(2) ? readAt : AsOfArgument(fcinfo, count.sku);

    int64 free =
        RecordCount(count, EngineNow() + CLOCK_TOLERANCE)
            ? BucketsSetStocked(count.sku, count.onHand + UnitsGone(count.sku, count.asOf), count.asOf)
            : BucketsBalance(count.sku, DT_NOEND).free;

    EngineLeave(&engine);
    PG_RETURN_INT64(free);
}
