#include "storage/events.h"

#include "pg/query.h"

void ReceiveReports(const Receipt *receipts, int count, TimestampTz now)
{
    static KeptQuery query = {
        .sql =
            "INSERT INTO saga.report_inbox (saga_id, command, event_id, received_at) SELECT * FROM %s AS r "
            "ON CONFLICT DO NOTHING RETURNING saga_id, command, event_id"};
    Rows rows = {0};

    for (const Receipt *receipt = receipts; receipt < receipts + count; receipt++)
        ADD_ROW(&rows, TextValue(receipt->sagaId), TextValue(receipt->command), TextValue(receipt->eventId),
                TimeValue(now));

    /* The new ones come back in the order in which they went in. */
    QueryResult inserted = QueryRunRows(&query, &rows);
    uint64 next = 0;

    for (const Receipt *receipt = receipts; receipt < receipts + count; receipt++) {
        *receipt->wasSeen = next == inserted.count ||
                            strcmp(receipt->sagaId, ResultText(inserted, next, 0)) != 0 ||
                            strcmp(receipt->command, ResultText(inserted, next, 1)) != 0 ||
                            strcmp(receipt->eventId, ResultText(inserted, next, 2)) != 0;
        next += !*receipt->wasSeen;
    }
}

bool ReceiveEvent(const char *consumer, const char *eventId, TimestampTz now)
{
    return RUN_SQL("INSERT INTO saga.consumer_inbox (consumer, event_id, received_at) "
                   "VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
                   TextValue(consumer), TextValue(eventId), TimeValue(now))
               .count > 0;
}
