/*
 * A batch takes its SKUs in order, but a family or a sweep runs several batches in one transaction. Once that
 * has locked any stock, its later batches wait for no more. A hold whose SKU is busy is left to the next
 * sweep, and an amendment begins again. If that does not help, it locks all its SKUs in its first batch.
 */
#include "executor/batch.h"

#include "access/xact.h"

#include "storage/free_stock.h"
#include "storage/stock.h"

static FullTransactionId lockedStockIn;

void NoteStockLocks(const Batch *batch)
{
    if (batch->stock.changes != NULL)
        lockedStockIn = GetTopFullTransactionId();
}

static int CompareSkuWithCell(const void *sku, const void *cell)
{
    return strcmp(sku, lfirst((const ListCell *)cell));
}

static bool WantsAny(Items items, const List *skus)
{
    for (int i = 0; skus != NIL && i < items.count; i++) {
        if (bsearch(items.lines[i].sku, skus->elements, list_length(skus), sizeof(ListCell),
                    CompareSkuWithCell) != NULL)
            return true;
    }
    return false;
}

static bool MayWaitForStock(const Batch *batch)
{
    return (!batch->isFollowUp && batch->sweep == NULL) ||
           !FullTransactionIdEquals(lockedStockIn, GetTopFullTransactionId());
}

void LockAmendedStock(const Batch *batch)
{
    const char *last = NULL;

    if (batch->isFollowUp)
        return;
    foreach_ptr (const char, sku, batch->options.lockedSkus) {
        if (last == NULL || strcmp(sku, last) != 0)
            BucketsLock(sku);
        last = sku;
        lockedStockIn = GetTopFullTransactionId();
    }
}

void GiveWayIfStockIsBusy(const Batch *batch, const List *orders)
{
    List **skus = batch->options.amendedSkus;

    foreach_ptr (const Items, items, orders) {
        for (int i = 0; i < items->count; i++)
            *skus = lappend(*skus, pstrdup(items->lines[i].sku));
    }
    if (batch->options.givesWay && !MayWaitForStock(batch)) {
        foreach_ptr (const char, sku, LockFreeStock(orders)) {
            if (!StockIsLocked(&batch->stock, sku))
                ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
                        errmsg("another transaction has locked the stock"));
        }
    }
}

List *SagasToServe(const Batch *batch, List *waiting)
{
    List *orders = NIL;
    List *served = NIL;

    /* An amendment has fetched its own stock already, and a hold that is still to be made may come before. */
    bool hasFetched = batch->options.givesWay && batch->stock.changes != NULL;

    if (MayWaitForStock(batch) && !hasFetched)
        return waiting;
    foreach_ptr (LockedSaga, locked, waiting)
        orders = lappend(orders, &locked->stock.hold.items);

    const List *busySkus = LockFreeStock(orders);

    foreach_ptr (LockedSaga, locked, waiting) {
        locked->isMoving = !WantsAny(locked->stock.hold.items, busySkus);
        locked->needsWrite |= !locked->isMoving;
        if (locked->isMoving)
            served = lappend(served, locked);
    }
    return served;
}
