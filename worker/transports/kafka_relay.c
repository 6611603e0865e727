#include "kafka_relay.h"

#include "kafka_format.h"
#include "kafka_producer.h"
#include "common/log.h"
#include "core/loop.h"
#include "core/metrics.h"
#include "queue/transport.h"

#include <stdlib.h>
#include <string.h>

#define BATCH_SIZE 100
#define QUERY_TIMEOUT_MS 10000
#define RETRY_MS 1000

/* A claim's lease is 30 seconds. After it another relay may move on, so nothing may be sent near its end. */
#define PUBLISH_WITHIN_MS 20000

struct event {
    struct lane *lane;
    json_int_t id;
    char *key;
    char *payload;
    char *own_headers; /* as they were emitted; NULL for none */
    json_t *headers;
    struct event *follower; /* the next of its key, which is sent once this one is written */
};

/* One topic of one database, so that a topic that Kafka refuses holds up no other. */
struct lane {
    struct relay *relay;
    size_t database;
    char *topic;
    struct timer timer;
    struct event events[BATCH_SIZE];
    int count;
    int in_flight;
    json_t *written; /* ids that the database has yet to hear of */
    int64_t publish_by_ms;
    bool busy;
    char lock_key[PG_LOCK_KEY_BYTES];
};

struct relay {
    const json_t *settings;
    struct producer *producer;
    struct pg **connections; /* by database */
    struct lane *lanes;
    size_t lane_count;
    bool draining;
};

static struct metric events_total = {
    .name = "saga_worker_kafka_events_total",
    .help = "Events that the relay published, or failed to.",
    .labels = {"topic", "result"},
};

/* Event ids repeat between databases that share a topic; the digest keeps a consumer's inbox from mixing
 * them. */
static const char claim_sql[] =
    "SELECT id, key, payload, headers, id || '-' || left(encode(sha256(convert_to("
    "jsonb_build_array(current_database(), topic, key, payload)::text, 'UTF8')), 'hex'), 16)"
    " FROM saga_claim_events(ARRAY[$1::text], $2::int) WHERE (SELECT pg_try_advisory_xact_lock($3::bigint)) "
    "ORDER BY id";

static const char ack_sql[] =
    "SELECT saga_ack_events(ARRAY(SELECT jsonb_array_elements_text($1::jsonb)::bigint))"
    " WHERE pg_try_advisory_xact_lock($2::bigint)";

/* It stays whole in the outbox, where saga_health shows it, under a topic that nobody relays. */
static const char set_aside_sql[] =
    "SELECT CASE saga_ack_events(ARRAY[$1::bigint]) WHEN 1"
    " THEN saga_emit(left('refused:' || $2::text, 200), $3::text, $4::jsonb, $5::jsonb)::text END"
    " WHERE pg_try_advisory_xact_lock($6::bigint)";

static void claim(void *arg);

static void rest(struct lane *lane, int64_t delay_ms)
{
    lane->busy = false;
    timer_start(&lane->timer, delay_ms, claim, lane);
}

static bool query_failed(struct lane *lane, const struct pg_reply *reply, const char *message)
{
    if (!reply->error)
        return false;
    if (!pg_should_retry(reply))
        log_event(LEVEL_WARN, message, "database", database_name(lane->database), "topic", lane->topic,
                  "error", reply->error);
    rest(lane, pg_should_retry(reply) ? 0 : RETRY_MS);
    return true;
}

static void on_acknowledged(void *arg, const struct pg_reply *reply)
{
    struct lane *lane = arg;

    if (query_failed(lane, reply, "could not acknowledge events"))
        return;
    if (PQntuples(reply->rows) > 0)
        json_array_clear(lane->written);
    rest(lane, PQntuples(reply->rows) > 0 ? 0 : RETRY_MS);
}

static void acknowledge(struct lane *lane)
{
    char *ids = json_to_text(lane->written);

    pg_query(lane->relay->connections[lane->database], ack_sql, 2, (const char *[]){ids, lane->lock_key},
             clock_ms() + QUERY_TIMEOUT_MS, on_acknowledged, lane);
    free(ids);
}

static void clear_events(struct lane *lane)
{
    for (int i = 0; i < lane->count; i++) {
        free(lane->events[i].key);
        free(lane->events[i].payload);
        free(lane->events[i].own_headers);
        json_decref(lane->events[i].headers);
    }
    lane->count = 0;
}

static void publish(struct event *event);

/* An event that fails keeps its lease, like its followers, and so holds its key back until the lease ends. */
static void end_event(struct event *event, bool is_gone)
{
    struct lane *lane = event->lane;

    if (is_gone && event->follower)
        publish(event->follower);
    if (--lane->in_flight > 0)
        return;
    clear_events(lane);
    if (json_array_size(lane->written) > 0)
        acknowledge(lane);
    else
        rest(lane, RETRY_MS);
}

static void on_set_aside(void *arg, const struct pg_reply *reply)
{
    struct event *event = arg;
    bool is_gone = PQntuples(reply->rows) > 0;

    log_event(LEVEL_ERROR, is_gone ? "event was set aside" : "could not set an event aside", "topic",
              event->lane->topic, "event_id", setting_text(event->headers, "saga_event_id"), "error",
              reply->error);
    end_event(event, is_gone);
}

static void set_aside(struct event *event)
{
    struct lane *lane = event->lane;
    char *id = text_format("%lld", (long long)event->id);
    const char *params[] = {id, lane->topic, event->key, event->payload, event->own_headers, lane->lock_key};

    pg_query(lane->relay->connections[lane->database], set_aside_sql, LENGTH_OF(params), params,
             clock_ms() + QUERY_TIMEOUT_MS, on_set_aside, event);
    free(id);
}

static void on_published(void *arg, enum record_fate fate, const char *error)
{
    struct event *event = arg;
    struct lane *lane = event->lane;

    metric_add(&events_total, 1, lane->topic,
               fate == RECORD_WRITTEN   ? "published"
               : fate == RECORD_REFUSED ? "refused"
                                        : "failed");
    if (fate != RECORD_WRITTEN)
        log_event(LEVEL_WARN, "could not publish an event", "topic", lane->topic, "event_id",
                  setting_text(event->headers, "saga_event_id"), "error", error);
    else
        json_array_append_new(lane->written, json_integer(event->id));
    if (fate == RECORD_REFUSED)
        set_aside(event);
    else
        end_event(event, fate == RECORD_WRITTEN);
}

static void publish(struct event *event)
{
    struct lane *lane = event->lane;

    lane->in_flight++;
    producer_send(lane->relay->producer,
                  &(struct record){
                      .topic = lane->topic,
                      .key = event->key,
                      .key_size = strlen(event->key),
                      .value = event->payload,
                      .value_size = strlen(event->payload),
                      .headers = event->headers,
                  },
                  lane->publish_by_ms, on_published, event);
}

static struct event read_event(struct lane *lane, const PGresult *rows, int row)
{
    const char *type_id = setting_text(json_object_get(lane->relay->settings, "type_id."), lane->topic);
    json_t *own_headers = json_from_bytes(PQgetvalue(rows, row, 3), (size_t)PQgetlength(rows, row, 3));
    struct event event = {
        .lane = lane,
        .id = strtoll(PQgetvalue(rows, row, 0), NULL, 10),
        .key = must(strdup(PQgetvalue(rows, row, 1))),
        .payload = must(strdup(PQgetvalue(rows, row, 2))),
        .own_headers = PQgetisnull(rows, row, 3) ? NULL : must(strdup(PQgetvalue(rows, row, 3))),
        .headers = must(json_pack("{s:s, s:s, s:s*}", "content-type", "application/json", "saga_event_id",
                                  PQgetvalue(rows, row, 4), TYPE_HEADER, type_id)),
    };

    json_object_update_new(event.headers, own_headers);
    return event;
}

static void on_claimed(void *arg, const struct pg_reply *reply)
{
    struct lane *lane = arg;

    if (query_failed(lane, reply, "could not claim events"))
        return;
    if (PQntuples(reply->rows) == 0)
        rest(lane, setting_number(lane->relay->settings, "relay_interval"));
    lane->publish_by_ms = reply->sent_ms + PUBLISH_WITHIN_MS;
    for (; lane->count < PQntuples(reply->rows) && lane->count < BATCH_SIZE; lane->count++) {
        struct event *event = &lane->events[lane->count];
        int previous = lane->count - 1;

        *event = read_event(lane, reply->rows, lane->count);
        while (previous >= 0 && !text_equal(lane->events[previous].key, event->key))
            previous--;
        if (previous >= 0)
            lane->events[previous].follower = event;
        else
            publish(event);
    }
}

static void claim(void *arg)
{
    struct lane *lane = arg;

    if (lane->relay->draining)
        return;
    lane->busy = true;
    if (json_array_size(lane->written) > 0) {
        acknowledge(lane);
        return;
    }

    char *count = text_format("%d", BATCH_SIZE);

    pg_query(lane->relay->connections[lane->database], claim_sql, 3,
             (const char *[]){lane->topic, count, lane->lock_key}, clock_ms() + QUERY_TIMEOUT_MS, on_claimed,
             lane);
    free(count);
}

struct relay *relay_open(const struct section *kafka, const json_t *topics)
{
    struct relay *relay = allocate(sizeof(*relay));

    *relay = (struct relay){
        .settings = kafka->settings,
        .producer = producer_open(kafka),
        .connections = allocate(database_count() * sizeof(struct pg *)),
        .lanes = allocate(database_count() * json_array_size(topics) * sizeof(struct lane)),
    };
    for (size_t database = 0; database < database_count(); database++) {
        relay->connections[database] = database_connect(database);
        for (size_t i = 0; i < json_array_size(topics); i++) {
            struct lane *lane = &relay->lanes[relay->lane_count++];

            lane->relay = relay;
            lane->database = database;
            lane->topic = must(strdup(json_string_value(json_array_get(topics, i))));
            pg_make_lock_key(lane->lock_key);
            lane->written = must(json_array());
            rest(lane, 0);
        }
    }
    return relay;
}

void relay_drain(struct relay *relay)
{
    relay->draining = true;
}

bool relay_busy(const struct relay *relay)
{
    for (size_t i = 0; i < relay->lane_count; i++)
        if (relay->lanes[i].busy)
            return true;
    return false;
}

void relay_close(struct relay *relay)
{
    producer_close(relay->producer);
    for (size_t i = 0; i < relay->lane_count; i++) {
        timer_stop(&relay->lanes[i].timer);
        clear_events(&relay->lanes[i]);
        json_decref(relay->lanes[i].written);
        free(relay->lanes[i].topic);
    }
    for (size_t database = 0; database < database_count(); database++)
        pg_close(relay->connections[database]);
    free(relay->connections);
    free(relay->lanes);
    free(relay);
}
