/* A producer that says of each record whether it arrived, and sends none after its deadline. */
#pragma once

#include "kafka_client.h"
#include "queue/queue.h"

struct producer;

/* Everything is copied. */
struct record {
    const char *topic;
    const void *key; /* NULL for none, like the value */
    size_t key_size;
    const void *value;
    size_t value_size;
    const rd_kafka_headers_t *raw_headers; /* may be NULL */
    const json_t *headers;                 /* added to those; a value that is not text goes as JSON */
};

enum record_status {
    RECORD_WRITTEN,
    RECORD_IN_DOUBT,
    RECORD_UNSENT,    /* the cluster or the topic cannot be written to */
    RECORD_WITHDRAWN, /* not written, through no fault that is known */
    RECORD_REFUSED,   /* not written, for a fault of its own such as its size */
};

/* `error` is NULL only with RECORD_WRITTEN. */
typedef void record_callback(void *arg, enum record_status fate, const char *error);

struct producer *producer_open(const struct section *kafka);

/* `done` is called once, later. The deadline is by clock_ms(). */
void producer_send(struct producer *producer, const struct record *record, int64_t deadline_ms,
                   record_callback *done, void *arg);

/* Asks the cluster about the queue's topic, logs what is wrong with it, and calls queue_probed(). */
void producer_probe(struct queue *queue, const char *topic);

/* At exit: nothing more is sent by any producer. */
void producers_stop(void);
