/* librdkafka's handles: configured from a [kafka] section, and served by the event loop. */
#ifndef KAFKA_CLIENT_H
#define KAFKA_CLIENT_H

#include "core/config.h"

#include <librdkafka/rdkafka.h>

/* Reports, through config_error(), whatever librdkafka refuses in the section. No network. */
void client_check(const struct section *kafka);

/* NULL, after logging why, if it cannot be made. `on_delivery` is for producers. */
rd_kafka_t *client_new(const struct section *kafka, rd_kafka_type_t type,
                       void (*on_delivery)(rd_kafka_t *, const rd_kafka_message_t *, void *));

/* The same for a producer that puts one record in each batch. */
rd_kafka_t *client_new_unbatched(const struct section *kafka,
                                 void (*on_delivery)(rd_kafka_t *, const rd_kafka_message_t *, void *));

/* Whether librdkafka has given the handle up, so that only a new one will work. */
bool client_broken(rd_kafka_t *client);

/* Destroys a handle off the loop's thread, as that may wait for brokers. A consumer leaves its group. */
void client_discard(rd_kafka_t *client);

/* At exit: gives discarded handles a few seconds to end. */
void clients_await(void);

/* Wakes the loop from another thread. */
struct bell {
    int fd;
    void (*rung)(void *arg);
    void *arg;
};

void bell_open(struct bell *bell, void (*rung)(void *arg), void *arg);
void bell_ring(const struct bell *bell);
void bell_close(struct bell *bell);

/* Has the queue ring the bell whenever it stops being empty; NULL ends that. Takes over the reference. */
void bell_attach(const struct bell *bell, rd_kafka_queue_t *queue);

#endif
