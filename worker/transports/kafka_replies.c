#include "common/log.h"
#include "core/metrics.h"
#include "db/reports.h"
#include "kafka_format.h"
#include "kafka_producer.h"

#include <inttypes.h>
#include <sys/queue.h>

#define MAX_AWAITED 500
#define MAX_UNSETTLED 10000
#define RETRY_MS 1000
#define FIRST_HOLD_MS 100
#define LONGEST_HOLD_MS 4000
#define DEAD_LETTER_TIMEOUT_MS 30000

/* A reply can overtake the commit that starts its saga, so it is no dead letter while it is this young. */
#define GRACE_MS 30000

/* It lives until it is committed in the database or written as a dead letter. */
struct reply {
    struct replies *replies;
    rd_kafka_message_t *message;
    json_t *report;
    char *fault;    /* why it is a dead letter; NULL while it may yet be recorded */
    bool oversized; /* Kafka refused it as a dead letter, so only its place is sent */
    bool held;      /* until the next round of tries */
    bool tried;
    int64_t grace_end_ms;
    int64_t last_offset; /* its own, or that of the settled replies that follow it in its partition */
    struct partition *partition;
    TAILQ_ENTRY(reply) link;
};

/* An offset is released for commit once no reply up to it is unsettled. */
struct partition {
    const rd_kafka_topic_t *topic;
    int32_t number;
    TAILQ_HEAD(reply_list, reply) unsettled;
    struct partition *next;
};

struct replies {
    const struct section *kafka;
    rd_kafka_t *consumer;
    struct timer ready;
    struct producer *dead_letters;
    struct timer timer;
    struct partition *partitions;
    size_t unsettled;
    size_t awaited;
    json_t *held_sagas; /* whose later replies wait for the next round too, and so keep their order */
    struct timer round;
    int64_t hold_ms;
};

static GSList *readers;

static struct metric replies_total = {"saga_worker_kafka_replies_total",
                                      "Replies read from Kafka, by disposition or dead_letter.",
                                      .labels = {"topic", "disposition"}};

static const char *topic_of(const rd_kafka_message_t *message)
{
    return rd_kafka_topic_name(message->rkt);
}

static char *place_of(const rd_kafka_message_t *message)
{
    return g_strdup_printf("%s/%" PRId32 "/%" PRId64, topic_of(message), message->partition, message->offset);
}

static json_t *echoed_headers(const rd_kafka_message_t *message)
{
    static const char *const names[] = {ATTEMPT_HEADER, KEY_HEADER};
    const rd_kafka_headers_t *headers = message_headers(message);
    json_t *echoed = json_object();

    for (size_t i = 0; headers && i < G_N_ELEMENTS(names); i++) {
        const void *value;
        size_t size;

        if (!rd_kafka_header_get_last(headers, names[i], &value, &size) && value)
            json_object_set_new(echoed, names[i], text_excerpt(value, size));
    }
    return echoed;
}

static struct partition *partition_of(struct replies *replies, const rd_kafka_message_t *message)
{
    struct partition **link = &replies->partitions;

    while (*link && ((*link)->topic != message->rkt || (*link)->number != message->partition))
        link = &(*link)->next;
    if (!*link) {
        *link = NEW(struct partition, .topic = message->rkt, .number = message->partition);
        TAILQ_INIT(&(*link)->unsettled);
    }
    return *link;
}

static int64_t age_ms(const rd_kafka_message_t *message)
{
    int64_t written_ms = rd_kafka_message_timestamp(message, NULL);

    return written_ms < 0 ? 0 : MAX(time(NULL) * 1000 - written_ms, 0);
}

static struct reply *read_reply(struct replies *replies, rd_kafka_message_t *message)
{
    json_auto_t *headers = echoed_headers(message);
    const char *why;
    json_t *report = reply_report(replies->kafka->settings, message->payload, message->len, headers, &why);

    /* With its timestamp, a record's place names it even after the topic is made anew. */
    if (report && !json_object_get(report, "event_id"))
        json_object_set_new(report, "event_id",
                            json_sprintf("%.120s/%" PRId32 "/%" PRId64 "@%" PRId64, topic_of(message),
                                         message->partition, message->offset,
                                         rd_kafka_message_timestamp(message, NULL)));

    struct reply *reply =
        NEW(struct reply, .replies = replies, .message = message, .report = report,
            .fault = report ? NULL : g_strdup(why), .grace_end_ms = clock_ms() + GRACE_MS - age_ms(message),
            .last_offset = message->offset, .partition = partition_of(replies, message));

    TAILQ_INSERT_TAIL(&reply->partition->unsettled, reply, link);
    replies->unsettled++;
    return reply;
}

static void reply_free(struct reply *reply)
{
    TAILQ_REMOVE(&reply->partition->unsettled, reply, link);
    reply->replies->unsettled--;
    rd_kafka_message_destroy(reply->message);
    json_decref(reply->report);
    free(reply->fault);
    free(reply);
}

static void forget_replies(struct replies *replies)
{
    for (struct partition *partition; (partition = replies->partitions);) {
        replies->partitions = partition->next;
        for (struct reply *next, *reply = TAILQ_FIRST(&partition->unsettled); reply; reply = next) {
            next = TAILQ_NEXT(reply, link);
            reply_free(reply);
        }
        free(partition);
    }
    json_object_clear(replies->held_sagas);
}

static void read_more(void *arg);
static void try_held(void *arg);

static void hold(struct reply *reply)
{
    struct replies *replies = reply->replies;

    reply->held = true;
    if (!reply->fault)
        json_object_set_new(replies->held_sagas, setting_text(reply->report, "saga_id"), json_true());
    if (!timer_running(&replies->round)) {
        timer_start(&replies->round, replies->hold_ms, try_held, replies);
        replies->hold_ms = MIN(2 * replies->hold_ms, LONGEST_HOLD_MS);
    }
}

static void end_attempt(struct reply *reply, bool settled)
{
    struct replies *replies = reply->replies;
    struct reply *earlier = TAILQ_PREV(reply, reply_list, link);

    replies->awaited--;
    timer_start(&replies->timer, 0, read_more, replies);
    if (!settled) {
        hold(reply);
        return;
    }

    /* Storing fails for a partition that has moved. Its new reader gets the replies again, as duplicates. */
    if (earlier)
        earlier->last_offset = reply->last_offset;
    else
        rd_kafka_offset_store(reply->message->rkt, reply->message->partition, reply->last_offset);
    reply_free(reply);
    if (replies->unsettled == 0)
        replies->hold_ms = FIRST_HOLD_MS;
}

static void on_dead_letter_sent(void *arg, enum record_status fate, const char *error)
{
    struct reply *reply = arg;
    g_autofree char *place = place_of(reply->message);

    reply->oversized = reply->oversized || fate == RECORD_REFUSED;
    if (fate == RECORD_WRITTEN) {
        metric_add(&replies_total, 1, topic_of(reply->message), "dead_letter");
        log_event(LEVEL_WARN, "reply sent to the dead-letter topic", "record", place, "saga_id",
                  setting_text(reply->report, "saga_id"), "command", setting_text(reply->report, "command"),
                  "error", reply->fault);
    } else {
        log_event(LEVEL_ERROR, "could not write a dead letter", "record", place, "error", error);
    }
    end_attempt(reply, fate == RECORD_WRITTEN);
}

static void send_dead_letter(struct reply *reply)
{
    const rd_kafka_message_t *message = reply->message;
    g_autofree char *place = place_of(message);
    json_auto_t *headers =
        must(json_pack("{s:o, s:s}", "saga_error", text_excerpt(reply->fault, -1), "saga_source", place));
    struct record record = {
        .topic = setting_text(reply->replies->kafka->settings, "dead_letter_topic"),
        .key = place,
        .key_size = strlen(place),
        .headers = headers,
    };

    /* Always with a key, which a compacted topic demands. */
    if (!reply->oversized && message->key) {
        record.key = message->key;
        record.key_size = message->key_len;
    }
    if (!reply->oversized) {
        record.value = message->payload;
        record.value_size = message->len;
        record.raw_headers = message_headers(message);
    }
    producer_send(reply->replies->dead_letters, &record, clock_ms() + DEAD_LETTER_TIMEOUT_MS,
                  on_dead_letter_sent, reply);
}

static void on_reported(void *arg, enum report_status fate, const char *detail)
{
    struct reply *reply = arg;

    if (fate == REPORT_INVALID && clock_ms() >= reply->grace_end_ms) {
        reply->fault = g_strdup(detail);
        send_dead_letter(reply);
        return;
    }
    if (fate == REPORT_COMMITTED)
        metric_add(&replies_total, 1, topic_of(reply->message), detail);
    end_attempt(reply, fate == REPORT_COMMITTED);
}

static void attempt(struct reply *reply)
{
    reply->held = false;
    reply->replies->awaited++;
    if (reply->fault)
        send_dead_letter(reply);
    else
        report_submit(reply->replies, reply->report, reply->tried, on_reported, reply);
    reply->tried = true;
}

static void try_held(void *arg)
{
    struct replies *replies = arg;

    if (worker_is_draining)
        return;
    json_object_clear(replies->held_sagas);
    for (struct partition *partition = replies->partitions; partition; partition = partition->next)
        for (struct reply *reply = TAILQ_FIRST(&partition->unsettled); reply; reply = TAILQ_NEXT(reply, link))
            if (reply->held)
                attempt(reply);
}

static void leave_group(struct replies *replies)
{
    if (!replies->consumer)
        return;
    client_watch(rd_kafka_queue_get_consumer(replies->consumer), NULL);
    client_discard(replies->consumer);
    replies->consumer = NULL;
}

static void join_group(void *arg)
{
    struct replies *replies = arg;

    replies->consumer = client_new(client_conf(replies->kafka, RD_KAFKA_CONSUMER), RD_KAFKA_CONSUMER);
    if (!replies->consumer) {
        timer_start(&replies->timer, RETRY_MS, join_group, replies);
        return;
    }

    g_auto(GStrv) names = text_split(setting_text(replies->kafka->settings, "reply_topics"), WORD_SEPARATORS);
    rd_kafka_topic_partition_list_t *topics = rd_kafka_topic_partition_list_new(0);

    for (char **name = names; *name; name++)
        rd_kafka_topic_partition_list_add(topics, *name, RD_KAFKA_PARTITION_UA);
    rd_kafka_poll_set_consumer(replies->consumer);
    timer_start(&replies->ready, 0, read_more, replies);
    client_watch(rd_kafka_queue_get_consumer(replies->consumer), &replies->ready);

    rd_kafka_resp_err_t error = rd_kafka_subscribe(replies->consumer, topics);

    if (error) {
        log_event(LEVEL_ERROR, "could not subscribe to replies", "error", rd_kafka_err2str(error));
        leave_group(replies);
        timer_start(&replies->timer, RETRY_MS, join_group, replies);
    }
    rd_kafka_topic_partition_list_destroy(topics);
}

static void take_message(struct replies *replies, rd_kafka_message_t *message)
{
    if (message->err) {
        if (message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF)
            log_event(LEVEL_WARN, "could not read replies", "error", rd_kafka_message_errstr(message));
        rd_kafka_message_destroy(message);
        return;
    }

    struct reply *reply = read_reply(replies, message);

    if (json_object_get(replies->held_sagas, setting_text(reply->report, "saga_id")))
        hold(reply);
    else
        attempt(reply);
}

static void read_more(void *arg)
{
    struct replies *replies = arg;

    if (worker_is_draining || !replies->consumer)
        return;

    /* A consumer that does not poll is put out of its group, even if there is nothing to read. */
    timer_start(&replies->timer, RETRY_MS, read_more, replies);
    if (!client_broken(replies->consumer)) {
        rd_kafka_message_t *message;

        while (replies->awaited < MAX_AWAITED && replies->unsettled < MAX_UNSETTLED &&
               (message = rd_kafka_consumer_poll(replies->consumer, 0)))
            take_message(replies, message);
    } else if (replies->awaited == 0) {
        forget_replies(replies);
        leave_group(replies);
        timer_start(&replies->timer, RETRY_MS, join_group, replies);
    }
}

void replies_open(const struct section *kafka)
{
    struct replies *replies = NEW(struct replies, .kafka = kafka, .dead_letters = producer_open(kafka),
                                  .held_sagas = json_object(), .hold_ms = FIRST_HOLD_MS);

    readers = g_slist_prepend(readers, replies);
    join_group(replies);
}

bool replies_busy(void)
{
    FOR_EACH (struct replies, replies, readers)
        if (replies->awaited > 0)
            return true;
    return false;
}

void replies_close(void)
{
    FOR_EACH (struct replies, replies, readers) {
        forget_replies(replies);
        leave_group(replies);
    }
}
