/* The rows of saga.hold. Stock moves by a hold's own stored quantities, when its status does. */
#include "stock/pending.h"

#include "pg/engine.h"

const char *const HoldStatusNames[HOLD_RELEASED + 1] = {"held", "confirmed", "expired", "released"};

bool HoldLock(PendingStock *stock, const char *id, Hold *hold)
{
    static KeptQuery query = {
        .sql = "SELECT saga_id, status, generation, expires_at, skus, quantities FROM saga.hold "
               "WHERE hold_id = $1 FOR NO KEY UPDATE"};
    QueryResult result = RUN(&query, TextValue(id));
    int status;

    if (result.count == 0)
        return false;
    RaiseIfProblem(CheckChoice("hold status", ResultText(result, 0, 1), HoldStatusNames,
                               lengthof(HoldStatusNames), &status));
    *hold = (Hold){.id = id,
                   .sagaId = ResultText(result, 0, 0),
                   .status = (HoldStatus)status,
                   .generation = DatumGetInt64(ResultDatum(result, 0, 2)),
                   .expiresAt = DatumGetTimestampTz(ResultDatum(result, 0, 3)),
                   .items = ItemsOfArrays(ResultDatum(result, 0, 4), ResultDatum(result, 0, 5))};
    ResultFree(result);

    if (hold->status == HOLD_HELD && hold->expiresAt <= EngineNow())
        HoldSettle(stock, hold, HOLD_EXPIRED);
    return true;
}

static bool TakeGeneration(Hold *hold, QueryResult result)
{
    bool isStored = result.count == 1;

    if (isStored)
        hold->generation = DatumGetInt64(ResultDatum(result, 0, 0));
    ResultFree(result);
    return isStored;
}

bool HoldInsert(Hold *hold)
{
    static KeptQuery query = {.sql = "INSERT INTO saga.hold (hold_id, saga_id, status, generation, "
                                     "expires_at, updated_at, skus, quantities) "
                                     "VALUES ($1, $2, $3, CASE WHEN $4 IS NOT NULL THEN "
                                     "nextval('saga.hold_generation') END, $4, $5, $6, $7) "
                                     "ON CONFLICT DO NOTHING RETURNING generation"};

    return TakeGeneration(hold,
                          RUN(&query, TextValue(hold->id), TextValue(hold->sagaId),
                              TextValue(HoldStatusNames[hold->status]),
                              NullIf(hold->status != HOLD_HELD, TimeValue(hold->expiresAt)),
                              TimeValue(EngineNow()), SkusValue(hold->items), QuantitiesValue(hold->items)));
}

void HoldDelete(const Hold *hold)
{
    static KeptQuery query = {.sql = "DELETE FROM saga.hold WHERE hold_id = $1"};

    RUN(&query, TextValue(hold->id));
}

void HoldGrantAnew(Hold *hold, TimestampTz expiresAt)
{
    static KeptQuery query = {
        .sql = "UPDATE saga.hold SET status = 'held', generation = nextval('saga.hold_generation'), "
               "expires_at = $2, updated_at = $3 WHERE hold_id = $1 RETURNING generation"};

    hold->status = HOLD_HELD;
    hold->expiresAt = expiresAt;
    TakeGeneration(hold, RUN(&query, TextValue(hold->id), TimeValue(expiresAt), TimeValue(EngineNow())));
}

void HoldExtend(Hold *hold, TimestampTz expiresAt)
{
    static KeptQuery query = {.sql =
                                  "UPDATE saga.hold SET expires_at = $2, updated_at = $3 WHERE hold_id = $1"};

    hold->expiresAt = expiresAt;
    RUN(&query, TextValue(hold->id), TimeValue(expiresAt), TimeValue(EngineNow()));
}

void HoldSettle(PendingStock *stock, Hold *hold, HoldStatus status)
{
    static KeptQuery query = {.sql = "UPDATE saga.hold SET status = $2, updated_at = $3 WHERE hold_id = $1"};

    if (hold->status == status)
        return;
    StockMove(stock, hold->items, hold->status, status);
    hold->status = status;
    RUN(&query, TextValue(hold->id), TextValue(HoldStatusNames[status]), TimeValue(EngineNow()));
}

#define EXPIRE(rest)                                                                                         \
    "UPDATE saga.hold SET status = 'expired', updated_at = $1 WHERE hold_id = ANY (ARRAY("                   \
    "SELECT hold_id FROM saga.hold WHERE status = 'held' AND expires_at <= $1 " rest                         \
    " FOR NO KEY UPDATE SKIP LOCKED)) RETURNING skus, quantities"

static int GiveBack(PendingStock *stock, QueryResult expired)
{
    for (uint64 row = 0; row < expired.count; row++)
        StockMove(stock, ItemsOfArrays(ResultDatum(expired, row, 0), ResultDatum(expired, row, 1)), HOLD_HELD,
                  HOLD_EXPIRED);
    ResultFree(expired);
    return (int)expired.count;
}

int ExpireHolds(PendingStock *stock, int limit)
{
    static KeptQuery query = {.sql = EXPIRE("ORDER BY expires_at LIMIT $2")};

    return GiveBack(stock, RUN(&query, TimeValue(EngineNow()), BigintValue(limit)));
}

int ExpireHoldsOf(PendingStock *stock, char *const *skus, int count)
{
    static KeptQuery query = {.sql = EXPIRE("AND skus && $2")};

    return GiveBack(stock, RUN(&query, TimeValue(EngineNow()), TextArrayValue(skus, count)));
}
