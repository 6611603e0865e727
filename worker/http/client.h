/* Carries out the requests that a pure function decides on, through libcurl on the loop. */
#ifndef HTTP_CLIENT_H
#define HTTP_CLIENT_H

#include "connectors/connector.h"

struct conversation {
    const json_t *settings; /* the queue's: timeouts, TLS files, extra headers */
    int64_t start_by_ms;    /* no request leaves after this */
    int64_t end_ms;         /* and none is awaited after this */
    void (*decide)(void *arg, const struct http_response *responses, size_t count, struct decision *decision);
    /* Gets the first decision that is not a request, or DECIDED_NOTHING after MAX_REQUESTS. */
    void (*done)(void *arg, const struct http_response *responses, size_t count, struct decision *decision);
    void *arg;
    void (*connected)(void *arg); /* optional; whenever a request has its connection */
    bool ignores_headers;
};

/* `done` may be called at once. It may take things out of the decision, which is freed after it. */
void http_converse(const struct conversation *conversation);

#endif
