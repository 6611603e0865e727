/* Carries out the requests and owner queries that a connector decides on, until it decides something else. */
#pragma once

#include "connectors/connector.h"
#include "http/client.h"

typedef void conversation_end(void *arg, const struct exchange *exchange, struct decision *decision);

/*
 * `options` are for each request, but for their `done`. `finish`, which may be called at once, gets the last
 * decision, or DECIDED_NOTHING after MAX_REQUESTS. The decision is freed after it.
 */
void conversation_start(const struct http_options *options, struct exchange exchange, decider *decide,
                        conversation_end *finish);
