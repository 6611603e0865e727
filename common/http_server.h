/* Serves HTTP with libmicrohttpd: collects each request, up to a size, and sends its answer. */
#pragma once

#include "secrets.h"

#include <microhttpd.h>
#include <netdb.h>

/* It is valid until http_respond(). */
struct incoming {
    const char *method;
    const char *path;
    json_t *headers; /* lowercase name -> value */
    GString *body;
    bool too_large; /* as announced, or as read so far */
    struct server *server;
    struct MHD_Connection *connection;
    bool handed_over;
    bool suspended;
    unsigned status;
    struct MHD_Response *response;
};

typedef void http_handler(struct incoming *request);

struct server {
    size_t max_body_bytes;
    http_handler *screen;   /* may answer before the body is read, or after; it must if that is too large */
    http_handler *handle;   /* gets what is left; on an event loop it may answer later */
    http_handler *answered; /* runs before the answer is sent */
    struct MHD_Daemon *daemon;
};

/* NULL unless both are numeric. */
struct addrinfo *http_address(const char *host, const char *port);

/* Frees the address. `flags` and `option` are libmicrohttpd's. Sets errno if it fails. */
bool http_listen(struct server *server, struct addrinfo *address, unsigned flags,
                 struct MHD_OptionItem option);

/* Call it once for each request. Takes over `body`. */
void http_respond(struct incoming *request, unsigned status, const char *content_type, char *body);

/* Whether a handler has a request whose answer has not been sent. */
bool http_server_busy(void);
