/*
 * Stripe's refund_part, which returns a given amount of any saga's payment. Stripe would make a partial
 * refund as often as it is asked. So the refund is marked with its effect, every attempt first looks for that
 * mark, and a key is never replaced: a stored 500 may yet take effect.
 */
#include "stripe.h"

#define MAX_REFUNDS 99 /* so that they and an undo's fit on one page */

bool stripe_is_return(const json_t *refund)
{
    return stripe_has_marks(refund) && json_text_is(refund, "metadata.saga_action", RETURN_ACTION) &&
           listing_is_id(json_text_at(refund, "metadata.saga_effect_id"));
}

static bool conclude_by_refund(struct payment *payment, const json_t *refund)
{
    if (stripe_has_failed(refund))
        return stripe_refuse(payment, refund, "refund_failed", "the refund failed");
    if (!stripe_has_amount(payment, refund, "amount"))
        return stripe_conclude(payment, OUTCOME_REVERSED, refund, "Stripe refunded another amount");
    return stripe_conclude(payment, status_in(refund, "succeeded") ? OUTCOME_SUCCEEDED : OUTCOME_PENDING,
                           refund, NULL);
}

/* One that failed under an earlier key is to be made again. */
static bool is_this_return(const struct payment *payment, const json_t *refund)
{
    return stripe_is_return(refund) &&
           json_text_is(refund, "metadata.saga_effect_id", payment->command->effect_id) &&
           (!stripe_has_failed(refund) || stripe_is_marked(payment, refund));
}

/* After a partial capture, another's refund may be only the release of the rest. Stripe then judges it. */
static int64_t most_that_is_left(const json_t *intent, const json_t *refunds)
{
    int64_t left = json_integer_at(intent, "amount_received");
    bool is_whole = json_integer_is(intent, "amount", left);
    size_t index;
    json_t *refund;

    json_array_foreach (refunds, index, refund)
        if (!stripe_has_failed(refund) && (is_whole || stripe_has_marks(refund)))
            left -= CLAMP(json_integer_at(refund, "amount"), 0, left);
    return left;
}

/* Decides, and returns true, unless the refund is still to be asked for. */
static bool judge_return(struct payment *payment, const json_t *intent)
{
    const struct http_response *response = stripe_get_refunds(payment->dialogue, payment->id);
    const json_t *refunds = response ? json_at(response->json, "data") : NULL;
    size_t index;
    json_t *refund;

    if (!response)
        return true;
    json_array_foreach (response_ok(response) ? refunds : NULL, index, refund)
        if (is_this_return(payment, refund))
            return conclude_by_refund(payment, refund);
    if (!response_ok(response) || !json_is_array(refunds) ||
        !json_is_false(json_at(response->json, "has_more"))) {
        dialogue_fail(payment->dialogue, response);
        return true;
    }
    if (payment->command->lookup)
        return stripe_conclude(payment, OUTCOME_ABSENT, NULL, NULL);
    if (!status_in(intent, "succeeded"))
        return stripe_refuse(payment, NULL, "not_paid", "nothing of the payment was captured");
    if (!money_is_in(&payment->money, json_text_at(intent, "currency")))
        return stripe_refuse(payment, NULL, "amount_mismatch", "the payment is in another currency");
    if (payment->amount > most_that_is_left(intent, refunds))
        return stripe_refuse(payment, NULL, "exceeds_payment", "less than this is left of the payment");
    return json_array_size(refunds) >= MAX_REFUNDS &&
           stripe_refuse(payment, NULL, "too_many_refunds",
                         "the payment has " G_STRINGIFY(MAX_REFUNDS) " refunds already");
}

void stripe_return(struct dialogue *dialogue)
{
    struct payment payment;
    const json_t *intent =
        stripe_read_payment(dialogue, &payment, true) ? stripe_fetch_intent(&payment) : NULL;

    if (!intent || judge_return(&payment, intent))
        return;

    json_t *form = stripe_marks(&payment, payment.amount);

    json_object_update_new(form,
                           json_pack("{ss ss so}", "metadata[saga_action]", RETURN_ACTION, "payment_intent",
                                     payment.id, "amount", stripe_number(payment.amount)));

    const struct http_response *response = stripe_post(&payment, "/v1/refunds", "", form, MOVES_MONEY_AGAIN);

    if (!response)
        return;
    if (response_ok(response) && is_this_return(&payment, response->json))
        conclude_by_refund(&payment, response->json);
    else if (!stripe_is_refusal(&payment, response))
        dialogue_fail(dialogue, response);
    else if (!judge_return(&payment, intent))
        stripe_reject(&payment, dialogue_describe(dialogue, response));
}

void stripe_examine_return(struct dialogue *dialogue, const char *id)
{
    const struct http_response *response = dialogue_take(dialogue);

    if (!response) {
        stripe_request(dialogue, "GET", "/v1/refunds/%s", id);
        return;
    }

    const json_t *refund = response->json;
    const char *key = json_text_at(refund, "metadata.saga_key");
    bool stands = status_in(refund, "succeeded");

    if (!dialogue_code_in(dialogue, response, "resource_missing") &&
        !(response_ok(response) && json_text_is(refund, "id", id))) {
        listing_fail(dialogue, response);
    } else if (stripe_is_return(refund) && listing_is_id(key) && (stands || stripe_has_failed(refund))) {
        json_t *effect = listing_effect(json_text_at(refund, "metadata.saga_effect_id"), key, stands,
                                        stripe_result(refund), NULL);

        if (!stands)
            json_object_set_new(effect, "event_id", json_string(id));
        listing_conclude(dialogue, json_pack("{so ss*}", "effect", effect, "installation",
                                             json_text_at(refund, "metadata.saga_installation")));
    } else {
        listing_conclude(dialogue, NULL);
    }
}
