/* connector = kafka, which publishes commands, and the [kafka] section, which reads replies and relays
 * events. */
#include "kafka_format.h"
#include "kafka_producer.h"
#include "kafka_relay.h"
#include "kafka_replies.h"
#include "queue/transport.h"

#include <stdlib.h>
#include <string.h>

/* Each queue has a producer of its own, so that one stuck topic costs the others nothing. */
struct command_topic {
    const struct section *queue;
    const struct section *kafka;
    struct producer *producer;
};

static const struct section *cluster_of(const struct section *queue)
{
    return config_find("kafka", setting_text(queue->settings, "cluster"));
}

static const char *topic_of(const struct section *queue)
{
    const char *topic = setting_text(queue->settings, "topic");

    return topic ? topic : queue->name;
}

static void on_command_sent(void *arg, enum record_fate fate, const char *error)
{
    struct call *call = arg;

    call->provider_failed = fate == RECORD_IN_DOUBT || fate == RECORD_UNSENT;
    if (fate == RECORD_WRITTEN)
        call_release(call);
    else if (fate == RECORD_IN_DOUBT)
        call_finish(call, call->command.lookup ? OUTCOME_RETRY : OUTCOME_UNKNOWN, error_result("%s", error),
                    0);
    else if (fate == RECORD_REFUSED)
        call_finish(call, OUTCOME_ERROR, error_result("%s", error), 0);
    else
        call_finish(call, OUTCOME_RETRY, error_result("%s", error), FREE_RETRY_MS);
}

static void send_command(void *state, struct call *call)
{
    struct command_topic *topic = state;

    const char *why;
    char *value = command_value(topic->kafka->settings, &call->command, &why);

    if (!value) {
        call->reached_nobody = true;
        call_finish(call, OUTCOME_ERROR, error_result("%s", why), 0);
        return;
    }

    json_t *headers = command_headers(&call->command, setting_text(topic->queue->settings, "type_id"));

    producer_send(topic->producer,
                  &(struct record){
                      .topic = topic_of(topic->queue),
                      .key = call->command.saga_id,
                      .key_size = strlen(call->command.saga_id),
                      .value = value,
                      .value_size = strlen(value),
                      .headers = headers,
                  },
                  call->start_by_ms, on_command_sent, call);
    json_decref(headers);
    free(value);
}

static void on_probed(void *queue, bool up)
{
    queue_probed(queue, up);
}

static void probe(void *state, struct queue *queue)
{
    struct command_topic *topic = state;

    producer_probe(topic->producer, topic_of(topic->queue), on_probed, queue);
}

static void check_topic(const struct section *section, const char *key, const char *topic)
{
    if (topic && !topic_name_valid(topic))
        config_error(section, key, "%s: a topic's name has 1 to 249 of the characters A-Z a-z 0-9 . _ -",
                     key);
}

static void check_queue(const struct section *queue)
{
    const char *cluster = setting_text(queue->settings, "cluster");

    if (!cluster_of(queue))
        config_error(queue, "cluster", "[queue %s] needs a section [kafka%s%s]", queue->name,
                     cluster && *cluster ? " " : "", cluster ? cluster : "");
    check_topic(queue, "topic", topic_of(queue));
}

static void *open_queue(const struct section *queue)
{
    struct command_topic *topic = allocate(sizeof(*topic));

    *topic = (struct command_topic){queue, cluster_of(queue), producer_open(cluster_of(queue))};
    return topic;
}

static void close_queue(void *state)
{
    struct command_topic *topic = state;

    producer_close(topic->producer);
    free(topic);
}

static const struct config_key queue_keys[] = {
    {.name = "cluster", .type = CONFIG_TEXT, .fallback = ""},
    {.name = "topic", .type = CONFIG_TEXT},
    {.name = "type_id", .type = CONFIG_TEXT},
    {0},
};

static const struct transport kafka_commands = {
    .name = "kafka",
    .keys = queue_keys,
    .check = check_queue,
    .open = open_queue,
    .start = send_command,
    .probe = probe,
    .close = close_queue,
};

REGISTER_TRANSPORT(kafka_commands)

/* What runs for one [kafka] section. Either part may be NULL. */
static struct cluster {
    struct replies *replies;
    struct relay *relay;
    struct cluster *next;
} * clusters;

/* Returns how many there are. */
static size_t check_topics(const struct section *kafka, const char *key)
{
    json_t *topics = list_items(setting_text(kafka->settings, key));
    size_t count = json_array_size(topics);

    for (size_t i = 0; i < count; i++)
        check_topic(kafka, key, json_string_value(json_array_get(topics, i)));
    json_decref(topics);
    return count;
}

static void check_dialect(const struct section *kafka)
{
    static const char *const needed[] = {"group", "id_field", "step_field", "action_field", "success_field"};
    json_t *undos = list_items(setting_text(kafka->settings, "undo_actions"));

    for (size_t i = 0; i < LENGTH_OF(needed); i++)
        if (text_equal(setting_text(kafka->settings, needed[i]), ""))
            config_error(kafka, needed[i], "%s is empty", needed[i]);
    for (size_t i = 0; i < json_array_size(undos); i++)
        if (list_has(setting_text(kafka->settings, "forward_actions"),
                     json_string_value(json_array_get(undos, i))))
            config_error(kafka, "undo_actions",
                         "an action cannot be in both forward_actions and undo_actions");
    json_decref(undos);
}

static void check_cluster(const struct section *kafka)
{
    const char *dead_letters = setting_text(kafka->settings, "dead_letter_topic");

    if (check_topics(kafka, "reply_topics") > 0 && !dead_letters)
        config_error(kafka, "reply_topics", "reply_topics needs a dead_letter_topic, for unreadable replies");
    if (list_has(setting_text(kafka->settings, "reply_topics"), dead_letters))
        config_error(kafka, "dead_letter_topic", "dead_letter_topic cannot be one of the reply_topics");
    check_topic(kafka, "dead_letter_topic", dead_letters);
    check_topics(kafka, "relay_topics");
    check_dialect(kafka);
    client_check(kafka);
}

static bool start_clusters(void)
{
    for (const struct section *kafka = NULL; (kafka = config_next("kafka", kafka));) {
        struct cluster *cluster = allocate(sizeof(*cluster));
        const char *relay_topics = setting_text(kafka->settings, "relay_topics");
        json_t *dead_letters = json_object_get(kafka->settings, "dead_letter_topic");
        json_t *read = list_items(setting_text(kafka->settings, "reply_topics"));
        json_t *relayed = list_items(relay_topics);

        /* The engine emits failed undos as events, to the topic that a definition's "dead_letter" names. */
        if (dead_letters && !list_has(relay_topics, json_string_value(dead_letters)))
            json_array_append(relayed, dead_letters);
        if (json_array_size(read) > 0)
            cluster->replies = replies_open(kafka);
        if (json_array_size(relayed) > 0)
            cluster->relay = relay_open(kafka, relayed);
        cluster->next = clusters;
        clusters = cluster;
        json_decref(relayed);
        json_decref(read);
    }
    return true;
}

static void drain_clusters(void)
{
    for (struct cluster *cluster = clusters; cluster; cluster = cluster->next) {
        if (cluster->replies)
            replies_drain(cluster->replies);
        if (cluster->relay)
            relay_drain(cluster->relay);
    }
}

static bool clusters_busy(void)
{
    for (const struct cluster *cluster = clusters; cluster; cluster = cluster->next)
        if ((cluster->replies && replies_busy(cluster->replies)) ||
            (cluster->relay && relay_busy(cluster->relay)))
            return true;
    return false;
}

static void stop_clusters(void)
{
    for (struct cluster *cluster; (cluster = clusters);) {
        clusters = cluster->next;
        if (cluster->replies)
            replies_close(cluster->replies);
        if (cluster->relay)
            relay_close(cluster->relay);
        free(cluster);
    }
    clients_await();
}

static const struct config_key cluster_keys[] = {
    {.name = "brokers", .type = CONFIG_TEXT, .required = true},
    {.name = "reply_topics", .type = CONFIG_TEXT},
    {.name = "group", .type = CONFIG_TEXT, .fallback = "saga-worker"},
    {.name = "dead_letter_topic", .type = CONFIG_TEXT},
    {.name = "relay_topics", .type = CONFIG_TEXT},
    {.name = "relay_interval", .type = CONFIG_DURATION, .fallback = "200ms"},
    {.name = "type_id.", .type = CONFIG_TEXT},
    {.name = "property.", .type = CONFIG_TEXT}, /* client_check() tells the secrets among these */
    {.name = "producer.", .type = CONFIG_TEXT},
    {.name = "consumer.", .type = CONFIG_TEXT},
    {.name = "format", .type = CONFIG_TEXT, .fallback = "native", .choices = "native|spring"},
    {.name = "id_field", .type = CONFIG_TEXT, .fallback = "bookingId"},
    {.name = "step_field", .type = CONFIG_TEXT, .fallback = "step"},
    {.name = "action_field", .type = CONFIG_TEXT, .fallback = "action"},
    {.name = "success_field", .type = CONFIG_TEXT, .fallback = "success"},
    {.name = "reason_field", .type = CONFIG_TEXT, .fallback = "reason"},
    {.name = "attempt_field", .type = CONFIG_TEXT, .fallback = "sagaAttempt"},
    {.name = "key_field", .type = CONFIG_TEXT, .fallback = "sagaKey"},
    {.name = "step_case", .type = CONFIG_TEXT, .fallback = "upper", .choices = "upper|lower"},
    {.name = "forward_actions", .type = CONFIG_TEXT, .fallback = "RESERVE"},
    {.name = "undo_actions", .type = CONFIG_TEXT, .fallback = "CANCEL"},
    {0},
};

static const struct service kafka_clusters = {
    .section = "kafka",
    .keys = cluster_keys,
    .works_alone = true,
    .check = check_cluster,
    .start = start_clusters,
    .drain = drain_clusters,
    .busy = clusters_busy,
    .stop = stop_clusters,
};

REGISTER_SERVICE(kafka_clusters)
