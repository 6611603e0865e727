#include "mock.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LIFETIME_SECONDS 900

static const char usage[] =
    "usage: saga-kafka-mock cluster [--control FIFO] TOPIC...\n"
    "       saga-kafka-mock participant BROKERS TOPIC REPLY_TOPIC CONNINFO\n"
    "\n"
    "cluster hosts three brokers on loopback, in memory, and prints their addresses.\n"
    "participant passes each record of TOPIC to handle_message(message jsonb, headers jsonb)\n"
    "in a database, and after the commit publishes what it returned, unless that is NULL.\n"
    "Either ends by itself after fifteen minutes.\n";

rd_kafka_t *client_new(rd_kafka_type_t type, const char *brokers, const char *group)
{
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    char error[512];

    rd_kafka_conf_set(conf, "bootstrap.servers", brokers, NULL, 0);
    rd_kafka_conf_set(conf, "log_level", "3", NULL, 0);
    rd_kafka_conf_set(conf, "reconnect.backoff.max.ms", "200", NULL, 0);
    if (type == RD_KAFKA_PRODUCER) {
        rd_kafka_conf_set(conf, "partitioner", "murmur2_random", NULL, 0);
    } else {
        rd_kafka_conf_set(conf, "group.id", group, NULL, 0);
        rd_kafka_conf_set(conf, "enable.auto.commit", "false", NULL, 0);
        /* The mock answers an empty fetch only at the end of this wait, whatever arrives meanwhile. */
        rd_kafka_conf_set(conf, "fetch.wait.max.ms", "50", NULL, 0);
    }

    rd_kafka_t *client = rd_kafka_new(type, conf, error, sizeof(error));

    if (!client)
        errx(EXIT_FAILURE, "%s", error);
    return client;
}

rd_kafka_topic_partition_list_t *partitions_of(const char *topic)
{
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(PARTITIONS);

    for (int i = 0; i < PARTITIONS; i++)
        rd_kafka_topic_partition_list_add(list, topic, i)->offset = 0;
    return list;
}

int main(int argc, char **argv)
{
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    alarm(LIFETIME_SECONDS);
    if (argc >= 4 && strcmp(argv[1], "cluster") == 0 && strcmp(argv[2], "--control") == 0)
        run_cluster(argv[3], argv + 4);
    if (argc >= 3 && strcmp(argv[1], "cluster") == 0 && argv[2][0] != '-')
        run_cluster(NULL, argv + 2);
    if (argc == 6 && strcmp(argv[1], "participant") == 0)
        run_participant(argv[2], argv[3], argv[4], argv[5]);
    (void)fputs(usage, stderr);
    return 2;
}
