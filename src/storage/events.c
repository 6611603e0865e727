#include "storage/events.h"

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "pg/query.h"
#include "storage/activation.h"

int64 InsertEvent(const char *topic, const char *key, const Jsonb *payload, const Jsonb *headers,
                  TimestampTz now)
{
    BeforeDrawingId();

    QueryResult inserted = RUN_SQL("INSERT INTO saga.event (id, emitted_at, topic, key, payload, headers)"
                                   " VALUES (nextval('saga.event_id'), $1, $2, $3, $4, $5) RETURNING id",
                                   TimeValue(now), TextValue(topic), TextValue(key), JsonbDatumValue(payload),
                                   JsonbDatumValue(headers));
    int64 id = ResultBigint(inserted, 0, 0);

    ResultFree(inserted);
    return id;
}

static bool IsOvertaken(Value ids)
{
    QueryResult mine = READ_LATEST(
        "SELECT topic, key, min(id), count(*) FROM saga.event WHERE id = ANY ($1) GROUP BY topic, key", ids);

    for (uint64 row = 0; row < mine.count; row++) {
        CHECK_FOR_INTERRUPTS();
        if (CountEventsFrom(ResultText(mine, row, 0), ResultText(mine, row, 1), ResultBigint(mine, row, 2)) >
            ResultBigint(mine, row, 3))
            return true;
    }
    return false;
}

void RenumberIfOvertaken(const int64 *ids, int count)
{
    Value array = BigintArrayValue(ids, count);

    if (IsOvertaken(array))
        RUN_SQL(
            "WITH drawn AS MATERIALIZED (SELECT id, nextval('saga.event_id') AS new_id FROM unnest($1) id)"
            " UPDATE saga.event e SET id = new_id FROM drawn WHERE e.id = drawn.id",
            array);
}

OutgoingEvent *LeaseEvents(const int64 *ids, int *count, TimestampTz until)
{
    QueryResult leased =
        RUN_SQL("WITH leased AS (UPDATE saga.event SET leased_until = $2 WHERE id = ANY ($1)"
                " RETURNING id, topic, key, payload, headers) SELECT * FROM leased ORDER BY id",
                BigintArrayValue(ids, *count), TimeValue(until));
    OutgoingEvent *events = palloc(sizeof(OutgoingEvent) * leased.count);

    for (*count = 0; (uint64)*count < leased.count; ++*count)
        events[*count] = (OutgoingEvent){ResultBigint(leased, *count, 0), ResultText(leased, *count, 1),
                                         ResultText(leased, *count, 2),
                                         (struct varlena *)DatumGetPointer(ResultDatum(leased, *count, 3)),
                                         (struct varlena *)DatumGetPointer(ResultDatum(leased, *count, 4))};
    return events;
}

int DeleteEvents(const int64 *ids, int count)
{
    return (int)RUN_SQL("DELETE FROM saga.event WHERE id = ANY ($1)", BigintArrayValue(ids, count)).count;
}

bool EventsExist(void)
{
    return OidIsValid(get_relname_relid("event", get_namespace_oid("saga", true)));
}
