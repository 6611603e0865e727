/* Feeds the worker's readers of outside bytes. test/fuzz/run builds and runs it. */
#include "command_text.h"
#include "connectors/connector.h"
#include "connectors/signature.h"
#include "transports/kafka_format.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* What is sent to PostgreSQL must parse again, which it would not with a NUL or bad UTF-8. */
static void require_storable(const json_t *value)
{
    json_t *scrubbed = json_scrubbed(value, true);
    char *text = json_to_text(scrubbed);
    json_error_t error;
    json_t *again = json_loads(text, JSON_DECODE_ANY, &error);

    if (!again && json_error_code(&error) != json_error_stack_overflow &&
        json_error_code(&error) != json_error_numeric_overflow)
        abort();
    json_decref(again);
    json_decref(scrubbed);
    free(text);
}

static void require_plain_headers(const GString *headers)
{
    if (headers && (memchr(headers->str, '\r', headers->len) || memchr(headers->str, '\n', headers->len)))
        abort();
}

static void read_kafka_reply(const char *format, const char *header, const char *value, size_t size)
{
    json_t *settings = json_pack("{ss ss ss ss ss ss ss ss ss ss}", "format", format, "id_field", "id",
                                 "step_field", "step", "action_field", "action", "success_field", "success",
                                 "reason_field", "reason", "attempt_field", "attempt", "key_field", "key",
                                 "forward_actions", "RESERVE, CHARGE", "undo_actions", "CANCEL");
    json_t *headers = json_pack("{ss ss}", ATTEMPT_HEADER, header, KEY_HEADER, header);
    const char *why;
    json_t *report = reply_report(settings, value, size, headers, &why);

    if (!report == !why)
        abort();
    if (report)
        require_storable(report);
    json_decref(report);
    json_decref(headers);
    json_decref(settings);
}

/* The first line is the command and each header; the rest is an HTTP reply, a webhook and a Kafka reply. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const long statuses[] = {200, 202, 402, 409, 429, 503};
    static json_t *settings;
    const char *bytes = (const char *)data;
    const char *newline = memchr(bytes, '\n', size);
    const char *body = newline ? newline + 1 : bytes;
    size_t body_size = size - (size_t)(body - bytes);
    char *line = g_utf8_make_valid(bytes, newline ? (size_t)(newline - bytes) : 0);
    json_t *headers = json_pack("{s:s, s:s, s:s, s:s}", "stripe-signature", line, "webhook-signature", line,
                                "webhook-timestamp", line, "webhook-id", "m");
    struct exchange webhook = {.headers = headers, .body = body, .size = body_size, .now = 1};
    struct http_response response =
        response_answered(statuses[size % G_N_ELEMENTS(statuses)], NULL, body, body_size);
    struct command command;

    if (!settings) {
        settings = json_pack("{s:s, s:s}", "url", "http://127.0.0.1/", "source", "fuzz");
        secret_remember("whsec_dGVzdA==", true);
    }
    if (!signature_check_stripe(&webhook, "whsec_dGVzdA==") ||
        !signature_check_standard(&webhook, "whsec_dGVzdA=="))
        abort();
    free(signature_sign_standard(line, "m", 1, body, body_size));
    read_kafka_reply("native", line, body, body_size);
    read_kafka_reply("spring", line, body, body_size);

    response.cut = size % 5 == 0;
    command_parse(&command, line);
    for (size_t count = 0; count <= 1; count++) {
        struct decision decision = {0};

        connector_find("http")->next(&(struct exchange){&command, settings, &response, count, .now = 1},
                                     &decision);
        require_plain_headers(decision.request.headers);
        if (decision.result)
            require_storable(decision.result);
        decision_free(&decision);
    }
    command_free(&command);
    response_free(&response);
    json_decref(headers);
    free(line);
    return 0;
}
