/*
 * Feeds replies and webhooks to the provider connectors. An input's first byte picks the command. Each later
 * line is a response: a byte that picks its status, then its body. The first line is also sent as a webhook.
 */
#include "connectors/dialogue.h"
#include "connectors/connector.h"

#include <openssl/hmac.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define AMOUNT 733
#define SECRET "whsec_test"

static const struct {
    const char *connector;
    const char *action;
    bool undo;
} commands[] = {
    {"stripe", "create", false},       {"stripe", "authorize", false},    {"stripe", "find_payment", false},
    {"stripe", "capture", false},      {"stripe", "find_capture", false}, {"stripe", "refund", true},
    {"stripe", "find_refund", true},   {"toss", "confirm", false},        {"toss", "find_payment", false},
    {"toss", "cancel", true},          {"toss", "find_cancel", true},     {"easypost", "create", false},
    {"easypost", "buy", false},        {"easypost", "find_label", false}, {"easypost", "refund", true},
    {"easypost", "find_refund", true},
};

/* 0 is a lost reply. */
static const long statuses[] = {200, 400, 402, 403, 404, 409, 422, 429, 500, 0};

static void require(bool holds, const char *rule)
{
    if (!holds) {
        (void)fprintf(stderr, "broken: %s\n", rule);
        abort();
    }
}

static size_t read_responses(const char *at, const char *end, struct http_response *responses)
{
    size_t count = 0;

    for (; at < end && count < MAX_REQUESTS; count++) {
        unsigned char pick = *at++;
        const char *line_end = memchr(at, '\n', end - at);
        size_t size = (line_end ? line_end : end) - at;
        long status = statuses[(pick & 15) % G_N_ELEMENTS(statuses)];
        static const char replayed[] = "Idempotent-Replayed: true";
        GString *headers = status && pick & 64 ? g_string_new_len(replayed, sizeof(replayed)) : NULL;

        responses[count] =
            status ? response_answered(status, headers, at, size) : response_failed(HTTP_LOST, "lost");
        at += size + (line_end != NULL);
    }
    return count;
}

static void converse(unsigned char pick, struct exchange exchange)
{
    size_t which = pick % G_N_ELEMENTS(commands);
    size_t available = exchange.count;
    json_t *payload = json_pack("{si ss ss ss ss ss s{} s{} s{}}", "amount", AMOUNT, "currency", "KRW",
                                "payment_intent", "pi_1", "payment_key", "tp1", "shipment", "shp_1", "rate",
                                "rate_1", "to_address", "from_address", "parcel");
    struct command command = {.saga_id = "order-17",
                              .command = "payment",
                              .action = commands[which].action,
                              .effect_id = "E",
                              .idempotency_key = "K",
                              .lookup = strncmp(commands[which].action, "find_", 5) == 0,
                              .undo = commands[which].undo,
                              .attempt = 1 + (pick >> 4 & 1),
                              .payload = payload};
    bool asking = true;

    exchange.command = &command;
    for (exchange.count = 0; asking && exchange.count <= available; exchange.count++) {
        struct decision decision = {0};

        connector_find(commands[which].connector)->next(&exchange, &decision);
        asking = decision.kind == DECIDED_REQUEST;
        if (asking) {
            require(exchange.count < MAX_REQUESTS, "a command ends");
            require(!command.lookup || text_equal(decision.request.method, "GET") ||
                        strstr(decision.request.url, "/pi_1/cancel"),
                    "a lookup only reads, or closes a failed intent");
        } else {
            require(decision.kind == DECIDED_OUTCOME && decision.result, "there is an outcome and a result");
            require(decision.outcome != OUTCOME_ABSENT || command.lookup || command.undo,
                    "an execution is not absent");
            require(decision.outcome != OUTCOME_SUCCEEDED || command.undo ||
                        word_in(command.action, "create capture find_capture") ||
                        json_integer_is(decision.result, "amount", AMOUNT),
                    "a success has the amount");
        }
        decision_free(&decision);
    }
    json_decref(payload);
}

/* Signs the body, so that Stripe's hook gets past the signature. */
static void send_webhook(const char *connector, const struct exchange *exchange)
{
    const char *body = exchange->responses[0].body;
    char *message = g_strdup_printf("0.%s", body);
    unsigned char digest[32];
    char hex[2 * sizeof digest + 1];

    HMAC(EVP_sha256(), SECRET, sizeof SECRET - 1, (unsigned char *)message, strlen(message), digest, NULL);
    for (size_t i = 0; i < sizeof digest; i++)
        (void)snprintf(hex + 2 * i, 3, "%02x", digest[i]);

    json_t *headers = json_pack("{ss+}", "stripe-signature", "t=0,v1=", hex);
    struct exchange webhook = {.settings = exchange->settings,
                               .responses = exchange->responses + 1,
                               .count = exchange->count - 1,
                               .headers = headers,
                               .body = body,
                               .size = strlen(body),
                               .installation = exchange->installation};
    struct decision decision = {0};

    connector_find(connector)->webhook(&webhook, &decision);
    require(decision.kind != DECIDED_NOTHING, "a webhook is answered");
    decision_free(&decision);
    json_decref(headers);
    free(message);
}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    if (size < 2)
        return 0;

    struct http_response responses[MAX_REQUESTS];
    json_t *settings = json_pack("{ss ss ss ss}", "url", "http://127.0.0.1:1", "api_key", "key",
                                 "webhook_secret", SECRET, "webhook_step", "payment");
    struct exchange exchange = {.settings = settings,
                                .responses = responses,
                                .count = read_responses(data + 1, data + size, responses)};

    converse(data[0], exchange);
    send_webhook("stripe", &exchange);
    send_webhook("toss", &exchange);
    while (exchange.count > 0)
        response_free(&responses[--exchange.count]);
    json_decref(settings);
    return 0;
}
