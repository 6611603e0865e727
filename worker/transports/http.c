#include "http.h"

#include "http/client.h"
#include "db/owner.h"
#include "queue/queue.h"

#include <stdlib.h>
#include <string.h>

#define PROBE_TIMEOUT_MS 5000
#define INQUIRY_TIMEOUT_MS 1000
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

const struct connector *connector_of(const struct section *queue)
{
    return connector_find(setting_text(queue->settings, "connector"));
}

static void check(const struct section *queue)
{
    const char *name;
    json_t *entry;

    json_object_foreach (queue->written, name, entry) {
        if (strncmp(name, "header.", strlen("header.")) != 0)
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

static void decide_call(void *arg, const struct http_response *responses, size_t count,
                        struct decision *decision)
{
    const struct call *call = arg;
    const struct connector *connector = call->queue->state;

    connector->next(
        &(struct exchange){&call->command, call->queue->section->settings, responses, count, time(NULL)},
        decision);
}

static void request_probe(const struct queue *queue, size_t count, struct decision *decision)
{
    const json_t *settings = queue->section->settings;

    if (count == 0)
        decide_request(decision, "GET",
                       setting_text(settings, setting_text(settings, "probe_url") ? "probe_url" : "url"),
                       "%s", "");
}

/* A failed execution, kept until a probe has told whether the command or the provider is to blame. */
struct inquiry {
    struct call *call;
    enum outcome outcome;
    json_t *result;
};

static void decide_inquiry(void *arg, const struct http_response *responses, size_t count,
                           struct decision *decision)
{
    (void)responses;
    request_probe(((struct inquiry *)arg)->call->queue, count, decision);
}

static void finish_inquiry(void *arg, const struct http_response *responses, size_t count,
                           struct decision *decision)
{
    struct inquiry *inquiry = arg;

    (void)count, (void)decision;
    inquiry->call->outage_is_certain = is_outage(&responses[0]);
    call_finish(inquiry->call, inquiry->outcome, inquiry->result, 0);
    free(inquiry);
}

static void finish_after_probe(struct call *call, enum outcome outcome, json_t *result)
{
    struct inquiry *inquiry = allocate(sizeof(*inquiry));
    int64_t end_ms = clock_ms() + INQUIRY_TIMEOUT_MS;

    *inquiry = (struct inquiry){call, outcome, result};
    http_converse(&(struct conversation){call->queue->section->settings, end_ms, end_ms, decide_inquiry,
                                         finish_inquiry, inquiry, NULL, true});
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

static void finish_call(void *arg, const struct http_response *responses, size_t count,
                        struct decision *decision)
{
    struct call *call = arg;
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
        !call->command.lookup && !breaker_excuses(call) &&
        clock_ms() + INQUIRY_TIMEOUT_MS < call->start_by_ms)
        finish_after_probe(call, outcome, json_incref(decision->result));
    else
        call_finish(call, outcome, json_incref(decision->result), decision->retry_after_ms);
}

static void on_connected(void *call)
{
    call_set_connecting(call, false);
}

static void converse(struct call *call)
{
    const struct connector *connector = call->queue->state;

    call_set_connecting(call, true);
    http_converse(&(struct conversation){.settings = call->queue->section->settings,
                                         .start_by_ms = call->start_by_ms,
                                         .end_ms = call->lease_end_ms,
                                         .decide = decide_call,
                                         .done = finish_call,
                                         .arg = call,
                                         .connected = on_connected,
                                         .ignores_headers = connector->verbatim});
}

static void start(void *state, struct call *call)
{
    const struct connector *connector = state;

    if (!connector->verbatim && !call_read_payload(call))
        return;

    const char *object = connector->object ? connector->object(&call->command) : NULL;

    if (object)
        owner_require(call, object, converse);
    else
        converse(call);
}

static void decide_probe(void *queue, const struct http_response *responses, size_t count,
                         struct decision *decision)
{
    (void)responses;
    request_probe(queue, count, decision);
}

static void finish_probe(void *arg, const struct http_response *responses, size_t count,
                         struct decision *decision)
{
    (void)count, (void)decision;
    queue_probed(arg, !is_outage(&responses[0]));
}

static void probe(void *state, struct queue *queue)
{
    int64_t end_ms = clock_ms() + PROBE_TIMEOUT_MS;

    (void)state;
    http_converse(&(struct conversation){queue->section->settings, end_ms, end_ms, decide_probe, finish_probe,
                                         queue, NULL, true});
}

const struct transport http_transport = {.name = "http",
                                         .keys = keys,
                                         .actions_fail_apart = true,
                                         .check = check,
                                         .open = open_queue,
                                         .start = start,
                                         .probe = probe};
