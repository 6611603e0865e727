#include "storage/inboxes.h"

#include "pg/query.h"

bool ReceiveReport(const char *sagaId, const char *command, const char *eventId, TimestampTz now)
{
    static KeptQuery query = {.sql = "INSERT INTO saga.report_inbox (saga_id, command, event_id, "
                                     "received_at) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING"};

    return RUN(&query, TextValue(sagaId), TextValue(command), TextValue(eventId), TimeValue(now)).count > 0;
}

bool ReceiveEvent(const char *consumer, const char *eventId, TimestampTz now)
{
    static KeptQuery query = {.sql = "INSERT INTO saga.consumer_inbox (consumer, event_id, received_at) "
                                     "VALUES ($1, $2, $3) ON CONFLICT DO NOTHING"};

    return RUN(&query, TextValue(consumer), TextValue(eventId), TimeValue(now)).count > 0;
}
