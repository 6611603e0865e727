/* saga-kafka-mock: a Kafka cluster on loopback, and services that listen to it. For tests and the tour. */
#ifndef MOCK_H
#define MOCK_H

#include <librdkafka/rdkafka.h>

#define PARTITIONS 3
#define TIMEOUT_MS 30000

/* `brokers` and `group` may be NULL. */
rd_kafka_t *client_new(rd_kafka_type_t type, const char *brokers, const char *group);

/* Every partition of the topic, from its beginning. */
rd_kafka_topic_partition_list_t *partitions_of(const char *topic);

_Noreturn void run_cluster(const char *control_path, char **topics);
_Noreturn void run_participant(const char *brokers, const char *topic, const char *reply_topic,
                               const char *conninfo);

#endif
