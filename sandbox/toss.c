/*
 * Toss Payments, with its traps: a key replays its first answer, errors too and whatever the body, a checkout
 * expires after ten minutes, nothing stops a late confirmation, a deposit can be taken back, a refund to an
 * account can fail days later, and webhooks are unsigned.
 */
#include "sandbox.h"

#define KEY_LIFE_MS (15 * DAY_MS)
#define CHECKOUT_LIFE_MS (10 * MINUTE_MS)
#define MIN_AMOUNT 100
#define ORDER_ID_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"

/* A checkout is {"payment": what Toss shows, "saga_id", "virtual_account", "visible"}. */
static json_t *by_payment_key;
static json_t *by_order_id;

static void reply_error(struct call *call, unsigned status, const char *code)
{
    reply_json(call, status, json_pack("{ss ss}", "code", code, "message", "요청을 처리할 수 없습니다."));
}

static json_t *payment_of(const json_t *checkout)
{
    return json_object_get(checkout, "payment");
}

static bool is(const json_t *checkout, const char *statuses)
{
    return among(text_of(payment_of(checkout), "status"), statuses);
}

static void announce(const json_t *checkout)
{
    webhook_send("toss",
                 json_pack("{ss sO}", "eventType", "PAYMENT_STATUS_CHANGED", "data", payment_of(checkout)));
}

static void set_status(json_t *checkout, const char *status)
{
    set_text(payment_of(checkout), "status", status);
    json_object_set_new(payment_of(checkout), "lastTransactionKey", new_id("txn"));
    announce(checkout);
}

static void record(const json_t *checkout, const char *action, int change, json_int_t amount)
{
    ledger_add((struct entry){"toss", "payment", action, text_of(checkout, "saga_id"), "",
                              text_of(payment_of(checkout), "paymentKey"), change, amount, "KRW"});
}

static void expire(void *checkout)
{
    if (is(checkout, "IN_PROGRESS"))
        set_status(checkout, "EXPIRED");
}

static bool is_order_id(const char *id)
{
    return strlen(id) >= 6 && strlen(id) <= 64 && !id[strspn(id, ORDER_ID_CHARACTERS)];
}

static bool has_text(const json_t *object, const char *key, size_t most)
{
    return *text_of(object, key) && characters_in(text_of(object, key)) <= most;
}

/* Stands in for the buyer's browser. */
static void check_out(struct call *call)
{
    const char *order_id = text_of(call->params, "orderId");
    json_int_t amount = number_of(call->params, "amount");

    if (amount <= 0 || !is_order_id(order_id)) {
        reply_error(call, 400, "INVALID_REQUEST");
        return;
    }

    json_t *key = new_id("tpay");
    json_t *checkout = member(&by_payment_key, json_string_value(key), json_object);
    json_t *orders = member(&by_order_id, order_id, json_array);

    set_text(checkout, "saga_id", order_id);
    json_object_update(checkout, call->params);
    json_object_set_new(checkout, "payment",
                        json_pack("{sO ss ss sI sI ss ss}", "paymentKey", key, "orderId", order_id, "status",
                                  "IN_PROGRESS", "totalAmount", amount, "balanceAmount", amount, "currency",
                                  "KRW", "secret", "ps_sandbox_secret"));
    json_object_set_new(payment_of(checkout), "requestedAt", toss_now());
    json_array_append(orders, checkout);
    timer_add(CHECKOUT_LIFE_MS, expire, checkout);
    reply_json(call, 200, json_pack("{so}", "paymentKey", key));
}

static bool is_approved(const json_t *checkout)
{
    return is(checkout, "DONE|WAITING_FOR_DEPOSIT|CANCELED|PARTIAL_CANCELED");
}

/* The order's approved checkout, else its latest. */
static json_t *checkout_of(const char *order_id)
{
    json_t *found = NULL;
    size_t index;
    json_t *checkout;

    json_array_foreach (json_object_get(by_order_id, order_id), index, checkout)
        found = is_approved(found) ? found : checkout;
    return found;
}

static void take_money(json_t *checkout, const char *action)
{
    record(checkout, action, 1, number_of(payment_of(checkout), "totalAmount"));
    json_object_set_new(payment_of(checkout), "approvedAt", toss_now());
    set_status(checkout, "DONE");
    toss_keep_transaction(payment_of(checkout), number_of(payment_of(checkout), "totalAmount"));
}

static void decide_deposit(json_t *checkout, bool succeed)
{
    if (is(checkout, "WAITING_FOR_DEPOSIT") && succeed)
        take_money(checkout, "deposit");
    else if (is(checkout, "WAITING_FOR_DEPOSIT"))
        set_status(checkout, "EXPIRED");
}

static void approve(struct call *call)
{
    json_t *payment = payment_of(call->object);
    json_int_t amount = number_of(payment, "totalAmount") + fault_is(call, "wrong_amount");

    set_number(payment, "totalAmount", amount);
    set_number(payment, "balanceAmount", amount);
    if (fault_is(call, "pending") || json_is_true(json_object_get(call->object, "virtual_account"))) {
        json_object_set_new(payment, "virtualAccount",
                            json_pack("{ss ss ss}", "bankCode", "20", "accountNumber", "X6505636518308",
                                      "refundStatus", "NONE"));
        set_status(call->object, "WAITING_FOR_DEPOSIT");
        toss_keep_transaction(payment, amount);
        pending_add(call, decide_deposit, call->object);
    } else {
        take_money(call->object, "confirm");
    }
    reply_json(call, 200, json_incref(payment));
}

static const char *code_or(const struct call *call, const char *fallback)
{
    return *text_of(call->fault, "code") ? text_of(call->fault, "code") : fallback;
}

static void confirm(struct call *call)
{
    json_t *payment = payment_of(call->object);
    const char *order_id = text_of(call->params, "orderId");

    if (!has_text(call->params, "paymentKey", 200) || !is_order_id(order_id) ||
        !json_is_integer(json_object_get(call->params, "amount"))) {
        reply_error(call, 400, "INVALID_REQUEST");
    } else if (!payment) {
        reply_error(call, 404, "NOT_FOUND_PAYMENT");
    } else if (is_approved(call->object)) {
        reply_error(call, 400, "ALREADY_PROCESSED_PAYMENT");
    } else if (!is(call->object, "IN_PROGRESS")) {
        reply_error(call, 404, "NOT_FOUND_PAYMENT_SESSION");
    } else if (!same(order_id, text_of(payment, "orderId")) ||
               number_of(call->params, "amount") != number_of(payment, "totalAmount")) {
        reply_error(call, 403, "FORBIDDEN_REQUEST");
    } else if (number_of(payment, "totalAmount") < MIN_AMOUNT) {
        reply_error(call, 400, "BELOW_MINIMUM_AMOUNT");
    } else if (is_approved(checkout_of(order_id))) {
        reply_error(call, 400, "DUPLICATED_ORDER_ID");
    } else if (fault_is(call, "decline")) {
        json_object_set_new(payment, "failure",
                            json_pack("{ss}", "code", code_or(call, "REJECT_CARD_PAYMENT")));
        set_status(call->object, "ABORTED");
        reply_error(call, 403, code_or(call, "REJECT_CARD_PAYMENT"));
    } else {
        approve(call);
    }
}

static json_t *account_of(const json_t *checkout)
{
    return json_object_get(payment_of(checkout), "virtualAccount");
}

static bool is_bank_account(const json_t *account)
{
    return has_text(account, "bank", 20) && has_text(account, "accountNumber", 20) &&
           has_text(account, "holderName", 60);
}

/* A refund is {"checkout", "amount", "is_last"}. */
static void decide_refund(json_t *refund, bool succeed)
{
    json_t *checkout = json_object_get(refund, "checkout");
    bool is_last = json_is_true(json_object_get(refund, "is_last"));

    if (succeed)
        record(checkout, "cancel", is_last ? -1 : 0, number_of(refund, "amount"));
    if (account_of(checkout))
        set_text(account_of(checkout), "refundStatus",
                 succeed   ? "COMPLETED"
                 : is_last ? "FAILED"
                           : "PARTIAL_FAILED");
}

static void decide_later_refund(json_t *refund, bool succeed)
{
    decide_refund(refund, succeed);
    announce(json_object_get(refund, "checkout"));
}

static void pay_back(const struct call *call, json_int_t amount, bool is_last)
{
    json_t *refund = json_pack("{sO sI sb}", "checkout", call->object, "amount", amount, "is_last", is_last);

    if (account_of(call->object) && fault_is(call, "pending")) {
        set_text(account_of(call->object), "refundStatus", "PENDING");
        pending_add(call, decide_later_refund, refund);
    } else {
        decide_refund(refund, true);
    }
    json_decref(refund);
}

/* Stands in for the bank, which takes a deposit back, or returns a refund that it had accepted. */
static void reverse(struct call *call)
{
    json_t *checkout = checkout_of(text_of(call->params, "orderId"));
    json_t *payment = payment_of(checkout);
    const char *status =
        *text_of(call->params, "status") ? text_of(call->params, "status") : "WAITING_FOR_DEPOSIT";

    if (account_of(checkout) && is(checkout, "DONE")) {
        record(checkout, "reversal", -1, number_of(payment, "totalAmount"));
        if (same(status, "CANCELED"))
            set_number(payment, "balanceAmount", 0);
        set_status(checkout, status);
        call->saga_id = text_of(checkout, "saga_id");
        pending_add(call, decide_deposit, checkout);
    } else if (is(checkout, "CANCELED") && same(text_of(account_of(checkout), "refundStatus"), "COMPLETED")) {
        record(checkout, "reversal", 1, number_of(payment, "totalAmount"));
        set_text(account_of(checkout), "refundStatus", "FAILED");
        announce(checkout);
    } else {
        reply_error(call, 400, "INVALID_REQUEST");
        return;
    }
    reply_json(call, 200, json_incref(payment));
}

static void cancel(struct call *call)
{
    json_t *payment = payment_of(call->object);
    json_int_t balance = number_of(payment, "balanceAmount");
    json_int_t amount =
        json_object_get(call->params, "cancelAmount") ? number_of(call->params, "cancelAmount") : balance;
    bool paid = !is(call->object, "WAITING_FOR_DEPOSIT");

    if (!is_approved(call->object)) {
        reply_error(call, 404, "NOT_FOUND_PAYMENT");
    } else if (!has_text(call->params, "cancelReason", 200)) {
        reply_error(call, 400, "INVALID_REQUEST");
    } else if (is(call->object, "CANCELED")) {
        reply_error(call, 400, "ALREADY_CANCELED_PAYMENT");
    } else if (amount <= 0 || amount > balance || (!paid && amount < balance)) {
        reply_error(call, 403, "NOT_CANCELABLE_AMOUNT");
    } else if (fault_is(call, "decline")) {
        reply_error(call, 403, code_or(call, "NOT_CANCELABLE_PAYMENT"));
    } else if (paid && json_object_get(payment, "virtualAccount") &&
               !is_bank_account(json_object_get(call->params, "refundReceiveAccount"))) {
        reply_error(call, 400, "INVALID_REFUND_ACCOUNT_INFO");
    } else {
        amount -= fault_is(call, "wrong_amount");
        set_number(payment, "balanceAmount", balance - amount);
        if (paid)
            pay_back(call, amount, amount == balance);
        set_status(call->object, amount == balance ? "CANCELED" : "PARTIAL_CANCELED");
        json_array_append_new(member(&payment, "cancels", json_array),
                              json_pack("{ss sI ss}", "transactionKey",
                                        text_of(payment, "lastTransactionKey"), "cancelAmount", amount,
                                        "cancelReason", text_of(call->params, "cancelReason")));
        toss_keep_transaction(payment, amount);
        reply_json(call, 200, json_incref(payment));
    }
}

/* Toss documents this for approved payments only, so the checkout chooses whether others show. */
static void retrieve(struct call *call)
{
    if (is_approved(call->object) || json_object_get(payment_of(call->object), "virtualAccount") ||
        json_is_true(json_object_get(call->object, "visible")))
        reply_json(call, 200, json_incref(payment_of(call->object)));
    else
        reply_error(call, 404, "NOT_FOUND_PAYMENT");
}

static void list_transactions(struct call *call)
{
    json_t *page = toss_transactions(call);

    if (page)
        reply_json(call, 200, page);
    else
        reply_error(call, 400, "INVALID_REQUEST");
}

void toss_plant(struct call *call, bool is_refund)
{
    const char *key;
    json_t *checkout;

    json_object_foreach (by_payment_key, key, checkout)
        if (same(text_of(checkout, "saga_id"), text_of(call->params, "saga_id")) &&
            !is_approved(call->object))
            call->object = checkout;
    call->saga_id = text_of(call->object, "saga_id");
    if (!is(call->object, is_refund ? "DONE|PARTIAL_CANCELED" : "IN_PROGRESS")) {
        reply_error(call, 400, "INVALID_REQUEST");
    } else if (is_refund) {
        json_object_update_new(call->params,
                               json_pack("{ss sO* s{ss ss ss}}", "cancelReason", "dashboard", "cancelAmount",
                                         json_object_get(call->params, "amount"), "refundReceiveAccount",
                                         "bank", "20", "accountNumber", "1", "holderName", "buyer"));
        cancel(call);
    } else {
        approve(call);
    }
}

static const struct route routes[] = {
    {"GET", "/toss/v1/transactions", "list_transactions", false, list_transactions},
    {"POST", "/toss/v1/payments/confirm", "confirm", false, confirm},
    {"GET", "/toss/v1/payments/orders/*", "retrieve", false, retrieve},
    {"POST", "/toss/v1/payments/*/cancel", "cancel", true, cancel},
    {0},
};

static bool identify(struct call *call)
{
    call->service = "payment";
    call->params = json_loadb(call->body, call->size, 0, NULL);
    if (same(call->path, "/toss/checkout")) {
        check_out(call);
    } else if (same(call->path, "/toss/reverse")) {
        reverse(call);
    } else if (!basic_user_begins(call, "test_sk_")) {
        reply_error(call, 401, "UNAUTHORIZED_KEY");
    } else if (!route_find(call, routes)) {
        reply_error(call, 404, "NOT_FOUND");
    } else if (strlen(call->key) > 300) {
        reply_error(call, 400, "INVALID_IDEMPOTENCY_KEY");
    } else {
        call->object =
            call->lookup ? checkout_of(call->path_id)
                         : json_object_get(by_payment_key,
                                           call->undo ? call->path_id : text_of(call->params, "paymentKey"));
        call->saga_id = text_of(call->object, "saga_id");
        return true;
    }
    return false;
}

static void serve(struct call *call)
{
    const json_t *stored = replay_find(call, call->path, KEY_LIFE_MS);
    json_int_t status = number_of(call->fault, "status");

    if (stored) {
        replay_reply(call, stored);
        return;
    }
    if (!fault_is(call, "stored_error"))
        call->route->serve(call);
    if (fault_is(call, "stored_error") || fault_is(call, "stored_error_after"))
        reply_error(call, status ? status : 500, code_or(call, "FAILED_INTERNAL_SYSTEM_PROCESSING"));
    replay_store(call, call->path, "");
}

static void busy(struct call *call)
{
    reply_error(call, 409, "IDEMPOTENT_REQUEST_PROCESSING");
}

const struct provider toss_provider = {"toss", "/toss", identify, serve, busy};
