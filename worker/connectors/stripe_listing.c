/*
 * Stripe's part in reconciliation. The intents that were created in the window are listed, a hundred at a
 * time. Stripe cannot list intents by when they changed, so the window's events then name the older ones.
 */
#include "stripe.h"

#define PAGE_SIZE 100

static const char *const event_types[] = {
    "payment_intent.amount_capturable_updated",
    "payment_intent.succeeded",
    "payment_intent.canceled",
    "refund.created",
    "refund.updated",
    "refund.failed",
    "charge.refunded",
    "charge.refund.updated",
    "charge.dispute.created",
    "charge.dispute.updated",
    "charge.dispute.funds_withdrawn",
    "charge.dispute.closed",
};

struct cursor {
    bool in_events;
    const char *after;
    int64_t limit;
};

static void request_page(struct dialogue *dialogue, const struct cursor *cursor, int64_t since)
{
    struct http_request *request =
        stripe_request(dialogue, "GET", cursor->in_events ? "/v1/events" : "/v1/payment_intents", NULL);
    json_auto_t *created = stripe_number(since);
    json_auto_t *limit = stripe_number(cursor->limit);

    request_query(request, "created[gte]", json_string_value(created));
    request_query(request, "limit", json_string_value(limit));
    request_query(request, "starting_after", cursor->after);
    request_query(request, "expand[]", cursor->in_events ? NULL : "data.latest_charge");
    for (size_t i = 0; cursor->in_events && i < G_N_ELEMENTS(event_types); i++) {
        g_autofree char *name = g_strdup_printf("types[%zu]", i);

        request_query(request, name, event_types[i]);
    }
}

/* NULL if the intents' listing has covered it. A refund or a dispute may name only its charge. */
static const char *name_in_event(const json_t *event, int64_t since)
{
    const json_t *object = json_at(event, "data.object");

    if (!json_text_is(object, "object", "payment_intent"))
        return json_text_at(object, "payment_intent") ?: json_text_at(object, "charge");
    return json_integer_at(object, "created") < since ? json_text_at(object, "id") : NULL;
}

static json_t *cursor_to_json(struct cursor cursor)
{
    return json_pack("{sb ss* sI}", "in_events", cursor.in_events, "after", cursor.after, "limit",
                     (json_int_t)cursor.limit);
}

void stripe_list(const struct exchange *exchange, struct decision *decision)
{
    struct dialogue dialogue = dialogue_of(exchange, decision);
    const struct http_response *response = dialogue_take(&dialogue);
    int64_t since = json_integer_at(exchange->subject, "since");
    struct cursor cursor = {json_is_true(json_at(exchange->subject, "cursor.in_events")),
                            json_text_at(exchange->subject, "cursor.after"),
                            json_integer_at(exchange->subject, "cursor.limit") ?: PAGE_SIZE};

    dialogue.errors = &stripe_errors;
    if (!response) {
        request_page(&dialogue, &cursor, since);
        return;
    }
    if (response_ok(response) && response->cut && cursor.limit > 1) {
        cursor.limit /= 2;
        listing_conclude(&dialogue, json_pack("{s[] so}", "payments", "cursor", cursor_to_json(cursor)));
        return;
    }

    const json_t *rows = json_at(response->json, "data");
    bool has_more = json_is_true(json_at(response->json, "has_more"));
    const char *last = json_text_at(json_array_get(rows, json_array_size(rows) - 1), "id");

    if (!response_ok(response) || !json_is_array(rows) ||
        !json_is_boolean(json_at(response->json, "has_more")) ||
        (has_more && (!last || text_equal(last, cursor.after)))) {
        listing_fail(&dialogue, response);
        return;
    }

    json_t *payments = json_array();
    size_t index;
    json_t *row;

    json_array_foreach (rows, index, row) {
        const char *name = cursor.in_events ? name_in_event(row, since) : json_text_at(row, "id");
        const char *refund = json_text_at(row, "data.object.id");

        if (stripe_is_return(json_at(row, "data.object")) && listing_is_id(refund))
            json_array_append_new(payments, json_pack("{ss}", "name", refund));
        if (listing_is_id(name))
            json_array_append_new(
                payments, json_pack("{ss sO*}", "name", name, "shown", cursor.in_events ? NULL : row));
    }

    json_t *next = has_more           ? cursor_to_json((struct cursor){cursor.in_events, last, cursor.limit})
                   : cursor.in_events ? NULL
                                      : cursor_to_json((struct cursor){true, NULL, PAGE_SIZE});

    listing_conclude(&dialogue, json_pack("{so so*}", "payments", payments, "cursor", next));
}

/* An intent, with all that can have taken its money back. The lists are NULL if they were not needed. */
struct reading {
    const json_t *intent;
    const json_t *refunds;
    const json_t *disputes;
};

/* False once something is decided. Stripe no longer has what a test account has deleted. */
static bool is_answer(struct dialogue *dialogue, const struct http_response *response, bool is_readable)
{
    if (response && dialogue_code_in(dialogue, response, "resource_missing"))
        listing_conclude(dialogue, NULL);
    else if (response && !(response_ok(response) && is_readable))
        listing_fail(dialogue, response);
    return response && response_ok(response) && is_readable;
}

static const json_t *list_in(struct dialogue *dialogue, const struct http_response *response)
{
    const json_t *rows = response ? json_at(response->json, "data") : NULL;

    return is_answer(dialogue, response, json_is_array(rows)) ? rows : NULL;
}

static const char *intent_of_charge(struct dialogue *dialogue, const char *charge)
{
    const struct http_response *response = dialogue_take(dialogue);

    if (!response)
        stripe_request(dialogue, "GET", "/v1/charges/%s", charge);
    if (!response || !is_answer(dialogue, response, json_text_is(response->json, "id", charge)))
        return NULL;
    if (listing_is_id(json_text_at(response->json, "payment_intent")))
        return json_text_at(response->json, "payment_intent");
    listing_conclude(dialogue, NULL);
    return NULL;
}

static bool has_refunds(const json_t *intent)
{
    return json_integer_at(intent, "latest_charge.amount_refunded") > 0 && status_in(intent, "succeeded");
}

/* False once something is decided. */
static bool read_by_name(struct dialogue *dialogue, const char *name, struct reading *reading)
{
    const char *id = after_prefix(name, "pi_") ? name : intent_of_charge(dialogue, name);
    const struct http_response *response = id ? stripe_get_intent(dialogue, id) : NULL;

    if (!response || !is_answer(dialogue, response, json_text_is(response->json, "id", id)))
        return false;
    reading->intent = response->json;
    if (!status_in(reading->intent, "succeeded"))
        return true;
    if (has_refunds(reading->intent)) {
        reading->refunds = list_in(dialogue, stripe_get_refunds(dialogue, id));
        if (!reading->refunds)
            return false;
    }
    response = dialogue_take(dialogue);
    if (!response)
        request_query(stripe_request(dialogue, "GET", "/v1/disputes", NULL), "payment_intent", id);
    reading->disputes = list_in(dialogue, response);
    return reading->disputes != NULL;
}

/* As the undo judges it. After a partial capture, another's refund may be only the release of the rest. */
static bool is_all_refunded(const struct reading *reading)
{
    const json_t *intent = reading->intent;
    int64_t refunded = json_integer_at(intent, "latest_charge.amount_refunded");
    size_t index;
    json_t *refund;

    json_array_foreach (reading->refunds, index, refund)
        if (stripe_is_by_an_undo(refund) && !stripe_has_failed(refund) &&
            refunded == json_integer_at(intent, "amount_received"))
            return true;
    return json_is_true(json_at(intent, "latest_charge.refunded")) ||
           refunded == json_integer_at(intent, "amount");
}

/* Whether any part of the money is held or taken. */
static bool stands(const struct reading *reading)
{
    int64_t left = json_integer_at(reading->intent, "amount_received");
    size_t index;
    json_t *dispute;

    if (!status_in(reading->intent, "succeeded"))
        return status_in(reading->intent, "requires_capture");
    json_array_foreach (reading->disputes, index, dispute)
        if (!stripe_dispute_is_over(dispute) && !status_in(dispute, INQUIRY))
            left -= json_integer_at(dispute, "amount");
    return left > 0 && !is_all_refunded(reading);
}

static json_t *reversals_of(const struct reading *reading, const struct owner *owner)
{
    json_t *reversals = json_array();
    size_t index;
    json_t *cause;

    if (!owner->saga_id)
        return reversals;
    if (!owner->undoing && status_in(reading->intent, "canceled") && word_in(owner->status, STEP_SUCCEEDED))
        json_array_append_new(reversals, stripe_reversal(owner, false, reading->intent, WAS_CANCELED));

    /* Stripe lists the newest first. */
    json_array_foreach (reading->refunds, index, cause)
        if (!owner->undoing && stripe_is_outside_refund(cause))
            json_array_insert_new(reversals, 0, stripe_reversal(owner, false, cause, WAS_REFUNDED));
    json_array_foreach (reading->disputes, index, cause)
        if (!stripe_dispute_is_over(cause))
            json_array_append_new(reversals, stripe_reversal(owner, false, cause, IS_DISPUTED));
    return reversals;
}

/* Whether returns, and nothing else, have taken money from it. */
static bool is_only_returned(const struct reading *reading)
{
    size_t index;
    json_t *cause;

    json_array_foreach (reading->disputes, index, cause)
        if (!stripe_dispute_is_over(cause))
            return false;
    json_array_foreach (reading->refunds, index, cause)
        if (!stripe_has_failed(cause) && !stripe_is_return(cause))
            return false;
    return index > 0;
}

static json_t *judge(const struct reading *reading, const struct owner *owner)
{
    const json_t *intent = reading->intent;
    const char *effect_id = json_text_at(intent, "metadata.saga_effect_id");
    const char *key = json_text_at(intent, "metadata.saga_key");
    bool is_standing = stands(reading);

    if (!is_standing && is_only_returned(reading))
        return NULL;

    /* A later step's undo can return the money while this step's is yet to be issued. */
    if (!is_standing && owner->undoing && word_in(owner->status, STEP_SUCCEEDED))
        return NULL;

    /* With no marks, the owner may be a capture, and the effect id is at most that of the step that created
     * it. */
    if (!stripe_has_marks(intent)) {
        if (owner->saga_id ? status_in(intent, "requires_capture") : !effect_id)
            return NULL;

        /* Its end reverses no step. Under its own id, it only leaves the list of orphans. */
        if (!owner->saga_id && !is_standing)
            effect_id = json_text_at(intent, "id");
        effect_id = owner->effect_id ?: effect_id;
        key = owner->replaced ? owner->key : NULL;
    }
    if (!listing_is_id(effect_id) || (key && !listing_is_id(key)))
        return NULL;

    json_t *reversals = reversals_of(reading, owner);

    json_t *effect = listing_effect(effect_id, key, is_standing, stripe_result(intent), reversals);
    json_int_t made_at = json_integer_at(intent, "created");

    return json_pack("{so ss* so sI sI}", "effect",
                     listing_made_by(effect, json_text_at(intent, "metadata.saga_id")), "installation",
                     json_text_at(intent, "metadata.saga_installation"), "reversals", reversals, "made_at",
                     made_at, "paid_at", MAX(made_at, json_integer_at(intent, "latest_charge.created")));
}

void stripe_examine(const struct exchange *exchange, struct decision *decision)
{
    struct dialogue dialogue = dialogue_of(exchange, decision);
    struct reading reading = {.intent = json_at(exchange->subject, "shown")};
    struct owner owner = {0};
    const char *name = json_text_at(exchange->subject, "name") ?: "";

    dialogue.errors = &stripe_errors;
    if (after_prefix(name, "re_") || after_prefix(name, "pyr_")) {
        stripe_examine_return(&dialogue, name);
        return;
    }
    if (has_refunds(reading.intent) || json_is_true(json_at(reading.intent, "latest_charge.disputed"))) {
        listing_conclude(&dialogue, json_pack("{sb}", "again", true));
        return;
    }
    if (!reading.intent && !read_by_name(&dialogue, name, &reading))
        return;

    const json_t *intent = reading.intent;

    /* Whatever becomes of an unpaid intent will be an event. */
    if (!status_in(intent, AUTHORIZED " canceled")) {
        listing_conclude(&dialogue, NULL);
        return;
    }

    bool is_plain = stripe_has_marks(intent) && stands(&reading) && !reading.refunds &&
                    !json_array_size(reading.disputes);

    /* The saga is read after Stripe, so it shows any undo whose work Stripe has shown. */
    if (!is_plain && !owner_fetch(&dialogue, json_text_at(intent, "id"), &owner))
        return;
    if (owner.saga_id && stripe_is_another_sagas(intent, owner.saga_id, owner.effect_id))
        owner = (struct owner){0};
    listing_conclude(&dialogue, judge(&reading, &owner));
}
