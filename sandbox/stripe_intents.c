/*
 * Stripe's PaymentIntents and charges, with their traps: a failed attempt leaves the intent open to another
 * card, search lags, and an authorization lapses.
 */
#include "stripe.h"

#define HOLD_LIFE_MS (7 * DAY_MS)
#define SEARCH_LAG_MS MINUTE_MS

static json_t *intents;
static json_t *charges;
static json_t *births; /* intent id -> when it was created */

json_t *stripe_intent(const char *id)
{
    return json_object_get(intents, id);
}

json_t *stripe_charge(const char *id)
{
    return json_object_get(charges, id);
}

json_t *stripe_charge_of(const json_t *intent)
{
    return stripe_charge(text_of(intent, "latest_charge"));
}

static void reply_intent(struct call *call)
{
    json_t *shown = must(json_copy(call->object));
    json_t *charge = stripe_charge_of(shown);

    if (charge && (same(text_of(call->params, "expand[]"), "latest_charge") ||
                   same(text_of(call->params, "expand[0]"), "latest_charge")))
        json_object_set(shown, "latest_charge", charge);
    reply_json(call, 200, shown);
}

static void add_charge(json_t *intent, bool succeed)
{
    json_t *id = new_id("ch");

    json_object_update_new(
        member(&charges, json_string_value(id), json_object),
        json_pack("{sO ss ss ss sI si si ss sb sb sb so}", "id", id, "object", "charge", "status",
                  succeed ? "succeeded" : "failed", "payment_intent", text_of(intent, "id"), "amount",
                  number_of(intent, "amount"), "amount_captured", 0, "amount_refunded", 0, "currency",
                  text_of(intent, "currency"), "captured", false, "refunded", false, "disputed", false,
                  "metadata", json_copy(json_object_get(intent, "metadata"))));
    json_object_set_new(intent, "latest_charge", id);
}

static void receive(json_t *intent, json_int_t amount)
{
    set_text(intent, "status", "succeeded");
    set_number(intent, "amount_capturable", 0);
    set_number(intent, "amount_received", amount);
    set_number(stripe_charge_of(intent), "amount_captured", amount);
    json_object_set_new(stripe_charge_of(intent), "captured", json_true());
    stripe_announce("payment_intent.succeeded", intent);
}

static void cancel_intent(json_t *intent, const char *reason, const char *action)
{
    if (stripe_is(intent, "requires_capture"))
        stripe_record(intent, action, -1, number_of(intent, "amount_capturable"));
    set_text(intent, "status", "canceled");
    set_text(intent, "cancellation_reason", reason);
    set_text(intent, "next_action", NULL);
    set_number(intent, "amount_capturable", 0);
    stripe_announce("payment_intent.canceled", intent);
}

static void lapse(void *intent)
{
    if (!stripe_is(intent, "requires_capture"))
        return;
    cancel_intent(intent, "expired", "lapse");
    stripe_announce("charge.expired", stripe_charge_of(intent));
}

void stripe_decide_payment(json_t *intent, bool succeed)
{
    if (!stripe_is(intent, "requires_confirmation|requires_action"))
        return;
    set_text(intent, "next_action", NULL);
    add_charge(intent, succeed);
    if (!succeed) {
        set_text(intent, "status", "requires_payment_method");
        set_text(intent, "payment_method", NULL);
        json_object_set_new(intent, "last_payment_error", json_pack("{ss}", "code", "card_declined"));
        stripe_announce("payment_intent.payment_failed", intent);
        return;
    }
    stripe_record(intent, "authorize", 1, number_of(intent, "amount"));
    if (!same(text_of(intent, "capture_method"), "manual")) {
        receive(intent, number_of(intent, "amount"));
        return;
    }
    set_text(intent, "status", "requires_capture");
    set_number(intent, "amount_capturable", number_of(intent, "amount"));
    timer_add(HOLD_LIFE_MS, lapse, intent);
    stripe_announce("payment_intent.amount_capturable_updated", intent);
}

void stripe_update(struct call *call)
{
    json_t *intent = call->object;
    const char *name;
    json_t *value;

    if ((json_object_get(call->params, "payment_method") || json_object_get(call->params, "amount")) &&
        !stripe_require_status(call, PAYABLE))
        return;
    json_object_foreach (call->params, name, value)
        if (among(name, "capture_method|currency|customer|description|payment_method|receipt_email"))
            json_object_set(intent, name, value);
    if (json_object_get(call->params, "payment_method"))
        set_text(intent, "status", "requires_confirmation");
    set_number(intent, "amount", stripe_amount(call, "amount", number_of(intent, "amount")));
    set_text(intent, "last_payment_error", NULL);
    stripe_copy_metadata(call, intent);
    reply_intent(call);
}

void stripe_confirm(struct call *call)
{
    json_t *intent = call->object;

    if (json_object_get(call->params, "payment_method"))
        stripe_update(call);
    if (!stripe_require_status(call, "requires_confirmation"))
        return;
    set_number(intent, "amount", number_of(intent, "amount") + fault_is(call, "wrong_amount"));
    if (fault_is(call, "decline") || same(text_of(intent, "payment_method"), "pm_card_chargeDeclined")) {
        stripe_decide_payment(intent, false);
        stripe_error(call, 402, "card_error", "card_declined", "Your card was declined.");
        return;
    }
    if (fault_is(call, "pending") ||
        same(text_of(intent, "payment_method"), "pm_card_threeDSecure2Required")) {
        set_text(intent, "status", "requires_action");
        json_object_set_new(intent, "next_action",
                            json_pack("{ss s{ss+}}", "type", "redirect_to_url", "redirect_to_url", "url",
                                      "https://bank.invalid/3ds/", text_of(intent, "id")));
        pending_add(call, stripe_decide_payment, intent);
    } else {
        stripe_decide_payment(intent, true);
    }
    reply_intent(call);
}

void stripe_create(struct call *call)
{
    json_t *id = new_id("pi");
    const char *name = json_string_value(id);

    call->object = member(&intents, name, json_object);
    json_object_update_new(call->object,
                           json_pack("{so ss si si ss ss ss+ s{} sn}", "id", id, "object", "payment_intent",
                                     "amount_capturable", 0, "amount_received", 0, "status",
                                     "requires_payment_method", "capture_method", "automatic_async",
                                     "client_secret", name, "_secret_sandbox", "metadata", "latest_charge"));
    stripe_keep("intents", call->object);
    set_number(member(&births, name, json_object), "at_ms", clock_ms());
    stripe_update(call);
    if (same(text_of(call->params, "confirm"), "true"))
        stripe_confirm(call);
}

void stripe_capture(struct call *call)
{
    json_t *intent = call->object;
    json_int_t held = number_of(intent, "amount_capturable");
    json_int_t amount = stripe_amount(call, "amount_to_capture", held);

    if (!stripe_require_status(call, "requires_capture"))
        return;
    if (amount > held) {
        stripe_refuse(call, "amount_too_large", "amount_to_capture is more than was authorized.");
    } else if (fault_is(call, "decline")) {
        stripe_error(call, 402, "card_error", "card_declined", "The capture was declined.");
    } else {
        amount += fault_is(call, "wrong_amount");
        stripe_record(intent, "capture", 0, amount);
        receive(intent, amount);
        if (amount < held && stripe_is_before(call_header(call, "Stripe-Version"), "2025-03-31"))
            stripe_release_as_refund(intent, held - amount);
        reply_intent(call);
    }
}

void stripe_cancel(struct call *call)
{
    if (!stripe_require_status(call, PAYABLE "|requires_capture"))
        return;
    if (fault_is(call, "decline")) {
        stripe_refuse(call, NULL, "The intent cannot be canceled.");
        return;
    }
    cancel_intent(call->object, json_string_value(json_object_get(call->params, "cancellation_reason")),
                  "cancel");
    reply_intent(call);
}

void stripe_retrieve(struct call *call)
{
    reply_intent(call);
}

void stripe_retrieve_charge(struct call *call)
{
    reply_json(call, 200, json_incref(stripe_charge(call->path_id)));
}

void stripe_search(struct call *call)
{
    const char *query = call_query(call, "query");
    char key[41];
    char value[501];
    const char *id;
    json_t *intent;

    if (!query || sscanf(query, "metadata['%40[^']']:'%500[^']", key, value) != 2) {
        stripe_refuse(call, NULL, "Only metadata['key']:'value' can be searched here.");
        return;
    }

    json_t *found = json_array();

    json_object_foreach (intents, id, intent)
        if (strcasecmp(stripe_metadata(intent, key), value) == 0 &&
            clock_ms() >= number_of(json_object_get(births, id), "at_ms") + SEARCH_LAG_MS)
            json_array_append(found, intent);
    reply_json(call, 200,
               json_pack("{ss so sb}", "object", "search_result", "data", found, "has_more", false));
}
