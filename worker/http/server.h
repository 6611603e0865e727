/* A small HTTP server on the loop, with limits on a request's size and time. */
#pragma once

#include "message.h"

/* A whole request. It is valid until http_respond(). */
struct incoming {
    const char *method;
    const char *path;
    json_t *headers; /* lowercase name -> value */
    GString *body;
};

typedef void http_handler(struct incoming *request);

/* `address` is PORT, which means loopback, or IPV4:PORT or [IPV6]:PORT. */
bool http_address_valid(const char *address);

/* Logs why if it cannot. */
bool http_serve(const char *address, http_handler *handler);

/* Call it once for each request, at once or later. Takes over `body`. */
void http_respond(struct incoming *request, unsigned status, const char *content_type, char *body);

/* The same with {"message": ...} as the body. */
void http_respond_message(struct incoming *request, unsigned status, const char *message);

/* Whether a handler has a request whose answer has not been sent. */
bool http_server_busy(void);
