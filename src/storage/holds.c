#include "storage/holds.h"

#include "utils/array.h"

#include "pg/engine.h"
#include "pg/problem.h"
#include "pg/query.h"

const char *const HoldStatusNames[HOLD_RELEASED + 1] = {"held", "confirmed", "expired", "released"};

static Value SkusValue(Items items)
{
    char **skus = palloc(sizeof(char *) * items.count);

    for (int i = 0; i < items.count; i++)
        skus[i] = items.lines[i].sku;
    return TextArrayValue(skus, items.count);
}

static Value QuantitiesValue(Items items)
{
    Datum *quantities = palloc(sizeof(Datum) * items.count);

    for (int i = 0; i < items.count; i++)
        quantities[i] = Int64GetDatum(items.lines[i].quantity);
    return ArrayValue(quantities, items.count, INT8OID);
}

static Items ItemsOfArrays(Datum skuArray, Datum quantityArray)
{
    Datum *skus;
    Datum *quantities;
    int quantityCount;
    Items items;

    deconstruct_array(DatumGetArrayTypeP(skuArray), TEXTOID, -1, false, TYPALIGN_INT, &skus, NULL,
                      &items.count);
    deconstruct_array(DatumGetArrayTypeP(quantityArray), INT8OID, sizeof(int64), FLOAT8PASSBYVAL,
                      TYPALIGN_DOUBLE, &quantities, NULL, &quantityCount);
    if (quantityCount != items.count)
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
                errmsg("a hold has %d SKUs but %d quantities", items.count, quantityCount));

    items.lines = palloc(sizeof(Line) * items.count);
    for (int i = 0; i < items.count; i++)
        items.lines[i] =
            (Line){.sku = TextDatumGetCString(skus[i]), .quantity = DatumGetInt64(quantities[i])};
    return items;
}

bool LockHoldRow(const char *id, Hold *hold)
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
                   .generation = ResultBigint(result, 0, 2),
                   .expiresAt = DatumGetTimestampTz(ResultDatum(result, 0, 3)),
                   .items = ItemsOfArrays(ResultDatum(result, 0, 4), ResultDatum(result, 0, 5))};
    ResultFree(result);

    return true;
}

static bool TakeGeneration(Hold *hold, QueryResult result)
{
    bool isStored = result.count == 1;

    if (isStored)
        hold->generation = ResultBigint(result, 0, 0);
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

void HoldSetStatus(Hold *hold, HoldStatus status)
{
    static KeptQuery query = {.sql = "UPDATE saga.hold SET status = $2, updated_at = $3 WHERE hold_id = $1"};

    hold->status = status;
    RUN(&query, TextValue(hold->id), TextValue(HoldStatusNames[status]), TimeValue(EngineNow()));
}

#define EXPIRE(rest)                                                                                         \
    "UPDATE saga.hold SET status = 'expired', updated_at = $1 WHERE hold_id = ANY (ARRAY("                   \
    "SELECT hold_id FROM saga.hold WHERE status = 'held' AND expires_at <= $1 " rest                         \
    " FOR NO KEY UPDATE SKIP LOCKED)) RETURNING skus, quantities"

List *ExpireHoldRows(char *const *skus, int skuCount, int limit)
{
    static KeptQuery oldest = {.sql = EXPIRE("ORDER BY expires_at LIMIT $2")};
    static KeptQuery ofSkus = {.sql = EXPIRE("AND skus && $3 LIMIT $2")};
    QueryResult expired = RUN(skus == NULL ? &oldest : &ofSkus, TimeValue(EngineNow()), BigintValue(limit),
                              TextArrayValue(skus, skuCount));
    Items *items = palloc(sizeof(Items) * expired.count);
    List *all = NIL;

    for (uint64 row = 0; row < expired.count; row++) {
        items[row] = ItemsOfArrays(ResultDatum(expired, row, 0), ResultDatum(expired, row, 1));
        all = lappend(all, &items[row]);
    }
    ResultFree(expired);
    return all;
}
