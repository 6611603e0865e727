/*
 * librdkafka's mock cluster. Each line of the control FIFO is a JSON array, answered by "done: NUMBER":
 *   ["down"], ["up"]                every broker
 *   ["delay", MILLISECONDS]         of every response
 *   ["fail", API_KEY, ERROR_CODE]   the next request of that kind, in the Kafka protocol's numbers
 *   ["topic_error", TOPIC, CODE]    what metadata says of the topic; 0 heals it
 *   ["committed", GROUP, TOPIC]     answers with the sum of the group's offsets
 */
#include "mock.h"

#include <err.h>
#include <jansson.h>
#include <librdkafka/rdkafka_mock.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BROKERS 3

static int64_t committed(const char *brokers, const char *group, const char *topic)
{
    rd_kafka_t *consumer = client_new(RD_KAFKA_CONSUMER, brokers, group);
    rd_kafka_topic_partition_list_t *partitions = partitions_of(topic);
    rd_kafka_resp_err_t error = rd_kafka_committed(consumer, partitions, TIMEOUT_MS);
    int64_t sum = 0;

    if (error)
        errx(EXIT_FAILURE, "could not read offsets: %s", rd_kafka_err2str(error));
    for (int i = 0; i < partitions->cnt; i++)
        sum += partitions->elems[i].offset > 0 ? partitions->elems[i].offset : 0;
    rd_kafka_topic_partition_list_destroy(partitions);
    rd_kafka_destroy(consumer);
    return sum;
}

static bool is_order(json_t *order, const char *verb)
{
    const char *first = json_string_value(json_array_get(order, 0));

    return first && strcmp(first, verb) == 0;
}

static int64_t obey(rd_kafka_mock_cluster_t *cluster, json_t *order)
{
    const char *verb;
    const char *name;
    const char *topic;
    int number;
    int code;

    if (is_order(order, "down")) {
        for (int broker = 1; broker <= BROKERS; broker++)
            rd_kafka_mock_broker_set_down(cluster, broker);
    } else if (is_order(order, "up")) {
        for (int broker = 1; broker <= BROKERS; broker++)
            rd_kafka_mock_broker_set_up(cluster, broker);
    } else if (is_order(order, "delay") && !json_unpack(order, "[si]", &verb, &number)) {
        for (int broker = 1; broker <= BROKERS; broker++)
            rd_kafka_mock_broker_set_rtt(cluster, broker, number);
    } else if (is_order(order, "fail") && !json_unpack(order, "[sii]", &verb, &number, &code)) {
        rd_kafka_mock_push_request_errors(cluster, (int16_t)number, 1, code);
    } else if (is_order(order, "topic_error") && !json_unpack(order, "[ssi]", &verb, &topic, &code)) {
        rd_kafka_mock_topic_set_error(cluster, topic, code);
    } else if (is_order(order, "committed") && !json_unpack(order, "[sss]", &verb, &name, &topic)) {
        return committed(rd_kafka_mock_cluster_bootstraps(cluster), name, topic);
    } else {
        errx(EXIT_FAILURE, "unknown order");
    }
    return 0;
}

void run_cluster(const char *control_path, char **topics)
{
    rd_kafka_mock_cluster_t *cluster =
        rd_kafka_mock_cluster_new(client_new(RD_KAFKA_PRODUCER, NULL, NULL), BROKERS);

    /* Open for writing too, a FIFO never reads as ended. */
    FILE *control = control_path ? fopen(control_path, "r+") : NULL;
    char line[1024];

    if (!cluster || (control_path && !control))
        err(EXIT_FAILURE, "could not start");
    for (; *topics; topics++)
        if (rd_kafka_mock_topic_create(cluster, *topics, PARTITIONS, BROKERS))
            errx(EXIT_FAILURE, "could not create topic %s", *topics);
    printf("brokers: %s\n", rd_kafka_mock_cluster_bootstraps(cluster));

    while (control && fgets(line, sizeof(line), control)) {
        json_t *order = json_loads(line, 0, NULL);

        printf("done: %lld\n", (long long)obey(cluster, order));
        json_decref(order);
    }
    for (;;)
        pause();
}
