#include "server.h"

#include "common/log.h"
#include "core/loop.h"

#define RECEIVE_TIMEOUT_MS 10000

struct port {
    struct server server; /* first, so that each converts to the other */
    http_handler *handler;
    struct timer timer;
};

static struct addrinfo *parse_address(const char *address)
{
    const char *colon = strrchr(address, ':');
    const char *port = colon ? colon + 1 : address;
    const char *start = address + (address[0] == '[');
    g_autofree char *host =
        colon ? g_strndup(start, MIN(strcspn(start, "]"), (size_t)(colon - start))) : g_strdup("localhost");
    long number = strtol(port, NULL, 10);

    return number < 1 || number > 65535
               ? NULL
               : http_address(text_equal(host, "localhost") ? "127.0.0.1" : host, port);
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
    struct port *port = arg;
    MHD_UNSIGNED_LONG_LONG delay_ms;

    timer_stop(&port->timer);
    MHD_run(port->server.daemon);
    if (!timer_running(&port->timer) && MHD_get_timeout(port->server.daemon, &delay_ms) == MHD_YES)
        timer_start(&port->timer, (int64_t)delay_ms, run, port);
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
        *timer = g_new0(struct timer, 1);
        timer_start(*timer, RECEIVE_TIMEOUT_MS, hang_up, connection);
    } else {
        timer_stop(*timer);
        free(*timer);
    }
}

void http_respond_message(struct incoming *request, unsigned status, const char *message)
{
    http_respond(request, status, "application/json",
                 json_take_text(json_pack("{s:o}", "message", text_excerpt(message, -1))));
}

static void screen(struct incoming *request)
{
    if (request->too_large)
        http_respond_message(request, 413, "the body is larger than 1 MB");
}

static void handle(struct incoming *request)
{
    timer_stop(time_limit(request->connection));
    ((struct port *)request->server)->handler(request);
}

static void on_answered(struct incoming *request)
{
    timer_start(time_limit(request->connection), RECEIVE_TIMEOUT_MS, hang_up, request->connection);
    if (request->suspended) {
        MHD_resume_connection(request->connection);
        timer_start(&((struct port *)request->server)->timer, 0, run, request->server);
    }
}

bool http_serve(const char *address, http_handler *handler)
{
    struct server *server =
        NEW(struct port, {MAX_BODY_BYTES, screen, handle, .answered = on_answered}, .handler = handler);

    if (http_listen(server, parse_address(address), MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME,
                    (struct MHD_OptionItem){MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, NULL}))
        watch_new(MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd, EV_READ, on_ready,
                  server);
    else
        log_event(LEVEL_ERROR, "could not listen", "address", address, "error", strerror(errno));
    return server->daemon != NULL;
}
