#include "kafka_producer.h"

#include "common/log.h"

#define PROBE_TIMEOUT_MS 2000

/*
 * librdkafka cannot withdraw one record, only purge them all, and a purge leaves a gap in an idempotent
 * producer's sequence. So a purged handle takes no more records, and lives until its own are answered.
 */
struct handle {
    rd_kafka_t *client;
    struct timer ready;
    struct producer *producer;
    size_t unanswered;
};

struct pending {
    struct handle *handle;
    int64_t deadline_ms;
    struct timer timer;
    bool overdue;
    rd_kafka_resp_err_t refusal; /* if librdkafka did not take it */
    record_callback *done;
    void *arg;
};

/* Asking for metadata blocks, so a thread does it, with a client of its own. */
struct probe {
    rd_kafka_t *client;
    const char *topic;
    rd_kafka_resp_err_t error;
    struct queue *queue;
};

struct producer {
    const struct section *kafka;
    struct handle *current;
    bool unbatched;
    struct producer *singly; /* for the records of a batch that was refused; NULL until then */
};

static GSList *handles;

static void pending_free(struct pending *pending)
{
    timer_stop(&pending->timer);
    if (!pending->refusal)
        pending->handle->unanswered--;
    free(pending);
}

static enum record_status fate_of(rd_kafka_resp_err_t error, rd_kafka_msg_status_t status, bool overdue)
{
    if (!error)
        return RECORD_WRITTEN;
    if (status != RD_KAFKA_MSG_STATUS_NOT_PERSISTED)
        return RECORD_IN_DOUBT;
    switch (error) {
    case RD_KAFKA_RESP_ERR__PURGE_INFLIGHT:
        return RECORD_IN_DOUBT;
    case RD_KAFKA_RESP_ERR__PURGE_QUEUE:
        return overdue ? RECORD_UNSENT : RECORD_WITHDRAWN;
    case RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE:
    case RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE:
    case RD_KAFKA_RESP_ERR_INVALID_RECORD:
        return RECORD_REFUSED;
    default:
        return RECORD_UNSENT;
    }
}

static void answer(struct pending *pending, rd_kafka_resp_err_t error, rd_kafka_msg_status_t status)
{
    bool purged = error == RD_KAFKA_RESP_ERR__PURGE_QUEUE || error == RD_KAFKA_RESP_ERR__PURGE_INFLIGHT;
    const char *why = purged ? "Kafka did not acknowledge it in time" : rd_kafka_err2str(error);

    pending->done(pending->arg, fate_of(error, status, pending->overdue), error ? why : NULL);
    pending_free(pending);
}

/* A broker refuses a whole batch for its size, or for one bad record. Only alone is a record to blame. */
static void send_singly(struct pending *pending, const rd_kafka_message_t *message)
{
    struct producer *producer = pending->handle->producer;

    if (!producer->singly)
        producer->singly = NEW(struct producer, .kafka = producer->kafka, .unbatched = true);
    producer_send(producer->singly,
                  &(struct record){
                      .topic = rd_kafka_topic_name(message->rkt),
                      .key = message->key,
                      .key_size = message->key_len,
                      .value = message->payload,
                      .value_size = message->len,
                      .raw_headers = message_headers(message),
                  },
                  pending->deadline_ms, pending->done, pending->arg);
    pending_free(pending);
}

static void on_delivery(rd_kafka_t *client, const rd_kafka_message_t *message, void *opaque)
{
    struct pending *pending = message->_private;
    rd_kafka_msg_status_t status = rd_kafka_message_status(message);

    (void)client, (void)opaque;
    if (fate_of(message->err, status, false) == RECORD_REFUSED && !pending->handle->producer->unbatched)
        send_singly(pending, message);
    else
        answer(pending, message->err, status);
}

static void purge(struct handle *handle)
{
    rd_kafka_purge(handle->client,
                   RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT | RD_KAFKA_PURGE_F_NON_BLOCKING);
}

static void handle_close(struct handle *handle)
{
    client_watch(rd_kafka_queue_get_main(handle->client), NULL);
    timer_stop(&handle->ready);
    client_discard(handle->client);
    handles = g_slist_remove(handles, handle);
    free(handle);
}

static void serve(void *arg);

static void handle_open(struct producer *producer)
{
    rd_kafka_conf_t *conf = client_conf(producer->kafka, RD_KAFKA_PRODUCER);

    rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
    if (producer->unbatched)
        rd_kafka_conf_set(conf, "batch.num.messages", "1", NULL, 0);

    rd_kafka_t *client = client_new(conf, RD_KAFKA_PRODUCER);

    producer->current = NULL;
    if (!client)
        return;

    struct handle *handle = NEW(struct handle, .client = client, .producer = producer);

    timer_start(&handle->ready, 0, serve, handle);
    client_watch(rd_kafka_queue_get_main(client), &handle->ready);
    handles = g_slist_prepend(handles, handle);
    producer->current = handle;
}

static void retire(struct handle *handle)
{
    purge(handle);
    if (handle == handle->producer->current)
        handle_open(handle->producer);
}

static void serve(void *arg)
{
    struct handle *handle = arg;

    while (rd_kafka_poll(handle->client, 0) > 0)
        ;
    if (handle == handle->producer->current && client_broken(handle->client))
        retire(handle);
    if (handle != handle->producer->current && handle->unanswered == 0)
        handle_close(handle);
}

static void on_deadline(void *arg)
{
    struct pending *pending = arg;

    pending->overdue = true;
    retire(pending->handle);
}

static void on_refusal(void *arg)
{
    struct pending *pending = arg;

    answer(pending, pending->refusal, RD_KAFKA_MSG_STATUS_NOT_PERSISTED);
}

static rd_kafka_headers_t *headers_of(const struct record *record)
{
    rd_kafka_headers_t *headers =
        record->raw_headers ? rd_kafka_headers_copy(record->raw_headers) : rd_kafka_headers_new(0);
    const char *name;
    json_t *value;

    json_object_foreach ((json_t *)record->headers, name, value) {
        g_autofree char *json = json_is_text(value) || json_is_null(value) ? NULL : json_to_text(value);
        const char *text = json ?: json_string_value(value);

        rd_kafka_header_add(headers, name, -1, text, text ? -1 : 0);
    }
    return headers;
}

static rd_kafka_resp_err_t produce(rd_kafka_t *client, const struct record *record, struct pending *pending)
{
    /* This asks for a new topic's leaders at once. Producing by name would wait up to a second for that. */
    rd_kafka_topic_t *topic = rd_kafka_topic_new(client, record->topic, NULL);

    if (!topic)
        return rd_kafka_last_error();

    rd_kafka_headers_t *headers = headers_of(record);
    rd_kafka_resp_err_t error = rd_kafka_producev(
        client, RD_KAFKA_V_RKT(topic), RD_KAFKA_V_KEY(record->key, record->key_size),
        RD_KAFKA_V_VALUE((void *)record->value, record->value_size), RD_KAFKA_V_HEADERS(headers),
        RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_OPAQUE(pending), RD_KAFKA_V_END);

    if (error)
        rd_kafka_headers_destroy(headers);
    rd_kafka_topic_destroy(topic);
    return error;
}

void producer_send(struct producer *producer, const struct record *record, int64_t deadline_ms,
                   record_callback *done, void *arg)
{
    int64_t left_ms = deadline_ms - clock_ms();

    if (!producer->current)
        handle_open(producer);

    struct pending *pending = NEW(struct pending, .handle = producer->current, .deadline_ms = deadline_ms,
                                  .done = done, .arg = arg);

    pending->refusal = left_ms <= 0      ? RD_KAFKA_RESP_ERR__PURGE_QUEUE
                       : pending->handle ? produce(pending->handle->client, record, pending)
                                         : RD_KAFKA_RESP_ERR__CRIT_SYS_RESOURCE;
    if (pending->refusal) {
        timer_start(&pending->timer, 0, on_refusal, pending);
    } else {
        pending->handle->unanswered++;
        timer_start(&pending->timer, left_ms, on_deadline, pending);
    }
}

static rd_kafka_resp_err_t topic_error(rd_kafka_t *client, const char *name)
{
    rd_kafka_topic_t *topic = rd_kafka_topic_new(client, name, NULL);
    const struct rd_kafka_metadata *metadata;

    if (!topic)
        return rd_kafka_last_error();

    rd_kafka_resp_err_t error = rd_kafka_metadata(client, false, topic, &metadata, PROBE_TIMEOUT_MS);

    rd_kafka_topic_destroy(topic);
    if (error)
        return error;
    error = metadata->topic_cnt > 0 ? metadata->topics->err : RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
    rd_kafka_metadata_destroy(metadata);
    return error;
}

static void ask_for_metadata(void *arg)
{
    struct probe *probe = arg;

    probe->error =
        probe->client ? topic_error(probe->client, probe->topic) : RD_KAFKA_RESP_ERR__CRIT_SYS_RESOURCE;
}

static void on_probed(void *arg)
{
    g_autofree struct probe *probe = arg;

    if (probe->client)
        client_discard(probe->client);
    if (probe->error)
        log_event(LEVEL_WARN, "topic is unavailable", "topic", probe->topic, "error",
                  rd_kafka_err2str(probe->error));
    queue_probed(probe->queue, !probe->error);
}

void producer_probe(struct queue *queue, const char *topic)
{
    const struct producer *producer = queue->state;
    struct probe *probe =
        NEW(struct probe, client_new(client_conf(producer->kafka, RD_KAFKA_PRODUCER), RD_KAFKA_PRODUCER),
            topic, .queue = queue);

    run_in_thread(ask_for_metadata, on_probed, probe);
}

struct producer *producer_open(const struct section *kafka)
{
    struct producer *producer = NEW(struct producer, .kafka = kafka);

    handle_open(producer);
    return producer;
}

void producers_stop(void)
{
    FOR_EACH (struct handle, each, handles)
        purge(each);
}
