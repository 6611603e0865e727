/*
 * Stripe's API, with its traps: a key lives for a day and replays a 500, a stored 500 may yet take effect,
 * and an event has the shape of its endpoint's version.
 */
#include "stripe.h"

#include <ctype.h>

#define KEY_LIFE_MS DAY_MS
#define API_VERSION "2026-12-16.endive"

void stripe_error(struct call *call, unsigned status, const char *type, const char *code, const char *message)
{
    reply_json(call, status,
               json_pack("{s{ss ss* ss sO*}}", "error", "type", type, "code", code, "message", message,
                         "payment_intent", call->object));
}

void stripe_refuse(struct call *call, const char *code, const char *message)
{
    stripe_error(call, 400, "invalid_request_error", code, message);
}

bool stripe_is(const json_t *object, const char *statuses)
{
    return among(text_of(object, "status"), statuses);
}

bool stripe_require_status(struct call *call, const char *statuses)
{
    if (!stripe_is(call->object, statuses))
        stripe_refuse(call, "payment_intent_unexpected_state",
                      "The PaymentIntent's status does not allow this.");
    return stripe_is(call->object, statuses);
}

const char *stripe_metadata(const json_t *object, const char *key)
{
    return text_of(json_object_get(object, "metadata"), key);
}

void stripe_record(const json_t *intent, const char *action, int change, json_int_t amount)
{
    char currency[4] = "";

    for (size_t i = 0; i < 3; i++)
        currency[i] = (char)toupper(text_of(intent, "currency")[i]);
    ledger_add((struct entry){"stripe", "payment", action, stripe_metadata(intent, "saga_id"),
                              stripe_metadata(intent, "saga_effect_id"), text_of(intent, "id"), change,
                              amount, currency});
}

bool stripe_is_before(const char *version, const char *date)
{
    return *version && strcmp(version, date) < 0;
}

void stripe_announce(const char *type, json_t *object)
{
    const char *version = text_of(webhooks_subscription("stripe"), "api_version");
    json_t *shown = must(json_deep_copy(object));

    if (same(text_of(object, "object"), "payment_intent") && stripe_is_before(version, "2022-11-15")) {
        json_object_del(shown, "latest_charge");
        json_object_set_new(shown, "charges",
                            json_pack("{ss s[O*]}", "object", "list", "data", stripe_charge_of(object)));
    }
    if (same(text_of(object, "cancellation_reason"), "expired") && stripe_is_before(version, "2025-03-31"))
        set_text(shown, "cancellation_reason", "automatic");

    json_t *event = json_pack("{so ss ss ss s{so}}", "id", new_id("evt"), "object", "event", "api_version",
                              *version ? version : API_VERSION, "type", type, "data", "object", shown);

    stripe_keep("events", event);
    webhook_send("stripe", event);
}

json_int_t stripe_amount(const struct call *call, const char *name, json_int_t fallback)
{
    return json_object_get(call->params, name) ? strtoll(text_of(call->params, name), NULL, 10) : fallback;
}

void stripe_copy_metadata(const struct call *call, json_t *object)
{
    const char *name;
    json_t *value;
    char key[161];

    json_object_foreach (call->params, name, value) {
        if (sscanf(name, "metadata[%160[^]]", key) != 1)
            continue;
        if (json_string_length(value) > 0)
            json_object_set(json_object_get(object, "metadata"), key, value);
        else
            json_object_del(json_object_get(object, "metadata"), key);
    }
}

static const struct route routes[] = {
    {"POST", "/stripe/v1/payment_intents", "create", false, stripe_create},
    {"GET", "/stripe/v1/payment_intents/search", "search", false, stripe_search},
    {"GET", "/stripe/v1/payment_intents/*", "retrieve", false, stripe_retrieve},
    {"POST", "/stripe/v1/payment_intents/*", "update", false, stripe_update},
    {"POST", "/stripe/v1/payment_intents/*/confirm", "confirm", false, stripe_confirm},
    {"POST", "/stripe/v1/payment_intents/*/capture", "capture", false, stripe_capture},
    {"POST", "/stripe/v1/payment_intents/*/cancel", "cancel", true, stripe_cancel},
    {"GET", "/stripe/v1/charges/*", "retrieve_charge", false, stripe_retrieve_charge},
    {"POST", "/stripe/v1/refunds", "refund", true, stripe_refund},
    {"GET", "/stripe/v1/refunds", "list_refunds", true, stripe_list_refunds},
    {"GET", "/stripe/v1/refunds/*", "retrieve_refund", true, stripe_retrieve_refund},
    {"GET", "/stripe/v1/payment_intents", "list_intents", false, stripe_list_intents},
    {"GET", "/stripe/v1/events", "list_events", false, stripe_list_events},
    {"GET", "/stripe/v1/disputes", "list_disputes", false, stripe_list_disputes},
    {0},
};

static json_t *intent_named_by(const struct call *call)
{
    const char *charge =
        same(call->action, "retrieve_charge") ? call->path_id : text_of(call->params, "charge");

    if (same(call->action, "retrieve_refund"))
        return stripe_intent(text_of(stripe_refund_by_id(call->path_id), "payment_intent"));
    if (*charge)
        return stripe_intent(text_of(stripe_charge(charge), "payment_intent"));
    return stripe_intent(*call->path_id ? call->path_id : text_of(call->params, "payment_intent"));
}

static bool identify(struct call *call)
{
    call->service = "payment";
    if (among(call->path, "/stripe/dispute|/stripe/bounce")) {
        call->params = json_loadb(call->body, call->size, 0, NULL);
        (same(call->path, "/stripe/bounce") ? stripe_bounce : stripe_dispute)(call);
        return false;
    }
    call->params = same(call->method, "GET") ? call_queries(call) : stripe_parse_form(call->body);
    if (strncmp(call_header(call, "Authorization"), "Bearer sk_test_", strlen("Bearer sk_test_")) != 0) {
        stripe_error(call, 401, "invalid_request_error", NULL, "Invalid API Key provided.");
        return false;
    }
    if (!route_find(call, routes)) {
        stripe_error(call, 404, "invalid_request_error", NULL, "Unrecognized request URL.");
        return false;
    }

    call->object = intent_named_by(call);
    call->saga_id = *stripe_metadata(call->object, "saga_id") ? stripe_metadata(call->object, "saga_id")
                                                              : text_of(call->params, "metadata[saga_id]");
    json_object_set_new(call->kept, "saga_id", json_string(call->saga_id)); /* an update may replace it */
    call->saga_id = text_of(call->kept, "saga_id");
    if (call->object || among(call->action, "create|search|list_intents|list_events"))
        return true;
    stripe_error(call, 404, "invalid_request_error", "resource_missing", "No such payment_intent.");
    return false;
}

static void execute(struct call *call)
{
    bool fails_first = fault_is(call, "stored_error");

    if (!fails_first)
        call->route->serve(call);
    else if (same(call->action, "confirm") && json_object_get(call->fault, "ms"))
        pending_add(call, stripe_decide_payment, call->object);
    if (fails_first || fault_is(call, "stored_error_after")) {
        reply_json(call, 500,
                   json_pack("{s{ss ss}}", "error", "type", "api_error", "message", "An error occurred."));
        reply_header(call, "Stripe-Should-Retry", "false");
    }
}

static void serve(struct call *call)
{
    const json_t *stored = replay_find(call, "", KEY_LIFE_MS);
    char *request = format("%s?%s", call->path, call->body);

    if (!stored) {
        /* A request that fails validation is not stored under its key. */
        if (stripe_check_params(call)) {
            execute(call);
            replay_store(call, "", request);
        }
    } else if (same(text_of(stored, "request"), request)) {
        replay_reply(call, stored);
        reply_header(call, "Idempotent-Replayed", "true");
    } else {
        stripe_error(call, 400, "idempotency_error", NULL, "This key was first used with other parameters.");
    }
    free(request);
}

static void busy(struct call *call)
{
    stripe_error(call, 409, "idempotency_error", "idempotency_key_in_use",
                 "Another request is using this key.");
}

void stripe_plant(struct call *call, bool is_refund)
{
    json_int_t amount = number_of(call->params, "amount");

    call->object = stripe_intent_of_saga(text_of(call->params, "saga_id"));
    if (!stripe_require_status(call, is_refund ? "succeeded" : PAYABLE))
        return;
    json_object_clear(call->params);
    if (amount > 0)
        json_object_set_new(call->params, "amount", json_sprintf("%lld", amount));
    if (is_refund) {
        stripe_refund(call);
        return;
    }
    set_text(call->object, "status", "requires_confirmation");
    stripe_decide_payment(call->object, true);
    stripe_retrieve(call);
}

const struct provider stripe_provider = {"stripe", "/stripe", identify, serve, busy};
