#include "server.h"

#include "api.h"
#include "common/http_server.h"
#include "common/log.h"

#include <arpa/inet.h>

#define MAX_BODY_BYTES (256 * 1024UL)
#define SILENCE_SECONDS 20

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

static void add_fixed_headers(struct incoming *request)
{
    for (size_t i = 0; i < G_N_ELEMENTS(fixed_headers); i++)
        MHD_add_response_header(request->response, fixed_headers[i][0], fixed_headers[i][1]);
}

static struct reply find_asset(const char *path)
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
                return (struct reply){MHD_HTTP_OK, g_strdup(asset->text), types[i][1]};
    return reply_error(MHD_HTTP_NOT_FOUND, "There is no such page.");
}

/* Empty if the request has none. */
static const char *header(const struct incoming *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name) ?: "";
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

/* Judges a request by its headers, before its body is read. Status 0 lets a call in. */
static struct reply judge(const struct incoming *request)
{
    const char *origin = header(request, "Origin");
    const char *host = header(request, "Host");

    if (!is_our_host(host))
        return reply_error(MHD_HTTP_MISDIRECTED_REQUEST,
                           "The console answers to a name only if --allow-host gives it.");
    if (!after_prefix(request->path, "/api/"))
        return word_in(request->method, "GET HEAD") ? find_asset(request->path)
                                                    : reply_error(MHD_HTTP_METHOD_NOT_ALLOWED, "Use GET.");
    if (!text_equal(request->method, "POST"))
        return reply_error(MHD_HTTP_METHOD_NOT_ALLOWED, "Use POST.");
    if (!text_equal(after_prefix(origin, "http://") ?: after_prefix(origin, "https://"), host))
        return reply_error(MHD_HTTP_FORBIDDEN, "Origin differs from Host: this did not come from the "
                                               "console's page, or a proxy has changed the Host header.");
    if (!text_equal(header(request, "Content-Type"), "application/json"))
        return reply_error(MHD_HTTP_UNSUPPORTED_MEDIA_TYPE, "Send application/json.");
    if (*header(request, "Transfer-Encoding"))
        return reply_error(MHD_HTTP_LENGTH_REQUIRED, "Send a Content-Length.");
    if (request->too_large)
        return reply_error(MHD_HTTP_CONTENT_TOO_LARGE, "A request may have %lu kB.", MAX_BODY_BYTES / 1024);
    return (struct reply){0};
}

static void send_reply(struct incoming *request, struct reply reply)
{
    if (reply.status)
        http_respond(request, reply.status, reply.type, reply.body);
}

static void screen(struct incoming *request)
{
    send_reply(request, judge(request));
}

static void answer_call(struct incoming *request)
{
    json_auto_t *arguments = json_loadb(request->body->str, request->body->len, JSON_REJECT_DUPLICATES, NULL);

    send_reply(request, json_is_object(arguments)
                            ? api_call(after_prefix(request->path, "/api/"), arguments,
                                       after_prefix(header(request, "Authorization"), "Bearer "),
                                       *header(request, "Saga-Background"))
                            : reply_error(MHD_HTTP_BAD_REQUEST,
                                          "The request must be a JSON object, in UTF-8 without NUL."));
}

static struct server server = {MAX_BODY_BYTES, screen, answer_call, .answered = add_fixed_headers};

bool server_start(const char *address, long port)
{
    g_autofree char *service = g_strdup_printf("%ld", port);
    struct addrinfo *found = http_address(address, service);

    if (!found) {
        log_event(LEVEL_ERROR, "--address must be numeric, such as 127.0.0.1 or ::1", "address", address);
        return false;
    }
    if (!http_listen(&server, found,
                     MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC,
                     (struct MHD_OptionItem){MHD_OPTION_CONNECTION_TIMEOUT, SILENCE_SECONDS, NULL})) {
        log_event(LEVEL_ERROR, "could not listen", "address", address, "port", service, "error",
                  strerror(errno));
        return false;
    }

    g_autofree char *url =
        g_strdup_printf(strchr(address, ':') ? "http://[%s]:%u/" : "http://%s:%u/", address,
                        MHD_get_daemon_info(server.daemon, MHD_DAEMON_INFO_BIND_PORT)->port);

    if (!after_prefix(address, "127.") && !text_equal(address, "::1"))
        log_event(LEVEL_WARN, "not on loopback: passwords travel in the clear unless a proxy adds TLS");
    log_event(LEVEL_INFO, "started", "url", url);
    return true;
}

void server_stop(void)
{
    MHD_stop_daemon(server.daemon);
}
