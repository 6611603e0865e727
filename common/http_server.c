#include "http_server.h"

#define MAX_CONNECTIONS 256U

static int unanswered; /* atomic */

struct addrinfo *http_address(const char *host, const char *port)
{
    const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;

    return getaddrinfo(host, port, &hints, &found) == 0 ? found : NULL;
}

void http_respond(struct incoming *request, unsigned status, const char *content_type, char *body)
{
    request->status = status;
    request->response = must(MHD_create_response_from_buffer(strlen(body), body, MHD_RESPMEM_MUST_FREE));
    MHD_add_response_header(request->response, "Content-Type", content_type);
    request->server->answered(request);
}

static enum MHD_Result copy_header(void *headers, enum MHD_ValueKind kind, const char *name,
                                   const char *value)
{
    g_autofree char *lowercase = g_ascii_strdown(name, -1);

    (void)kind;
    json_object_set_new(headers, lowercase, json_string(value));
    return MHD_YES;
}

/* Called for the headers, for each piece of the body, for its end, and again on resuming. */
static enum MHD_Result on_request(void *arg, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *bytes, size_t *length,
                                  void **state)
{
    struct server *server = arg;
    bool first = !*state;
    struct incoming *request = *state
                                   ?: NEW(struct incoming, method, path, json_object(), g_string_new(NULL),
                                          .server = server, .connection = connection);

    (void)version;
    *state = request;
    if (first) {
        MHD_get_connection_values(connection, MHD_HEADER_KIND, copy_header, request->headers);
        request->too_large = strtoull(json_text_at(request->headers, "content-length") ?: "", NULL, 10) >
                             server->max_body_bytes;
    }
    if (*length > 0) {
        request->too_large = request->too_large ||
                             g_string_append_len(request->body, bytes, *length)->len > server->max_body_bytes;
        *length = 0;
        return MHD_YES;
    }
    if (!request->response)
        server->screen(request);
    if (!request->response && !first && !request->handed_over) {
        request->handed_over = true;
        g_atomic_int_inc(&unanswered);
        server->handle(request);
    }
    if (request->response)
        return MHD_queue_response(connection, request->status, request->response);
    request->suspended = !first;
    if (request->suspended)
        MHD_suspend_connection(connection);
    return MHD_YES;
}

static void on_request_end(void *arg, struct MHD_Connection *connection, void **state,
                           enum MHD_RequestTerminationCode code)
{
    g_autofree struct incoming *request = g_steal_pointer(state);

    (void)arg, (void)connection, (void)code;
    if (!request)
        return;
    g_atomic_int_add(&unanswered, -request->handed_over);
    g_clear_pointer(&request->response, MHD_destroy_response);
    json_decref(request->headers);
    g_string_free(request->body, true);
}

bool http_listen(struct server *server, struct addrinfo *address, unsigned flags,
                 struct MHD_OptionItem option)
{
    server->daemon = MHD_start_daemon(flags | (address->ai_family == AF_INET6 ? MHD_USE_IPv6 : 0), 0, NULL,
                                      NULL, on_request, server, MHD_OPTION_SOCK_ADDR, address->ai_addr,
                                      MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
                                      MHD_OPTION_NOTIFY_COMPLETED, on_request_end, NULL, MHD_OPTION_ARRAY,
                                      (struct MHD_OptionItem[]){option, {0}}, MHD_OPTION_END);
    freeaddrinfo(address);
    return server->daemon != NULL;
}

bool http_server_busy(void)
{
    return g_atomic_int_get(&unanswered) > 0;
}
