#include "stock/pending.h"

#include "common/int.h"

#include "pg/engine.h"
#include "storage/stock.h"

/* Its change.available is stock in hand: fetched, or given back, and not yet reserved again. */
typedef struct SkuChange {
    char sku[MAX_ID_BYTES + 1];
    StockChange change;
    int64 wanted;
} SkuChange;

static SkuChange *ChangeOf(PendingStock *stock, const char *sku)
{
    bool isKnown;

    if (stock->changes == NULL) {
        HASHCTL options = {
            .keysize = MAX_ID_BYTES + 1, .entrysize = sizeof(SkuChange), .hcxt = CurrentMemoryContext};

        stock->changes = hash_create("saga_ext stock", 8, &options, HASH_ELEM | HASH_STRINGS | HASH_CONTEXT);
    }

    SkuChange *entry = hash_search(stock->changes, sku, HASH_ENTER, &isKnown);

    if (!isKnown) {
        entry->change = (StockChange){0};
        entry->wanted = 0;
    }
    return entry;
}

static int CompareSkus(const ListCell *left, const ListCell *right)
{
    return strcmp(((const SkuChange *)lfirst(left))->sku, ((const SkuChange *)lfirst(right))->sku);
}

static List *ChangesInOrder(const PendingStock *stock)
{
    List *changes = NIL;
    HASH_SEQ_STATUS scan;
    SkuChange *entry;

    if (stock->changes == NULL)
        return NIL;
    hash_seq_init(&scan, stock->changes);
    while ((entry = hash_seq_search(&scan)) != NULL)
        changes = lappend(changes, entry);
    list_sort(changes, CompareSkus);
    return changes;
}

static int64 *CounterOf(StockChange *change, HoldStatus status)
{
    if (status == HOLD_HELD)
        return &change->reserved;
    return status == HOLD_CONFIRMED ? &change->confirmed : &change->available;
}

static void StockMove(PendingStock *stock, Items items, HoldStatus from, HoldStatus to)
{
    for (int i = 0; i < items.count; i++) {
        StockChange *change = &ChangeOf(stock, items.lines[i].sku)->change;

        *CounterOf(change, from) -= items.lines[i].quantity;
        *CounterOf(change, to) += items.lines[i].quantity;
    }
}

static int GiveBack(PendingStock *stock, const List *expired)
{
    ListCell *cell;

    foreach (cell, expired)
        StockMove(stock, *(Items *)lfirst(cell), HOLD_HELD, HOLD_EXPIRED);
    return list_length(expired);
}

void StockWant(PendingStock *stock, Items items)
{
    for (int i = 0; i < items.count; i++) {
        SkuChange *entry = ChangeOf(stock, items.lines[i].sku);

        if (pg_add_s64_overflow(entry->wanted, items.lines[i].quantity, &entry->wanted))
            entry->wanted = PG_INT64_MAX;
    }
}

void StockFetch(PendingStock *stock)
{
    List *changes = ChangesInOrder(stock);
    char **shortSkus = palloc(sizeof(char *) * list_length(changes));
    int shortCount = 0;
    ListCell *cell;

    foreach (cell, changes) {
        SkuChange *entry = lfirst(cell);
        int64 missing = entry->wanted - entry->change.available;
        int64 taken = missing > 0 ? BucketsTake(entry->sku, missing) : 0;

        entry->wanted = 0;
        entry->change.available += taken;
        entry->change.reserved -= taken;
        if (taken < missing)
            shortSkus[shortCount++] = entry->sku;
    }
    /* Last, because whoever has locked holds must not wait for stock. */
    if (shortCount > 0)
        GiveBack(stock, ExpireHoldRows(shortSkus, shortCount, PG_INT32_MAX));
}

const char *StockReserve(PendingStock *stock, Items items)
{
    for (int i = 0; i < items.count; i++) {
        if (ChangeOf(stock, items.lines[i].sku)->change.available < items.lines[i].quantity)
            return items.lines[i].sku;
    }
    StockMove(stock, items, HOLD_RELEASED, HOLD_HELD);
    return NULL;
}

void StockWriteOff(PendingStock *stock, Items reserved)
{
    for (int i = 0; i < reserved.count; i++) {
        StockChange *change = &ChangeOf(stock, reserved.lines[i].sku)->change;

        change->reserved -= reserved.lines[i].quantity;
        change->stocked -= reserved.lines[i].quantity;
    }
}

void StockWrite(PendingStock *stock)
{
    List *changes = ChangesInOrder(stock);
    ListCell *cell;

    foreach (cell, changes) {
        SkuChange *entry = lfirst(cell);

        if (entry->change.available != 0 || entry->change.reserved != 0 || entry->change.confirmed != 0)
            BucketsChange(entry->sku, entry->change);
    }
    stock->changes = NULL;
}

bool HoldLock(PendingStock *stock, const char *id, Hold *hold)
{
    if (!LockHoldRow(id, hold))
        return false;
    if (hold->status == HOLD_HELD && hold->expiresAt <= EngineNow())
        HoldSettle(stock, hold, HOLD_EXPIRED);
    return true;
}

/* Stock moves by a hold's own stored quantities, when its status does. */
void HoldSettle(PendingStock *stock, Hold *hold, HoldStatus status)
{
    if (hold->status == status)
        return;
    StockMove(stock, hold->items, hold->status, status);
    HoldSetStatus(hold, status);
}

int ExpireHolds(PendingStock *stock, int limit)
{
    return GiveBack(stock, ExpireHoldRows(NULL, 0, limit));
}
