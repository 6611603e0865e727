/*
 * What a Spring @KafkaListener does: one record at a time, a database transaction, then the reply under the
 * same key. It commits no offsets, so each start delivers the whole topic again.
 */
#include "mock.h"

#include <err.h>
#include <jansson.h>
#include <libpq-fe.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *headers_as_json(const rd_kafka_message_t *message)
{
    json_t *object = json_object();
    rd_kafka_headers_t *headers = NULL;
    const char *name;
    const void *value;
    size_t size;

    rd_kafka_message_headers(message, &headers);
    for (size_t i = 0; headers && !rd_kafka_header_get_all(headers, i, &name, &value, &size); i++)
        json_object_set_new(object, name, json_stringn(value, size));

    char *text = json_dumps(object, 0);

    json_decref(object);
    return text;
}

static void handle(PGconn *database, const rd_kafka_message_t *message, rd_kafka_t *producer,
                   const char *reply_topic)
{
    char *value = message->payload ? strndup(message->payload, message->len) : NULL;
    char *headers = headers_as_json(message);
    PGresult *result = PQexecParams(database, "SELECT handle_message($1::jsonb, $2::jsonb)", 2, NULL,
                                    (const char *[]){value, headers}, NULL, NULL, 0);

    if (PQstatus(database) != CONNECTION_OK)
        errx(EXIT_FAILURE, "%s", PQerrorMessage(database));
    if (PQresultStatus(result) != PGRES_TUPLES_OK)
        warnx("skipped a record: %s", PQresultErrorMessage(result));
    else if (!PQgetisnull(result, 0, 0) &&
             rd_kafka_producev(producer, RD_KAFKA_V_TOPIC(reply_topic),
                               RD_KAFKA_V_KEY(message->key, message->key_len),
                               RD_KAFKA_V_VALUE(PQgetvalue(result, 0, 0), (size_t)PQgetlength(result, 0, 0)),
                               RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_END))
        errx(EXIT_FAILURE, "could not reply");
    rd_kafka_flush(producer, TIMEOUT_MS);
    PQclear(result);
    free(headers);
    free(value);
}

void run_participant(const char *brokers, const char *topic, const char *reply_topic, const char *conninfo)
{
    PGconn *database = PQconnectdb(conninfo);
    rd_kafka_t *consumer = client_new(RD_KAFKA_CONSUMER, brokers, topic);
    rd_kafka_t *producer = client_new(RD_KAFKA_PRODUCER, brokers, NULL);

    if (PQstatus(database) != CONNECTION_OK)
        errx(EXIT_FAILURE, "%s", PQerrorMessage(database));
    rd_kafka_poll_set_consumer(consumer);
    if (rd_kafka_assign(consumer, partitions_of(topic)))
        errx(EXIT_FAILURE, "could not read %s", topic);
    for (;;) {
        rd_kafka_message_t *message = rd_kafka_consumer_poll(consumer, TIMEOUT_MS);

        if (message && !message->err)
            handle(database, message, producer, reply_topic);
        if (message)
            rd_kafka_message_destroy(message);
    }
}
