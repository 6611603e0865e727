/* The outbox and the inbox for events. */
#include "postgres.h"

#include "utils/array.h"

#include "participant/events.h"
#include "pg/engine.h"
#include "pg/json.h"
#include "pg/problem.h"
#include "pg/result.h"

SQL_FUNCTION(saga_emit)
{
    char *topic = IdArgument(fcinfo, 0, "topic");
    char *key = IdArgument(fcinfo, 1, "key");
    Jsonb *payload = JsonbArgument(fcinfo, 2);
    Jsonb *headers = JsonbArgument(fcinfo, 3);

    RaiseIfProblem(CheckGiven("payload", payload != NULL));
    RaiseIfProblem(CheckJson("payload", payload));
    RaiseIfProblem(CheckJson("headers", headers));
    if (headers && !JB_ROOT_IS_OBJECT(headers))
        RaiseIfProblem(WrongType("headers", "a JSON object", JsonRoot(headers), NULL));

    Engine engine = EngineEnter();
    EmitEvent(topic, key, payload, headers);
    OrderKeyAtCommit(topic, key);
    EngineLeave(&engine);
    PG_RETURN_VOID();
}

SQL_FUNCTION(saga_claim_events)
{
    int topicCount;
    char **topics = IdArrayArgument(fcinfo, 0, "topics", &topicCount);
    int maxCount = CountArgument(fcinfo, 1, "max_count");
    int count;

    InitMaterializedSRF(fcinfo, 0);
    Engine engine = EngineEnter();
    const OutgoingEvent *events = ClaimEvents(topics, topicCount, maxCount, &count);

    for (const OutgoingEvent *event = events; event < events + count; event++)
        RETURN_NEXT(fcinfo, BigintValue(event->id), TextValue(event->topic), TextValue(event->key),
                    JsonbDatumValue(event->payload), JsonbDatumValue(event->headers));
    EngineLeave(&engine);
    /* This flushes the events too, so that none is delivered and then lost with the work that it tells of. */
    if (count > 0)
        MakeCommitDurable();
    return (Datum)0;
}

SQL_FUNCTION(saga_ack_events)
{
    RaiseIfProblem(CheckGiven("ids", !PG_ARGISNULL(0)));
    ArrayType *ids = PG_GETARG_ARRAYTYPE_P(0);
    int given = ArrayGetNItems(ARR_NDIM(ids), ARR_DIMS(ids));
    RaiseIfProblem(CheckCount("the number of ids", given));
    RaiseIfProblem(CheckGiven("an element of ids", !array_contains_nulls(ids)));

    Engine engine = EngineEnter();
    int count = DeleteEvents((const int64 *)ARR_DATA_PTR(ids), given);
    EngineLeave(&engine);
    PG_RETURN_INT32(count);
}

SQL_FUNCTION(saga_receive)
{
    char *consumer = IdArgument(fcinfo, 0, "consumer");
    char *eventId = IdArgument(fcinfo, 1, "event_id");
    Engine engine = EngineEnter();
    bool isFirst = ReceiveEvent(consumer, eventId, EngineNow());
    EngineLeave(&engine);
    if (isFirst)
        MakeCommitDurable();
    PG_RETURN_BOOL(isFirst);
}
