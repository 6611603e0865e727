/*
 * Runs a connector through a table of scripts: the requests that it must make, what each is answered, and
 * the outcome. JSON is written with single quotes.
 */
#ifndef SCRIPT_H
#define SCRIPT_H

#include "command_text.h"
#include "connectors/dialogue.h"
#include "tap.h"

/* A row names only what it needs. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

#define EFFECT_ID "E-0123456789abcdef"
#define BASE_URL "http://127.0.0.1:1"

enum {
    LOST = -1,
    NOT_SENT = -2
};

struct turn {
    const char *request; /* the first words of: method, path, idempotency key, body */
    long status;
    const char *body;
    const char *headers;
};

struct script {
    const char *name;
    const char *action;
    struct turn turns[8];
    const char *outcome;
    const char *result;  /* members that the result must have */
    const char *payload; /* members that replace the usual ones */
    int attempt;
    bool as_lookup; /* instead of what the action's name suggests */
    bool as_forward;
    bool may_retry;
    const char *key; /* instead of K */
};

static inline char *requoted(const char *text)
{
    char *copy = g_strdup(text);

    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    return copy;
}

static inline json_t *parsed(const char *text)
{
    char *copy = requoted(text ? text : "{}");
    json_t *value = must(json_loads(copy, 0, NULL));

    free(copy);
    return value;
}

static inline json_t *test_settings(void)
{
    return parsed("{'url': '" BASE_URL "/', 'api_key': 'key', 'webhook_secret': 'whsec_test',"
                  " 'webhook_step': 'payment', 'saga_id_prefix': 'order/'}");
}

static inline struct http_response response_of(const struct turn *turn)
{
    if (turn->status < 0)
        return response_failed(turn->status == LOST ? HTTP_LOST : HTTP_NOT_SENT, "no answer");

    char *body = requoted(turn->body ? turn->body : "");
    GString *headers = g_string_new(NULL);

    if (turn->headers)
        header_lines_add(headers, turn->headers, strlen(turn->headers));

    struct http_response response = response_answered(turn->status, headers, body, strlen(body));

    free(body);
    return response;
}

static inline bool is_request(const struct decision *decision, const char *expected)
{
    if (decision->kind != DECIDED_REQUEST) {
        printf("# no request, but expected: %s\n", expected);
        return false;
    }

    const struct http_request *request = &decision->request;
    const char *key = header_value(request->headers, "Idempotency-Key");
    char *got = g_strdup_printf("%s %s%s%s %s ", request->method, request->url, key ? " " : "",
                                key ? key : "", request->body ? request->body : "");
    char *words = requoted(expected);
    int method = (int)strcspn(words, " ");
    char *wanted = g_strdup_printf("%.*s " BASE_URL "%s ", method, words, words + method + 1);
    bool equal = strncmp(got, wanted, strlen(wanted)) == 0 && header_value(request->headers, "Authorization");

    if (!equal)
        printf("#      got: %s\n# expected: %s\n", got, wanted);
    free(got);
    free(words);
    free(wanted);
    return equal;
}

/* A null stands for a member that must be missing. */
static inline bool has_members(const json_t *object, const char *members)
{
    json_t *wanted = parsed(members);
    bool all = true;
    const char *key;
    json_t *value;

    json_object_foreach (wanted, key, value)
        all &= json_is_null(value) ? !json_object_get(object, key)
                                   : json_equal(json_object_get(object, key), value);
    json_decref(wanted);
    return all;
}

/* The command never has a `result`: an undo must do without. */
static inline struct command command_of(const struct script *script, const char *usual_payload)
{
    bool undo = !script->as_forward &&
                word_in(script->action, "refund find_refund request_refund cancel find_cancel");
    bool lookup = script->as_lookup || strncmp(script->action, "find_", 5) == 0;
    json_t *payload = parsed(usual_payload);
    struct command command;

    json_object_update_new(payload, parsed(script->payload));

    json_t *row = json_pack("{ss ss ss ss sb si ss ss so sb}", "saga_id", "order-17", "command",
                            undo ? "payment.undo" : "payment", "action", script->action, "mode",
                            lookup ? "lookup" : "execute", "undo", undo, "attempt",
                            script->attempt ? script->attempt : 1, "effect_id", EFFECT_ID, "idempotency_key",
                            script->key ?: "K", "payload", payload, "may_retry", script->may_retry);
    char *text = json_to_text(row);

    command_parse(&command, text);
    json_decref(row);
    free(text);
    return command;
}

/* Whatever went before, a response that says nothing must not settle the command. */
static inline bool survives_silence(const struct connector *connector, struct exchange exchange,
                                    struct http_response *responses)
{
    static const struct turn silences[] = {
        {.status = LOST},
        {.status = NOT_SENT},
        {.status = 200, .body = "<html>"},
        {.status = 200, .body = "{}"},
        {.status = 302},
        {.status = 400, .body = "<html>"},
        {.status = 401, .body = "{}"},
        {.status = 404, .body = "<html>"},
        {.status = 429, .body = "{}"},
        {.status = 502, .body = "<html>"},
    };
    size_t at = exchange.count++;
    bool survived = true;

    for (size_t i = 0; i < G_N_ELEMENTS(silences); i++) {
        struct decision decision = {0};

        responses[at] = response_of(&silences[i]);
        connector->next(&exchange, &decision);
        if (decision.kind != DECIDED_REQUEST &&
            !(decision.kind == DECIDED_OUTCOME && word_in(outcome_name(decision.outcome), "retry unknown"))) {
            printf("# %s after status %ld to request %zu\n", outcome_name(decision.outcome),
                   silences[i].status, at + 1);
            survived = false;
        }
        decision_free(&decision);
        response_free(&responses[at]);
    }
    return survived;
}

static inline void run_script(const struct connector *connector, const struct script *script,
                              const char *usual_payload)
{
    struct command command = command_of(script, usual_payload);
    struct http_response responses[G_N_ELEMENTS(script->turns)];
    json_t *settings = test_settings();
    struct exchange exchange = {.command = &command, .settings = settings, .responses = responses};
    struct decision decision = {0};
    bool passed = true;

    connector->next(&exchange, &decision);
    for (const struct turn *turn = script->turns; turn->request && passed; turn++) {
        passed = is_request(&decision, turn->request) && survives_silence(connector, exchange, responses) &&
                 (!command.lookup || text_equal(decision.request.method, "GET") ||
                  strstr(turn->request, " K-close"));
        responses[exchange.count++] = response_of(turn);
        decision_free(&decision);
        decision = (struct decision){0};
        connector->next(&exchange, &decision);
    }

    char *result = decision.result ? json_to_text(decision.result) : g_strdup_printf("none");
    const char *ending =
        decision.kind == DECIDED_OUTCOME ? outcome_name(decision.outcome) : decision.request.url;

    if (!tap_ok(passed && text_equal(ending, script->outcome) &&
                    has_members(decision.result, script->result) && !strstr(result, "hush"),
                script->name))
        printf("# ended in %s with the result %s\n", ending ? ending : "nothing", result);
    while (exchange.count > 0)
        response_free(&responses[--exchange.count]);
    free(result);
    decision_free(&decision);
    json_decref(settings);
    command_free(&command);
}

#endif
