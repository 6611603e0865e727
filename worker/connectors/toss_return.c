/*
 * Toss's refund_part, which returns a given amount of any saga's payment. Toss would make a partial
 * cancellation as often as it is asked. So its reason ends in the effect id, and every attempt first looks
 * for that.
 */
#include "toss.h"

#define MARK_OPENING " [saga:"

char *toss_return_of(const json_t *cancel)
{
    const char *reason = json_text_at(cancel, "cancelReason");
    const char *mark = reason && g_str_has_suffix(reason, "]") ? g_strrstr(reason, MARK_OPENING) : NULL;
    const char *id = mark ? mark + strlen(MARK_OPENING) : NULL;

    return id ? g_strndup(id, strlen(id) - 1) : NULL;
}

bool toss_is_return(const json_t *cancel)
{
    g_autofree char *effect_id = toss_return_of(cancel);

    return listing_is_id(effect_id);
}

bool toss_is_only_returned(const json_t *payment)
{
    int64_t left = json_integer_at(payment, "totalAmount");
    size_t index;
    json_t *cancel;

    json_array_foreach (json_at(payment, "cancels"), index, cancel) {
        if (!toss_is_return(cancel))
            return false;
        left -= CLAMP(json_integer_at(cancel, "cancelAmount"), 0, left);
    }
    return index > 0 && status_in(payment, "PARTIAL_CANCELED CANCELED") &&
           json_integer_is(payment, "balanceAmount", left);
}

/*
 * A payment shows only its latest transfer to a bank account. No return is sent until the one before has
 * arrived, so one that another follows is done.
 */
static bool conclude_by_cancel(struct order *order, const json_t *payment, const json_t *cancel,
                               const json_t *next)
{
    enum toss_refund refund = toss_is_return(next) ? TOSS_REFUND_DONE : toss_refund_of(payment);
    json_t *result = toss_result(payment);

    json_object_set(result, "id", json_at(cancel, "transactionKey"));
    json_object_set(result, "amount", json_at(cancel, "cancelAmount"));
    if (!json_integer_is(cancel, "cancelAmount", order->money.amount))
        return dialogue_decide(order->dialogue, OUTCOME_REVERSED, result, "Toss canceled another amount");
    if (refund == TOSS_REFUND_FAILED)
        return dialogue_decide(order->dialogue, OUTCOME_REJECTED, with_code(result, "refund_failed"),
                               TOSS_NOT_REFUNDED);
    return dialogue_decide(order->dialogue, refund == TOSS_REFUND_DONE ? OUTCOME_SUCCEEDED : OUTCOME_PENDING,
                           result, NULL);
}

/* Decides, and returns true, if the payment has this return. */
static bool find_return(struct order *order, const json_t *payment)
{
    const json_t *cancels = json_at(payment, "cancels");
    size_t index;
    json_t *cancel;

    json_array_foreach (cancels, index, cancel) {
        g_autofree char *effect_id = toss_return_of(cancel);

        if (text_equal(effect_id, order->dialogue->command->effect_id))
            return conclude_by_cancel(order, payment, cancel, json_array_get(cancels, index + 1));
    }
    return false;
}

/* Reads the payment. Decides, and returns true, unless the cancellation is still to be asked for. */
static bool judge_return(struct order *order)
{
    struct dialogue *dialogue = order->dialogue;
    const json_t *payment = toss_fetch_payment(order);

    if (!payment || find_return(order, payment))
        return true;
    if (dialogue->command->lookup)
        return dialogue_decide(dialogue, OUTCOME_ABSENT, json_object(), NULL);
    if (!json_text_is(payment, "paymentKey", order->payment_key) ||
        !status_in(payment, "DONE PARTIAL_CANCELED CANCELED"))
        return toss_reject(order, NULL, "not_paid", "this payment has not paid for this order id");
    if (order->money.amount > json_integer_at(payment, "balanceAmount"))
        return toss_reject(order, NULL, "exceeds_payment", "less than this is left of the payment");
    if (toss_refund_of(payment) == TOSS_REFUND_FAILED)
        return toss_reject(order, NULL, "refund_failed",
                           "an earlier refund did not reach the buyer's account");
    if (toss_refund_of(payment) == TOSS_REFUND_DONE)
        return false;
    dialogue->decision->retry_after_ms = command_backoff_ms(dialogue->command);
    return dialogue_decide(dialogue, dialogue->doubt ? OUTCOME_UNKNOWN : OUTCOME_RETRY, NULL,
                           "an earlier refund is on its way to the buyer's account");
}

static const struct http_response *ask(struct order *order, int64_t round)
{
    const struct command *command = order->dialogue->command;
    const struct http_response *response = dialogue_take(order->dialogue);

    if (response)
        return response;

    struct http_request *request =
        dialogue_request(order->dialogue, "POST", "/v1/payments/%s/cancel", order->payment_key);
    g_autofree char *mark = g_strconcat(MARK_OPENING, command->effect_id, "]", NULL);
    json_t *body = toss_cancel_body(order, mark);

    json_object_set_new(body, "cancelAmount", json_integer(order->money.amount));
    request_header(request, "Idempotency-Key", "%s-%lld", command->idempotency_key, (long long)round);
    request_json(request, body);
    return NULL;
}

/* Returns true if Toss has finished with this key, and it did nothing. Otherwise something is decided. */
static bool is_spent(struct order *order, int64_t round)
{
    struct dialogue *dialogue = order->dialogue;
    const struct http_response *response = ask(order, round);

    if (!response || find_return(order, toss_payment_in(response, order->id)))
        return false;

    bool must_wait = dialogue_code_in(dialogue, response, TRY_AGAIN_CODES);
    bool is_final = dialogue_code_in(dialogue, response, FINAL_CANCEL_CODES);
    bool turned_away =
        response->delivery == HTTP_NOT_SENT || response->status == 401 || response->status == 429;
    bool is_stored = !turned_away && response->status >= 400 && response->status != 409 &&
                     json_text_at(response->json, "code");

    dialogue->doubt |= !must_wait && !is_final && !turned_away;
    if (is_stored && !must_wait && judge_return(order))
        return false;
    if (is_final)
        dialogue_reject(dialogue, response);
    else if (!is_stored || round >= dialogue->command->attempt || dialogue->taken + 2 > MAX_REQUESTS)
        dialogue_fail(dialogue, response);
    else
        return true;
    return false;
}

/*
 * Toss replays an error for good, even "not so fast". Every attempt goes through the same keys in the same
 * order, and past only those that are spent, so no two of them are ever under way.
 */
void toss_return(struct dialogue *dialogue)
{
    struct order order;
    int64_t round = 1;

    if (!toss_read_order(dialogue, &order) || judge_return(&order))
        return;
    while (is_spent(&order, round))
        round++;
}
