/*
 * Toss's part in reconciliation. It lists a row for each approval and each cancellation, by the time of that
 * change. A payment has nowhere to keep a mark of ours, so only its owner in the database says whose it is.
 */
#include "toss.h"

#define PAGE_SIZE 500
#define KOREA_SECONDS (9 * 3600L)

/* These are not taken back without a row of their own, as a deposit can be. */
#define CARD_AND_EASY_PAY "카드 간편결제"

static void add_date(struct http_request *request, const char *name, int64_t seconds)
{
    g_autoptr(GDateTime) korean = g_date_time_new_from_unix_utc(seconds + KOREA_SECONDS);
    g_autofree char *text = g_date_time_format(korean, "%FT%T");

    request_query(request, name, text);
}

void toss_list(const struct exchange *exchange, struct decision *decision)
{
    struct dialogue dialogue = dialogue_of(exchange, decision);
    const struct http_response *response = dialogue_take(&dialogue);
    const char *after = json_text_at(exchange->subject, "cursor");

    dialogue.errors = &toss_errors;
    if (!response) {
        struct http_request *request = dialogue_request(&dialogue, "GET", "/v1/transactions", NULL);

        add_date(request, "startDate", json_integer_at(exchange->subject, "since"));
        add_date(request, "endDate", json_integer_at(exchange->subject, "until"));
        request_query(request, "limit", G_STRINGIFY(PAGE_SIZE));
        request_query(request, "startingAfter", after);
        return;
    }

    const json_t *rows = response->json;
    bool is_full = json_array_size(rows) >= PAGE_SIZE;
    const char *last =
        is_full ? json_text_at(json_array_get(rows, json_array_size(rows) - 1), "transactionKey") : NULL;

    if (!response_ok(response) || !json_is_array(rows) || (is_full && (!last || text_equal(last, after)))) {
        listing_fail(&dialogue, response);
        return;
    }

    json_auto_t *by_order = json_object();
    json_t *payments = json_array();
    const char *order_id;
    size_t index;
    json_t *row;

    /* An order's later row has the last word. */
    json_array_foreach (rows, index, row) {
        const char *earlier;

        order_id = json_text_at(row, "orderId");
        earlier = json_text_at(json_object_get(by_order, order_id), "transactionAt");
        if (toss_is_order_id(order_id) && listing_is_id(json_text_at(row, "paymentKey")) &&
            g_strcmp0(json_text_at(row, "transactionAt"), earlier) >= 0)
            json_object_set(by_order, order_id, row);
    }
    json_object_foreach (by_order, order_id, row)
        json_array_append_new(payments, json_pack("{ss sO}", "name", order_id, "shown", row));
    listing_conclude(&dialogue, json_pack("{so ss*}", "payments", payments, "cursor", last));
}

static bool stands(const json_t *payment)
{
    return status_in(payment, "DONE PARTIAL_CANCELED") ||
           (status_in(payment, "CANCELED") && toss_refund_of(payment) == TOSS_REFUND_FAILED);
}

static bool is_card_approval(const json_t *row)
{
    return status_in(row, "DONE") && word_in(json_text_at(row, "method"), CARD_AND_EASY_PAY);
}

/* A row shows the payment as it was. That is enough for the usual one, since a cancellation has a row too. */
static bool row_is_enough(const json_t *row, const struct owner *owner)
{
    return is_card_approval(row) && word_in(owner->status, STEP_SUCCEEDED) && !owner->undoing;
}

/* 0 if it has none. */
static json_int_t time_at(const json_t *payment, const char *name)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(json_text_at(payment, name) ?: "", NULL);

    return time ? g_date_time_to_unix(time) : 0;
}

/* With no mark, it goes by the id that its saga would have. Only a card's approval says when it was made. */
static json_t *judge_unowned(const struct dialogue *dialogue, const json_t *payment, bool is_row)
{
    if (is_row && stands(payment) && !is_card_approval(payment))
        return json_pack("{sb}", "again", true);

    g_autofree char *saga_id = g_strconcat(setting_text(dialogue->settings, "saga_id_prefix") ?: "",
                                           json_text_at(payment, "orderId"), NULL);
    json_t *effect = listing_effect(saga_id, NULL, stands(payment), toss_result(payment), NULL);
    json_int_t made_at = time_at(payment, is_row ? "transactionAt" : "requestedAt");

    return json_pack("{so sI sI}", "effect", listing_made_by(effect, saga_id), "made_at", made_at, "paid_at",
                     MAX(made_at, time_at(payment, "approvedAt")));
}

static json_t *judge(const json_t *payment, bool is_row, const struct owner *owner)
{
    bool has_succeeded = word_in(owner->status, STEP_SUCCEEDED);

    if (is_row ? !row_is_enough(payment, owner)
               : owner->undoing && toss_refund_of(payment) == TOSS_REFUND_PENDING)
        return json_pack("{sb}", "again", true);

    /* A deposit will be a row, and an undo that is yet to be issued will read the payment itself. */
    if ((status_in(payment, TOSS_WAITING) && word_in(owner->status, STEP_OPEN)) ||
        (!stands(payment) && has_succeeded && owner->undoing))
        return NULL;

    bool is_returned = toss_is_only_returned(payment);

    if (is_returned && !stands(payment))
        return NULL;

    json_t *reversals = json_array();

    if (has_succeeded && !owner->undoing && !status_in(payment, "DONE") && !is_returned)
        json_array_append_new(reversals, toss_reversal(owner, false, payment, TOSS_TAKEN_BACK));
    return json_pack("{so so}", "effect",
                     listing_effect(owner->effect_id, owner->replaced ? owner->key : NULL, stands(payment),
                                    toss_result(payment), reversals),
                     "reversals", reversals);
}

void toss_examine(const struct exchange *exchange, struct decision *decision)
{
    struct dialogue dialogue = dialogue_of(exchange, decision);
    const json_t *row = json_at(exchange->subject, "shown");
    const char *order_id = json_text_at(exchange->subject, "name");
    const struct http_response *response = row ? NULL : toss_look_up(&dialogue, order_id);
    const json_t *payment = response ? toss_payment_in(response, order_id) : row;
    struct owner owner;

    dialogue.errors = &toss_errors;
    if (json_is_null(payment))
        listing_conclude(&dialogue, NULL);
    else if (response && !payment)
        listing_fail(&dialogue, response);
    else if (payment && owner_fetch(&dialogue, json_text_at(payment, "paymentKey"), &owner))
        listing_conclude(&dialogue, owner.saga_id ? judge(payment, row != NULL, &owner)
                                                  : judge_unowned(&dialogue, payment, row != NULL));
}
