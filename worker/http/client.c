#include "client.h"

#include "core/loop.h"
#include "db/owner.h"

#include <curl/curl.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>

#define MAX_HEADERS 100
#define RECEIVE_BUFFER_BYTES 1024L
#define SEND_BUFFER_BYTES 16384L

/* A libcurl handle that has one queue's settings. Making one costs as much as a request, so they are kept. */
struct handle {
    CURL *easy;
    struct pool *pool;
    struct handle *next;
};

struct pool {
    const json_t *settings;
    CURLSH *tls_sessions; /* a resumed session needs no copy of the server's certificates */
    struct handle *idle;
    struct pool *next;
};

struct transfer {
    struct handle *handle;
    struct curl_slist *request_headers;
    json_t *headers;
    char *body;
    size_t size;
    bool sent;           /* a connection stood ready and libcurl was let loose on it */
    const char *stopped; /* why we stopped it */
};

struct talk {
    struct conversation conversation;
    struct decision decision;
    struct transfer transfer;
    struct http_response *responses;
    size_t count;
    char error[CURL_ERROR_SIZE];
};

static struct pool *pools;
static CURLM *multi;
static struct timer multi_timer;

static void proceed(struct talk *talk);

static bool only_reads(const struct talk *talk)
{
    return text_equal(talk->decision.request.method, "GET");
}

/* The last moment at which the request is known not to have left. */
static int before_sending(void *arg, char *ip, char *local_ip, int port, int local_port)
{
    struct talk *talk = arg;

    (void)ip, (void)local_ip, (void)port, (void)local_port;

    /* When a kept connection dies unanswered, libcurl sends again. The first copy may have been acted on. */
    if (talk->transfer.sent && !only_reads(talk))
        talk->transfer.stopped = "the connection closed without an answer";
    else if (clock_ms() > talk->conversation.start_by_ms)
        talk->transfer.stopped = "the lease ended while connecting";
    else
        talk->transfer.sent = true;
    if (talk->conversation.connected)
        talk->conversation.connected(talk->conversation.arg);
    return talk->transfer.stopped ? CURL_PREREQFUNC_ABORT : CURL_PREREQFUNC_OK;
}

static size_t on_header(const char *line, size_t one, size_t length, void *arg)
{
    struct transfer *transfer = arg;

    (void)one;
    if (!transfer->headers)
        return length;

    char *name = text_clean(line, length);
    char *value = strchr(name, ':');

    if (strncmp(name, "HTTP/", 5) == 0) {
        json_object_clear(transfer->headers);
    } else if (value && json_object_size(transfer->headers) < MAX_HEADERS) {
        *value++ = '\0';
        value += strspn(value, WHITE_SPACE);
        json_object_set_new(transfer->headers, text_lowercase(name),
                            json_stringn(value, strcspn(value, "\r\n")));
    }
    free(name);
    return length;
}

static size_t on_body(const char *bytes, size_t one, size_t length, void *arg)
{
    struct transfer *transfer = arg;

    (void)one;
    bytes_append(&transfer->body, &transfer->size, bytes, length);
    return transfer->size > MAX_BODY_BYTES ? 0 : length;
}

static void add_headers(struct transfer *transfer, json_t *headers)
{
    const char *name;
    json_t *value;

    json_object_foreach (headers, name, value) {
        char *line = text_join(name, ": ", json_string_value(value));

        transfer->request_headers = must(curl_slist_append(transfer->request_headers, line));
        free(line);
    }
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
    if (strncmp(curl_version_info(CURLVERSION_NOW)->ssl_version ?: "", "OpenSSL/", strlen("OpenSSL/")) == 0)
        curl_easy_setopt(easy, CURLOPT_SSL_CTX_FUNCTION, release_idle_buffers);
    curl_easy_setopt(easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    curl_easy_setopt(easy, CURLOPT_SSLCERT, setting_text(settings, "cert_file"));
    curl_easy_setopt(easy, CURLOPT_SSLKEY, setting_text(settings, "key_file"));
    curl_easy_setopt(easy, CURLOPT_KEYPASSWD, setting_text(settings, "key_password"));
}

/* libcurl's defaults verify the certificate and follow no redirect. */
static CURL *new_easy(const json_t *settings)
{
    CURL *easy = must(curl_easy_init());

    curl_easy_setopt(easy, CURLOPT_USERAGENT, "saga-worker/" SAGA_VERSION);
    /* A connection to each request, so that one failure puts one request in doubt. */
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)setting_number(settings, "connect_timeout"));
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
    set_tls(easy, settings);
    return easy;
}

static struct handle *take_handle(const json_t *settings)
{
    struct pool *pool = pools;

    while (pool && pool->settings != settings)
        pool = pool->next;
    if (!pool) {
        pool = allocate(sizeof(*pool));
        *pool = (struct pool){.settings = settings, .tls_sessions = must(curl_share_init()), .next = pools};
        curl_share_setopt(pool->tls_sessions, CURLSHOPT_SHARE, CURL_LOCK_DATA_SSL_SESSION);
        pools = pool;
    }

    struct handle *handle = pool->idle;

    if (handle) {
        pool->idle = handle->next;
    } else {
        handle = allocate(sizeof(*handle));
        *handle = (struct handle){.easy = new_easy(settings), .pool = pool};
        curl_easy_setopt(handle->easy, CURLOPT_SHARE, pool->tls_sessions);
    }
    return handle;
}

/* Only one that worked is kept, so that no trace of a failure reaches another request. */
static void release_handle(struct handle *handle, bool worked)
{
    curl_multi_remove_handle(multi, handle->easy);
    if (worked) {
        handle->next = handle->pool->idle;
        handle->pool->idle = handle;
    } else {
        curl_easy_cleanup(handle->easy);
        free(handle);
    }
}

static void start_transfer(struct talk *talk)
{
    struct http_request *request = &talk->decision.request;
    const json_t *settings = talk->conversation.settings;
    struct transfer *transfer = &talk->transfer;
    int64_t left_ms = talk->conversation.end_ms - clock_ms();
    int64_t timeout_ms = setting_number(settings, "timeout");

    *transfer = (struct transfer){.handle = take_handle(settings),
                                  .headers = talk->conversation.ignores_headers ? NULL : must(json_object())};
    transfer->request_headers = must(curl_slist_append(NULL, "Expect:"));
    add_headers(transfer, request->headers);
    add_headers(transfer, json_object_get(settings, "header."));
    json_decref(request->headers);
    request->headers = NULL;

    CURL *easy = transfer->handle->easy;

    curl_easy_setopt(easy, CURLOPT_URL, request->url);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, transfer->request_headers);
    curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request->body ? request->body : "");
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
    if (only_reads(talk))
        curl_easy_setopt(easy, CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)MAX(timeout_ms ? MIN(timeout_ms, left_ms) : left_ms, 1));
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, talk);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, talk->error);
    curl_easy_setopt(easy, CURLOPT_PRIVATE, talk);
    curl_multi_add_handle(multi, easy);
}

static void add_response(struct talk *talk, struct http_response response)
{
    response.of_write = talk->decision.kind == DECIDED_REQUEST && !only_reads(talk);
    talk->responses = must(reallocarray(talk->responses, talk->count + 1, sizeof(response)));
    talk->responses[talk->count++] = response;
    decision_free(&talk->decision);
}

static void end_transfer(struct talk *talk, CURLcode code)
{
    struct transfer *transfer = &talk->transfer;
    struct http_response response;

    if (code == CURLE_OK || transfer->size > MAX_BODY_BYTES) {
        long status = 0;
        curl_off_t retry_after = 0;

        curl_easy_getinfo(transfer->handle->easy, CURLINFO_RESPONSE_CODE, &status);
        curl_easy_getinfo(transfer->handle->easy, CURLINFO_RETRY_AFTER, &retry_after);
        response = response_answered(status, json_incref(transfer->headers),
                                     transfer->body ? transfer->body : "", transfer->size);
        response.retry_after_ms = MIN(MAX(retry_after, 0), LONGEST_RETRY_AFTER_MS / 1000) * 1000;
    } else {
        const char *error = talk->error[0] ? talk->error : curl_easy_strerror(code);

        response = response_failed(transfer->sent ? HTTP_LOST : HTTP_NOT_SENT,
                                   transfer->stopped ? transfer->stopped : error);
    }
    release_handle(transfer->handle, code == CURLE_OK);
    curl_slist_free_all(transfer->request_headers);
    json_decref(transfer->headers);
    free(transfer->body);
    add_response(talk, response);
    proceed(talk);
}

static void on_owner(void *arg, const char *owner)
{
    add_response(arg, owner ? response_answered(200, NULL, owner, strlen(owner))
                            : response_failed(HTTP_NOT_SENT, "a database did not answer"));
    proceed(arg);
}

static void proceed(struct talk *talk)
{
    const struct conversation *conversation = &talk->conversation;

    for (;;) {
        conversation->decide(conversation->arg, talk->responses, talk->count, &talk->decision);
        if ((talk->decision.kind == DECIDED_REQUEST || talk->decision.kind == DECIDED_OWNER_QUERY) &&
            talk->count == MAX_REQUESTS)
            decision_free(&talk->decision);
        if (talk->decision.kind == DECIDED_OWNER_QUERY) {
            owner_find(talk->decision.object, on_owner, talk);
            return;
        }
        if (talk->decision.kind != DECIDED_REQUEST)
            break;
        if (clock_ms() <= conversation->start_by_ms) {
            start_transfer(talk);
            return;
        }
        add_response(talk, response_failed(HTTP_NOT_SENT, "the lease ended before the request could leave"));
    }
    conversation->done(conversation->arg, talk->responses, talk->count, &talk->decision);
    decision_free(&talk->decision);
    for (size_t i = 0; i < talk->count; i++)
        response_free(&talk->responses[i]);
    free(talk->responses);
    free(talk);
}

static void run_multi(void *arg, int fd, unsigned events)
{
    int ignored;

    (void)arg;
    curl_multi_socket_action(multi, fd,
                             (events & WATCH_READ ? CURL_CSELECT_IN : 0) |
                                 (events & WATCH_WRITE ? CURL_CSELECT_OUT : 0),
                             &ignored);
    for (const CURLMsg *message; (message = curl_multi_info_read(multi, &ignored));) {
        char *talk = NULL;

        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &talk);
        end_transfer((struct talk *)talk, message->data.result);
    }
}

static void on_multi_timeout(void *arg)
{
    run_multi(arg, CURL_SOCKET_TIMEOUT, 0);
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

static int set_multi_watch(CURL *easy, curl_socket_t fd, int what, void *arg, void *socket_arg)
{
    (void)easy, (void)socket_arg;
    if (what == CURL_POLL_REMOVE)
        watch_clear(fd);
    else
        watch_set(fd, (what & CURL_POLL_IN ? WATCH_READ : 0) | (what & CURL_POLL_OUT ? WATCH_WRITE : 0),
                  run_multi, arg);
    return 0;
}

static void open_multi(void)
{
    long connections = 0;

    for (const struct section *queue = NULL; (queue = config_next("queue", queue));)
        connections += setting_number(queue->settings, "concurrency");
    multi = must(curl_multi_init());
    curl_multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, set_multi_watch);
    curl_multi_setopt(multi, CURLMOPT_TIMERFUNCTION, set_multi_timer);
    curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS, connections);
}

void http_converse(const struct conversation *conversation)
{
    struct talk *talk = allocate(sizeof(*talk));

    if (!multi)
        open_multi();
    talk->conversation = *conversation;
    proceed(talk);
}
