/* The transports, and the way of a webhook. */
#pragma once

#include "core/service.h"
#include "http/server.h"
#include "queue/queue.h"

extern const struct transport http_transport; /* of every connector in connectors/ */
extern const struct transport kafka_transport;
extern const struct transport postgres_transport;
extern const struct service kafka_service;

/* POST /webhooks/QUEUE: the queue's connector judges it, and 200 follows the commit. */
void webhook_handle(struct incoming *request);

/* Answers, logs and counts. `report` may be NULL. */
void webhook_answer(struct incoming *request, const struct queue *queue, const json_t *report,
                    unsigned status, const char *message);

/* Records the report, and the second, which may be NULL, if the first is `stale`. 200 follows the commit. */
void webhook_record(struct incoming *request, const struct queue *queue, json_t *report,
                    json_t *report_if_stale);

/* How many webhooks were turned away and have not been applied since. */
size_t webhooks_unapplied(void);
