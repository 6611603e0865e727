/* Stripe's undo: it cancels the intent, or refunds what was captured. */
#include "stripe.h"

/*
 * A partial capture by a client of an API version before 2025-03-31 shows the released rest as a refund. So
 * the refunds of such a payment may have to add up to the authorized amount.
 */
static bool is_all_refunded(const json_t *intent, int64_t refunded, bool one_is_ours)
{
    return refunded == json_integer_at(intent, "amount") ||
           (refunded == json_integer_at(intent, "amount_received") &&
            (one_is_ours || json_is_true(json_at(intent, "latest_charge.refunded"))));
}

/* Decides, and returns true, unless some money is still to be asked for. Sums up what has been asked for. */
static bool judge_refunds(struct payment *payment, const json_t *intent, int64_t *refunded)
{
    const struct http_response *response = stripe_get_refunds(payment->dialogue, payment->id);

    if (!response)
        return true;

    const json_t *refunds = json_at(response->json, "data");
    int64_t most = json_integer_at(intent, "amount");
    bool readable = response_ok(response) && json_is_array(refunds) && most > 0 &&
                    json_integer_at(intent, "amount_received") > 0 &&
                    json_is_false(json_at(response->json, "has_more"));
    bool one_is_ours = false;
    int64_t returned = 0;
    const json_t *made = NULL;
    const json_t *waiting = NULL;
    const json_t *failed = NULL;
    size_t index;
    json_t *refund;

    *refunded = 0;
    json_array_foreach (refunds, index, refund) {
        int64_t amount = json_integer_at(refund, "amount");

        if (status_in(refund, "failed canceled")) {
            failed = stripe_is_marked(payment, refund) ? refund : failed;
        } else if (!readable || amount <= 0 || amount > most - *refunded ||
                   !json_text_is(refund, "payment_intent", payment->id)) {
            readable = false;
        } else {
            *refunded += amount;
            returned += stripe_is_return(refund) ? amount : 0;
            one_is_ours |=
                stripe_is_by_an_undo(refund) || json_integer_is(intent, "amount_received", returned);
            made = made ?: refund;
            waiting = status_in(refund, "succeeded") ? waiting : refund;
        }
    }
    if (!readable) {
        dialogue_fail(payment->dialogue, response);
        return true;
    }
    if (is_all_refunded(intent, *refunded, one_is_ours))
        return stripe_conclude(payment, waiting ? OUTCOME_PENDING : OUTCOME_SUCCEEDED,
                               waiting ? waiting : made, NULL);
    return failed && stripe_conclude(payment, OUTCOME_REJECTED, failed, "the refund failed");
}

/* Asks for all that is left, so that Stripe itself refuses a second copy of the request. */
static void refund_captured(struct payment *payment, const json_t *intent)
{
    int64_t refunded;

    if (judge_refunds(payment, intent, &refunded))
        return;
    if (payment->command->lookup) {
        stripe_conclude(payment, OUTCOME_ABSENT, intent, NULL);
        return;
    }

    int64_t received = json_integer_at(intent, "amount_received");
    json_t *form = stripe_marks(payment, received - refunded);

    json_object_set_new(form, "payment_intent", json_string(payment->id));

    /* After a partial capture, only Stripe knows which of the refunds returned money. */
    if (refunded == 0 || received == json_integer_at(intent, "amount"))
        json_object_set_new(form, "amount", stripe_number(received - refunded));
    else
        json_object_del(form, "metadata[saga_amount]");

    const struct http_response *response = stripe_post(payment, "/v1/refunds", "", form, MOVES_MONEY);

    if (!response)
        return;
    if (!response_ok(response) && !stripe_is_refusal(payment, response)) {
        dialogue_fail(payment->dialogue, response);
        return;
    }

    int64_t refunded_before = refunded;

    /* The list, unlike a reply, is never a replay, and it shows whether the whole amount is back. */
    if (judge_refunds(payment, intent, &refunded))
        return;
    if (response_ok(response))
        stripe_conclude(payment, OUTCOME_UNKNOWN, response->json, "Stripe refunded another amount");
    else if (refunded != refunded_before) /* a return came between, so less is left */
        dialogue_fail(payment->dialogue, response);
    else
        stripe_reject(payment, stripe_believed_refusal(payment, response));
}

static bool judge_undo(struct payment *payment, const json_t *intent)
{
    const struct command *command = payment->command;

    if (stripe_is_another_sagas(intent, command->saga_id, command->effect_id))
        return stripe_conclude(payment, OUTCOME_ABSENT, intent, "the intent belongs to another saga");
    if (status_in(intent, "canceled"))
        return stripe_conclude(payment, OUTCOME_SUCCEEDED, intent, NULL);
    if (status_in(intent, "processing"))
        return stripe_conclude(payment, OUTCOME_PENDING, intent, NULL);

    /* Nothing shows whether this money paid for our order or for something else, so a person must look. */
    if (status_in(intent, AUTHORIZED) && !json_has(intent, "metadata.saga_id") &&
        !stripe_has_amount(payment, intent, "amount") &&
        !stripe_has_amount(payment, intent, "amount_received"))
        return stripe_conclude(
            payment, OUTCOME_REJECTED, intent,
            "the intent was paid for another amount; if it is this order's, return the money by hand");
    if (!status_in(intent, "succeeded"))
        return false;
    refund_captured(payment, intent);
    return true;
}

/* Cancels even an intent that was never confirmed: that stops a confirmation that is still on its way. */
void stripe_undo(struct dialogue *dialogue)
{
    if (dialogue_undoes_nothing(dialogue, "payment_intent"))
        return;

    struct payment payment;

    if (stripe_begin(dialogue, &payment, judge_undo))
        stripe_reject(&payment,
                      stripe_follow(&payment, stripe_cancel(&payment, "-void", MOVES_MONEY), judge_undo));
}
