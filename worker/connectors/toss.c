/*
 * Toss Payments. The buyer's checkout yields a payment key; confirming it takes the money, once, and the
 * undo cancels it. Toss replays whatever it first answered under an idempotency key, errors too and whatever
 * the body, so each reply is checked against the order and any doubtful one against a lookup.
 */
#include "dialogue.h"
#include "money.h"

#include <string.h>

#define ORDER_ID_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_="
#define MAX_PAYMENT_KEY_BYTES 200

#define UNCONFIRMED "READY IN_PROGRESS"
#define FAILED "ABORTED EXPIRED"
#define STANDING "DONE WAITING_FOR_DEPOSIT PARTIAL_CANCELED"

#define TRY_AGAIN_CODES "FORBIDDEN_CONSECUTIVE_REQUEST NOT_AVAILABLE_BANK"
#define FINAL_CONFIRM_CODES                                                                                  \
    "REJECT_CARD_PAYMENT REJECT_CARD_COMPANY REJECT_ACCOUNT_PAYMENT FDS_ERROR INVALID_REJECT_CARD "          \
    "INVALID_STOPPED_CARD NOT_FOUND_PAYMENT NOT_FOUND_PAYMENT_SESSION"
#define FINAL_CANCEL_CODES                                                                                   \
    "NOT_CANCELABLE_PAYMENT NOT_CANCELABLE_AMOUNT EXCEED_MAX_REFUND_DUE REFUND_REJECTED"

struct order {
    struct dialogue *dialogue;
    const char *id;
    const char *payment_key;
    struct money money;
};

/* A POST that changes a payment. */
struct change {
    const char *path;
    json_t *(*body)(const struct order *order);
    const char *goal; /* the status after which the payment cannot have moved on */
    const char *final_codes;
    bool (*judge)(struct order *order, const json_t *payment); /* decides if the payment's state settles it */
};

static bool is_order_id(const char *id)
{
    return id && strlen(id) >= 6 && strlen(id) <= 64 && id[strspn(id, ORDER_ID_CHARACTERS)] == '\0';
}

static bool read_order(struct dialogue *dialogue, struct order *order)
{
    const json_t *payload = dialogue->command->payload;

    *order = (struct order){.dialogue = dialogue,
                            .id = json_has(payload, "order_id") ? json_text_at(payload, "order_id")
                                                                : dialogue->command->saga_id,
                            .payment_key = json_text_at(payload, "payment_key")};

    const char *problem = money_read(payload, &order->money);

    if (!problem && !money_is_in(&order->money, "KRW"))
        problem = "\"currency\" must be KRW";
    if (!is_order_id(order->id))
        problem = "\"order_id\", or without it the saga's id, must be 6 to 64 letters, digits, - and _";
    if (!order->payment_key || !*order->payment_key || strlen(order->payment_key) > MAX_PAYMENT_KEY_BYTES)
        problem = "\"payment_key\" must be the key from the buyer's checkout";
    if (problem)
        dialogue_refuse(dialogue, problem);
    return !problem;
}

static struct http_request *start_request(struct dialogue *dialogue, const char *method, const char *path,
                                          const char *id)
{
    struct http_request *request = dialogue_request(dialogue, method, path, id);

    request_basic_auth(request, setting_text(dialogue->settings, "api_key"), "");
    return request;
}

static bool status_in(const json_t *payment, const char *statuses)
{
    return word_in(json_text_at(payment, "status"), statuses);
}

/* The order's payment, JSON null if Toss knows of none, or NULL if the response does not say. */
static const json_t *payment_in(const struct http_response *response, const char *order_id)
{
    if (response->status == 404 && json_text_is(response->json, "code", "NOT_FOUND_PAYMENT"))
        return json_null();
    return response_ok(response) && json_text_is(response->json, "orderId", order_id) &&
                   json_text_at(response->json, "paymentKey") &&
                   status_in(response->json, UNCONFIRMED " " FAILED " " STANDING " CANCELED")
               ? response->json
               : NULL;
}

static const struct http_response *look_up(struct dialogue *dialogue, const char *order_id)
{
    const struct http_response *response = dialogue_take(dialogue);

    if (!response)
        start_request(dialogue, "GET", "/v1/payments/orders/%s", order_id);
    return response;
}

static const json_t *fetch_payment(struct order *order)
{
    const struct http_response *response = look_up(order->dialogue, order->id);
    const json_t *payment = response ? payment_in(response, order->id) : NULL;

    if (response && !payment)
        dialogue_fail(order->dialogue, response);
    return payment;
}

/* Leaves out `secret` and what is known of the buyer. */
static json_t *result_of(const json_t *payment)
{
    return json_pack("{ss* ss* ss* sO* ss* ss* ss* ss* ss*}", "id", json_text_at(payment, "paymentKey"),
                     "order_id", json_text_at(payment, "orderId"), "status", json_text_at(payment, "status"),
                     "amount", json_at(payment, "totalAmount"), "currency", json_text_at(payment, "currency"),
                     "code", json_text_at(payment, "failure.code"), "bank_code",
                     json_text_at(payment, "virtualAccount.bankCode"), "account_number",
                     json_text_at(payment, "virtualAccount.accountNumber"), "due_date",
                     json_text_at(payment, "virtualAccount.dueDate"));
}

static bool conclude(struct order *order, enum outcome outcome, const json_t *payment, const char *error)
{
    return dialogue_decide(order->dialogue, outcome, result_of(payment), error);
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

    struct http_request *request = start_request(order->dialogue, "POST", change->path, order->payment_key);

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
    bool fresh = new_key || dialogue->command->attempt <= 1;
    bool final = dialogue_code_in(dialogue, response, change->final_codes);
    bool turned_away =
        response->delivery == HTTP_NOT_SENT || response->status == 401 || response->status == 429;

    if (!final && !turned_away && !dialogue_code_in(dialogue, response, TRY_AGAIN_CODES))
        dialogue->doubt = true;
    if (is_ours(order, payment) && has_amount(order, payment) &&
        (fresh || status_in(payment, change->goal)) && change->judge(order, payment))
        return NULL;
    if (turned_away || response->delivery == HTTP_LOST || response->status == 409) {
        dialogue_fail(dialogue, response);
        return NULL;
    }

    /* An earlier attempt may have gone through under a key of its own. */
    if (!final || dialogue->command->attempt > 1) {
        payment = fetch_payment(order);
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
               conclude(order, OUTCOME_REJECTED, payment, "another payment has used this order id");
    if (status_in(payment, FAILED " CANCELED"))
        return conclude(order, OUTCOME_REJECTED, payment, "the payment has ended");
    if (status_in(payment, UNCONFIRMED))
        return !has_amount(order, payment) &&
               conclude(order, OUTCOME_REJECTED, payment, "the checkout was for another amount");
    if (!has_amount(order, payment) || status_in(payment, "PARTIAL_CANCELED"))
        return conclude(order, OUTCOME_REVERSED, payment, "Toss shows another amount");
    return conclude(order, status_in(payment, "DONE") ? OUTCOME_SUCCEEDED : OUTCOME_PENDING, payment, NULL);
}

static void confirm(struct dialogue *dialogue)
{
    static const struct change change = {"/v1/payments/confirm", confirm_body, "DONE", FINAL_CONFIRM_CODES,
                                         judge_confirm};
    struct order order;

    if (!read_order(dialogue, &order))
        return;
    if (!dialogue->command->lookup) {
        make_change(&order, &change);
        return;
    }

    const json_t *payment = fetch_payment(&order);

    if (payment && !judge_confirm(&order, payment))
        conclude(&order, OUTCOME_ABSENT, payment, NULL);
}

static json_t *cancel_body(const struct order *order)
{
    const json_t *payload = order->dialogue->command->payload;
    const char *reason = json_text_at(payload, "cancel_reason");

    return json_pack("{ss sO*}", "cancelReason", reason ? reason : "주문 취소", "refundReceiveAccount",
                     json_has(payload, "refund_account") ? json_at(payload, "refund_account") : NULL);
}

static bool judge_cancel(struct order *order, const json_t *payment)
{
    if (!is_ours(order, payment) || status_in(payment, FAILED))
        return conclude(order, order->dialogue->doubt ? OUTCOME_UNKNOWN : OUTCOME_ABSENT, payment, NULL);

    /* Nothing can stop a confirmation that is still on its way, so wait until the checkout has expired. */
    if (status_in(payment, UNCONFIRMED))
        return conclude(order, OUTCOME_PENDING, payment, NULL);
    if (!status_in(payment, "CANCELED"))
        return false;
    return json_integer_is(payment, "balanceAmount", 0)
               ? conclude(order, OUTCOME_SUCCEEDED, payment, NULL)
               : conclude(order, OUTCOME_REVERSED, payment, "Toss shows a balance after the cancellation");
}

static void cancel(struct dialogue *dialogue)
{
    static const struct change change = {"/v1/payments/%s/cancel", cancel_body, "CANCELED",
                                         FINAL_CANCEL_CODES, judge_cancel};
    struct order order;
    const json_t *payment = read_order(dialogue, &order) ? fetch_payment(&order) : NULL;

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
        {0},
    };

    dialogue_run(exchange, decision, actions, "code", "message");
}

static json_t *webhook_report(const json_t *settings, const json_t *payment, enum outcome outcome)
{
    const char *prefix = setting_text(settings, "saga_id_prefix");
    const char *order_id = json_text_at(payment, "orderId");
    json_t *saga_id = json_sprintf("%s%s", prefix ? prefix : "", order_id);
    json_t *report = report_new(json_string_value(saga_id), setting_text(settings, "webhook_step"), outcome,
                                result_of(payment));

    json_decref(saga_id);
    return report;
}

/*
 * Only the saga knows the amount and the payment key, so an open step is just told to look up at once. A
 * step that is closed hears of the success itself: if it was given up, that is what gets the buyer a refund.
 * The first report has no event id, so that it is `stale` again if the second is lost and Toss sends anew.
 */
static void report_payment(struct decision *decision, const json_t *settings, const json_t *payment)
{
    json_t *report = webhook_report(settings, payment, OUTCOME_PENDING);

    json_object_set_new(report, "retry_after", json_string("1 millisecond"));
    decide_report(decision, report);
    if (status_in(payment, "DONE")) {
        decision->report_if_stale = webhook_report(settings, payment, OUTCOME_SUCCEEDED);
        json_object_set_new(decision->report_if_stale, "event_id",
                            json_sprintf("toss:%s:DONE", json_text_at(payment, "orderId")));
    }
}

/* Anyone can send one of these. All that is taken from it is which order to ask Toss about. */
static void toss_webhook(const struct webhook *webhook, struct decision *decision)
{
    struct dialogue dialogue = {.settings = webhook->settings,
                                .responses = webhook->responses,
                                .count = webhook->count,
                                .decision = decision};
    json_t *event = json_from_bytes(webhook->body, webhook->size);
    const char *order_id = json_text_at(event, json_has(event, "data") ? "data.orderId" : "orderId");
    const struct http_response *response = is_order_id(order_id) ? look_up(&dialogue, order_id) : NULL;
    const json_t *payment = response ? payment_in(response, order_id) : NULL;

    if (!json_is_object(event))
        decide_refusal(decision, 400, "the body is not a Toss event");
    else if (!is_order_id(order_id))
        decide_ignore(decision, "the event is not about an order");
    else if (status_in(payment, "DONE CANCELED " FAILED))
        report_payment(decision, webhook->settings, payment);
    else if (payment)
        decide_ignore(decision, "Toss has decided nothing about this order");
    else if (response)
        decide_refusal(decision, 503, "could not confirm the event with Toss");
    json_decref(event);
}

static const struct config_key toss_keys[] = {
    {.name = "url", .type = CONFIG_URL, .required = true},
    {.name = "api_key", .type = CONFIG_SECRET, .required = true},
    {.name = "webhook_step", .type = CONFIG_TEXT, .fallback = "payment"},
    {.name = "saga_id_prefix", .type = CONFIG_TEXT},
    {0},
};

static const struct connector toss = {
    .name = "toss", .keys = toss_keys, .next = toss_next, .webhook = toss_webhook};

REGISTER_CONNECTOR(toss)
