/* Sends HTTP requests, through libcurl on the loop. */
#pragma once

#include "message.h"

struct http_options {
    const json_t *settings;       /* the queue's: timeouts, TLS files, extra headers */
    int64_t start_by_ms;          /* the request does not leave after this */
    int64_t end_ms;               /* and is not awaited after this */
    void (*connected)(void *arg); /* optional; when the request has its connection */
    void (*done)(void *arg, struct http_response response); /* called once, later; takes over the response */
    void *arg;
};

/* The request's headers and body must live until `done` is called. */
void http_send(const struct http_request *request, const struct http_options *options);
