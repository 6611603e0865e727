/*
 * Toss Payments. The buyer's checkout yields a payment key; confirming it takes the money, once, and the
 * undo cancels it. Toss replays whatever it first answered under an idempotency key, errors too and whatever
 * the body, so each reply is checked against the order and any doubtful one against a lookup.
 */
#include "toss.h"

#define MAX_PAYMENT_KEY_BYTES 200
#define MAX_REASON_CHARACTERS 200

#define UNCONFIRMED "READY IN_PROGRESS"
#define STANDING "DONE WAITING_FOR_DEPOSIT PARTIAL_CANCELED"

#define FINAL_CONFIRM_CODES                                                                                  \
    "REJECT_CARD_PAYMENT REJECT_CARD_COMPANY REJECT_ACCOUNT_PAYMENT FDS_ERROR INVALID_REJECT_CARD "          \
    "INVALID_STOPPED_CARD NOT_FOUND_PAYMENT NOT_FOUND_PAYMENT_SESSION BELOW_MINIMUM_AMOUNT"

/* A POST that changes a payment. */
struct change {
    const char *path;
    json_t *(*body)(const struct order *order);
    const char *final_codes;
    bool (*judge)(struct order *order, const json_t *payment); /* decides if the payment's state settles it */
};

static const char *payment_key_of(const struct command *command)
{
    const char *key = json_text_at(command->payload, "payment_key");

    return key && *key && strlen(key) <= MAX_PAYMENT_KEY_BYTES ? key : NULL;
}

static const char *toss_object(const struct command *command)
{
    return object_of_return(command) ?: payment_key_of(command);
}

bool toss_read_order(struct dialogue *dialogue, struct order *order)
{
    const json_t *payload = dialogue->command->payload;

    *order = (struct order){.dialogue = dialogue,
                            .id = json_has(payload, "order_id") ? json_text_at(payload, "order_id")
                                                                : dialogue->command->saga_id,
                            .payment_key = payment_key_of(dialogue->command)};
    if (json_is_integer(json_at(payload, "order_id"))) {
        (void)snprintf(order->digits, sizeof order->digits, "%lld",
                       (long long)json_integer_at(payload, "order_id"));
        order->id = order->digits;
    }

    const char *problem = money_read(payload, &order->money);

    if (!problem && !money_is_in(&order->money, "KRW"))
        problem = "\"currency\" must be KRW";
    if (!toss_is_order_id(order->id))
        problem = "\"order_id\", or without it the saga's id, must be 6 to 64 letters, digits, - and _";
    if (object_of_return(dialogue->command) && !json_has(payload, "order_id"))
        problem = "\"order_id\" must be that of the order that was paid";
    if (!order->payment_key)
        problem = "\"payment_key\" must be the key from the buyer's checkout";
    if (problem)
        dialogue_refuse(dialogue, problem);
    return !problem;
}

/* A command can act only on a status that we know. */
static const json_t *payment_in(const struct http_response *response, const char *order_id)
{
    const json_t *payment = toss_payment_in(response, order_id);

    return json_is_null(payment) || status_in(payment, UNCONFIRMED " " TOSS_FAILED " " STANDING " CANCELED")
               ? payment
               : NULL;
}

const json_t *toss_fetch_payment(struct order *order)
{
    const struct http_response *response = toss_look_up(order->dialogue, order->id);
    const json_t *payment = response ? payment_in(response, order->id) : NULL;

    if (response && !payment)
        dialogue_fail(order->dialogue, response);
    return payment;
}

static bool conclude(struct order *order, enum outcome outcome, const json_t *payment, const char *error)
{
    return dialogue_decide(order->dialogue, outcome, toss_result(payment), error);
}

bool toss_reject(struct order *order, const json_t *payment, const char *code, const char *error)
{
    return dialogue_decide(order->dialogue, OUTCOME_REJECTED, with_code(toss_result(payment), code), error);
}

static bool is_ours(const struct order *order, const json_t *payment)
{
    return json_text_is(payment, "paymentKey", order->payment_key);
}

static bool has_amount(const struct order *order, const json_t *payment)
{
    return json_integer_is(payment, "totalAmount", order->money.amount) &&
           money_is_in(&order->money, json_text_at(payment, "currency"));
}

static const struct http_response *post(struct order *order, const struct change *change, bool new_key)
{
    const struct command *command = order->dialogue->command;
    const struct http_response *response = dialogue_take(order->dialogue);

    if (response)
        return response;

    struct http_request *request =
        dialogue_request(order->dialogue, "POST", change->path, order->payment_key);

    if (new_key)
        request_header(request, "Idempotency-Key", "%s-%lld", command->idempotency_key,
                       (long long)command->attempt);
    else
        request_header(request, "Idempotency-Key", "%s", command->idempotency_key);
    request_json(request, change->body(order));
    return NULL;
}

/* Returns the response if it and a lookup leave the payment unchanged, or NULL once something is decided. */
static const struct http_response *try_change(struct order *order, const struct change *change, bool new_key)
{
    struct dialogue *dialogue = order->dialogue;
    const struct http_response *response = post(order, change, new_key);

    if (!response)
        return NULL;

    const json_t *payment = payment_in(response, order->id);
    bool fresh = new_key || dialogue->command->attempt <= 1; /* a replay shows the payment as it once was */
    bool final = dialogue_code_in(dialogue, response, change->final_codes);
    bool turned_away =
        response->delivery == HTTP_NOT_SENT || response->status == 401 || response->status == 429;

    if (!final && !turned_away && !dialogue_code_in(dialogue, response, TRY_AGAIN_CODES))
        dialogue->doubt = true;
    if (is_ours(order, payment) && has_amount(order, payment) && fresh && change->judge(order, payment))
        return NULL;
    if (turned_away || response->delivery == HTTP_LOST || response->status == 409) {
        dialogue_fail(dialogue, response);
        return NULL;
    }

    /* An earlier attempt may have gone through under a key of its own. */
    if (!final || dialogue->command->attempt > 1) {
        payment = toss_fetch_payment(order);
        if (!payment || change->judge(order, payment))
            return NULL;
    }
    if (final) {
        dialogue_reject(dialogue, response);
        return NULL;
    }
    return response;
}

/* A new key cannot do harm: a payment is confirmed once, and a full cancellation leaves nothing to cancel. */
static void make_change(struct order *order, const struct change *change)
{
    const struct http_response *response = try_change(order, change, false);

    if (response && order->dialogue->command->attempt > 1)
        response = try_change(order, change, true);
    if (response)
        dialogue_fail(order->dialogue, response);
}

static json_t *confirm_body(const struct order *order)
{
    return json_pack("{ss ss sI}", "paymentKey", order->payment_key, "orderId", order->id, "amount",
                     (json_int_t)order->money.amount);
}

static bool judge_confirm(struct order *order, const json_t *payment)
{
    if (!is_ours(order, payment))
        return status_in(payment, STANDING " CANCELED") &&
               toss_reject(order, payment, "payment_in_use", "another payment has used this order id");

    /* A payment that was returned before this step first ran has paid for something else. */
    if (toss_is_only_returned(payment) && has_amount(order, payment) && order->dialogue->command->attempt > 1)
        return conclude(order, OUTCOME_SUCCEEDED, payment, NULL);
    if (status_in(payment, TOSS_FAILED " CANCELED"))
        return toss_reject(order, payment, "payment_ended", "the payment has ended");
    if (status_in(payment, UNCONFIRMED))
        return !has_amount(order, payment) &&
               toss_reject(order, payment, "amount_mismatch", "the checkout was for another amount");
    if (status_in(payment, "PARTIAL_CANCELED"))
        return conclude(order, OUTCOME_REVERSED, payment, "a part of the payment was canceled");
    if (!has_amount(order, payment))
        return conclude(order, OUTCOME_REVERSED, payment, "Toss shows another amount");
    return conclude(order, status_in(payment, "DONE") ? OUTCOME_SUCCEEDED : OUTCOME_PENDING, payment, NULL);
}

static void confirm(struct dialogue *dialogue)
{
    static const struct change change = {"/v1/payments/confirm", confirm_body, FINAL_CONFIRM_CODES,
                                         judge_confirm};
    struct order order;

    if (!toss_read_order(dialogue, &order))
        return;
    if (!dialogue->command->lookup) {
        make_change(&order, &change);
        return;
    }

    const json_t *payment = toss_fetch_payment(&order);

    if (payment && !judge_confirm(&order, payment))
        conclude(&order, OUTCOME_ABSENT, payment, NULL);
}

/* Toss refuses a longer reason, which must not keep a buyer from a refund. It may count in UTF-16. */
static json_t *cancel_reason(const char *reason, const char *mark)
{
    int size = 0;

    if (!reason || !*reason)
        reason = "주문 취소";
    for (size_t length = strlen(mark); reason[size]; size++) {
        unsigned char byte = reason[size];

        length += ((byte & 0xc0) != 0x80) + (byte >= 0xf0);
        if (length > MAX_REASON_CHARACTERS)
            break;
    }
    return json_sprintf("%.*s%s", size, reason, mark);
}

json_t *toss_cancel_body(const struct order *order, const char *mark)
{
    const json_t *payload = order->dialogue->command->payload;

    return json_pack("{so sO*}", "cancelReason", cancel_reason(json_text_at(payload, "cancel_reason"), mark),
                     "refundReceiveAccount",
                     json_has(payload, "refund_account") ? json_at(payload, "refund_account") : NULL);
}

static json_t *cancel_body(const struct order *order)
{
    return toss_cancel_body(order, "");
}

static bool judge_cancel(struct order *order, const json_t *payment)
{
    if (!is_ours(order, payment) || status_in(payment, TOSS_FAILED))
        return conclude(order, order->dialogue->doubt ? OUTCOME_UNKNOWN : OUTCOME_ABSENT, payment, NULL);

    /* Nothing can stop a confirmation that is still on its way, so wait until the checkout has expired. */
    if (status_in(payment, UNCONFIRMED))
        return conclude(order, OUTCOME_PENDING, payment, NULL);

    /* Another transfer would hide how a return's has ended. */
    bool follows_return = toss_is_return(toss_latest_cancel(payment));

    if (!status_in(payment, "CANCELED") && (!follows_return || toss_refund_of(payment) == TOSS_REFUND_DONE))
        return false;
    if (status_in(payment, "CANCELED") && !json_integer_is(payment, "balanceAmount", 0))
        return conclude(order, OUTCOME_REVERSED, payment, "Toss shows a balance after the cancellation");
    if (toss_refund_of(payment) == TOSS_REFUND_FAILED)
        return conclude(order, OUTCOME_REJECTED, payment, TOSS_NOT_REFUNDED);
    return conclude(order, toss_refund_of(payment) == TOSS_REFUND_DONE ? OUTCOME_SUCCEEDED : OUTCOME_PENDING,
                    payment, NULL);
}

static void cancel(struct dialogue *dialogue)
{
    static const struct change change = {"/v1/payments/%s/cancel", cancel_body, FINAL_CANCEL_CODES,
                                         judge_cancel};

    if (dialogue_undoes_nothing(dialogue, "payment_key"))
        return;

    struct order order;
    const json_t *payment = toss_read_order(dialogue, &order) ? toss_fetch_payment(&order) : NULL;

    if (!payment || judge_cancel(&order, payment))
        return;
    if (dialogue->command->lookup)
        conclude(&order, OUTCOME_ABSENT, payment, NULL);
    else
        make_change(&order, &change);
}

static void toss_next(const struct exchange *exchange, struct decision *decision)
{
    static const struct action actions[] = {
        {"confirm", "find_payment", false, confirm},
        {"cancel", "find_cancel", true, cancel},
        {RETURN_ACTION, RETURN_LOOKUP, false, toss_return},
        {0},
    };

    dialogue_run(exchange, decision, actions, &toss_errors);
}

static const struct config_key toss_keys[] = {
    {.name = "url", .type = CONFIG_URL, .required = true},
    {.name = "api_key", .type = CONFIG_SECRET, .required = true},
    {.name = "webhook_step", .fallback = "payment"},
    {.name = "saga_id_prefix"},
    {0},
};

const struct connector toss_connector = {.name = "toss",
                                         .keys = toss_keys,
                                         .next = toss_next,
                                         .webhook = toss_webhook,
                                         .list = toss_list,
                                         .examine = toss_examine,
                                         .object = toss_object};
