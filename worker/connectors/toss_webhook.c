/* Toss's webhooks. Anyone can send one, so all that is taken from it is which order to ask Toss about. */
#include "toss.h"

/* The order's payment, or NULL once something is decided. */
static const json_t *fetch_payment(struct dialogue *dialogue, const char *order_id)
{
    const struct http_response *response = toss_look_up(dialogue, order_id);
    const json_t *payment = response ? toss_payment_in(response, order_id) : NULL;

    if (json_is_null(payment))
        decide_ignore(dialogue->decision, "Toss has decided nothing about this order");
    else if (response && !payment)
        decide_answer(dialogue->decision, 503, "could not confirm the event with Toss");
    return json_is_null(payment) ? NULL : payment;
}

/*
 * Only the saga knows the amount, so an open step is just told to look up at once. A step that is closed
 * hears of the success itself: if it was given up, that is what gets the buyer a refund. The first report has
 * no event id, so that it is `stale` again if the second is lost and Toss sends anew.
 */
static void report_payment(struct dialogue *dialogue, const struct owner *owner, const json_t *payment)
{
    struct decision *decision = dialogue->decision;

    owner_report(dialogue, owner, false, OUTCOME_SUCCEEDED, toss_result(payment),
                 json_sprintf("toss:%s:DONE", json_text_at(payment, "orderId")));
    decision->report_if_stale = decision->report;
    owner_look_up(dialogue, owner, false);
}

/*
 * No saga has named this payment yet, so the queue's settings say where its news belongs. A step that waits
 * for another try would take it for a success with no check of the amount, so that step must name it first.
 */
static void report_unowned(struct dialogue *dialogue, const json_t *payment)
{
    struct decision *decision = dialogue->decision;
    struct owner owner;

    if (!status_in(payment, "DONE")) {
        decide_ignore(decision, "no saga has this payment, and it is not paid");
    } else if (!owner_fetch(dialogue, json_text_at(payment, "paymentKey"), &owner)) {
        decision->presumed_saga = g_strconcat(setting_text(dialogue->settings, "saga_id_prefix") ?: "",
                                              json_text_at(payment, "orderId"), NULL);
        decision->presumed_step = setting_text(dialogue->settings, "webhook_step");
    } else if (!owner.saga_id || owner.awaits_amendment) {
        decide_answer(decision, 503, "no saga has named this payment yet; send it again");
    } else {
        report_payment(dialogue, &owner, payment);
    }
}

static void report_refund(struct dialogue *dialogue, const struct owner *owner, const json_t *payment)
{
    enum toss_refund refund = toss_refund_of(payment);

    if (text_equal(owner->status, "undone") && refund == TOSS_REFUND_FAILED)
        decide_report(dialogue->decision, toss_reversal(owner, true, payment, TOSS_NOT_REFUNDED));
    else if (text_equal(owner->status, "undoing") && status_in(payment, "CANCELED " TOSS_FAILED) &&
             refund != TOSS_REFUND_PENDING)
        owner_look_up(dialogue, owner, true);
    else
        decide_ignore(dialogue->decision, "the saga is returning this payment itself");
}

/*
 * The step has succeeded, and Toss did not show DONE. That reading may be older than the deposit, so it is
 * taken again. The second may show our own undo, so the saga is read again too.
 */
static void confirm_reversal(struct dialogue *dialogue, const json_t *earlier)
{
    const char *key = json_text_at(earlier, "paymentKey");
    const json_t *payment = fetch_payment(dialogue, json_text_at(earlier, "orderId"));
    struct owner owner;

    if (!payment || !owner_fetch(dialogue, key, &owner))
        return;
    if (!owner.saga_id || owner.undoing || owner.replaced || toss_is_only_returned(payment) ||
        (status_in(payment, "DONE") && json_text_is(payment, "paymentKey", key)))
        decide_ignore(dialogue->decision, "nothing was taken back");
    else
        decide_report(dialogue->decision, toss_reversal(&owner, false, payment, TOSS_TAKEN_BACK));
}

static void report_unpaid(struct dialogue *dialogue, const struct owner *owner, const json_t *payment)
{
    bool waits = status_in(payment, TOSS_WAITING);
    bool is_confirmations_answer =
        text_equal(owner->status, "running") && (waits || status_in(payment, "ABORTED"));

    if (owner->undoing)
        report_refund(dialogue, owner, payment);
    else if (word_in(owner->status, STEP_SUCCEEDED))
        confirm_reversal(dialogue, payment);
    else if (owner->leased && !is_confirmations_answer)
        owner_ask_again(dialogue);
    else if (!owner->leased && !waits && word_in(owner->status, STEP_OPEN))
        owner_look_up(dialogue, owner, false);
    else
        decide_ignore(dialogue->decision, "the event settles nothing");
}

/* Tells the latest return how its transfer to a bank account has ended. False if that is no news to it. */
static bool report_return(struct dialogue *dialogue, const json_t *payment)
{
    const json_t *latest = toss_latest_cancel(payment);
    g_autofree char *effect_id = toss_return_of(latest);
    enum toss_refund refund = toss_refund_of(payment);
    struct owner owner;

    if (!toss_is_return(latest) || !json_has(payment, "virtualAccount") || refund == TOSS_REFUND_PENDING ||
        !status_in(payment, "PARTIAL_CANCELED CANCELED"))
        return false;
    if (!owner_fetch(dialogue, effect_id, &owner))
        return true;
    if (owner.leased)
        owner_ask_again(dialogue);
    else if (word_in(owner.status, STEP_OPEN))
        owner_look_up(dialogue, &owner, false);
    else if (word_in(owner.status, STEP_SUCCEEDED) && refund == TOSS_REFUND_FAILED)
        decide_report(dialogue->decision, toss_reversal(&owner, false, payment, TOSS_NOT_REFUNDED));
    return dialogue->decision->kind != DECIDED_NOTHING;
}

static void report_order(struct dialogue *dialogue, const char *order_id)
{
    const json_t *payment = fetch_payment(dialogue, order_id);
    struct owner owner;

    if (!payment || report_return(dialogue, payment) ||
        !owner_fetch(dialogue, json_text_at(payment, "paymentKey"), &owner))
        return;
    if (!owner.saga_id)
        report_unowned(dialogue, payment);
    else if (status_in(payment, "DONE"))
        report_payment(dialogue, &owner, payment);
    else
        report_unpaid(dialogue, &owner, payment);
}

void toss_webhook(const struct exchange *webhook, struct decision *decision)
{
    struct dialogue dialogue = dialogue_of(webhook, decision);
    json_auto_t *event = json_from_bytes(webhook->body, webhook->size);
    const char *order_id = json_text_at(event, json_has(event, "data") ? "data.orderId" : "orderId");

    if (!json_is_object(event))
        decide_answer(decision, 400, "the body is not a Toss event");
    else if (!toss_is_order_id(order_id))
        decide_ignore(decision, "the event is not about an order");
    else
        report_order(&dialogue, order_id);
}
