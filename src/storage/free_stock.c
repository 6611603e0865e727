#include "storage/free_stock.h"

#include "pg/query.h"
#include "storage/holds.h"

#define OF_SKU "FROM saga.stock s WHERE s.sku = w.sku"

List *LockFreeStock(const List *orders)
{
    static KeptQuery query = {.sql = "SELECT sku FROM (SELECT sku COLLATE \"C\", sum(quantity) AS wanted "
                                     "FROM %s AS r (sku, quantity) GROUP BY 1 OFFSET 0) w "
                                     "WHERE CASE WHEN EXISTS (SELECT " OF_SKU " AND available >= wanted "
                                     "AND NOT EXISTS (SELECT " OF_SKU " AND short > 0) ORDER BY bucket "
                                     "LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED) THEN false "
                                     "ELSE (SELECT count(*) " OF_SKU ") > "
                                     "(SELECT count(*) FROM (SELECT " OF_SKU
                                     " FOR UPDATE SKIP LOCKED) free) END ORDER BY sku"};
    Rows lines = {0};
    List *busy = NIL;

    foreach_ptr (const Items, items, orders) {
        for (int i = 0; i < items->count; i++)
            ADD_ROW(&lines, TextValue(items->lines[i].sku), BigintValue(items->lines[i].quantity));
    }

    QueryResult found = QueryRunRows(&query, &lines);

    for (uint64 row = 0; row < found.count; row++)
        busy = lappend(busy, ResultText(found, row, 0));
    return busy;
}
