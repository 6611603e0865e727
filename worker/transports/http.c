/* The transport of the connectors: it runs their conversations, and tells an outage from a failed command. */
#include "transports.h"
#include "conversation.h"
#include "db/database.h"
#include "db/owner.h"

#define PROBE_TIMEOUT_MS 5000
#define BLAME_PROBE_TIMEOUT_MS 1000
#define HEADER_NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

static const struct config_key keys[] = {
    {.name = "timeout", .type = CONFIG_DURATION},
    {.name = "connect_timeout", .type = CONFIG_DURATION, .fallback = "5s"},
    {.name = "probe_url", .type = CONFIG_URL},
    {.name = "ca_file", .type = CONFIG_FILE},
    {.name = "cert_file", .type = CONFIG_FILE},
    {.name = "key_file", .type = CONFIG_FILE},
    {.name = "key_password", .type = CONFIG_SECRET},
    {.name = "header.", .type = CONFIG_SENSITIVE},
    {0},
};

static const struct connector *connector_of(const struct section *queue)
{
    return connector_find(setting_text(queue->settings, "connector"));
}

static void check(const struct section *queue)
{
    const char *name;
    json_t *entry;

    json_object_foreach (queue->written, name, entry) {
        if (!after_prefix(name, "header."))
            continue;

        const char *value =
            setting_text(json_object_get(queue->settings, "header."), name + strlen("header."));

        if (name[strspn(name, HEADER_NAME_CHARACTERS)] || strpbrk(value, "\r\n"))
            config_error(queue, name, "%s is not a header: it needs a plain name and a value of one line",
                         name);
    }
    if (setting_text(queue->settings, "key_file") && !setting_text(queue->settings, "cert_file"))
        config_error(queue, "key_file", "key_file needs cert_file");
    if (connector_of(queue)->check)
        connector_of(queue)->check(queue);
}

static void *open_queue(const struct section *queue)
{
    return (void *)connector_of(queue);
}

static bool is_outage(const struct http_response *response)
{
    return response->delivery != HTTP_ANSWERED || (response->status >= 500 && response->status != 501);
}

static void send_probe(const struct queue *queue, int64_t timeout_ms,
                       void (*done)(void *arg, struct http_response response), void *arg)
{
    const json_t *settings = queue->section->settings;
    const char *url = setting_text(settings, "probe_url") ?: setting_text(settings, "url");
    int64_t end_ms = clock_ms() + timeout_ms;

    http_send(&(struct http_request){.method = "GET", .url = (char *)url},
              &(struct http_options){settings, end_ms, end_ms, NULL, done, arg});
}

/* A failed execution, kept until a probe has told whether the command or the provider is to blame. */
struct failure {
    struct call *call;
    enum outcome outcome;
    json_t *result;
};

static void on_blame_probe(void *arg, struct http_response response)
{
    g_autofree struct failure *failure = arg;

    failure->call->outage_is_certain = is_outage(&response);
    response_free(&response);
    call_finish(failure->call, failure->outcome, failure->result, 0);
}

static void assign_blame(struct call *call, const struct http_response *last, struct decision *decision)
{
    const struct command *command = &call->command;
    bool unauthorized = last->status == 401;
    bool throttled = last->delivery == HTTP_ANSWERED && decision->retry_after_ms && !last->retry_after_ms;

    /* A refused credential fails every command alike, as an outage does. But a key may just not allow
     * refunds. */
    call->outage_is_certain = unauthorized && !command->undo && !command->lookup;
    call->provider_failed = unauthorized || is_outage(last);
    if (throttled || (unauthorized && command->undo && !command->lookup && !decision->retry_after_ms))
        decision->retry_after_ms = command_backoff_ms(command);
}

static void finish_call(void *arg, const struct exchange *exchange, struct decision *decision)
{
    struct call *call = arg;
    const struct http_response *responses = exchange->responses;
    size_t count = exchange->count;
    enum outcome outcome = decision->outcome;

    if (decision->kind != DECIDED_OUTCOME) {
        call_finish(call, call->command.lookup ? OUTCOME_RETRY : OUTCOME_UNKNOWN,
                    error_result("no outcome after %zu requests", count), 0);
        return;
    }

    /* Whatever a connector makes of it, a write that may have arrived is never "nothing happened". */
    for (size_t i = 0; i < count; i++)
        if (outcome == OUTCOME_RETRY && !call->command.lookup && responses[i].of_write &&
            responses[i].delivery == HTTP_LOST)
            outcome = OUTCOME_UNKNOWN;

    call->reached_nobody = count == 0;

    if (count > 0 && (outcome == OUTCOME_RETRY || outcome == OUTCOME_UNKNOWN))
        assign_blame(call, &responses[count - 1], decision);
    if (call->provider_failed && !call->outage_is_certain && !decision->retry_after_ms &&
        !call->command.lookup && !breaker_spares_attempt(&call->queue->breaker, call) &&
        clock_ms() + BLAME_PROBE_TIMEOUT_MS < call->start_by_ms)
        send_probe(call->queue, BLAME_PROBE_TIMEOUT_MS, on_blame_probe,
                   NEW(struct failure, call, outcome, json_incref(decision->result)));
    else
        call_finish(call, outcome, json_incref(decision->result), decision->retry_after_ms);
}

static void on_connected(void *call)
{
    call_set_connecting(call, false);
}

static void converse(struct call *call)
{
    call_set_connecting(call, true);
    conversation_start(
        &(struct http_options){call->queue->section->settings, call->start_by_ms, call->lease_end_ms,
                               on_connected, NULL, call},
        (struct exchange){.command = &call->command, .installation = call->database->installation},
        ((struct connector *)call->queue->state)->next, NULL, finish_call);
}

static void start(struct call *call)
{
    const struct connector *connector = call->queue->state;
    const char *problem = connector->skips_payload ? NULL : command_read_payload(&call->command);
    const char *object = connector->object ? connector->object(&call->command) : NULL;

    if (problem)
        call_fail(call, error_result("the payload cannot be sent: %s", problem));
    else if (object)
        owner_require(call, object, converse);
    else
        converse(call);
}

static void on_probed(void *queue, struct http_response response)
{
    queue_probed(queue, !is_outage(&response));
    response_free(&response);
}

static void probe(struct queue *queue)
{
    send_probe(queue, PROBE_TIMEOUT_MS, on_probed, queue);
}

const struct transport http_transport = {.name = "http",
                                         .keys = keys,
                                         .actions_fail_apart = true,
                                         .check = check,
                                         .open = open_queue,
                                         .start = start,
                                         .probe = probe};
