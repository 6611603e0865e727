#include "kafka_replies.h"

#include "kafka_format.h"
#include "kafka_producer.h"
#include "log.h"
#include "loop.h"
#include "metrics.h"
#include "transport.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define BATCH_SIZE 500
#define RETRY_MS 1000
#define DEAD_LETTER_TIMEOUT_MS 30000

struct reply {
    struct replies *replies;
    rd_kafka_message_t *message;
    json_t *report;
    char *fault;    /* why it is a dead letter; NULL while it may yet be recorded */
    bool oversized; /* Kafka refused it as a dead letter, so only its place is sent */
    bool settled;
};

/* One batch at a time: its offsets are released for commit once every reply in it is settled. */
struct replies {
    const struct section *kafka;
    rd_kafka_t *consumer;
    struct bell bell;
    struct producer *dead_letters;
    struct timer timer;
    struct reply batch[BATCH_SIZE];
    size_t count;
    size_t awaited;
    bool draining;
};

static struct metric replies_total = {
    .name = "saga_worker_kafka_replies_total",
    .help = "Replies read from Kafka, by disposition or dead_letter.",
    .labels = {"topic", "disposition"},
};

static const char *topic_of(const rd_kafka_message_t *message)
{
    return rd_kafka_topic_name(message->rkt);
}

static char *place_of(const rd_kafka_message_t *message)
{
    return text_format("%s/%" PRId32 "/%" PRId64, topic_of(message), message->partition, message->offset);
}

static rd_kafka_headers_t *headers_of(const rd_kafka_message_t *message)
{
    rd_kafka_headers_t *headers = NULL;

    return rd_kafka_message_headers(message, &headers) ? NULL : headers;
}

static json_t *echoed_headers(const rd_kafka_message_t *message)
{
    static const char *const names[] = {ATTEMPT_HEADER, KEY_HEADER};
    const rd_kafka_headers_t *headers = headers_of(message);
    json_t *echoed = must(json_object());

    for (size_t i = 0; headers && i < LENGTH_OF(names); i++) {
        const void *value;
        size_t size;

        if (!rd_kafka_header_get_last(headers, names[i], &value, &size) && value)
            json_object_set_new(echoed, names[i], text_excerpt(value, size));
    }
    return echoed;
}

static void read_reply(struct replies *replies, rd_kafka_message_t *message)
{
    json_t *headers = echoed_headers(message);
    const char *why;
    json_t *report = reply_report(replies->kafka->settings, message->payload, message->len, headers, &why);

    /* With its timestamp, a record's place names it even after the topic is made anew. */
    if (report && !json_object_get(report, "event_id"))
        json_object_set_new(report, "event_id",
                            json_sprintf("%.120s/%" PRId32 "/%" PRId64 "@%" PRId64, topic_of(message),
                                         message->partition, message->offset,
                                         rd_kafka_message_timestamp(message, NULL)));
    replies->batch[replies->count++] = (struct reply){
        .replies = replies,
        .message = message,
        .report = report,
        .fault = report ? NULL : must(strdup(why)),
    };
    json_decref(headers);
}

static void clear_batch(struct replies *replies)
{
    for (size_t i = 0; i < replies->count; i++) {
        rd_kafka_message_destroy(replies->batch[i].message);
        json_decref(replies->batch[i].report);
        free(replies->batch[i].fault);
    }
    replies->count = 0;
}

static void read_batch(void *arg);
static void settle_batch(void *arg);

static void end_attempt(struct replies *replies)
{
    if (--replies->awaited > 0)
        return;
    for (size_t i = 0; i < replies->count; i++) {
        if (!replies->batch[i].settled) {
            timer_start(&replies->timer, RETRY_MS, settle_batch, replies);
            return;
        }
    }

    /* This fails for a partition that has moved. Its new reader gets the replies again, as duplicates. */
    for (size_t i = 0; i < replies->count; i++) {
        const rd_kafka_message_t *message = replies->batch[i].message;

        rd_kafka_offset_store(message->rkt, message->partition, message->offset);
    }
    clear_batch(replies);
    timer_start(&replies->timer, 0, read_batch, replies);
}

static void on_dead_letter_sent(void *arg, enum record_fate fate, const char *error)
{
    struct reply *reply = arg;
    char *place = place_of(reply->message);

    reply->settled = fate == RECORD_WRITTEN;
    reply->oversized = reply->oversized || fate == RECORD_REFUSED;
    if (reply->settled) {
        metric_add(&replies_total, 1, topic_of(reply->message), "dead_letter");
        log_event(LEVEL_WARN, "reply sent to the dead-letter topic", "record", place, "saga_id",
                  setting_text(reply->report, "saga_id"), "command", setting_text(reply->report, "command"),
                  "error", reply->fault);
    } else {
        log_event(LEVEL_ERROR, "could not write a dead letter", "record", place, "error", error);
    }
    free(place);
    end_attempt(reply->replies);
}

static void send_dead_letter(struct reply *reply)
{
    const rd_kafka_message_t *message = reply->message;
    char *place = place_of(message);
    json_t *headers = must(json_pack("{s:o, s:s}", "saga_error",
                                     text_excerpt(reply->fault, strlen(reply->fault)), "saga_source", place));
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
        record.raw_headers = headers_of(message);
    }
    producer_send(reply->replies->dead_letters, &record, clock_ms() + DEAD_LETTER_TIMEOUT_MS,
                  on_dead_letter_sent, reply);
    json_decref(headers);
    free(place);
}

static void on_reported(void *arg, enum report_fate fate, const char *detail)
{
    struct reply *reply = arg;

    if (fate == REPORT_INVALID) {
        reply->fault = must(strdup(detail));
        send_dead_letter(reply);
        return;
    }
    reply->settled = fate == REPORT_COMMITTED;
    if (reply->settled)
        metric_add(&replies_total, 1, topic_of(reply->message), detail);
    end_attempt(reply->replies);
}

static void settle_batch(void *arg)
{
    struct replies *replies = arg;

    for (size_t i = 0; i < replies->count; i++) {
        struct reply *reply = &replies->batch[i];

        if (reply->settled)
            continue;
        replies->awaited++;
        if (reply->fault)
            send_dead_letter(reply);
        else
            report_submit(json_deep_copy(reply->report), on_reported, reply);
    }
}

static void leave_group(struct replies *replies)
{
    if (!replies->consumer)
        return;
    bell_attach(NULL, rd_kafka_queue_get_consumer(replies->consumer));
    client_discard(replies->consumer);
    replies->consumer = NULL;
}

static void join_group(void *arg)
{
    struct replies *replies = arg;

    replies->consumer = client_new(replies->kafka, RD_KAFKA_CONSUMER, NULL);
    if (!replies->consumer) {
        timer_start(&replies->timer, RETRY_MS, join_group, replies);
        return;
    }

    json_t *names = list_items(setting_text(replies->kafka->settings, "reply_topics"));
    rd_kafka_topic_partition_list_t *topics = rd_kafka_topic_partition_list_new(0);

    for (size_t i = 0; i < json_array_size(names); i++)
        rd_kafka_topic_partition_list_add(topics, json_string_value(json_array_get(names, i)),
                                          RD_KAFKA_PARTITION_UA);
    rd_kafka_poll_set_consumer(replies->consumer);
    bell_attach(&replies->bell, rd_kafka_queue_get_consumer(replies->consumer));

    rd_kafka_resp_err_t error = rd_kafka_subscribe(replies->consumer, topics);

    if (error) {
        log_event(LEVEL_ERROR, "could not subscribe to replies", "error", rd_kafka_err2str(error));
        leave_group(replies);
        timer_start(&replies->timer, RETRY_MS, join_group, replies);
    }
    rd_kafka_topic_partition_list_destroy(topics);
    json_decref(names);
}

static void read_batch(void *arg)
{
    struct replies *replies = arg;

    if (replies->count > 0 || replies->draining || !replies->consumer)
        return;
    if (client_broken(replies->consumer)) {
        leave_group(replies);
        timer_start(&replies->timer, RETRY_MS, join_group, replies);
        return;
    }

    rd_kafka_message_t *message;

    while (replies->count < BATCH_SIZE && (message = rd_kafka_consumer_poll(replies->consumer, 0))) {
        if (!message->err) {
            read_reply(replies, message);
            continue;
        }
        if (message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF)
            log_event(LEVEL_WARN, "could not read replies", "error", rd_kafka_message_errstr(message));
        rd_kafka_message_destroy(message);
    }

    /* A consumer that does not poll is put out of its group, even if there is nothing to read. */
    if (replies->count == 0)
        timer_start(&replies->timer, RETRY_MS, read_batch, replies);
    else
        settle_batch(replies);
}

struct replies *replies_open(const struct section *kafka)
{
    struct replies *replies = allocate(sizeof(*replies));

    replies->kafka = kafka;
    replies->dead_letters = producer_open(kafka);
    bell_open(&replies->bell, read_batch, replies);
    join_group(replies);
    return replies;
}

void replies_drain(struct replies *replies)
{
    replies->draining = true;
}

bool replies_busy(const struct replies *replies)
{
    return replies->awaited > 0;
}

void replies_close(struct replies *replies)
{
    timer_stop(&replies->timer);
    clear_batch(replies);
    leave_group(replies);
    bell_close(&replies->bell);
    producer_close(replies->dead_letters);
    free(replies);
}
