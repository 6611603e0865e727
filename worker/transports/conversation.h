/* Carries out the requests and owner queries that a connector decides on, until it decides something else. */
#pragma once

#include "connectors/connector.h"
#include "http/client.h"

typedef void conversation_end(void *arg, const struct exchange *exchange, struct decision *decision);

/* How many milliseconds the next request must wait. */
typedef int64_t conversation_pace(void *arg);

/*
 * `options` are for each request, but for their `done`. `pace` may be NULL. `finish`, which may be called at
 * once, gets the last decision, or DECIDED_NOTHING after MAX_REQUESTS. The decision is freed after it.
 */
void conversation_start(const struct http_options *options, struct exchange exchange, decider *decide,
                        conversation_pace *pace, conversation_end *finish);
