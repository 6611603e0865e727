#include "common/log.h"
#include "core/metrics.h"
#include "db/database.h"
#include "kafka_format.h"
#include "kafka_producer.h"

#define BATCH_SIZE 100
#define QUERY_TIMEOUT_MS 10000
#define RETRY_MS 1000

/* A claim's lease is 30 seconds. After it another relay may move on, so nothing may be sent near its end. */
#define PUBLISH_WITHIN_MS 20000

struct outbox_event {
    struct outbox *outbox;
    json_int_t id;
    const char *key; /* in its outbox's `rows`, like the next two */
    const char *payload;
    const char *own_headers; /* as they were emitted; NULL for none */
    json_t *headers;
    struct outbox_event *follower; /* the next of its key, which is sent once this one is written */
};

/* One topic of one database, so that a topic that Kafka refuses holds up no other. */
struct outbox {
    const json_t *settings;
    struct producer *producer;
    const struct database *database;
    struct pg *pg;
    char *topic;
    struct timer timer;
    struct outbox_event events[BATCH_SIZE];
    PGresult *rows;
    int count;
    int in_flight;
    json_t *written; /* ids that the database has yet to hear of */
    int64_t publish_by_ms;
    bool busy;
    char *lock_key;
};

static GSList *outboxes;

static struct metric events_total = {"saga_worker_kafka_events_total",
                                     "Events that the relay published, or failed to.",
                                     .labels = {"topic", "result"}};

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

static void claim_later(struct outbox *outbox, int64_t delay_ms)
{
    outbox->busy = false;
    timer_start(&outbox->timer, delay_ms, claim, outbox);
}

static bool query_failed(struct outbox *outbox, const struct pg_reply *reply, const char *message)
{
    if (!reply->error)
        return false;
    if (!pg_should_retry(reply))
        log_event(LEVEL_WARN, message, "database", outbox->database->name, "topic", outbox->topic, "error",
                  reply->error);
    claim_later(outbox, pg_should_retry(reply) ? 0 : RETRY_MS);
    return true;
}

static void on_acknowledged(void *arg, const struct pg_reply *reply)
{
    struct outbox *outbox = arg;

    if (query_failed(outbox, reply, "could not acknowledge events"))
        return;
    if (PQntuples(reply->rows) > 0)
        json_array_clear(outbox->written);
    claim_later(outbox, PQntuples(reply->rows) > 0 ? 0 : RETRY_MS);
}

static void acknowledge(struct outbox *outbox)
{
    g_autofree char *ids = json_to_text(outbox->written);

    pg_query(outbox->pg, ack_sql, 2, (const char *[]){ids, outbox->lock_key}, clock_ms() + QUERY_TIMEOUT_MS,
             on_acknowledged, outbox);
}

static void publish(struct outbox_event *event);

/* An event that fails keeps its lease, like its followers, and so holds its key back until the lease ends. */
static void end_event(struct outbox_event *event, bool is_gone)
{
    struct outbox *outbox = event->outbox;

    if (is_gone && event->follower)
        publish(event->follower);
    if (--outbox->in_flight > 0)
        return;
    while (outbox->count > 0)
        json_decref(outbox->events[--outbox->count].headers);
    if (json_array_size(outbox->written) > 0)
        acknowledge(outbox);
    else
        claim_later(outbox, RETRY_MS);
}

static void on_set_aside(void *arg, const struct pg_reply *reply)
{
    struct outbox_event *event = arg;
    bool is_gone = PQntuples(reply->rows) > 0;

    log_event(LEVEL_ERROR, is_gone ? "event was set aside" : "could not set an event aside", "topic",
              event->outbox->topic, "event_id", setting_text(event->headers, "saga_event_id"), "error",
              reply->error);
    end_event(event, is_gone);
}

static void set_aside(struct outbox_event *event)
{
    struct outbox *outbox = event->outbox;
    g_autofree char *id = g_strdup_printf("%lld", (long long)event->id);
    const char *params[] = {
        id, outbox->topic, event->key, event->payload, event->own_headers, outbox->lock_key};

    pg_query(outbox->pg, set_aside_sql, G_N_ELEMENTS(params), params, clock_ms() + QUERY_TIMEOUT_MS,
             on_set_aside, event);
}

static void on_published(void *arg, enum record_status fate, const char *error)
{
    struct outbox_event *event = arg;
    struct outbox *outbox = event->outbox;

    metric_add(&events_total, 1, outbox->topic,
               fate == RECORD_WRITTEN   ? "published"
               : fate == RECORD_REFUSED ? "refused"
                                        : "failed");
    if (fate != RECORD_WRITTEN)
        log_event(LEVEL_WARN, "could not publish an event", "topic", outbox->topic, "event_id",
                  setting_text(event->headers, "saga_event_id"), "error", error);
    else
        json_array_append_new(outbox->written, json_integer(event->id));
    if (fate == RECORD_REFUSED)
        set_aside(event);
    else
        end_event(event, fate == RECORD_WRITTEN);
}

static void publish(struct outbox_event *event)
{
    struct outbox *outbox = event->outbox;

    outbox->in_flight++;
    producer_send(outbox->producer,
                  &(struct record){
                      .topic = outbox->topic,
                      .key = event->key,
                      .key_size = strlen(event->key),
                      .value = event->payload,
                      .value_size = strlen(event->payload),
                      .headers = event->headers,
                  },
                  outbox->publish_by_ms, on_published, event);
}

static struct outbox_event read_event(struct outbox *outbox, const PGresult *rows, int row)
{
    const char *type_id = setting_text(json_object_get(outbox->settings, "type_id."), outbox->topic);
    json_t *own_headers = json_from_bytes(PQgetvalue(rows, row, 3), -1);
    struct outbox_event event = {
        .outbox = outbox,
        .id = strtoll(PQgetvalue(rows, row, 0), NULL, 10),
        .key = PQgetvalue(rows, row, 1),
        .payload = PQgetvalue(rows, row, 2),
        .own_headers = PQgetisnull(rows, row, 3) ? NULL : PQgetvalue(rows, row, 3),
        .headers = must(json_pack("{s:s, s:s, s:s*}", "content-type", "application/json", "saga_event_id",
                                  PQgetvalue(rows, row, 4), TYPE_HEADER, type_id)),
    };

    json_object_update_new(event.headers, own_headers);
    return event;
}

static void on_claimed(void *arg, const struct pg_reply *reply)
{
    struct outbox *outbox = arg;

    if (query_failed(outbox, reply, "could not claim events"))
        return;
    if (PQntuples(reply->rows) == 0)
        claim_later(outbox, json_integer_at(outbox->settings, "relay_interval"));
    PQclear(outbox->rows);
    outbox->rows = must(PQcopyResult(reply->rows, PG_COPYRES_TUPLES));
    outbox->publish_by_ms = reply->sent_ms + PUBLISH_WITHIN_MS;
    for (; outbox->count < PQntuples(reply->rows) && outbox->count < BATCH_SIZE; outbox->count++) {
        struct outbox_event *event = &outbox->events[outbox->count];
        int previous = outbox->count - 1;

        *event = read_event(outbox, outbox->rows, outbox->count);
        while (previous >= 0 && !text_equal(outbox->events[previous].key, event->key))
            previous--;
        if (previous >= 0)
            outbox->events[previous].follower = event;
        else
            publish(event);
    }
}

static void claim(void *arg)
{
    struct outbox *outbox = arg;

    if (worker_is_draining)
        return;
    outbox->busy = true;
    if (json_array_size(outbox->written) > 0) {
        acknowledge(outbox);
        return;
    }

    pg_query(outbox->pg, claim_sql, 3,
             (const char *[]){outbox->topic, G_STRINGIFY(BATCH_SIZE), outbox->lock_key},
             clock_ms() + QUERY_TIMEOUT_MS, on_claimed, outbox);
}

void relay_open(const struct section *kafka, char **topics)
{
    struct producer *producer = producer_open(kafka);

    for (const struct database *database = databases; database < databases + database_count; database++) {
        struct pg *pg = pg_open(database->settings);

        for (char **topic = topics; *topic; topic++) {
            struct outbox *outbox = NEW(struct outbox, .settings = kafka->settings, .producer = producer,
                                        .database = database, .pg = pg, .topic = g_strdup(*topic),
                                        .written = json_array(), .lock_key = pg_new_lock_key());

            outboxes = g_slist_prepend(outboxes, outbox);
            claim_later(outbox, 0);
        }
    }
}

bool relay_busy(void)
{
    FOR_EACH (struct outbox, each, outboxes)
        if (each->busy)
            return true;
    return false;
}
