/* The HTTP server, and the faults that happen on the wire: delays, lost requests and replies, outages. */
#include "sandbox.h"

#include <cJSON.h>
#include <err.h>
#include <microhttpd.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#define MAX_REQUEST_BYTES (8L << 20)
#define MAX_CONNECTIONS 20000
#define CONNECTION_BYTES 8192 /* holds the headers, and is cleared for every request */

static const struct provider *const providers[] = {&service_provider, &stripe_provider, &toss_provider,
                                                   &easypost_provider};

enum phase {
    PHASE_READING,
    PHASE_DELAYED, /* on its way to the provider */
    PHASE_SERVED,
};

struct request {
    struct call call;
    enum phase phase;
    char *body;
    char *open_key; /* its entry in open_keys */
};

static struct MHD_Daemon *server;
static json_t *open_keys;
static struct sockaddr_in address;
static int listener;
static int64_t down_until_ms; /* 0 while up */

const char *call_header(const struct call *call, const char *name)
{
    const char *value = MHD_lookup_connection_value(call->connection, MHD_HEADER_KIND, name);

    return value ? value : "";
}

const char *call_query(const struct call *call, const char *name)
{
    return MHD_lookup_connection_value(call->connection, MHD_GET_ARGUMENT_KIND, name);
}

static enum MHD_Result add_query(void *queries, enum MHD_ValueKind kind, const char *name, const char *value)
{
    (void)kind;
    set_text(queries, name, value ? value : "");
    return MHD_YES;
}

json_t *call_queries(const struct call *call)
{
    json_t *queries = must(json_object());

    MHD_get_connection_values(call->connection, MHD_GET_ARGUMENT_KIND, add_query, queries);
    return queries;
}

void reply_text(struct call *call, unsigned status, char *body)
{
    free(call->reply);
    call->status = status;
    call->reply = body;
    call->reply_size = body ? strlen(body) : 0;
}

void reply_json(struct call *call, unsigned status, json_t *body)
{
    reply_text(call, status, json_dumps(body, JSON_COMPACT | JSON_ENCODE_ANY));
    json_decref(body);
}

void reply_header(struct call *call, const char *name, const char *value)
{
    set_text(call->reply_headers, name, value);
}

static enum MHD_Result send_reply(struct call *call)
{
    struct MHD_Response *response =
        must(MHD_create_response_from_buffer(call->reply_size, call->reply, MHD_RESPMEM_MUST_FREE));
    const char *name;
    json_t *value;

    call->reply = NULL;
    if (!json_object_get(call->reply_headers, "Content-Type"))
        MHD_add_response_header(response, "Content-Type", "application/json");
    json_object_foreach (call->reply_headers, name, value)
        MHD_add_response_header(response, name, json_string_value(value));

    enum MHD_Result queued = MHD_queue_response(call->connection, call->status, response);

    MHD_destroy_response(response);
    return queued;
}

/* Clients send a request again when a kept connection closes in silence. An interim status prevents that. */
static enum MHD_Result drop(struct call *call)
{
    static const char interim[] = "HTTP/1.1 100 Continue\r\n\r\n";

    send(MHD_get_connection_info(call->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd, interim,
         sizeof interim - 1, MSG_NOSIGNAL);
    return MHD_NO;
}

/* The provider acts on the request, whether or not the caller is still there. */
static void serve(struct request *request)
{
    struct call *call = &request->call;
    char *key = format("%s %s", call->provider->name, call->key);
    bool keyed = *call->key && !call->lookup;

    request->phase = PHASE_SERVED;
    if (keyed && json_object_get(open_keys, key)) {
        call->provider->busy(call);
    } else {
        if (!fault_is(call, "error"))
            call->provider->serve(call);
        if (keyed && fault_is(call, "delay")) {
            member(&open_keys, key, json_true);
            request->open_key = format("%s", key);
        }
    }
    fault_reply(call);
    ledger_note_request(call);
    free(key);
}

static void resume(void *argument)
{
    struct request *request = argument;

    if (request->phase == PHASE_DELAYED)
        serve(request);
    if (request->open_key)
        json_object_del(open_keys, request->open_key);
    MHD_resume_connection(request->call.connection);
}

static enum MHD_Result hold(struct request *request)
{
    MHD_suspend_connection(request->call.connection);
    timer_add(number_of(request->call.fault, "ms"), resume, request);
    return MHD_YES;
}

static enum MHD_Result arrive(struct request *request)
{
    struct call *call = &request->call;
    char *root = must(strndup(call->path, *call->path ? 1 + strcspn(call->path + 1, "/") : 0));

    for (size_t i = 0; i < LENGTH_OF(providers); i++)
        if (among(root, providers[i]->roots))
            call->provider = providers[i];
    free(root);
    if (!call->provider) {
        control_serve(call);
        return send_reply(call);
    }
    if (down_until_ms)
        return MHD_NO;
    if (!call->provider->identify(call))
        return send_reply(call);

    call->fault = faults_choose(call);
    if (fault_is(call, "drop_request")) {
        ledger_note_request(call);
        return drop(call);
    }
    if (fault_is(call, "delay_request")) {
        request->phase = PHASE_DELAYED;
        return hold(request);
    }
    serve(request);
    if (fault_is(call, "delay"))
        return hold(request);
    if (fault_is(call, "drop_reply"))
        return drop(call);
    return fault_is(call, "hang_up") ? MHD_NO : send_reply(call);
}

static enum MHD_Result handle(void *unused, struct MHD_Connection *connection, const char *url,
                              const char *method, const char *version, const char *data, size_t *size,
                              void **state)
{
    struct request *request = *state;

    (void)unused;
    (void)version;
    if (!request) {
        *state = request = must(calloc(1, sizeof *request));
        request->call = (struct call){.connection = connection,
                                      .method = method,
                                      .path = url,
                                      .service = "",
                                      .action = "",
                                      .saga_id = "",
                                      .key = "",
                                      .kept = json_object(),
                                      .reply_headers = json_object()};
        request->body = must(calloc(1, 1));
        return MHD_YES;
    }
    if (request->phase != PHASE_READING)
        return send_reply(&request->call);
    if (*size > 0) {
        request->body = must(realloc(request->body, request->call.size + *size + 1));
        *(char *)mempcpy(request->body + request->call.size, data, *size) = '\0';
        request->call.size += *size;
        *size = 0;
        return request->call.size <= MAX_REQUEST_BYTES ? MHD_YES : MHD_NO;
    }
    request->call.body = request->body;
    return arrive(request);
}

static void finish(void *unused, struct MHD_Connection *connection, void **state,
                   enum MHD_RequestTerminationCode why)
{
    struct request *request = *state;

    (void)unused;
    (void)connection;
    (void)why;
    if (!request)
        return;
    json_decref(request->call.params);
    cJSON_Delete(request->call.command);
    json_decref(request->call.kept);
    json_decref(request->call.reply_headers);
    free(request->call.reply);
    free(request->open_key);
    free(request->body);
    free(request);
}

/* A socket that is bound and not listening refuses connections, and keeps the port ours. */
static void bind_listener(void)
{
    int on = 1;
    socklen_t size = sizeof address;

    listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        bind(listener, (struct sockaddr *)&address, size) != 0 ||
        getsockname(listener, (struct sockaddr *)&address, &size) != 0)
        err(1, "could not bind to port %d", ntohs(address.sin_port));
}

static void start_listening(void)
{
    if (listen(listener, SOMAXCONN) != 0)
        err(1, "could not listen on port %d", ntohs(address.sin_port));
    down_until_ms = 0;
}

void server_outage(int64_t ms)
{
    if (!down_until_ms && ms > 0) {
        close(listener);
        bind_listener();
    }
    if (ms > 0)
        down_until_ms = clock_ms() + ms;
    else
        start_listening();
}

int server_start(int port)
{
    address = (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    bind_listener();
    start_listening();
    server = MHD_start_daemon(MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME, 0, NULL,
                              NULL, handle, NULL, MHD_OPTION_NOTIFY_COMPLETED, finish, NULL,
                              MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
                              MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES, MHD_OPTION_END);
    if (!server)
        errx(1, "could not start the HTTP server");
    return ntohs(address.sin_port);
}

static void accept_connections(void)
{
    struct sockaddr_in peer;
    socklen_t size = sizeof peer;
    int connection;

    while ((connection = accept4(listener, (struct sockaddr *)&peer, &size, SOCK_NONBLOCK)) >= 0)
        MHD_add_connection(server, connection, (struct sockaddr *)&peer, size);
}

void server_run(CURLM *webhooks, int max_wait_ms)
{
    struct curl_waitfd sources[] = {
        {MHD_get_daemon_info(server, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd, CURL_WAIT_POLLIN, 0},
        {listener, CURL_WAIT_POLLIN, 0},
    };
    MHD_UNSIGNED_LONG_LONG server_wait_ms;
    int wait_ms = timers_run(max_wait_ms);

    if (MHD_get_timeout(server, &server_wait_ms) == MHD_YES && server_wait_ms < (unsigned)wait_ms)
        wait_ms = (int)server_wait_ms;
    curl_multi_poll(webhooks, sources, down_until_ms ? 1 : 2, wait_ms, NULL);
    if (down_until_ms && clock_ms() >= down_until_ms)
        start_listening();
    if (sources[1].revents)
        accept_connections();
    MHD_run(server);
}
