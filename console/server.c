#include "server.h"

#include "api.h"
#include "assets.h"
#include "common/log.h"

#include <arpa/inet.h>
#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <string.h>

#define MAX_BODY_BYTES (256 * 1024UL)
#define MAX_CONNECTIONS 256U
#define SILENCE_SECONDS 20U

static struct MHD_Daemon *server;
static GSList *allowed_hosts;

static const char *const fixed_headers[][2] = {
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
     "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"},
    {"X-Frame-Options", "DENY"},
    {"X-Content-Type-Options", "nosniff"},
    {"Referrer-Policy", "same-origin"},
    {"Cross-Origin-Opener-Policy", "same-origin"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"Cache-Control", "no-store"},
};

static enum MHD_Result send_text(struct MHD_Connection *connection, unsigned status, const char *type,
                                 const char *text)
{
    struct MHD_Response *response =
        must(MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_MUST_COPY));

    MHD_add_response_header(response, "Content-Type", type);
    for (size_t i = 0; i < G_N_ELEMENTS(fixed_headers); i++)
        MHD_add_response_header(response, fixed_headers[i][0], fixed_headers[i][1]);

    enum MHD_Result queued = MHD_queue_response(connection, status, response);

    MHD_destroy_response(response);
    return queued;
}

static enum MHD_Result send_reply(struct MHD_Connection *connection, struct reply reply)
{
    enum MHD_Result queued = send_text(connection, reply.status, "application/json", reply.json);

    free(reply.json);
    return queued;
}

static enum MHD_Result send_asset(struct MHD_Connection *connection, const char *path)
{
    static const char *const types[][2] = {
        {".html", "text/html; charset=utf-8"},
        {".css", "text/css; charset=utf-8"},
        {".js", "text/javascript; charset=utf-8"},
        {".svg", "image/svg+xml"},
    };

    if (text_equal(path, "/"))
        path = "/index.html";
    for (const struct asset *asset = assets; asset->path; asset++)
        for (size_t i = 0; i < G_N_ELEMENTS(types); i++)
            if (text_equal(asset->path, path) && text_equal(strrchr(path, '.'), types[i][0]))
                return send_text(connection, MHD_HTTP_OK, types[i][1], asset->text);
    return send_reply(connection, reply_error(MHD_HTTP_NOT_FOUND, "There is no such page."));
}

/* Empty if the request has none. */
static const char *header(struct MHD_Connection *connection, const char *name)
{
    const char *value = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);

    return value ? value : "";
}

void server_allow_host(const char *name)
{
    allowed_hosts = g_slist_prepend(allowed_hosts, g_strdup(name));
}

/* A stranger's DNS can point the stranger's name at us. It cannot do that with a numeric address. */
static bool is_our_host(const char *host)
{
    bool is_ipv6 = *host == '[';
    g_autofree char *name = g_strndup(host + is_ipv6, strcspn(host + is_ipv6, is_ipv6 ? "]" : ":"));
    struct in6_addr address;

    return inet_pton(is_ipv6 ? AF_INET6 : AF_INET, name, &address) == 1 ||
           g_ascii_strcasecmp(name, "localhost") == 0 ||
           g_slist_find_custom(allowed_hosts, name, (GCompareFunc)g_ascii_strcasecmp);
}

static bool is_from_our_page(struct MHD_Connection *connection)
{
    const char *origin = header(connection, "Origin");
    const char *host = header(connection, "Host");

    return text_equal(after_prefix(origin, "http://"), host) ||
           text_equal(after_prefix(origin, "https://"), host);
}

/* Judges a call by its headers, before its body is read. Status 0 lets it in. */
static struct reply screen_call(struct MHD_Connection *connection, const char *method)
{
    if (!text_equal(method, "POST"))
        return reply_error(MHD_HTTP_METHOD_NOT_ALLOWED, "Use POST.");
    if (!is_from_our_page(connection))
        return reply_error(MHD_HTTP_FORBIDDEN, "Origin differs from Host: this did not come from the "
                                               "console's page, or a proxy has changed the Host header.");
    if (!text_equal(header(connection, "Content-Type"), "application/json"))
        return reply_error(MHD_HTTP_UNSUPPORTED_MEDIA_TYPE, "Send application/json.");
    if (*header(connection, "Transfer-Encoding"))
        return reply_error(MHD_HTTP_LENGTH_REQUIRED, "Send a Content-Length.");
    if (strtoull(header(connection, "Content-Length"), NULL, 10) > MAX_BODY_BYTES)
        return reply_error(MHD_HTTP_CONTENT_TOO_LARGE, "A request may have %lu kB.", MAX_BODY_BYTES / 1024);
    return (struct reply){0};
}

static struct reply answer_call(struct MHD_Connection *connection, const char *name, const GString *body)
{
    json_auto_t *arguments = json_loadb(body->str, body->len, JSON_REJECT_DUPLICATES, NULL);

    return json_is_object(arguments)
               ? api_call(name, arguments, after_prefix(header(connection, "Authorization"), "Bearer "),
                          *header(connection, "Saga-Background") != '\0')
               : reply_error(MHD_HTTP_BAD_REQUEST,
                             "The request must be a JSON object, in UTF-8 without NUL.");
}

/* Called for the headers, for each piece of the body, and once more at its end. */
static enum MHD_Result handle(void *unused, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *piece, size_t *piece_size,
                              void **state)
{
    const char *call = after_prefix(path, "/api/");
    GString *body = *state;

    (void)unused;
    (void)version;
    if (body && *piece_size) {
        if (body->len + *piece_size > MAX_BODY_BYTES)
            return MHD_NO;
        g_string_append_len(body, piece, *piece_size);
        *piece_size = 0;
        return MHD_YES;
    }
    if (body)
        return send_reply(connection, answer_call(connection, call, body));

    if (!is_our_host(header(connection, "Host")))
        return send_reply(connection,
                          reply_error(MHD_HTTP_MISDIRECTED_REQUEST,
                                      "The console answers to a name only if --allow-host gives it."));
    if (!call && (text_equal(method, "GET") || text_equal(method, "HEAD")))
        return send_asset(connection, path);

    struct reply refusal =
        call ? screen_call(connection, method) : reply_error(MHD_HTTP_METHOD_NOT_ALLOWED, "Use GET.");

    if (refusal.status)
        return send_reply(connection, refusal);
    *state = g_string_new(NULL);
    return MHD_YES;
}

static void forget_request(void *unused, struct MHD_Connection *connection, void **state,
                           enum MHD_RequestTerminationCode why)
{
    GString *body = *state;

    (void)unused;
    (void)connection;
    (void)why;
    if (body)
        g_string_free(body, true);
    *state = NULL;
}

bool server_start(const char *address, long port)
{
    struct addrinfo wanted = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST};
    struct addrinfo *found;
    char service[24];

    (void)snprintf(service, sizeof(service), "%ld", port);
    if (getaddrinfo(address, service, &wanted, &found) != 0) {
        log_event(LEVEL_ERROR, "--address must be numeric, such as 127.0.0.1 or ::1", "address", address);
        return false;
    }

    bool is_ipv6 = found->ai_family == AF_INET6;

    server =
        MHD_start_daemon(MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC |
                             (is_ipv6 ? MHD_USE_IPv6 : 0),
                         (uint16_t)port, NULL, NULL, handle, NULL, MHD_OPTION_SOCK_ADDR, found->ai_addr,
                         MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT,
                         SILENCE_SECONDS, MHD_OPTION_NOTIFY_COMPLETED, forget_request, NULL, MHD_OPTION_END);
    if (!server)
        log_event(LEVEL_ERROR, "could not listen", "address", address, "port", service, "error",
                  strerror(errno));
    freeaddrinfo(found);
    if (!server)
        return false;

    g_autofree char *url = g_strdup_printf(is_ipv6 ? "http://[%s]:%u/" : "http://%s:%u/", address,
                                           MHD_get_daemon_info(server, MHD_DAEMON_INFO_BIND_PORT)->port);

    if (!after_prefix(address, "127.") && !text_equal(address, "::1"))
        log_event(LEVEL_WARN, "not on loopback: passwords travel in the clear unless a proxy adds TLS");
    log_event(LEVEL_INFO, "started", "url", url);
    return true;
}

void server_stop(void)
{
    MHD_stop_daemon(server);
}
