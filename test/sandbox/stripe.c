/*
 * Stripe's PaymentIntents and refunds, with their traps: a key lives for a day and replays a 500, a stored
 * 500 may yet take effect, search lags, and an authorization lapses.
 */
#include "sandbox.h"

#include <ctype.h>

#define KEY_LIFE_MS DAY_MS
#define HOLD_LIFE_MS (7 * DAY_MS)
#define SEARCH_LAG_MS MINUTE_MS

static json_t *intents;
static json_t *refunds; /* intent id -> its refunds, newest first */
static json_t *births;  /* intent id -> when it was created */

static void reply_error(struct call *call, unsigned status, const char *type, const char *code,
                        const char *message)
{
    reply_json(call, status,
               json_pack("{s{ss ss* ss sO*}}", "error", "type", type, "code", code, "message", message,
                         "payment_intent", call->object));
}

static void refuse(struct call *call, const char *code, const char *message)
{
    reply_error(call, 400, "invalid_request_error", code, message);
}

static bool is(const json_t *object, const char *statuses)
{
    return among(text_of(object, "status"), statuses);
}

static bool require_status(struct call *call, const char *statuses)
{
    if (!is(call->object, statuses))
        refuse(call, "payment_intent_unexpected_state", "The PaymentIntent's status does not allow this.");
    return is(call->object, statuses);
}

static const char *metadata(const json_t *object, const char *key)
{
    return text_of(json_object_get(object, "metadata"), key);
}

static void record(const json_t *intent, const char *action, int change, json_int_t amount)
{
    char currency[4] = "";

    for (size_t i = 0; i < 3; i++)
        currency[i] = (char)toupper(text_of(intent, "currency")[i]);
    ledger_add((struct entry){"stripe", "payment", action, metadata(intent, "saga_id"),
                              metadata(intent, "saga_effect_id"), text_of(intent, "id"), change, amount,
                              currency});
}

static void announce(const char *type, json_t *object)
{
    webhook_send("stripe",
                 json_pack("{so ss s{sO}}", "id", new_id("evt"), "type", type, "data", "object", object));
}

/* -1 unless the parameter is a positive integer of at most eight digits. */
static json_int_t amount_param(const struct call *call, const char *name, json_int_t fallback)
{
    const char *text = text_of(call->params, name);

    if (!json_object_get(call->params, name))
        return fallback;
    return *text > '0' && strlen(text) <= 8 && !text[strspn(text, "0123456789")] ? strtoll(text, NULL, 10)
                                                                                 : -1;
}

static void copy_metadata(const struct call *call, json_t *object)
{
    const char *name;
    json_t *value;
    char key[41];

    json_object_foreach (call->params, name, value)
        if (sscanf(name, "metadata[%40[^]]", key) == 1)
            json_object_set(json_object_get(object, "metadata"), key, value);
}

static void cancel_intent(json_t *intent, const char *reason, const char *action)
{
    if (is(intent, "requires_capture"))
        record(intent, action, -1, number_of(intent, "amount_capturable"));
    set_text(intent, "status", "canceled");
    set_text(intent, "cancellation_reason", reason);
    set_text(intent, "next_action", NULL);
    set_number(intent, "amount_capturable", 0);
    announce("payment_intent.canceled", intent);
}

static void lapse(void *intent)
{
    if (is(intent, "requires_capture"))
        cancel_intent(intent, "automatic", "lapse");
}

static void decide_payment(json_t *intent, bool succeed)
{
    bool manual = same(text_of(intent, "capture_method"), "manual");

    if (!is(intent, "requires_confirmation|requires_action"))
        return;
    set_text(intent, "next_action", NULL);
    json_object_set_new(intent, "latest_charge", new_id("ch"));
    if (!succeed) {
        set_text(intent, "status", "requires_payment_method");
        set_text(intent, "payment_method", NULL);
        json_object_set_new(intent, "last_payment_error", json_pack("{ss}", "code", "card_declined"));
        announce("payment_intent.payment_failed", intent);
        return;
    }
    set_text(intent, "status", manual ? "requires_capture" : "succeeded");
    set_number(intent, manual ? "amount_capturable" : "amount_received", number_of(intent, "amount"));
    record(intent, "authorize", 1, number_of(intent, "amount"));
    timer_add(HOLD_LIFE_MS, lapse, intent);
    announce(manual ? "payment_intent.amount_capturable_updated" : "payment_intent.succeeded", intent);
}

static void update(struct call *call)
{
    json_t *method = json_object_get(call->params, "payment_method");

    if (method && !require_status(call, "requires_payment_method|requires_confirmation|requires_action"))
        return;
    if (method && strncmp(text_of(call->params, "payment_method"), "pm_", 3) != 0) {
        refuse(call, "resource_missing", "No such PaymentMethod.");
        return;
    }
    if (method) {
        json_object_set(call->object, "payment_method", method);
        set_text(call->object, "status", "requires_confirmation");
    }
    set_text(call->object, "last_payment_error", NULL);
    copy_metadata(call, call->object);
    reply_json(call, 200, json_incref(call->object));
}

static void confirm(struct call *call)
{
    json_t *intent = call->object;

    if (json_object_get(call->params, "payment_method"))
        update(call);
    if (!require_status(call, "requires_confirmation"))
        return;
    set_number(intent, "amount", number_of(intent, "amount") + fault_is(call, "wrong_amount"));
    if (fault_is(call, "decline") || same(text_of(intent, "payment_method"), "pm_card_chargeDeclined")) {
        decide_payment(intent, false);
        reply_error(call, 402, "card_error", "card_declined", "Your card was declined.");
        return;
    }
    if (fault_is(call, "pending") ||
        same(text_of(intent, "payment_method"), "pm_card_threeDSecure2Required")) {
        set_text(intent, "status", "requires_action");
        json_object_set_new(intent, "next_action",
                            json_pack("{ss s{ss+}}", "type", "redirect_to_url", "redirect_to_url", "url",
                                      "https://bank.invalid/3ds/", text_of(intent, "id")));
        pending_add(call, decide_payment, intent);
    } else {
        decide_payment(intent, true);
    }
    reply_json(call, 200, json_incref(intent));
}

static void create(struct call *call)
{
    json_int_t amount = amount_param(call, "amount", -1);
    const char *currency = text_of(call->params, "currency");

    if (amount < 0 || strlen(currency) != 3 || strspn(currency, "abcdefghijklmnopqrstuvwxyz") != 3) {
        refuse(call, "parameter_invalid_integer", "Invalid amount or currency.");
        return;
    }

    json_t *id = new_id("pi");
    const char *name = json_string_value(id);

    call->object = member(&intents, name, json_object);
    json_object_update_new(call->object, json_pack("{so ss sI si si ss ss ss ss+ s{} sn}", "id", id, "object",
                                                   "payment_intent", "amount", amount, "amount_capturable", 0,
                                                   "amount_received", 0, "currency", currency, "status",
                                                   "requires_payment_method", "capture_method",
                                                   text_of(call->params, "capture_method"), "client_secret",
                                                   name, "_secret_sandbox", "metadata", "latest_charge"));
    set_number(member(&births, name, json_object), "at_ms", clock_ms());
    update(call);
    if (call->status == 200 && same(text_of(call->params, "confirm"), "true"))
        confirm(call);
}

static void capture(struct call *call)
{
    json_t *intent = call->object;
    json_int_t held = number_of(intent, "amount_capturable");
    json_int_t amount = amount_param(call, "amount_to_capture", held);

    if (!require_status(call, "requires_capture"))
        return;
    if (amount < 0 || amount > held) {
        refuse(call, "amount_too_large", "amount_to_capture is more than was authorized.");
    } else if (fault_is(call, "decline")) {
        reply_error(call, 402, "card_error", "card_declined", "The capture was declined.");
    } else {
        amount += fault_is(call, "wrong_amount");
        set_text(intent, "status", "succeeded");
        set_number(intent, "amount_capturable", 0);
        set_number(intent, "amount_received", amount);
        record(intent, "capture", 0, amount);
        announce("payment_intent.succeeded", intent);
        reply_json(call, 200, json_incref(intent));
    }
}

static void cancel(struct call *call)
{
    if (!require_status(call,
                        "requires_payment_method|requires_confirmation|requires_action|requires_capture"))
        return;
    if (fault_is(call, "decline")) {
        refuse(call, NULL, "The intent cannot be canceled.");
        return;
    }
    cancel_intent(call->object, json_string_value(json_object_get(call->params, "cancellation_reason")),
                  "cancel");
    reply_json(call, 200, json_incref(call->object));
}

/* What refunds in these statuses leave of the payment. */
static json_int_t left_after(const json_t *intent, const char *statuses)
{
    json_int_t left = number_of(intent, "amount_received");
    size_t index;
    json_t *refund;

    json_array_foreach (json_object_get(refunds, text_of(intent, "id")), index, refund)
        left -= is(refund, statuses) ? number_of(refund, "amount") : 0;
    return left;
}

static void decide_refund(json_t *refund, bool succeed)
{
    const json_t *intent = json_object_get(intents, text_of(refund, "payment_intent"));

    set_text(refund, "status", succeed ? "succeeded" : "failed");
    if (succeed)
        record(intent, "refund", left_after(intent, "succeeded") == 0 ? -1 : 0, number_of(refund, "amount"));
    else
        set_text(refund, "failure_reason", "expired_or_canceled_card");
    announce(succeed ? "refund.updated" : "refund.failed", refund);
}

static void create_refund(struct call *call)
{
    json_int_t left = left_after(call->object, "succeeded|pending");
    json_int_t amount = amount_param(call, "amount", left);

    if (!require_status(call, "succeeded"))
        return;
    if (left == 0) {
        refuse(call, "charge_already_refunded", "The charge has already been refunded.");
    } else if (amount < 0 || amount > left) {
        refuse(call, NULL, "The refund is greater than the unrefunded amount.");
    } else if (fault_is(call, "decline")) {
        refuse(call, "charge_disputed", "The charge has been disputed.");
    } else {
        json_t *refund =
            json_pack("{so ss sI ss ss ss s{}}", "id", new_id("re"), "object", "refund", "amount",
                      amount - fault_is(call, "wrong_amount"), "currency", text_of(call->object, "currency"),
                      "payment_intent", text_of(call->object, "id"), "status", "pending", "metadata");

        copy_metadata(call, refund);
        json_array_insert(member(&refunds, text_of(call->object, "id"), json_array), 0, refund);
        announce("refund.created", refund);
        if (fault_is(call, "pending"))
            pending_add(call, decide_refund, refund);
        else
            decide_refund(refund, true);
        reply_json(call, 200, refund);
    }
}

static void retrieve(struct call *call)
{
    reply_json(call, 200, json_incref(call->object));
}

static void list_refunds(struct call *call)
{
    reply_json(call, 200,
               json_pack("{ss sO sb}", "object", "list", "data",
                         member(&refunds, text_of(call->object, "id"), json_array), "has_more", false));
}

static void search(struct call *call)
{
    const char *query = call_query(call, "query");
    char key[41];
    char value[501];
    const char *id;
    json_t *intent;

    if (!query || sscanf(query, "metadata['%40[^']']:'%500[^']", key, value) != 2) {
        refuse(call, NULL, "Only metadata['key']:'value' can be searched here.");
        return;
    }

    json_t *found = json_array();

    json_object_foreach (intents, id, intent)
        if (strcasecmp(metadata(intent, key), value) == 0 &&
            clock_ms() >= number_of(json_object_get(births, id), "at_ms") + SEARCH_LAG_MS)
            json_array_append(found, intent);
    reply_json(call, 200,
               json_pack("{ss so sb}", "object", "search_result", "data", found, "has_more", false));
}

static const struct route routes[] = {
    {"POST", "/stripe/v1/payment_intents", "create", false, create},
    {"GET", "/stripe/v1/payment_intents/search", "search", false, search},
    {"GET", "/stripe/v1/payment_intents/*", "retrieve", false, retrieve},
    {"POST", "/stripe/v1/payment_intents/*", "update", false, update},
    {"POST", "/stripe/v1/payment_intents/*/confirm", "confirm", false, confirm},
    {"POST", "/stripe/v1/payment_intents/*/capture", "capture", false, capture},
    {"POST", "/stripe/v1/payment_intents/*/cancel", "cancel", true, cancel},
    {"POST", "/stripe/v1/refunds", "refund", true, create_refund},
    {"GET", "/stripe/v1/refunds", "list_refunds", true, list_refunds},
    {0},
};

/* Decodes `size` bytes of a form. */
static char *unescape(const char *text, size_t size)
{
    char *copy = must(strndup(text, size));

    for (char *plus = copy; (plus = strchr(plus, '+'));)
        *plus = ' ';

    char *plain = must(curl_easy_unescape(NULL, copy, 0, NULL));

    free(copy);
    return plain;
}

static json_t *parse_form(const char *at)
{
    json_t *form = json_object();

    for (; *at; at += strspn(at, "&")) {
        size_t size = strcspn(at, "&");
        size_t name_size = strcspn(at, "=&");
        size_t value_at = name_size < size ? name_size + 1 : size;
        char *name = unescape(at, name_size);
        char *value = unescape(at + value_at, size - value_at);

        set_text(form, name, value);
        curl_free(name);
        curl_free(value);
        at += size;
    }
    return form;
}

static bool identify(struct call *call)
{
    call->service = "payment";
    call->params = parse_form(call->body);
    if (strncmp(call_header(call, "Authorization"), "Bearer sk_test_", strlen("Bearer sk_test_")) != 0) {
        reply_error(call, 401, "invalid_request_error", NULL, "Invalid API Key provided.");
        return false;
    }
    if (!route_find(call, routes)) {
        reply_error(call, 404, "invalid_request_error", NULL, "Unrecognized request URL.");
        return false;
    }

    const char *id =
        call->lookup ? call_query(call, "payment_intent") : text_of(call->params, "payment_intent");

    call->object = json_object_get(intents, *call->path_id || !id ? call->path_id : id);
    call->saga_id = *metadata(call->object, "saga_id") ? metadata(call->object, "saga_id")
                                                       : text_of(call->params, "metadata[saga_id]");
    json_object_set_new(call->kept, "saga_id", json_string(call->saga_id)); /* an update may replace it */
    call->saga_id = text_of(call->kept, "saga_id");
    if (call->object || among(call->action, "create|search"))
        return true;
    reply_error(call, 404, "invalid_request_error", "resource_missing", "No such payment_intent.");
    return false;
}

static void execute(struct call *call)
{
    bool fails_first = fault_is(call, "stored_error");

    if (!fails_first)
        call->route->serve(call);
    else if (same(call->action, "confirm") && json_object_get(call->fault, "ms"))
        pending_add(call, decide_payment, call->object);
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
        execute(call);
        replay_store(call, "", request);
    } else if (same(text_of(stored, "request"), request)) {
        replay_reply(call, stored);
        reply_header(call, "Idempotent-Replayed", "true");
    } else {
        reply_error(call, 400, "idempotency_error", NULL, "This key was first used with other parameters.");
    }
    free(request);
}

static void busy(struct call *call)
{
    reply_error(call, 409, "idempotency_error", "idempotency_key_in_use",
                "Another request is using this key.");
}

const struct provider stripe_provider = {"stripe", "/stripe", identify, serve, busy};
