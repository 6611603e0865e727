/* A team's own services: the command is POSTed as it is, and the reply may name its outcome. */
#include "connector.h"
#include "signature.h"

static const struct config_key keys[] = {
    {.name = "url", .type = CONFIG_URL, .required = true},
    {.name = "url.", .type = CONFIG_URL},
    {.name = "success", .fallback = "outcome", .choices = "outcome|status"},
    {.name = "body", .fallback = "command", .choices = "command|payload"},
    {.name = "source", .fallback = "saga_ext"},
    {.name = "signing_secret", .type = CONFIG_SECRET},
    {.name = "webhook_secret", .type = CONFIG_SECRET},
    {0},
};

static void check_secret(const struct section *queue, const char *key)
{
    const char *secret = setting_text(queue->settings, key);
    g_autofree char *signature = secret ? signature_sign_standard(secret, "", 0, "", 0) : NULL;

    if (secret && !signature)
        config_error(queue, key, "%s must be whsec_ followed by base64", key);
}

static void check(const struct section *queue)
{
    check_secret(queue, "signing_secret");
    check_secret(queue, "webhook_secret");
}

/* CloudEvents percent-encodes all but printable ASCII, and also the quote and the percent sign. */
static void event_header(struct http_request *request, const char *name, const char *value)
{
    request_escaped_header(request, name, value, HEADER_PUNCTUATION);
}

/* Takes over `body`. */
static void post(const struct exchange *exchange, const char *url, char *body, struct decision *decision)
{
    const struct command *command = exchange->command;
    const char *secret = setting_text(exchange->settings, "signing_secret");
    const char *traceparent = command_traceparent(command);
    struct http_request *request = decide_request(decision, "POST", url, "", NULL);

    /* Each lookup has a key of its own, or middleware would replay one's answer to the next, or to the
     * execution. */
    g_autofree char *id = command->lookup ? g_strdup_printf("%s-lookup-%lld", command->idempotency_key,
                                                            (long long)command->attempt)
                                          : g_strdup(command->idempotency_key);
    g_autofree char *type = g_strconcat("saga.command.", command->action, NULL);

    request->body = body;
    request_escaped_header(request, "Content-Type", "application/json", "/");
    request_header(request, "Idempotency-Key", "\"%s\"", id);
    if (traceparent)
        request_header(request, "traceparent", "%s", traceparent);

    event_header(request, "ce-specversion", "1.0");
    event_header(request, "ce-id", id);
    event_header(request, "ce-source", setting_text(exchange->settings, "source"));
    event_header(request, "ce-type", type);
    event_header(request, "ce-subject", command->saga_id);
    event_header(request, "ce-effectid", command->effect_id);
    event_header(request, "ce-mayretry", command->may_retry ? "true" : "false");

    if (secret) {
        g_autofree char *signature =
            signature_sign_standard(secret, id, exchange->now, request->body, strlen(request->body));

        request_header(request, "webhook-id", "%s", id);
        request_header(request, "webhook-timestamp", "%lld", (long long)exchange->now);
        request_header(request, "webhook-signature", "%s", signature);
    }
}

static void send_command(const struct exchange *exchange, struct decision *decision)
{
    const struct command *command = exchange->command;
    const char *own_url = setting_text(json_object_get(exchange->settings, "url."), command->action);
    const char *url = own_url ?: setting_text(exchange->settings, "url");

    if (!json_text_is(exchange->settings, "body", "payload")) {
        post(exchange, url, g_strdup(command->text), decision);
        return;
    }

    json_auto_t *payload = command_exact_payload(command);

    /* The step's own body, at the step's own URL and under a new key, would be a second charge. */
    if (!own_url && (command->undo || command->lookup))
        decide_error(decision, "with body = payload, an undo or a lookup needs a URL of its own: set url.%s",
                     command->action);
    else if (!payload)
        decide_error(decision, "the payload is nested too deeply");
    else
        post(exchange, url, json_to_text(payload), decision);
}

/* A body that was cut can still name its outcome, as its first member. */
static bool named_outcome(const struct http_response *response, enum outcome *outcome)
{
    char word[16] = "";
    char quote = 0;

    if (!response->cut)
        return outcome_parse(json_text_at(response->json, "outcome"), outcome);

    return sscanf(after_bom(response->body), " { \"outcome\" : \"%15[a-z]%c", word, &quote) == 2 &&
           quote == '"' && outcome_parse(word, outcome);
}

static bool may_say(const struct command *command, long status, enum outcome outcome)
{
    if (status == 400 || status == 402 || status == 422)
        return outcome == OUTCOME_REJECTED;
    return status / 100 == 2 && (outcome != OUTCOME_ABSENT || command->lookup || command->undo);
}

static bool is_empty(const struct http_response *response)
{
    const char *body = after_bom(response->body);

    return !response->cut && !body[strspn(body, WHITE_SPACE)];
}

/* Why a 2xx settles nothing. It is logged, so it quotes nothing of the body. */
static const char *why_unclear(const struct command *command, const struct http_response *response,
                               bool named)
{
    if (named)
        return "only an undo or a lookup may answer \"absent\"";
    if (response->cut)
        return "the reply is longer than 1 MB, and does not begin with its \"outcome\"";
    if (json_object_get(response->json, "outcome"))
        return "the reply's \"outcome\" is not one that a service may name";
    if (!response->json && !is_empty(response))
        return "the reply is not JSON";
    return command->lookup ? "the reply to a lookup has no \"outcome\""
                           : "the reply has no \"outcome\"; if every 2xx of this service is a success, set "
                             "success = status";
}

static void read_reply(const struct exchange *exchange, struct decision *decision)
{
    const struct command *command = exchange->command;
    const struct http_response *response = &exchange->responses[0];
    enum outcome outcome;
    bool named = named_outcome(response, &outcome);
    bool bare = !command->lookup && !named && !json_object_get(response->json, "outcome");
    bool plain = response->json || is_empty(response);

    if (named && may_say(command, response->status, outcome)) {
        decide_outcome(decision, outcome,
                       response->cut ? response_summary(response)
                                     : json_incref(json_object_get(response->json, "result")));
    } else if (bare && response->status == 202) {
        decide_outcome(decision, OUTCOME_PENDING,
                       plain ? json_incref(response->json) : response_summary(response));
    } else if (bare && plain && response_ok(response) &&
               json_text_is(exchange->settings, "success", "status")) {
        decide_outcome(decision, OUTCOME_SUCCEEDED, json_incref(response->json));
    } else {
        decide_failure(decision, command, response);
        if (response_ok(response))
            json_object_set_new(decision->result, "error",
                                json_string(why_unclear(command, response, named)));
    }

    /* A 4xx is no proof that nothing happened when its body says otherwise. */
    if (named && !command->lookup && !response_ok(response) && outcome != OUTCOME_RETRY &&
        outcome != OUTCOME_REJECTED)
        decision->outcome = OUTCOME_UNKNOWN;
    if (response->retry_after_ms)
        decision->retry_after_ms = response->retry_after_ms;
}

static void next(const struct exchange *exchange, struct decision *decision)
{
    if (exchange->count == 0)
        send_command(exchange, decision);
    else
        read_reply(exchange, decision);
}

static void read_webhook(const struct exchange *webhook, struct decision *decision)
{
    const char *forged = signature_check_standard(webhook, setting_text(webhook->settings, "webhook_secret"));
    json_auto_t *body = forged ? NULL : json_from_bytes(webhook->body, webhook->size);
    const char *saga_id = json_text_at(body, "saga_id");
    const char *command = json_text_at(body, "command");
    enum outcome outcome;

    if (forged) {
        decide_answer(decision, 401, forged);
    } else if (!saga_id || !command || !outcome_parse(json_text_at(body, "outcome"), &outcome)) {
        decide_answer(decision, 400,
                      "the body must be a JSON object with saga_id, command and a valid outcome");
    } else {
        json_t *report = report_new(saga_id, command, outcome, json_incref(json_object_get(body, "result")));
        int64_t attempt = attempt_echoed(json_object_get(body, "attempt"));
        const char *key = json_text_at(body, "idempotency_key");

        if (attempt)
            json_object_set_new(report, "attempt", json_integer(attempt));
        if (key && *key)
            json_object_set_new(report, "idempotency_key", json_string(key));
        json_object_set(report, "event_id", json_object_get(webhook->headers, "webhook-id"));
        decide_report(decision, report);
    }
}

const struct connector http_connector = {.name = "http",
                                         .keys = keys,
                                         .skips_payload = true,
                                         .check = check,
                                         .next = next,
                                         .webhook = read_webhook};
