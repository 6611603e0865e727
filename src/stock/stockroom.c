#include "stock/stockroom.h"

#include "common/int.h"

#include "stock/buckets.h"

/* Its change.available is stock in hand: fetched, or given back, and not yet reserved again. */
typedef struct Shelf {
    char sku[MAX_ID_BYTES + 1];
    StockChange change;
    int64 wanted;
} Shelf;

static Shelf *ShelfOf(Stockroom *room, const char *sku)
{
    bool isKnown;

    if (room->shelves == NULL) {
        HASHCTL options = {
            .keysize = MAX_ID_BYTES + 1, .entrysize = sizeof(Shelf), .hcxt = CurrentMemoryContext};

        room->shelves =
            hash_create("saga_ext stockroom", 8, &options, HASH_ELEM | HASH_STRINGS | HASH_CONTEXT);
    }

    Shelf *shelf = hash_search(room->shelves, sku, HASH_ENTER, &isKnown);

    if (!isKnown) {
        shelf->change = (StockChange){0};
        shelf->wanted = 0;
    }
    return shelf;
}

static int CompareShelves(const ListCell *left, const ListCell *right)
{
    return strcmp(((const Shelf *)lfirst(left))->sku, ((const Shelf *)lfirst(right))->sku);
}

static List *ShelvesInOrder(const Stockroom *room)
{
    List *shelves = NIL;
    HASH_SEQ_STATUS scan;
    Shelf *shelf;

    if (room->shelves == NULL)
        return NIL;
    hash_seq_init(&scan, room->shelves);
    while ((shelf = hash_seq_search(&scan)) != NULL)
        shelves = lappend(shelves, shelf);
    list_sort(shelves, CompareShelves);
    return shelves;
}

void StockWant(Stockroom *room, Items items)
{
    for (int i = 0; i < items.count; i++) {
        Shelf *shelf = ShelfOf(room, items.lines[i].sku);

        if (pg_add_s64_overflow(shelf->wanted, items.lines[i].quantity, &shelf->wanted))
            shelf->wanted = PG_INT64_MAX;
    }
}

void StockFetch(Stockroom *room)
{
    List *shelves = ShelvesInOrder(room);
    char **shortSkus = palloc(sizeof(char *) * list_length(shelves));
    int shortCount = 0;
    ListCell *cell;

    foreach (cell, shelves) {
        Shelf *shelf = lfirst(cell);
        int64 missing = shelf->wanted - shelf->change.available;
        int64 taken = missing > 0 ? BucketsTake(shelf->sku, missing) : 0;

        shelf->wanted = 0;
        shelf->change.available += taken;
        shelf->change.reserved -= taken;
        if (taken < missing)
            shortSkus[shortCount++] = shelf->sku;
    }
    /* Last, because whoever has locked holds must not wait for stock. */
    if (shortCount > 0)
        ExpireHoldsOf(room, shortSkus, shortCount);
}

const char *StockReserve(Stockroom *room, Items items)
{
    for (int i = 0; i < items.count; i++) {
        if (ShelfOf(room, items.lines[i].sku)->change.available < items.lines[i].quantity)
            return items.lines[i].sku;
    }
    StockMove(room, items, HOLD_RELEASED, HOLD_HELD);
    return NULL;
}

static int64 *CounterOf(StockChange *change, HoldStatus status)
{
    if (status == HOLD_HELD)
        return &change->reserved;
    return status == HOLD_CONFIRMED ? &change->confirmed : &change->available;
}

void StockMove(Stockroom *room, Items items, HoldStatus from, HoldStatus to)
{
    for (int i = 0; i < items.count; i++) {
        StockChange *change = &ShelfOf(room, items.lines[i].sku)->change;

        *CounterOf(change, from) -= items.lines[i].quantity;
        *CounterOf(change, to) += items.lines[i].quantity;
    }
}

void StockWriteOff(Stockroom *room, Items reserved)
{
    for (int i = 0; i < reserved.count; i++) {
        StockChange *change = &ShelfOf(room, reserved.lines[i].sku)->change;

        change->reserved -= reserved.lines[i].quantity;
        change->stocked -= reserved.lines[i].quantity;
    }
}

void StockWrite(Stockroom *room)
{
    List *shelves = ShelvesInOrder(room);
    ListCell *cell;

    foreach (cell, shelves) {
        Shelf *shelf = lfirst(cell);

        if (shelf->change.available != 0 || shelf->change.reserved != 0 || shelf->change.confirmed != 0)
            BucketsChange(shelf->sku, shelf->change);
    }
    room->shelves = NULL;
}
