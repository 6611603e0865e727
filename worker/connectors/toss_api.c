/* Toss's requests, and the fields of its payments. */
#include "toss.h"

#define ORDER_ID_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_="

const struct error_format toss_errors = {"code", "message", NULL};

bool toss_is_order_id(const char *id)
{
    return id && strlen(id) >= 6 && strlen(id) <= 64 && id[strspn(id, ORDER_ID_CHARACTERS)] == '\0';
}

enum toss_refund toss_refund_of(const json_t *payment)
{
    const char *status = json_text_at(payment, "virtualAccount.refundStatus");

    if (!status || word_in(status, "NONE COMPLETED"))
        return TOSS_REFUND_DONE;
    return word_in(status, "FAILED PARTIAL_FAILED") ? TOSS_REFUND_FAILED : TOSS_REFUND_PENDING;
}

const json_t *toss_latest_cancel(const json_t *payment)
{
    const json_t *cancels = json_at(payment, "cancels");

    return json_array_get(cancels, json_array_size(cancels) - 1);
}

const json_t *toss_payment_in(const struct http_response *response, const char *order_id)
{
    if (response->status == 404 && json_text_is(response->json, "code", "NOT_FOUND_PAYMENT"))
        return json_null();
    return response_ok(response) && json_text_is(response->json, "orderId", order_id) &&
                   json_text_at(response->json, "paymentKey") && json_text_at(response->json, "status")
               ? response->json
               : NULL;
}

const struct http_response *toss_look_up(struct dialogue *dialogue, const char *order_id)
{
    const struct http_response *response = dialogue_take(dialogue);

    if (!response)
        dialogue_request(dialogue, "GET", "/v1/payments/orders/%s", order_id);
    return response;
}

json_t *toss_result(const json_t *payment)
{
    return json_pack("{ss* ss* ss* sO* sO* ss* ss* ss* ss* ss* ss*}", "id",
                     json_text_at(payment, "paymentKey"), "order_id", json_text_at(payment, "orderId"),
                     "status", json_text_at(payment, "status"), "amount", json_at(payment, "totalAmount"),
                     "balance", json_at(payment, "balanceAmount"), "currency",
                     json_text_at(payment, "currency"), "code", json_text_at(payment, "failure.code"),
                     "bank_code", json_text_at(payment, "virtualAccount.bankCode"), "account_number",
                     json_text_at(payment, "virtualAccount.accountNumber"), "due_date",
                     json_text_at(payment, "virtualAccount.dueDate"), "refund_status",
                     json_text_at(payment, "virtualAccount.refundStatus"));
}

/* It names the change and not the delivery, so that a change is reported once. Later returns are no part of
 * it. */
static json_t *change_id(const json_t *payment)
{
    const json_t *cancels = json_at(payment, "cancels");
    const char *status = json_text_at(payment, "status");
    const char *transaction = json_text_at(payment, "lastTransactionKey");
    int64_t balance = json_integer_at(payment, "balanceAmount");
    size_t count = status_in(payment, "PARTIAL_CANCELED CANCELED") ? json_array_size(cancels) : 0;

    for (; count > 1 && toss_is_return(json_array_get(cancels, count - 1)); count--) {
        status = "PARTIAL_CANCELED";
        transaction = json_text_at(json_array_get(cancels, count - 2), "transactionKey");
        (void)__builtin_add_overflow(
            balance, json_integer_at(json_array_get(cancels, count - 1), "cancelAmount"), &balance);
    }
    return json_sprintf("toss:%.40s:%lld:%.64s", status, (long long)balance, transaction ? transaction : "");
}

json_t *toss_reversal(const struct owner *owner, bool undo, const json_t *payment, const char *error)
{
    json_t *result = toss_result(payment);

    json_object_set_new(result, "error", json_string(error));
    return owner_new_report(owner, undo, OUTCOME_REVERSED, result, change_id(payment));
}
