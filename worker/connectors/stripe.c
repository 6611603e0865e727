/*
 * Stripe. One step creates a PaymentIntent, which moves no money, and a later one confirms it. The intent's
 * id is thus committed before anything can be charged, and an intent is charged at most once. That, and not
 * the idempotency key, is what rules out a second charge: a key dies after a day and can be stuck on a 500.
 * Every lookup reads the intent by its id, which does not lag; Stripe's search is never used.
 */
#include "stripe.h"

/* Copies the payload's strings and booleans under these names. */
static json_t *with_options(json_t *form, const struct payment *payment, const char *names)
{
    const char *name;
    json_t *value;

    json_object_foreach (payment->command->payload, name, value) {
        if (word_in(name, names) && json_string_length(value) > 0)
            json_object_set(form, name, value);
        else if (word_in(name, names) && json_is_boolean(value))
            json_object_set_new(form, name, json_string(json_is_true(value) ? "true" : "false"));
    }
    return form;
}

/* An intent that nobody confirms is no effect, so a lost reply leaves no doubt. */
static void create(struct dialogue *dialogue)
{
    struct payment payment;

    if (!stripe_read_payment(dialogue, &payment, false))
        return;

    g_autofree char *currency = g_ascii_strdown(payment.money.currency, -1);
    json_t *form =
        json_pack("{so ss ss ss ss ss ss*}", "amount", stripe_number(payment.amount), "currency", currency,
                  "capture_method", "manual", "allowed_payment_method_types[]", "card", "metadata[saga_id]",
                  payment.command->saga_id, "metadata[saga_effect_id]", payment.command->effect_id,
                  "metadata[saga_installation]", dialogue->installation);
    const struct http_response *response = stripe_post(
        &payment, "/v1/payment_intents", "",
        with_options(form, &payment, "capture_method customer description receipt_email"), HARMLESS);

    if (!response)
        return;
    payment.id = json_text_at(response->json, "id");
    if (stripe_intent_in(response, payment.id) && stripe_has_amount(&payment, response->json, "amount"))
        stripe_conclude(&payment, OUTCOME_SUCCEEDED, response->json, NULL);
    else if (stripe_is_refusal(&payment, response))
        dialogue_reject(dialogue, response);
    else
        dialogue_fail(dialogue, response);
}

static bool is_another_sagas(const struct payment *payment, const json_t *intent)
{
    return stripe_is_another_sagas(intent, payment->command->saga_id, payment->command->effect_id);
}

/*
 * Decides, and returns true, if the intent's money is no longer all there. Its status does not change when
 * that happens. Returns of a payment that this saga made take nothing back.
 */
static bool judge_taken_back(struct payment *payment, const json_t *intent)
{
    const char *refunded = "the payment was refunded, in whole or in part";

    if (json_is_true(json_at(intent, "latest_charge.disputed")))
        return stripe_conclude(payment, OUTCOME_REVERSED, intent, IS_DISPUTED);
    if (json_integer_at(intent, "latest_charge.amount_refunded") <= 0)
        return false;
    if (!stripe_has_marks(intent))
        return stripe_conclude(payment, OUTCOME_REVERSED, intent, refunded);

    const struct http_response *response = stripe_get_refunds(payment->dialogue, payment->id);
    size_t index;
    json_t *refund;

    if (!response)
        return true;
    json_array_foreach (json_at(response->json, "data"), index, refund)
        if (!stripe_has_failed(refund) && !stripe_is_return(refund))
            return stripe_conclude(payment, OUTCOME_REVERSED, intent, refunded);
    if (response_ok(response) && json_is_false(json_at(response->json, "has_more")))
        return false;
    dialogue_fail(payment->dialogue, response);
    return true;
}

/*
 * A failed attempt leaves the intent open to another card. That is wanted while the step may be tried again,
 * and its undo closes the intent if no try comes. Otherwise `refusal`, which this takes over, is reported
 * only once the intent is canceled. NULL means that all is decided.
 */
static void close_and_reject(struct payment *payment, json_t *refusal, intent_judge *judge)
{
    if (payment->command->may_retry) {
        stripe_reject(payment, refusal);
        return;
    }

    const struct http_response *response = refusal ? stripe_cancel(payment, "-close", HARMLESS) : NULL;
    const json_t *intent = response ? stripe_intent_in(response, payment->id) : NULL;

    /* Until then the buyer may pay, whatever this attempt did. */
    payment->dialogue->doubt = !payment->command->lookup;
    if (response && stripe_is_refusal(payment, response))
        intent = stripe_fetch_intent(payment);
    else if (response && !intent)
        dialogue_fail(payment->dialogue, response);

    if (status_in(intent, "canceled"))
        stripe_reject(payment, json_incref(refusal));
    else if (intent && (status_in(intent, PAYABLE) || !judge(payment, intent)))
        stripe_conclude(payment, OUTCOME_PENDING, intent,
                        "the payment failed, and Stripe did not cancel the intent");
    json_decref(refusal);
}

static bool reject_payable(struct payment *payment, const json_t *intent, const char *code, const char *error,
                           intent_judge *judge)
{
    json_t *refusal = with_code(stripe_result(intent), code);

    if (!payment->command->may_retry)
        json_object_set_new(refusal, "status", json_string("canceled"));
    json_object_set_new(refusal, "error", json_string(error));
    close_and_reject(payment, refusal, judge);
    return true;
}

/* Decides, and returns true, if the intent can never pay for this saga. */
static bool reject_unusable(struct payment *payment, const json_t *intent)
{
    if (is_another_sagas(payment, intent))
        return stripe_refuse(payment, intent, "payment_in_use", "the intent belongs to another saga");
    return status_in(intent, "canceled") &&
           stripe_refuse(payment, intent, "intent_canceled", "the intent is canceled");
}

static bool is_of_an_earlier_try(const struct payment *payment, const json_t *intent)
{
    const struct command *command = payment->command;
    int64_t marked = key_number(json_text_at(intent, "metadata.saga_key"), command->effect_id);

    return marked > 0 && marked < key_number(command->idempotency_key, command->effect_id);
}

/* An intent that this saga made or has tried takes each try's amount. One from a checkout must have it. */
static bool may_set_amount(const struct payment *payment, const json_t *intent)
{
    return json_has(intent, "metadata.saga_effect_id") && !stripe_is_marked(payment, intent) &&
           (status_in(intent, UNCONFIRMED) ||
            (status_in(intent, PAYABLE) && is_of_an_earlier_try(payment, intent)));
}

/* A restored saga meets its own later capture. */
static bool is_captured_in_part(const struct payment *payment, const json_t *intent)
{
    return status_in(intent, "succeeded") && stripe_has_marks(intent) &&
           json_text_is(intent, "capture_method", "manual") &&
           json_integer_at(intent, "amount_received") < payment->amount;
}

static bool judge_authorization(struct payment *payment, const json_t *intent)
{
    bool right_amount = stripe_has_amount(payment, intent, "amount");

    if (reject_unusable(payment, intent))
        return true;
    if (may_set_amount(payment, intent))
        return false;
    if (status_in(intent, PAYABLE) && !right_amount)
        return reject_payable(payment, intent, "amount_mismatch", "the intent is for another amount",
                              judge_authorization);
    if (status_in(intent, "requires_payment_method") && stripe_is_marked(payment, intent))
        return reject_payable(payment, intent, payment->decline ?: "payment_method_required",
                              "the intent has no payment method that works", judge_authorization);
    if (status_in(intent, UNCONFIRMED))
        return false;
    if (!right_amount || !(stripe_has_amount(payment, intent, stripe_amount_field(intent)) ||
                           is_captured_in_part(payment, intent)))
        return stripe_conclude(payment, OUTCOME_REVERSED, intent, "Stripe shows another amount");
    if (status_in(intent, AUTHORIZED) && judge_taken_back(payment, intent))
        return true;

    /* Webhooks and listings name the key that is marked, so it must be the one that succeeds. */
    return json_has(intent, "metadata.saga_command") && !is_of_an_earlier_try(payment, intent) &&
           stripe_conclude(payment, status_in(intent, AUTHORIZED) ? OUTCOME_SUCCEEDED : OUTCOME_PENDING,
                           intent, NULL);
}

/* The card is attached here and a decline detaches it, so a stray confirmation cannot try it again. */
static json_t *form_of_try(const struct payment *payment, const json_t *intent)
{
    json_t *form = stripe_marks(payment, payment->amount);
    bool may_change = may_set_amount(payment, intent);

    if (may_change && !stripe_has_amount(payment, intent, "amount")) {
        g_autofree char *currency = g_ascii_strdown(payment->money.currency, -1);

        json_object_set_new(form, "amount", stripe_number(payment->amount));
        json_object_set_new(form, "currency", json_string(currency));
    }
    return with_options(form, payment, may_change || status_in(intent, UNCONFIRMED) ? "payment_method" : "");
}

/* Marks the intent with the command's key, and confirms it. Returns a final refusal, or NULL once decided. */
static json_t *mark_and_confirm(struct payment *payment, const json_t *intent)
{
    if (!stripe_is_marked(payment, intent)) {
        const struct http_response *response =
            stripe_post(payment, "/v1/payment_intents/%s", "-mark", form_of_try(payment, intent), HARMLESS);

        payment->decline = json_text_at(intent, "last_payment_error.code");
        intent = response ? stripe_intent_in(response, payment->id) : NULL;
        if (!intent || !stripe_is_marked(payment, intent))
            return stripe_follow(payment, response, judge_authorization);
        if (judge_authorization(payment, intent))
            return NULL;
    }

    json_t *form = with_options(json_object(), payment, "return_url off_session error_on_requires_action");

    return stripe_follow(payment,
                         stripe_post(payment, "/v1/payment_intents/%s/confirm", "", form, MOVES_MONEY),
                         judge_authorization);
}

static void authorize(struct dialogue *dialogue)
{
    struct payment payment;
    const json_t *intent = stripe_begin(dialogue, &payment, judge_authorization);

    if (intent)
        close_and_reject(&payment, mark_and_confirm(&payment, intent), judge_authorization);
}

static bool judge_capture(struct payment *payment, const json_t *intent)
{
    if (reject_unusable(payment, intent))
        return true;
    if (status_in(intent, PAYABLE))
        return reject_payable(payment, intent, "not_authorized", "the intent holds no authorization",
                              judge_capture);
    if (status_in(intent, "processing"))
        return stripe_conclude(payment, OUTCOME_PENDING, intent, NULL);
    if (status_in(intent, "requires_capture"))
        return !money_is_in(&payment->money, json_text_at(intent, "currency")) &&
               stripe_refuse(payment, intent, "amount_mismatch", "the intent is in another currency");
    if (!stripe_has_amount(payment, intent, "amount_received"))
        return stripe_conclude(payment, OUTCOME_REVERSED, intent, "Stripe captured another amount");
    return judge_taken_back(payment, intent) || stripe_conclude(payment, OUTCOME_SUCCEEDED, intent, NULL);
}

static void capture(struct dialogue *dialogue)
{
    struct payment payment;

    if (!stripe_begin(dialogue, &payment, judge_capture))
        return;

    json_t *form = json_pack("{so}", "amount_to_capture", stripe_number(payment.amount));
    const struct http_response *response =
        stripe_post(&payment, "/v1/payment_intents/%s/capture", "", form, MOVES_MONEY);

    stripe_reject(&payment, stripe_follow(&payment, response, judge_capture));
}

static void stripe_next(const struct exchange *exchange, struct decision *decision)
{
    static const struct action actions[] = {
        {"create", NULL, false, create},
        {"authorize", "find_payment", false, authorize},
        {"capture", "find_capture", false, capture},
        {"refund", "find_refund", true, stripe_undo},
        {RETURN_ACTION, RETURN_LOOKUP, false, stripe_return},
        {0},
    };

    dialogue_run(exchange, decision, actions, &stripe_errors);
}

static const struct config_key stripe_keys[] = {
    {.name = "url", .type = CONFIG_URL, .required = true},
    {.name = "api_key", .type = CONFIG_SECRET, .required = true},
    {.name = "webhook_secret", .type = CONFIG_SECRET},
    {0},
};

const struct connector stripe_connector = {.name = "stripe",
                                           .keys = stripe_keys,
                                           .next = stripe_next,
                                           .webhook = stripe_webhook,
                                           .list = stripe_list,
                                           .examine = stripe_examine,
                                           .object = stripe_object};
