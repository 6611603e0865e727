/* connector = kafka, which publishes commands, and the [kafka] section, which reads replies and relays
 * events. */
#include "kafka_format.h"
#include "kafka_producer.h"
#include "transports.h"

static const struct section *cluster_of(const struct section *queue)
{
    return config_find("kafka", setting_text(queue->settings, "cluster"));
}

static const char *topic_of(const struct section *queue)
{
    return setting_text(queue->settings, "topic") ?: queue->name;
}

static void on_command_sent(void *arg, enum record_status fate, const char *error)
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

static void send_command(struct call *call)
{
    const struct section *queue = call->queue->section;
    const char *why;
    g_autofree char *value = command_value(cluster_of(queue)->settings, &call->command, &why);

    if (!value) {
        call_fail(call, error_result("%s", why));
        return;
    }

    json_auto_t *headers = command_headers(&call->command, setting_text(queue->settings, "type_id"));

    producer_send(call->queue->state,
                  &(struct record){
                      .topic = topic_of(queue),
                      .key = call->command.saga_id,
                      .key_size = strlen(call->command.saga_id),
                      .value = value,
                      .value_size = strlen(value),
                      .headers = headers,
                  },
                  call->start_by_ms, on_command_sent, call);
}

static void probe(struct queue *queue)
{
    producer_probe(queue, topic_of(queue->section));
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
                     cluster && *cluster ? " " : "", cluster ?: "");
    check_topic(queue, "topic", topic_of(queue));
}

/* Each queue has a producer of its own, so that one stuck topic costs the others nothing. */
static void *open_queue(const struct section *queue)
{
    return producer_open(cluster_of(queue));
}

static const struct config_key topic_keys[] = {
    {.name = "cluster", .fallback = ""},
    {.name = "topic"},
    {.name = "type_id"},
    {0},
};

const struct transport kafka_transport = {
    .name = "kafka",
    .keys = topic_keys,
    .check = check_queue,
    .open = open_queue,
    .start = send_command,
    .probe = probe,
};

/* Returns how many there are. */
static size_t check_topics(const struct section *kafka, const char *key)
{
    g_auto(GStrv) topics = text_split(setting_text(kafka->settings, key), WORD_SEPARATORS);

    for (char **topic = topics; *topic; topic++)
        check_topic(kafka, key, *topic);
    return g_strv_length(topics);
}

static void check_dialect(const struct section *kafka)
{
    static const char *const needed[] = {"group", "id_field", "step_field", "action_field", "success_field"};
    g_auto(GStrv) undos = text_split(setting_text(kafka->settings, "undo_actions"), WORD_SEPARATORS);

    for (size_t i = 0; i < G_N_ELEMENTS(needed); i++)
        if (json_text_is(kafka->settings, needed[i], ""))
            config_error(kafka, needed[i], "%s is empty", needed[i]);
    for (char **undo = undos; *undo; undo++)
        if (word_in(*undo, setting_text(kafka->settings, "forward_actions")))
            config_error(kafka, "undo_actions",
                         "an action cannot be in both forward_actions and undo_actions");
}

static void check_cluster(const struct section *kafka)
{
    const char *dead_letters = setting_text(kafka->settings, "dead_letter_topic");

    if (check_topics(kafka, "reply_topics") > 0 && !dead_letters)
        config_error(kafka, "reply_topics", "reply_topics needs a dead_letter_topic, for unreadable replies");
    if (word_in(dead_letters, setting_text(kafka->settings, "reply_topics")))
        config_error(kafka, "dead_letter_topic", "dead_letter_topic cannot be one of the reply_topics");
    check_topic(kafka, "dead_letter_topic", dead_letters);
    check_topics(kafka, "relay_topics");
    check_dialect(kafka);
    client_check(kafka);
}

static bool start_clusters(void)
{
    for (const struct section *kafka = NULL; (kafka = config_next("kafka", kafka));) {
        const char *named = setting_text(kafka->settings, "relay_topics");
        const char *dead_letters = setting_text(kafka->settings, "dead_letter_topic");

        /* The engine emits failed undos as events, to the topic that a definition's "dead_letter" names. */
        g_autofree char *all =
            g_strjoin(",", named ?: "", word_in(dead_letters, named) ? NULL : dead_letters, NULL);
        g_auto(GStrv) relayed = text_split(all, WORD_SEPARATORS);
        g_auto(GStrv) read = text_split(setting_text(kafka->settings, "reply_topics"), WORD_SEPARATORS);

        if (*read)
            replies_open(kafka);
        if (*relayed)
            relay_open(kafka, relayed);
    }
    return true;
}

static bool clusters_busy(void)
{
    return replies_busy() || relay_busy();
}

static void stop_clusters(void)
{
    producers_stop();
    replies_close();
    clients_await();
}

static const struct config_key cluster_keys[] = {
    {.name = "brokers", .required = true},
    {.name = "reply_topics"},
    {.name = "group", .fallback = "saga-worker"},
    {.name = "dead_letter_topic"},
    {.name = "relay_topics"},
    {.name = "relay_interval", .type = CONFIG_DURATION, .fallback = "200ms"},
    {.name = "type_id."},
    {.name = "property."}, /* client_check() tells the secrets among these */
    {.name = "producer."},
    {.name = "consumer."},
    {.name = "format", .fallback = "native", .choices = "native|spring"},
    {.name = "id_field", .fallback = "bookingId"},
    {.name = "step_field", .fallback = "step"},
    {.name = "action_field", .fallback = "action"},
    {.name = "success_field", .fallback = "success"},
    {.name = "reason_field", .fallback = "reason"},
    {.name = "attempt_field", .fallback = "sagaAttempt"},
    {.name = "key_field", .fallback = "sagaKey"},
    {.name = "step_case", .fallback = "upper", .choices = "upper|lower"},
    {.name = "forward_actions", .fallback = "RESERVE"},
    {.name = "undo_actions", .fallback = "CANCEL"},
    {0},
};

const struct service kafka_service = {
    .section = "kafka",
    .keys = cluster_keys,
    .works_alone = true,
    .check = check_cluster,
    .start = start_clusters,
    .busy = clusters_busy,
    .stop = stop_clusters,
};
