#include "kafka_client.h"

#include "common/log.h"

#include <syslog.h>

#define EXIT_WAIT_MS 5000
#define ERROR_BYTES 512
#define FIRST_WITH_SOUND_SCRAM 0x02060100 /* 2.6.1 */

static const struct property {
    rd_kafka_type_t type;
    const char *name;
    const char *value;
    const char *fixed_because; /* NULL for a default that the configuration may change */
} properties[] = {
    {RD_KAFKA_PRODUCER, "enable.idempotence", "true", NULL},
    {RD_KAFKA_PRODUCER, "partitioner", "murmur2_random", NULL}, /* Java's */
    {RD_KAFKA_PRODUCER, "message.timeout.ms", "10000", NULL},
    {RD_KAFKA_PRODUCER, "delivery.report.only.error", "false", "the worker waits for every acknowledgement"},
    {RD_KAFKA_PRODUCER, "transactional.id", NULL, "the worker opens no Kafka transactions"},
    {RD_KAFKA_CONSUMER, "auto.offset.reset", "earliest", NULL},
    {RD_KAFKA_CONSUMER, "auto.commit.interval.ms", "1000", NULL},
    {RD_KAFKA_CONSUMER, "enable.auto.offset.store", "false", "an offset must wait for the database's commit"},
    {RD_KAFKA_CONSUMER, "enable.auto.commit", "true", "it commits only offsets that the database has passed"},
};

static int discarded_count; /* of handles that are still being destroyed; atomic */

static void on_log(const rd_kafka_t *client, int level, const char *facility, const char *text)
{
    /* Shared properties reach both kinds of handle, and each would warn of the other's. */
    if (text_equal(facility, "CONFWARN") && strstr(text, "will be ignored by this"))
        return;
    log_event(level <= LOG_WARNING ? LEVEL_WARN : LEVEL_DEBUG, "kafka client", "client",
              client ? rd_kafka_name(client) : NULL, "facility", facility, "detail", text);
}

/* librdkafka recovers from these by itself, but for the fatal ones. */
static void on_error(rd_kafka_t *client, int error, const char *reason, void *opaque)
{
    (void)opaque;
    log_event(error == RD_KAFKA_RESP_ERR__FATAL ? LEVEL_ERROR : LEVEL_DEBUG, "kafka client", "client",
              rd_kafka_name(client), "detail", reason);
}

static const char *fixed_because(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(properties); i++)
        if (text_equal(properties[i].name, name))
            return properties[i].fixed_because;
    return NULL;
}

static bool is_secret(const char *name)
{
    return strstr(name, "password") || strstr(name, "secret") || text_equal(name, "ssl.key.pem");
}

/* No message repeats librdkafka's, which quotes the value. */
static void apply_properties(rd_kafka_conf_t *conf, const struct section *kafka, const char *prefix,
                             bool checking)
{
    const char *name;
    json_t *value;

    json_object_foreach (json_object_get(kafka->settings, prefix), name, value) {
        rd_kafka_conf_res_t result = rd_kafka_conf_set(conf, name, json_string_value(value), NULL, 0);

        if (!checking)
            continue;

        g_autofree char *key = g_strdup_printf("%s%s", prefix, name);
        const char *written = setting_text(json_object_get(kafka->written, key), "value");

        if (fixed_because(name))
            config_error(kafka, key, "%s cannot be set: %s", key, fixed_because(name));
        else if (result == RD_KAFKA_CONF_UNKNOWN)
            config_error(kafka, key, "librdkafka has no property \"%s\"", name);
        else if (result != RD_KAFKA_CONF_OK)
            config_error(kafka, key, "librdkafka %s refuses this value of %s", rd_kafka_version_str(), name);
        else if (is_secret(name) && text_equal(written, json_string_value(value)))
            config_error(kafka, key, "%s is a secret: write env:VARIABLE or file:PATH", key);
        else if (is_secret(name))
            secret_remember(json_string_value(value), true);
    }
}

static const char *own_prefix(rd_kafka_type_t type)
{
    return type == RD_KAFKA_PRODUCER ? "producer." : "consumer.";
}

rd_kafka_conf_t *client_conf(const struct section *kafka, rd_kafka_type_t type)
{
    rd_kafka_conf_t *conf = rd_kafka_conf_new();

    rd_kafka_conf_set_log_cb(conf, on_log);
    rd_kafka_conf_set_error_cb(conf, on_error);
    rd_kafka_conf_set(conf, "client.id", "saga-worker", NULL, 0);
    rd_kafka_conf_set(conf, "bootstrap.servers", setting_text(kafka->settings, "brokers"), NULL, 0);
    if (type == RD_KAFKA_CONSUMER)
        rd_kafka_conf_set(conf, "group.id", setting_text(kafka->settings, "group"), NULL, 0);
    for (size_t i = 0; i < G_N_ELEMENTS(properties); i++)
        if (properties[i].type == type && properties[i].value)
            rd_kafka_conf_set(conf, properties[i].name, properties[i].value, NULL, 0);
    apply_properties(conf, kafka, "property.", false);
    apply_properties(conf, kafka, own_prefix(type), false);
    return conf;
}

/* Only making a handle shows properties that conflict, or a certificate that does not load. */
static bool check_handle(const struct section *kafka, rd_kafka_type_t type)
{
    rd_kafka_conf_t *conf = client_conf(kafka, type);
    char error[ERROR_BYTES];

    rd_kafka_conf_set(conf, "bootstrap.servers", NULL, NULL, 0);
    rd_kafka_conf_set(conf, "log_level", "0", NULL, 0);

    rd_kafka_t *client = rd_kafka_new(type, conf, error, sizeof(error));

    if (client) {
        rd_kafka_destroy_flags(client, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
        return true;
    }

    json_auto_t *scrubbed = text_excerpt(error, -1);

    config_error(kafka, NULL, "librdkafka refuses these properties: %s", json_string_value(scrubbed));
    rd_kafka_conf_destroy(conf);
    return false;
}

/* It still works with Kafka 3, and the broker's version is not known without connecting. */
static void check_scram(const struct section *kafka, rd_kafka_conf_t *conf)
{
    char mechanism[ERROR_BYTES] = "";
    size_t size = sizeof(mechanism);

    rd_kafka_conf_get(conf, "sasl.mechanisms", mechanism, &size);
    if (strncasecmp(mechanism, "SCRAM", strlen("SCRAM")) != 0 || rd_kafka_version() >= FIRST_WITH_SOUND_SCRAM)
        return;

    g_autofree char *message = g_strdup_printf(
        "SCRAM with librdkafka %s cannot log in to Kafka 4; that needs librdkafka 2.6.1 or later",
        rd_kafka_version_str());

    log_event(LEVEL_WARN, message, "file", config_path, "section", "kafka", "name",
              *kafka->name ? kafka->name : NULL);
}

void client_check(const struct section *kafka)
{
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    int errors = config_error_count;

    apply_properties(conf, kafka, "property.", true);
    apply_properties(conf, kafka, own_prefix(RD_KAFKA_PRODUCER), true);
    apply_properties(conf, kafka, own_prefix(RD_KAFKA_CONSUMER), true);
    check_scram(kafka, conf);
    rd_kafka_conf_destroy(conf);
    if (config_error_count == errors && check_handle(kafka, RD_KAFKA_PRODUCER))
        check_handle(kafka, RD_KAFKA_CONSUMER);
}

rd_kafka_t *client_new(rd_kafka_conf_t *conf, rd_kafka_type_t type)
{
    char error[ERROR_BYTES];
    rd_kafka_t *client = rd_kafka_new(type, conf, error, sizeof(error));

    if (!client) {
        log_event(LEVEL_ERROR, "could not make a kafka client", "error", error);
        rd_kafka_conf_destroy(conf);
    }
    return client;
}

bool client_broken(rd_kafka_t *client)
{
    return rd_kafka_fatal_error(client, NULL, 0) != RD_KAFKA_RESP_ERR_NO_ERROR;
}

static void *destroy(void *client)
{
    if (rd_kafka_type(client) == RD_KAFKA_CONSUMER)
        rd_kafka_consumer_close(client);
    rd_kafka_destroy(client);
    g_atomic_int_add(&discarded_count, -1);
    return NULL;
}

void client_discard(rd_kafka_t *client)
{
    g_atomic_int_inc(&discarded_count);
    g_thread_unref(g_thread_new(NULL, destroy, client));
}

void clients_await(void)
{
    for (int64_t end_ms = clock_ms() + EXIT_WAIT_MS;
         g_atomic_int_get(&discarded_count) && clock_ms() < end_ms;)
        g_usleep(1000);
}

/* On one of librdkafka's threads. */
static void on_queue_event(rd_kafka_t *client, void *event)
{
    (void)client;
    event_active(event, EV_TIMEOUT, 0);
}

void client_watch(rd_kafka_queue_t *queue, struct timer *timer)
{
    rd_kafka_queue_cb_event_enable(queue, timer ? on_queue_event : NULL, timer ? &timer->event : NULL);
    rd_kafka_queue_destroy(queue);
}

rd_kafka_headers_t *message_headers(const rd_kafka_message_t *message)
{
    rd_kafka_headers_t *headers;

    return rd_kafka_message_headers(message, &headers) ? NULL : headers;
}
