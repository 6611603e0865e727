/* A team's own services: the command is POSTed as it is, and the reply may name its outcome. */
#include "connector.h"
#include "signature.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct config_key keys[] = {
    {.name = "url", .type = CONFIG_URL, .required = true},
    {.name = "source", .fallback = "saga_ext"},
    {.name = "signing_secret", .type = CONFIG_SECRET},
    {.name = "webhook_secret", .type = CONFIG_SECRET},
    {0},
};

static void check_secret(const struct section *queue, const char *key)
{
    const char *secret = setting_text(queue->settings, key);
    char *signature = secret ? signature_sign_standard(secret, "", 0, "", 0) : NULL;

    if (secret && !signature)
        config_error(queue, key, "%s must be whsec_ followed by base64", key);
    free(signature);
}

static void check(const struct section *queue)
{
    check_secret(queue, "signing_secret");
    check_secret(queue, "webhook_secret");
}

/* CloudEvents percent-encodes all but printable ASCII, and also the quote and the percent sign. */
static void event_header(struct http_request *request, const char *name, const char *prefix,
                         const char *value)
{
    char *encoded = percent_encode(value, " \"%", true);

    request_header(request, name, "%s%s", prefix, encoded);
    free(encoded);
}

static void send_command(const struct exchange *exchange, struct decision *decision)
{
    const struct command *command = exchange->command;
    const char *secret = setting_text(exchange->settings, "signing_secret");
    const char *traceparent = command_traceparent(command);
    struct http_request *request =
        decide_request(decision, "POST", setting_text(exchange->settings, "url"), "%s", "");

    /* Each lookup has a key of its own, or middleware would replay one's answer to the next, or to the
     * execution. */
    char *id = command->lookup
                   ? text_format("%s-lookup-%lld", command->idempotency_key, (long long)command->attempt)
                   : text_format("%s", command->idempotency_key);

    request->body = must(strdup(command->text));
    request_header(request, "Content-Type", "application/json");
    request_header(request, "Idempotency-Key", "\"%s\"", id);
    if (traceparent)
        request_header(request, "traceparent", "%s", traceparent);

    request_header(request, "ce-specversion", "1.0");
    event_header(request, "ce-id", "", id);
    event_header(request, "ce-source", "", setting_text(exchange->settings, "source"));
    event_header(request, "ce-type", "saga.command.", command->action);
    event_header(request, "ce-subject", "", command->saga_id);

    if (secret) {
        char *signature =
            signature_sign_standard(secret, id, exchange->now, request->body, strlen(request->body));

        request_header(request, "webhook-id", "%s", id);
        request_header(request, "webhook-timestamp", "%lld", (long long)exchange->now);
        request_header(request, "webhook-signature", "%s", signature);
        free(signature);
    }
    free(id);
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

static void read_reply(const struct command *command, const struct http_response *response,
                       struct decision *decision)
{
    const char *body = after_bom(response->body);
    enum outcome outcome;

    body += strspn(body, WHITE_SPACE);

    /* An object that cannot be read, or a word that we do not know, may be a refusal. */
    bool bare = response->json ? !json_object_get(response->json, "outcome") : body[0] != '{';
    bool named = named_outcome(response, &outcome);

    if (named && may_say(command, response->status, outcome))
        decide_outcome(decision, outcome,
                       response->cut ? response_summary(response)
                                     : json_incref(json_object_get(response->json, "result")));
    else if (bare && response_ok(response) && !command->lookup)
        decide_outcome(decision, response->status == 202 ? OUTCOME_PENDING : OUTCOME_SUCCEEDED,
                       response->json || !*body ? json_incref(response->json) : response_summary(response));
    else
        decide_failure(decision, command, response);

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
        read_reply(exchange->command, &exchange->responses[0], decision);
}

static void read_webhook(const struct webhook *webhook, struct decision *decision)
{
    const char *forged = signature_check_standard(webhook, setting_text(webhook->settings, "webhook_secret"));
    json_t *body = forged ? NULL : json_from_bytes(webhook->body, webhook->size);
    const char *saga_id = json_text_at(body, "saga_id");
    const char *command = json_text_at(body, "command");
    enum outcome outcome;

    if (forged) {
        decide_refusal(decision, 401, forged);
    } else if (!saga_id || !command || !outcome_parse(json_text_at(body, "outcome"), &outcome)) {
        decide_refusal(decision, 400,
                       "the body must be a JSON object with saga_id, command and a valid outcome");
    } else {
        json_t *report = report_new(saga_id, command, outcome, json_incref(json_object_get(body, "result")));

        json_object_set(report, "attempt", json_object_get(body, "attempt"));
        json_object_set(report, "idempotency_key", json_object_get(body, "idempotency_key"));
        json_object_set(report, "event_id", json_object_get(webhook->headers, "webhook-id"));
        decide_report(decision, report);
    }
    json_decref(body);
}

static const struct connector http_connector = {
    .name = "http", .keys = keys, .verbatim = true, .check = check, .next = next, .webhook = read_webhook};

REGISTER_CONNECTOR(http_connector)
