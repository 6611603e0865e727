#include "storage/counts.h"

#include "utils/snapmgr.h"

#include "pg/engine.h"
#include "pg/query.h"

/* Of saga s. Children that are the pivot pass it even if some of them fail. */
#define LEFT_AT                                                                                              \
    "CASE WHEN saga.pivot_is_passed(s.steps) THEN coalesce(("                                                \
    "SELECT min(e.occurred_at) FROM saga.step p, saga.history e, saga.step_changes(e.step_changes) c "       \
    "WHERE p.definition_id = s.definition_id AND p.is_pivot AND e.ordinal = s.ordinal "                      \
    "AND e.saga_id = s.saga_id AND c.step_number = p.step_number AND (c.status IN ('succeeded', "            \
    "'accepted') "                                                                                           \
    "OR (e.event = 'children_failed' AND e.status NOT IN ('COMPENSATING', 'CANCELLED')))), "                 \
    "s.finished_at, s.updated_at) ELSE coalesce(s.finished_at, 'infinity') END"

#define HOLDS_OF_SAGAS(condition)                                                                            \
    "SELECT h.skus, h.quantities, " LEFT_AT                                                                  \
    " AS left_at FROM saga.saga s, LATERAL (SELECT skus, quantities "                                        \
    "FROM saga.hold WHERE saga_id = s.saga_id AND status = 'confirmed' OFFSET 0) h WHERE " condition

#define DEPARTURES_OF(holds)                                                                                 \
    "SELECT l.sku COLLATE \"C\", sum(l.quantity)::bigint, h.left_at FROM (" holds " OFFSET 0) h, "           \
    "unnest(h.skus, h.quantities) l (sku, quantity) GROUP BY 1, 3"

bool RecordCount(Count count, TimestampTz horizon)
{
    return UPSERT("INSERT INTO saga.stock_count AS c (sku, on_hand, as_of) VALUES ($1, $2, $3)",
                  "(sku) DO UPDATE SET on_hand = $2, as_of = $3 "
                  "WHERE c.as_of < $3 OR (c.as_of = $3 AND c.on_hand <> $2) OR c.as_of > $4",
                  "", TextValue(count.sku), BigintValue(count.onHand), TimeValue(count.asOf),
                  TimeValue(horizon))
               .count == 1;
}

void RecordWriteOff(const char *sku, int64 quantity)
{
    RUN_SQL("INSERT INTO saga.write_off (sku, quantity, taken_at) VALUES ($1, $2, $3)", TextValue(sku),
            BigintValue(quantity), TimeValue(EngineNow()));
}

static QueryResult ReadIn(Snapshot snapshot, KeptQuery *query, const Value *values, int count)
{
    PushActiveSnapshot(snapshot);

    QueryResult result = QueryRun(query, values, count);

    PopActiveSnapshot();
    return result;
}

Sold FindSold(Snapshot snapshot, const char *sku)
{
    static KeptQuery query = {
        .sql = "SELECT sum(confirmed)::bigint, (SELECT coalesce(max(left_at), '-infinity') "
               "FROM saga.purged_stock WHERE sku = $1) FROM saga.stock WHERE sku = $1",
        .readsActive = true};
    QueryResult found = ReadIn(snapshot, &query, VALUE_LIST(TextValue(sku)));

    return (Sold){.confirmed = ResultBigint(found, 0, 0), .purgedUntil = ResultBigint(found, 0, 1)};
}

static List *DeparturesIn(QueryResult found)
{
    List *departures = NIL;

    for (uint64 row = 0; row < found.count; row++) {
        Departure *departure = palloc(sizeof(Departure));

        *departure = (Departure){.sku = ResultText(found, row, 0),
                                 .quantity = ResultBigint(found, row, 1),
                                 .leftAt = ResultBigint(found, row, 2)};
        departures = lappend(departures, departure);
    }
    ResultFree(found);
    return departures;
}

List *FindOpenDepartures(Snapshot snapshot)
{
    static KeptQuery query = {
        .sql = DEPARTURES_OF("SELECT skus, quantities, 'infinity'::timestamptz AS left_at FROM saga.hold "
                             "WHERE saga_id IS NULL AND status <> 'held' AND status = 'confirmed' "
                             "UNION ALL " HOLDS_OF_SAGAS("s.wake_at IS NOT NULL")),
        .readsActive = true};

    return DeparturesIn(ReadIn(snapshot, &query, NULL, 0));
}

List *FindFinishedDepartures(Snapshot snapshot, TimestampTz after, TimestampTz until)
{
    static KeptQuery query = {.sql =
                                  DEPARTURES_OF(HOLDS_OF_SAGAS("s.finished_at > $1 AND s.finished_at <= $2")),
                              .readsActive = true};

    return DeparturesIn(ReadIn(snapshot, &query, VALUE_LIST(TimeValue(after), TimeValue(until))));
}
