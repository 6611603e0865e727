/* librdkafka's handles: configured from a [kafka] section, and served by the event loop. */
#pragma once

#include "core/config.h"
#include "core/loop.h"

#include <librdkafka/rdkafka.h>

/* Reports, through config_error(), whatever librdkafka refuses in the section. No network. */
void client_check(const struct section *kafka);

/* The section's properties for this type of handle. */
rd_kafka_conf_t *client_conf(const struct section *kafka, rd_kafka_type_t type);

/* Takes over `conf`. NULL, after logging why, if the handle cannot be made. */
rd_kafka_t *client_new(rd_kafka_conf_t *conf, rd_kafka_type_t type);

/* Whether librdkafka has given the handle up, so that only a new one will work. */
bool client_broken(rd_kafka_t *client);

/* Destroys a handle off the loop's thread, as that may wait for brokers. A consumer leaves its group. */
void client_discard(rd_kafka_t *client);

/* At exit: gives discarded handles a few seconds to end. */
void clients_await(void);

/* Has a timer that has been started fire whenever the queue stops being empty; NULL ends that. Takes over the
 * reference to the queue. */
void client_watch(rd_kafka_queue_t *queue, struct timer *timer);

rd_kafka_headers_t *message_headers(const rd_kafka_message_t *message); /* NULL if it has none */

/* What a [kafka] section runs besides its queues. Neither takes new work while the worker drains. */

/* Reads the reply topics into saga_advance(), and sets aside what cannot be recorded. */
void replies_open(const struct section *kafka);
bool replies_busy(void);  /* until all that was read is settled */
void replies_close(void); /* commits the offsets and leaves the groups */

/* Publishes these topics' saga_emit() events, of every database: at least once, in order for each key. */
void relay_open(const struct section *kafka, char **topics);
bool relay_busy(void); /* until the databases know of all that was published */
