#include "storage/events.h"

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "storage/event_backlog.h"

int64 InsertEvent(const OutgoingEvent *event, TimestampTz now)
{
    static KeptQuery insert = {.sql = "INSERT INTO saga.event (id, emitted_at, topic, key, payload, headers)"
                                      " VALUES (nextval('saga.event_id'), $1, $2, $3, $4, $5) RETURNING id"};
    QueryResult inserted = RUN(&insert, TimeValue(now), TextValue(event->topic), TextValue(event->key),
                               event->payload, event->headers);
    int64 id = ResultBigint(inserted, 0, 0);

    ResultFree(inserted);
    return id;
}

static bool IsOvertaken(Value ids)
{
    static KeptQuery query = {
        .sql = "SELECT topic, key, min(id), count(*) FROM saga.event WHERE id = ANY ($1) GROUP BY topic, key",
        .readsLatest = true};
    QueryResult mine = RUN(&query, ids);

    for (uint64 row = 0; row < mine.count; row++) {
        CHECK_FOR_INTERRUPTS();
        if (CountEventsFrom(ResultDatum(mine, row, 0), ResultDatum(mine, row, 1),
                            ResultBigint(mine, row, 2)) > ResultBigint(mine, row, 3))
            return true;
    }
    return false;
}

void RenumberIfOvertaken(Value ids)
{
    static KeptQuery renumber = {
        .sql = "WITH drawn AS MATERIALIZED (SELECT id, nextval('saga.event_id') AS new_id FROM unnest($1) id)"
               " UPDATE saga.event e SET id = new_id FROM drawn WHERE e.id = drawn.id"};

    if (IsOvertaken(ids))
        RUN(&renumber, ids);
}

OutgoingEvent *LeaseEvents(const int64 *ids, int *count, TimestampTz until)
{
    static KeptQuery lease = {
        .sql = "WITH leased AS (UPDATE saga.event SET leased_until = $2 WHERE id = ANY ($1)"
               " RETURNING id, topic, key, payload, headers) SELECT * FROM leased ORDER BY id"};
    Datum *datums = palloc(sizeof(Datum) * *count);

    for (int i = 0; i < *count; i++)
        datums[i] = Int64GetDatum(ids[i]);

    QueryResult leased = RUN(&lease, ArrayValue(datums, *count, INT8OID), TimeValue(until));
    OutgoingEvent *events = palloc(sizeof(OutgoingEvent) * leased.count);

    for (*count = 0; (uint64)*count < leased.count; ++*count)
        events[*count] = (OutgoingEvent){ResultBigint(leased, *count, 0), ResultText(leased, *count, 1),
                                         ResultText(leased, *count, 2), ResultValue(leased, *count, 3),
                                         ResultValue(leased, *count, 4)};
    return events;
}

int DeleteEvents(Value ids)
{
    static KeptQuery query = {.sql = "DELETE FROM saga.event WHERE id = ANY ($1)"};

    return (int)RUN(&query, ids).count;
}

bool EventsExist(void)
{
    return OidIsValid(get_relname_relid("event", get_namespace_oid("saga", true)));
}
