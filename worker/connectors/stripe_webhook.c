/*
 * Stripe's webhooks. An event has the shape of its endpoint's API version and shows its object as it once
 * was. So only fields that every version has are taken from it, and the intent is read for the rest.
 */
#include "signature.h"
#include "stripe.h"

struct event {
    struct dialogue *dialogue;
    const char *id;
    const json_t *object; /* an intent, a charge, a refund or a dispute */
    const char *intent_id;
    struct owner owner;
};

static void ignore(const struct event *event)
{
    decide_ignore(event->dialogue->decision, "the event settles nothing");
}

static void ask_again(const struct event *event)
{
    decide_answer(event->dialogue->decision, 503, "could not confirm the event with Stripe");
}

/* Decides, and returns true, if the object is marked by a saga other than the intent's owner. */
static bool is_foreign(const struct event *event, const json_t *object)
{
    if (event->owner.saga_id &&
        !stripe_is_another_sagas(object, event->owner.saga_id, event->owner.effect_id))
        return false;
    decide_ignore(event->dialogue->decision, "the payment belongs to no saga of this database");
    return true;
}

static const json_t *fetch_intent(const struct event *event)
{
    const struct http_response *response = stripe_get_intent(event->dialogue, event->intent_id);
    const json_t *intent = response ? stripe_intent_in(response, event->intent_id) : NULL;

    if (response && !intent)
        ask_again(event);
    return intent && !is_foreign(event, intent) ? intent : NULL;
}

static bool has_marked_amount(const json_t *object)
{
    json_auto_t *amount = stripe_number(json_integer_at(object, stripe_amount_field(object)));
    const char *currency = json_text_at(object, "currency");
    const char *marked = json_text_at(object, "metadata.saga_currency");

    return json_equal(amount, json_at(object, "metadata.saga_amount")) && currency && marked &&
           strcasecmp(currency, marked) == 0;
}

/* Reports to the command that marked the event's object. */
static void report_marked(const struct event *event, enum outcome outcome)
{
    const json_t *object = event->object;
    json_t *report = report_new(event->owner.saga_id, json_text_at(object, "metadata.saga_command"), outcome,
                                stripe_result(object));

    json_object_set(report, "idempotency_key", json_at(object, "metadata.saga_key"));
    json_object_set_new(report, "event_id", json_string(event->id));
    decide_report(event->dialogue->decision, report);
}

static void report_reversal(const struct event *event, bool undo, const json_t *cause, const char *error)
{
    decide_report(event->dialogue->decision, stripe_reversal(&event->owner, undo, cause, error));
}

/* The step has been sent again since, with the same intent. That try reads the intent for itself. */
static bool is_of_an_earlier_try(const struct event *event)
{
    const struct owner *owner = &event->owner;
    int64_t marked = key_number(json_text_at(event->object, "metadata.saga_key"), owner->effect_id);

    return MAX(marked, 1) < key_number(owner->key, owner->effect_id) &&
           word_in(owner->status, STEP_OPEN " " STEP_SUCCEEDED);
}

static void on_success(const struct event *event)
{
    if (stripe_has_marks(event->object) && status_in(event->object, AUTHORIZED) &&
        has_marked_amount(event->object) && !is_of_an_earlier_try(event))
        report_marked(event, OUTCOME_SUCCEEDED);
    else
        ignore(event);
}

/* It tells of one attempt, and the buyer may be on the next. So only the lookup, which reads the intent,
 * rejects. */
static void on_failure(const struct event *event)
{
    const struct owner *owner = &event->owner;

    /* If a running attempt misses the failure, the step stays open and its next lookup finds it. */
    if (!word_in(owner->status, STEP_OPEN) || owner->leased || is_of_an_earlier_try(event))
        ignore(event);
    else
        owner_look_up(event->dialogue, owner, false);
}

/* The cancellation's reason does not tell who made it: the dashboard offers ours too. */
static void judge_cancellation(const struct event *event, const json_t *intent)
{
    const struct owner *owner = &event->owner;
    bool is_known = owner->undoing || !word_in(owner->status, STEP_OPEN " " STEP_SUCCEEDED);

    /* A running attempt may be the one that closed it, and it knows why. */
    if (!status_in(intent, "canceled"))
        ask_again(event);
    else if (is_known || (owner->leased && !stripe_was_authorized(intent)))
        ignore(event);
    else if (owner->leased)
        owner_ask_again(event->dialogue);
    else if (word_in(owner->status, STEP_SUCCEEDED) || stripe_was_authorized(intent))
        report_reversal(event, false, intent, WAS_CANCELED);
    else
        owner_report(event->dialogue, owner, false, OUTCOME_REJECTED,
                     with_code(stripe_result(intent), "intent_canceled"), json_string(event->id));
}

static void on_cancellation(const struct event *event)
{
    const json_t *intent = fetch_intent(event);

    if (intent)
        judge_cancellation(event, intent);
}

static void on_own_refund(const struct event *event)
{
    if (stripe_has_failed(event->object))
        report_marked(event, OUTCOME_REVERSED);
    else if (status_in(event->object, "succeeded") && has_marked_amount(event->object))
        report_marked(event, OUTCOME_SUCCEEDED);
    else
        ignore(event);
}

/* An undo counts the refunds of others, so one of those that fails can leave the buyer unpaid. */
static void on_failed_refund(const struct event *event)
{
    if (!word_in(event->owner.status, "undoing undone")) {
        ignore(event);
        return;
    }

    const json_t *intent = fetch_intent(event);

    if (!intent)
        return;
    if (json_is_true(json_at(intent, "latest_charge.refunded")))
        ignore(event);
    else if (text_equal(event->owner.status, "undoing"))
        owner_look_up(event->dialogue, &event->owner, true);
    else
        report_reversal(event, true, event->object, "a refund that the undo had counted has failed");
}

/* Before API version 2025-03-31 a void showed as a refund too. */
static bool is_captured(const struct event *event)
{
    const json_t *intent = fetch_intent(event);

    if (status_in(intent, "canceled"))
        judge_cancellation(event, intent);
    return intent && !status_in(intent, "canceled");
}

static void on_refund(const struct event *event)
{
    if (stripe_is_by_an_undo(event->object))
        on_own_refund(event);
    else if (stripe_has_failed(event->object))
        on_failed_refund(event);
    else if (event->owner.undoing)
        ignore(event);
    else if (is_captured(event))
        report_reversal(event, false, event->object, WAS_REFUNDED);
}

/* It does not say by which refund. */
static void on_refunded_charge(const struct event *event)
{
    if (event->owner.undoing) {
        ignore(event);
        return;
    }

    const struct http_response *response =
        is_captured(event) ? stripe_get_refunds(event->dialogue, event->intent_id) : NULL;
    size_t index;
    json_t *refund;

    if (!response)
        return;
    json_array_foreach (json_at(response->json, "data"), index, refund) {
        if (stripe_is_outside_refund(refund)) {
            report_reversal(event, false, refund, WAS_REFUNDED);
            return;
        }
    }
    if (response_ok(response) && json_is_array(json_at(response->json, "data")))
        ignore(event);
    else
        ask_again(event);
}

/* Also after our own refund, since the buyer may then get the money twice. */
static void on_dispute(const struct event *event)
{
    if (stripe_dispute_is_over(event->object))
        ignore(event);
    else if (fetch_intent(event))
        report_reversal(event, false, event->object, IS_DISPUTED);
}

/* It is news for the return's saga, and none for the payment's. */
static void on_return(struct event *event)
{
    const json_t *refund = event->object;
    struct owner *owner = &event->owner;

    if (!owner_fetch(event->dialogue, json_text_at(refund, "metadata.saga_effect_id"), owner) ||
        is_foreign(event, refund))
        return;
    owner->key = json_text_at(refund, "metadata.saga_key");
    if (!stripe_has_failed(refund))
        on_own_refund(event);
    else if (owner->leased)
        owner_ask_again(event->dialogue);
    else if (word_in(owner->status, STEP_OPEN))
        owner_look_up(event->dialogue, owner, false);
    else if (word_in(owner->status, STEP_SUCCEEDED))
        report_reversal(event, false, refund, "the refund failed");
    else
        ignore(event);
}

static const struct kind {
    const char *types;
    const char *intent_path;
    void (*handle)(const struct event *event);
} kinds[] = {
    {"payment_intent.amount_capturable_updated payment_intent.succeeded", "id", on_success},
    {"payment_intent.payment_failed", "id", on_failure},
    {"payment_intent.canceled", "id", on_cancellation},
    {"charge.expired", "payment_intent", on_cancellation},
    {"charge.refunded", "payment_intent", on_refunded_charge},
    {"refund.created refund.updated refund.failed charge.refund.updated", "payment_intent", on_refund},
    {"charge.dispute.created charge.dispute.updated charge.dispute.funds_withdrawn charge.dispute.closed",
     "payment_intent", on_dispute},
};

/* A refund or a dispute may name only its charge. False once something is decided. */
static bool find_intent(struct event *event, const char *intent_path)
{
    const char *charge = json_text_at(event->object, "charge");

    event->intent_id = json_text_at(event->object, intent_path);
    if (!event->intent_id && charge) {
        const struct http_response *response = dialogue_take(event->dialogue);

        if (!response) {
            stripe_request(event->dialogue, "GET", "/v1/charges/%s", charge);
            return false;
        }
        if (!response_ok(response) || !json_text_is(response->json, "id", charge)) {
            ask_again(event);
            return false;
        }
        event->intent_id = json_text_at(response->json, "payment_intent");
    }
    if (!event->intent_id)
        decide_ignore(event->dialogue->decision, "the event is not about a PaymentIntent");
    return event->intent_id != NULL;
}

void stripe_webhook(const struct exchange *webhook, struct decision *decision)
{
    const char *forged = signature_check_stripe(webhook, setting_text(webhook->settings, "webhook_secret"));

    if (forged) {
        decide_answer(decision, 401, forged);
        return;
    }

    struct dialogue dialogue = dialogue_of(webhook, decision);
    json_auto_t *body = json_from_bytes(webhook->body, webhook->size);
    struct event event = {
        .dialogue = &dialogue, .id = json_text_at(body, "id"), .object = json_at(body, "data.object")};
    const struct kind *kind = NULL;

    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
        if (word_in(json_text_at(body, "type"), kinds[i].types))
            kind = &kinds[i];
    if (!event.id || !event.object)
        decide_answer(decision, 400, "the body is not a Stripe event");
    else if (!kind)
        ignore(&event);
    else if (kind->handle == on_refund && stripe_is_return(event.object))
        on_return(&event);
    else if (find_intent(&event, kind->intent_path) &&
             owner_fetch(&dialogue, event.intent_id, &event.owner) && !is_foreign(&event, event.object))
        kind->handle(&event);
}
