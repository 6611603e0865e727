#include "server.h"

#include "common/log.h"
#include "core/loop.h"

#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>

#define MAX_CONNECTIONS 256U
#define RECEIVE_TIMEOUT_MS 10000

struct server {
    struct MHD_Daemon *daemon;
    http_handler *handler;
    struct timer timer;
    struct event *watch;
};

struct request {
    struct incoming incoming; /* first, so that each converts to the other */
    struct server *server;
    struct MHD_Connection *connection;
    bool handed_over;
    bool suspended;
    unsigned status;
    struct MHD_Response *response;
};

static GSList *servers;
static size_t unanswered;

static struct addrinfo *parse_address(const char *address)
{
    const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    const char *colon = strrchr(address, ':');
    const char *port = colon ? colon + 1 : address;
    const char *start = address + (address[0] == '[');
    g_autofree char *host =
        colon ? g_strndup(start, MIN(strcspn(start, "]"), (size_t)(colon - start))) : g_strdup("localhost");
    long number = strtol(port, NULL, 10);
    struct addrinfo *found = NULL;

    if (number < 1 || number > 65535 ||
        getaddrinfo(text_equal(host, "localhost") ? "127.0.0.1" : host, port, &hints, &found) != 0)
        found = NULL;
    return found;
}

bool http_address_valid(const char *address)
{
    struct addrinfo *found = parse_address(address);

    if (!found)
        return false;
    freeaddrinfo(found);
    return true;
}

static void run(void *arg)
{
    struct server *server = arg;
    MHD_UNSIGNED_LONG_LONG delay_ms;

    timer_stop(&server->timer);
    MHD_run(server->daemon);
    if (!timer_running(&server->timer) && MHD_get_timeout(server->daemon, &delay_ms) == MHD_YES)
        timer_start(&server->timer, (int64_t)delay_ms, run, server);
}

static void on_ready(int fd, short events, void *arg)
{
    (void)fd, (void)events;
    run(arg);
}

static void hang_up(void *connection)
{
    shutdown(MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd, SHUT_RDWR);
}

/* libmicrohttpd's own timeout is for silence, which a client that trickles never reaches. */
static struct timer *time_limit(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static void on_connection(void *arg, struct MHD_Connection *connection, void **timer,
                          enum MHD_ConnectionNotificationCode code)
{
    (void)arg;
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        *timer = allocate(sizeof(struct timer));
        timer_start(*timer, RECEIVE_TIMEOUT_MS, hang_up, connection);
    } else {
        timer_stop(*timer);
        free(*timer);
    }
}

void http_respond(struct incoming *request, unsigned status, const char *content_type, char *body)
{
    struct request *whole = (struct request *)request;

    whole->status = status;
    whole->response = must(MHD_create_response_from_buffer(strlen(body), body, MHD_RESPMEM_MUST_FREE));
    MHD_add_response_header(whole->response, "Content-Type", content_type);
    timer_start(time_limit(whole->connection), RECEIVE_TIMEOUT_MS, hang_up, whole->connection);
    if (whole->suspended) {
        MHD_resume_connection(whole->connection);
        timer_start(&whole->server->timer, 0, run, whole->server);
    }
}

void http_respond_message(struct incoming *request, unsigned status, const char *message)
{
    json_t *body = must(json_pack("{s:o}", "message", text_excerpt(message, strlen(message))));

    http_respond(request, status, "application/json", json_take_text(body));
}

static enum MHD_Result copy_header(void *headers, enum MHD_ValueKind kind, const char *name,
                                   const char *value)
{
    g_autofree char *lowercase = g_ascii_strdown(name, -1);

    (void)kind;
    json_object_set_new(headers, lowercase, json_string(value));
    return MHD_YES;
}

static struct request *begin_request(struct server *server, struct MHD_Connection *connection,
                                     const char *method, const char *path)
{
    struct request *request = allocate(sizeof(*request));

    *request = (struct request){.incoming = {method, path, must(json_object()), g_string_new(NULL)},
                                .server = server,
                                .connection = connection};
    MHD_get_connection_values(connection, MHD_HEADER_KIND, copy_header, request->incoming.headers);
    return request;
}

static bool is_too_large(const struct incoming *incoming)
{
    const char *announced = json_text_at(incoming->headers, "content-length");

    return incoming->body->len > MAX_BODY_BYTES ||
           (announced && strtoull(announced, NULL, 10) > MAX_BODY_BYTES);
}

/* Called for the headers, for each piece of the body, for its end, and again on resuming. */
static enum MHD_Result on_request(void *server, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *bytes, size_t *length,
                                  void **state)
{
    bool first = !*state;
    struct request *request = first ? begin_request(server, connection, method, path) : *state;
    struct incoming *incoming = &request->incoming;

    (void)version;
    *state = request;
    if (*length > 0) {
        if (!is_too_large(incoming))
            g_string_append_len(incoming->body, bytes, *length);
        *length = 0;
        return MHD_YES;
    }
    if (!request->response && is_too_large(incoming)) {
        http_respond_message(incoming, 413, "the body is larger than 1 MB");
    } else if (first) {
        return MHD_YES;
    } else if (!request->handed_over) {
        request->handed_over = true;
        unanswered++;
        timer_stop(time_limit(connection));
        request->server->handler(incoming);
    }
    if (request->response)
        return MHD_queue_response(connection, request->status, request->response);
    request->suspended = true;
    MHD_suspend_connection(connection);
    return MHD_YES;
}

static void on_request_end(void *arg, struct MHD_Connection *connection, void **state,
                           enum MHD_RequestTerminationCode code)
{
    struct request *request = *state;

    (void)arg, (void)connection, (void)code;
    if (!request)
        return;
    unanswered -= request->handed_over;
    if (request->response)
        MHD_destroy_response(request->response);
    json_decref(request->incoming.headers);
    g_string_free(request->incoming.body, true);
    free(request);
    *state = NULL;
}

bool http_serve(const char *address, http_handler *handler)
{
    struct addrinfo *found = parse_address(address);
    struct server *server = allocate(sizeof(*server));

    server->handler = handler;
    servers = g_slist_prepend(servers, server);
    server->daemon = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | (found->ai_family == AF_INET6 ? MHD_USE_IPv6 : 0), 0, NULL,
        NULL, on_request, server, MHD_OPTION_SOCK_ADDR, found->ai_addr, MHD_OPTION_CONNECTION_LIMIT,
        MAX_CONNECTIONS, MHD_OPTION_NOTIFY_CONNECTION, on_connection, NULL, MHD_OPTION_NOTIFY_COMPLETED,
        on_request_end, NULL, MHD_OPTION_END);
    if (server->daemon)
        server->watch = watch_new(MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
                                  EV_READ, on_ready, server);
    else
        log_event(LEVEL_ERROR, "could not listen", "address", address, "error", strerror(errno));
    freeaddrinfo(found);
    return server->daemon != NULL;
}

bool http_server_busy(void)
{
    return unanswered > 0;
}
