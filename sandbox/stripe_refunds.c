/* Money that goes back: Stripe's refunds and disputes. Neither changes the intent's status. */
#include "stripe.h"

static json_t *refunds; /* intent id -> its refunds, newest first */
static json_t *by_id;
static json_t *releases; /* refund id -> true, if it only released what was never captured */

static json_t *refunds_of(const json_t *intent)
{
    return member(&refunds, text_of(intent, "id"), json_array);
}

/* What refunds in these statuses leave of the payment. */
static json_int_t left_after(const json_t *intent, const char *statuses)
{
    json_int_t left = number_of(intent, "amount_received");
    size_t index;
    json_t *refund;

    json_array_foreach (refunds_of(intent), index, refund)
        if (stripe_is(refund, statuses) && !json_object_get(releases, text_of(refund, "id")))
            left -= number_of(refund, "amount");
    return left;
}

static void count_in_charge(const json_t *intent, json_int_t amount)
{
    json_t *charge = stripe_charge_of(intent);

    set_number(charge, "amount_refunded", number_of(charge, "amount_refunded") + amount);
    json_object_set_new(charge, "refunded", json_boolean(left_after(intent, "succeeded|pending") == 0));
}

static json_t *add_refund(const json_t *intent, json_int_t amount, const char *status)
{
    json_t *refund =
        json_pack("{so ss sI ss ss ss ss s{}}", "id", new_id("re"), "object", "refund", "amount", amount,
                  "currency", text_of(intent, "currency"), "payment_intent", text_of(intent, "id"), "charge",
                  text_of(intent, "latest_charge"), "status", status, "metadata");

    json_array_insert_new(refunds_of(intent), 0, refund);
    by_id = by_id ?: json_object();
    json_object_set(by_id, text_of(refund, "id"), refund);
    return refund;
}

static void announce_refund(const json_t *intent, json_t *refund)
{
    count_in_charge(intent, number_of(refund, "amount"));
    stripe_announce("refund.created", refund);
    stripe_announce("charge.refunded", stripe_charge_of(intent));
}

void stripe_release_as_refund(const json_t *intent, json_int_t amount)
{
    json_t *refund = add_refund(intent, amount, "succeeded");

    member(&releases, text_of(refund, "id"), json_true);
    announce_refund(intent, refund);
}

static void decide_refund(json_t *refund, bool succeed)
{
    const json_t *intent = stripe_intent(text_of(refund, "payment_intent"));

    set_text(refund, "status", succeed ? "succeeded" : "failed");
    if (succeed) {
        stripe_record(intent, "refund", left_after(intent, "succeeded") == 0 ? -1 : 0,
                      number_of(refund, "amount"));
    } else {
        set_text(refund, "failure_reason", "expired_or_canceled_card");
        count_in_charge(intent, -number_of(refund, "amount"));
    }
    stripe_announce(succeed ? "refund.updated" : "refund.failed", refund);
}

static bool is_disputed(const json_t *intent)
{
    return json_is_true(json_object_get(stripe_charge_of(intent), "disputed"));
}

void stripe_refund(struct call *call)
{
    json_int_t left = left_after(call->object, "succeeded|pending");
    json_int_t amount = stripe_amount(call, "amount", left);

    if (!stripe_require_status(call, "succeeded"))
        return;
    if (left == 0) {
        stripe_refuse(call, "charge_already_refunded", "The charge has already been refunded.");
    } else if (amount > left) {
        stripe_refuse(call, NULL, "The refund is greater than the unrefunded amount.");
    } else if (fault_is(call, "decline") || is_disputed(call->object)) {
        stripe_refuse(call, "charge_disputed", "The charge has been disputed.");
    } else {
        json_t *refund = add_refund(call->object, amount - fault_is(call, "wrong_amount"), "pending");

        stripe_copy_metadata(call, refund);
        announce_refund(call->object, refund);
        if (fault_is(call, "pending"))
            pending_add(call, decide_refund, refund);
        else
            decide_refund(refund, true);
        reply_json(call, 200, json_incref(refund));
    }
}

json_t *stripe_refund_by_id(const char *id)
{
    return json_object_get(by_id, id);
}

void stripe_retrieve_refund(struct call *call)
{
    reply_json(call, 200, json_incref(stripe_refund_by_id(call->path_id)));
}

/* Stands in for a bank that sends a refund back. */
void stripe_bounce(struct call *call)
{
    json_t *refund = stripe_refund_by_id(text_of(call->params, "refund"));
    const json_t *intent = stripe_intent(text_of(refund, "payment_intent"));

    if (!stripe_is(refund, "succeeded")) {
        stripe_refuse(call, NULL, "refund must name a refund that has succeeded.");
        return;
    }
    stripe_record(intent, "bounce", left_after(intent, "succeeded") == 0, number_of(refund, "amount"));
    decide_refund(refund, false);
    reply_json(call, 200, json_incref(refund));
}

void stripe_list_refunds(struct call *call)
{
    json_t *page = must(json_copy(refunds_of(call->object)));
    size_t limit = stripe_amount(call, "limit", 10);
    bool has_more = json_array_size(page) > limit;

    while (json_array_size(page) > limit)
        json_array_remove(page, json_array_size(page) - 1);
    reply_json(call, 200, json_pack("{ss so sb}", "object", "list", "data", page, "has_more", has_more));
}

/* Stands in for the buyer's bank. It can take back what has been refunded too. An inquiry moves no money. */
void stripe_dispute(struct call *call)
{
    static json_t *disputes; /* by intent id */
    const json_t *intent = stripe_intent(text_of(call->params, "payment_intent"));
    bool is_inquiry = json_is_true(json_object_get(call->params, "inquiry"));

    if (!stripe_is(intent, "succeeded") || is_disputed(intent)) {
        stripe_refuse(call, NULL, "payment_intent must name a captured payment that is not yet disputed.");
        return;
    }

    json_int_t amount = number_of(intent, "amount_received");
    json_t *dispute = member(&disputes, text_of(intent, "id"), json_object);
    bool is_new = json_object_size(dispute) == 0;

    if (is_new)
        json_object_update_new(dispute,
                               json_pack("{so ss sI ss ss ss s{}}", "id", new_id("dp"), "object", "dispute",
                                         "amount", amount, "currency", text_of(intent, "currency"),
                                         "payment_intent", text_of(intent, "id"), "charge",
                                         text_of(intent, "latest_charge"), "metadata"));
    if (is_new)
        stripe_keep("disputes", dispute);
    set_text(dispute, "status", is_inquiry ? "warning_needs_response" : "needs_response");
    stripe_announce(is_new ? "charge.dispute.created" : "charge.dispute.updated", dispute);
    if (!is_inquiry) {
        json_object_set_new(stripe_charge_of(intent), "disputed", json_true());
        stripe_record(intent, "dispute", -1, amount);
        stripe_announce("charge.dispute.funds_withdrawn", dispute);
    }
    reply_json(call, 200, json_incref(dispute));
}
