#include "client.h"

#include "core/command.h"
#include "core/config.h"
#include "core/loop.h"

#include <curl/curl.h>
#include <openssl/ssl.h>

#define MAX_HEADER_BYTES (1L << 20) /* of a response; any more are ignored */
#define RECEIVE_BUFFER_BYTES 1024L
#define SEND_BUFFER_BYTES 16384L

/* The libcurl handles that have one queue's settings. Making one costs as much as a request, so they are
 * kept. */
struct pool {
    CURLSH *tls_sessions; /* a resumed session needs no copy of the server's certificates */
    GQueue idle;
    struct curl_slist *headers; /* that every request ends with */
};

struct transfer {
    struct http_options options;
    struct pool *pool;
    struct curl_slist *request_headers;
    bool is_write;
    GString *headers;
    GString *body;
    bool sent;           /* a connection stood ready and libcurl was allowed to use it */
    const char *stopped; /* why we stopped it */
    char error[CURL_ERROR_SIZE];
};

static GHashTable *pools; /* by settings */
static CURLM *multi;
static struct timer multi_timer;

/* The last moment at which the request is known not to have left. */
static int before_sending(void *arg, char *ip, char *local_ip, int port, int local_port)
{
    struct transfer *transfer = arg;

    (void)ip, (void)local_ip, (void)port, (void)local_port;

    /* When a kept connection dies unanswered, libcurl sends again. The first copy may have been acted on. */
    if (transfer->sent && transfer->is_write)
        transfer->stopped = "the connection closed without an answer";
    else if (clock_ms() > transfer->options.start_by_ms)
        transfer->stopped = "the lease ended while connecting";
    else
        transfer->sent = true;
    if (transfer->options.connected)
        transfer->options.connected(transfer->options.arg);
    return transfer->stopped ? CURL_PREREQFUNC_ABORT : CURL_PREREQFUNC_OK;
}

static size_t on_header(const char *line, size_t one, size_t length, void *arg)
{
    struct transfer *transfer = arg;

    (void)one;
    if (length >= strlen("HTTP/") && memcmp(line, "HTTP/", strlen("HTTP/")) == 0)
        g_string_truncate(transfer->headers, 0);
    else if (transfer->headers->len < MAX_HEADER_BYTES)
        header_lines_add(transfer->headers, line, length);
    return length;
}

static size_t on_body(const char *bytes, size_t one, size_t length, void *arg)
{
    struct transfer *transfer = arg;

    (void)one;
    return g_string_append_len(transfer->body, bytes, length)->len > MAX_BODY_BYTES ? 0 : length;
}

static struct curl_slist *common_headers(const json_t *settings)
{
    struct curl_slist *list = must(curl_slist_append(NULL, "Expect:"));
    const char *name;
    json_t *value;

    json_object_foreach (json_object_get(settings, "header."), name, value) {
        g_autofree char *line = g_strconcat(name, ": ", json_string_value(value), NULL);

        list = must(curl_slist_append(list, line));
    }
    return list;
}

/* One block for free(), which points into the request's lines: libcurl only reads the list. */
static struct curl_slist *list_headers(const GString *lines, const struct pool *pool)
{
    size_t count = 0;

    if (lines)
        FOR_EACH_HEADER (line, lines)
            count++;

    struct curl_slist *list = g_new(struct curl_slist, count + 1);
    struct curl_slist *item = list;

    if (lines)
        FOR_EACH_HEADER (line, lines) {
            *item = (struct curl_slist){.data = (char *)line, .next = item + 1};
            item++;
        }
    *item = *pool->headers;
    return list;
}

/* Or each connection would keep 34 kB of buffers while it waits. */
static CURLcode release_idle_buffers(CURL *easy, void *context, void *arg)
{
    (void)easy, (void)arg;
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    return CURLE_OK;
}

static void set_tls(CURL *easy, const json_t *settings)
{
    const char *ca_file = setting_text(settings, "ca_file");

    if (ca_file)
        curl_easy_setopt(easy, CURLOPT_CAINFO, ca_file);
    /* With a directory as well as a bundle, libcurl would parse and keep the bundle for each connection. */
    if (ca_file || curl_version_info(CURLVERSION_NOW)->cainfo)
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    if (after_prefix(curl_version_info(CURLVERSION_NOW)->ssl_version ?: "", "OpenSSL/"))
        curl_easy_setopt(easy, CURLOPT_SSL_CTX_FUNCTION, release_idle_buffers);
    curl_easy_setopt(easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    curl_easy_setopt(easy, CURLOPT_SSLCERT, setting_text(settings, "cert_file"));
    curl_easy_setopt(easy, CURLOPT_SSLKEY, setting_text(settings, "key_file"));
    curl_easy_setopt(easy, CURLOPT_KEYPASSWD, setting_text(settings, "key_password"));
}

/* libcurl's defaults verify the certificate and follow no redirect. */
static CURL *new_easy(const json_t *settings, const struct pool *pool)
{
    CURL *easy = must(curl_easy_init());

    curl_easy_setopt(easy, CURLOPT_USERAGENT, "saga-worker/" SAGA_VERSION);
    /* A connection to each request, so that one failure puts one request in doubt. */
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)json_integer_at(settings, "connect_timeout"));
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    /* Otherwise a timeout waits for the DNS lookup that caused it, and the loop waits too. */
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
#endif
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, RECEIVE_BUFFER_BYTES);
    curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, SEND_BUFFER_BYTES);
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, before_sending);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_SHARE, pool->tls_sessions);
    set_tls(easy, settings);
    return easy;
}

static struct pool *pool_of(const json_t *settings)
{
    struct pool *pool = g_hash_table_lookup(pools, settings);

    if (!pool) {
        pool = g_malloc0(sizeof(*pool));
        pool->headers = common_headers(settings);
        pool->tls_sessions = must(curl_share_init());
        curl_share_setopt(pool->tls_sessions, CURLSHOPT_SHARE, CURL_LOCK_DATA_SSL_SESSION);
        g_hash_table_insert(pools, (void *)settings, pool);
    }
    return pool;
}

static void end_transfer(CURL *easy, CURLcode code)
{
    struct transfer *transfer = NULL;
    struct http_response response;

    curl_easy_getinfo(easy, CURLINFO_PRIVATE, (char **)&transfer);
    if (code == CURLE_OK || transfer->body->len > MAX_BODY_BYTES) {
        long status = 0;
        curl_off_t retry_after = 0;

        curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
        curl_easy_getinfo(easy, CURLINFO_RETRY_AFTER, &retry_after);
        response = response_answered(status, transfer->headers, transfer->body->str, transfer->body->len);
        response.retry_after_ms = MIN(MAX(retry_after, 0), LONGEST_RETRY_AFTER_MS / 1000) * 1000;
    } else {
        const char *error = transfer->error[0] ? transfer->error : curl_easy_strerror(code);

        g_string_free(transfer->headers, true);
        response = response_failed(transfer->sent ? HTTP_LOST : HTTP_NOT_SENT,
                                   transfer->stopped ? transfer->stopped : error);
    }
    response.of_write = transfer->is_write;
    curl_multi_remove_handle(multi, easy);

    /* Only a handle that worked is kept, so that no trace of a failure reaches another request. */
    if (code == CURLE_OK)
        g_queue_push_head(&transfer->pool->idle, easy);
    else
        curl_easy_cleanup(easy);
    free(transfer->request_headers);
    g_string_free(transfer->body, true);
    transfer->options.done(transfer->options.arg, response);
    free(transfer);
}

static void run_multi(int fd, short events, void *arg)
{
    int ready = (events & EV_READ ? CURL_CSELECT_IN : 0) | (events & EV_WRITE ? CURL_CSELECT_OUT : 0);
    int ignored;

    (void)arg;
    curl_multi_socket_action(multi, fd, ready, &ignored);
    for (const CURLMsg *message; (message = curl_multi_info_read(multi, &ignored));)
        end_transfer(message->easy_handle, message->data.result);
}

static void on_multi_timeout(void *arg)
{
    run_multi(CURL_SOCKET_TIMEOUT, 0, arg);
}

static int set_multi_timer(CURLM *handle, long delay_ms, void *arg)
{
    (void)handle;
    if (delay_ms < 0)
        timer_stop(&multi_timer);
    else
        timer_start(&multi_timer, delay_ms, on_multi_timeout, arg);
    return 0;
}

static int set_multi_watch(CURL *easy, curl_socket_t fd, int what, void *arg, void *watch)
{
    short events = (what & CURL_POLL_IN ? EV_READ : 0) | (what & CURL_POLL_OUT ? EV_WRITE : 0);

    (void)easy;
    if (watch)
        event_free(watch);
    curl_multi_assign(multi, fd, events ? watch_new(fd, events, run_multi, arg) : NULL);
    return 0;
}

static void open_multi(void)
{
    long connections = 0;

    for (const struct section *queue = NULL; (queue = config_next("queue", queue));)
        connections += json_integer_at(queue->settings, "concurrency");
    pools = g_hash_table_new(NULL, NULL);
    multi = must(curl_multi_init());
    curl_multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, set_multi_watch);
    curl_multi_setopt(multi, CURLMOPT_TIMERFUNCTION, set_multi_timer);
    curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS, connections);
}

void http_send(const struct http_request *request, const struct http_options *options)
{
    int64_t left_ms = options->end_ms - clock_ms();
    int64_t timeout_ms = json_integer_at(options->settings, "timeout");

    if (!multi)
        open_multi();

    struct pool *pool = pool_of(options->settings);
    struct transfer *transfer = NEW(struct transfer, .options = *options, .pool = pool,
                                    .request_headers = list_headers(request->headers, pool),
                                    .is_write = !text_equal(request->method, "GET"),
                                    .headers = g_string_new(NULL), .body = g_string_new(NULL));
    CURL *easy = g_queue_pop_head(&pool->idle) ?: new_easy(options->settings, pool);

    curl_easy_setopt(easy, CURLOPT_URL, request->url);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, transfer->request_headers);
    curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request->body ?: "");
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
    if (!transfer->is_write)
        curl_easy_setopt(easy, CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)MAX(timeout_ms ? MIN(timeout_ms, left_ms) : left_ms, 1));
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->error);
    curl_easy_setopt(easy, CURLOPT_PRIVATE, transfer);
    curl_multi_add_handle(multi, easy);
}
