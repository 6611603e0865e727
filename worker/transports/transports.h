/* What this folder offers to registry.c and listener.c. */
#pragma once

#include "core/service.h"
#include "http/server.h"
#include "queue/transport.h"

extern const struct transport http_transport; /* of every connector in connectors/ */
extern const struct transport kafka_transport;
extern const struct transport postgres_transport;
extern const struct service kafka_service;

/* POST /webhooks/QUEUE: the queue's connector judges it, and 200 follows the commit. */
void webhook_handle(struct incoming *request);
