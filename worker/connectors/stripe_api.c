/* Stripe's requests, its errors, and the fields of its objects. */
#include "stripe.h"

#define API_VERSION "2026-12-16.endive"
#define MAX_ID_BYTES 255
#define TOKEN_LENGTH 16 /* every effect id of a saga ends in its random token */

const struct error_format stripe_errors = {"error.code", "error.message", NULL};

/* Stripe departs from ISO 4217 for a few currencies. 0 if it cannot express the amount. */
static int64_t to_stripe_units(const struct money *money)
{
    int64_t amount = money->amount;

    if (word_in(money->currency, "MGA"))
        return amount % 100 == 0 ? amount / 100 : 0;
    if (word_in(money->currency, "ISK UGX"))
        return amount * 100;
    return money_decimals(money) == 3 && amount % 10 != 0 ? 0 : amount;
}

static const char *intent_named_by(const struct command *command)
{
    const char *id = json_text_at(command->payload, "payment_intent");
    bool is_id = id && after_prefix(id, "pi_") && strlen(id) <= MAX_ID_BYTES;

    return is_id && !text_equal(command->action, "create") ? id : NULL;
}

const char *stripe_object(const struct command *command)
{
    return object_of_return(command) ?: intent_named_by(command);
}

bool stripe_read_payment(struct dialogue *dialogue, struct payment *payment, bool needs_intent)
{
    *payment = (struct payment){dialogue, dialogue->command, .id = intent_named_by(dialogue->command)};

    const char *problem = money_read(payment->command->payload, &payment->money);

    if (!problem) {
        payment->amount = to_stripe_units(&payment->money);
        if (payment->amount == 0)
            problem = "Stripe cannot charge this amount in this currency";
    }
    if (needs_intent && !payment->id)
        problem = "\"payment_intent\" must be the id of a PaymentIntent, which begins with pi_";

    /* An intent may be paid or payable, and a rejection would leave it so. */
    if (problem && payment->id)
        decide_error(dialogue->decision, "bad payload: %s", problem);
    else if (problem)
        dialogue_refuse(dialogue, problem);
    return !problem;
}

struct http_request *stripe_request(struct dialogue *dialogue, const char *method, const char *path,
                                    const char *id)
{
    struct http_request *request =
        decide_request(dialogue->decision, method, setting_text(dialogue->settings, "url"), path, id);

    request_header(request, "Authorization", "Bearer %s", setting_text(dialogue->settings, "api_key"));
    request_header(request, "Stripe-Version", API_VERSION);
    return request;
}

const struct http_response *stripe_get_intent(struct dialogue *dialogue, const char *id)
{
    const struct http_response *response = dialogue_take(dialogue);

    if (!response)
        request_query(stripe_request(dialogue, "GET", "/v1/payment_intents/%s", id), "expand[]",
                      "latest_charge");
    return response;
}

const struct http_response *stripe_get_refunds(struct dialogue *dialogue, const char *id)
{
    const struct http_response *response = dialogue_take(dialogue);

    if (!response) {
        struct http_request *request = stripe_request(dialogue, "GET", "/v1/refunds", NULL);

        request_query(request, "payment_intent", id);
        request_query(request, "limit", "100");
    }
    return response;
}

const json_t *stripe_intent_in(const struct http_response *response, const char *id)
{
    return response_ok(response) && json_text_is(response->json, "id", id) &&
                   status_in(response->json, PAYABLE " processing " AUTHORIZED " canceled")
               ? response->json
               : NULL;
}

const json_t *stripe_fetch_intent(struct payment *payment)
{
    const struct http_response *response = stripe_get_intent(payment->dialogue, payment->id);
    const json_t *intent = response ? stripe_intent_in(response, payment->id) : NULL;

    if (response && !intent)
        dialogue_fail(payment->dialogue, response);
    return intent;
}

/* Stripe would answer this key with the same error for the rest of its life. */
static bool key_is_spent(const struct http_response *response)
{
    if (text_equal(header_value(response->headers, "idempotent-replayed"), "true"))
        return response->status == 400 || response->status >= 500;
    return response->status == 400 && json_text_is(response->json, "error.type", "idempotency_error");
}

static bool is_throttled(const struct payment *payment, const struct http_response *response)
{
    return dialogue_code_in(payment->dialogue, response, "rate_limit lock_timeout");
}

bool stripe_is_refusal(const struct payment *payment, const struct http_response *response)
{
    return (response->status == 400 || response->status == 402) &&
           word_in(json_text_at(response->json, "error.type"), "card_error invalid_request_error") &&
           !is_throttled(payment, response) &&
           !text_equal(header_value(response->headers, "stripe-should-retry"), "true");
}

/* A spent key is replaced where the intent's state lets no request work twice. */
const struct http_response *stripe_post(struct payment *payment, const char *path, const char *purpose,
                                        json_t *form, enum risk risk)
{
    const struct http_response *response = NULL;
    const char *key = payment->command->idempotency_key;
    int tries = 0;

    for (; tries < (risk == MOVES_MONEY_AGAIN ? 1 : 2) && (!response || key_is_spent(response)); tries++) {
        response = dialogue_take(payment->dialogue);
        if (!response)
            break;
        if (risk != HARMLESS && response_may_have_acted(response) && !stripe_is_refusal(payment, response) &&
            !is_throttled(payment, response))
            payment->dialogue->doubt = true;
    }
    if (!response) {
        struct http_request *request = stripe_request(payment->dialogue, "POST", path, payment->id);
        const char *name;
        json_t *value;

        if (tries == 0)
            request_header(request, "Idempotency-Key", "%s%s", key, purpose);
        else
            request_header(request, "Idempotency-Key", "%s%s-%lld", key, purpose,
                           (long long)payment->command->attempt);
        json_object_foreach (form, name, value)
            request_form(request, name, json_string_value(value));
    }
    json_decref(form);
    return response;
}

const struct http_response *stripe_cancel(struct payment *payment, const char *purpose, enum risk risk)
{
    return stripe_post(payment, "/v1/payment_intents/%s/cancel", purpose,
                       json_pack("{ss}", "cancellation_reason", "abandoned"), risk);
}

json_t *stripe_believed_refusal(struct payment *payment, const struct http_response *response)
{
    if (!payment->dialogue->doubt &&
        !dialogue_code_in(payment->dialogue, response,
                          "payment_intent_unexpected_state charge_already_refunded"))
        return dialogue_describe(payment->dialogue, response);
    dialogue_fail(payment->dialogue, response);
    return NULL;
}

json_t *stripe_follow(struct payment *payment, const struct http_response *response, intent_judge *judge)
{
    if (!response)
        return NULL;

    const json_t *intent = stripe_intent_in(response, payment->id);

    if (intent && judge(payment, intent))
        return NULL;
    if (!stripe_is_refusal(payment, response)) {
        dialogue_fail(payment->dialogue, response);
        return NULL;
    }
    if (response->status == 402) {
        json_t *decline = dialogue_describe(payment->dialogue, response);

        json_object_set(decline, "decline_code", json_at(response->json, "error.decline_code"));
        return decline;
    }
    intent = stripe_fetch_intent(payment);
    return intent && !judge(payment, intent) ? stripe_believed_refusal(payment, response) : NULL;
}

void stripe_reject(struct payment *payment, json_t *refusal)
{
    if (refusal)
        decide_outcome(payment->dialogue->decision, OUTCOME_REJECTED, with_code(refusal, "refused"));
}

json_t *stripe_marks(const struct payment *payment, int64_t amount)
{
    const struct command *command = payment->command;

    return json_pack("{ss ss ss ss so ss ss*}", "metadata[saga_id]", command->saga_id,
                     "metadata[saga_command]", command->command, "metadata[saga_effect_id]",
                     command->effect_id, "metadata[saga_key]", command->idempotency_key,
                     "metadata[saga_amount]", stripe_number(amount), "metadata[saga_currency]",
                     payment->money.currency, "metadata[saga_installation]", payment->dialogue->installation);
}

bool stripe_is_marked(const struct payment *payment, const json_t *object)
{
    return json_text_is(object, "metadata.saga_key", payment->command->idempotency_key);
}

static const char *token_of(const char *effect_id)
{
    size_t length = strlen(effect_id);

    return effect_id + length - MIN(length, TOKEN_LENGTH);
}

/* Two shops on one account can use the same saga id, but they never draw the same token. */
bool stripe_is_another_sagas(const json_t *object, const char *saga_id, const char *effect_id)
{
    const char *marked = json_text_at(object, "metadata.saga_effect_id");

    return (json_has(object, "metadata.saga_id") && !json_text_is(object, "metadata.saga_id", saga_id)) ||
           (marked && !text_equal(token_of(marked), token_of(effect_id)));
}

const char *stripe_amount_field(const json_t *object)
{
    if (status_in(object, "requires_capture"))
        return "amount_capturable";
    return status_in(object, "succeeded") && !json_has(object, "payment_intent") ? "amount_received"
                                                                                 : "amount";
}

bool stripe_has_amount(const struct payment *payment, const json_t *object, const char *field)
{
    return json_integer_is(object, field, payment->amount) &&
           money_is_in(&payment->money, json_text_at(object, "currency"));
}

json_t *stripe_number(int64_t number)
{
    return json_sprintf("%lld", (long long)number);
}

json_t *stripe_result(const json_t *object)
{
    return json_pack("{ss* ss* sO* ss* ss* ss* ss* ss*}", "id", json_text_at(object, "id"), "status",
                     json_text_at(object, "status"), "amount", json_at(object, stripe_amount_field(object)),
                     "currency", json_text_at(object, "currency"), "redirect_url",
                     json_text_at(object, "next_action.redirect_to_url.url"), "code",
                     json_text_at(object, "last_payment_error.code"), "decline_code",
                     json_text_at(object, "last_payment_error.decline_code"), "failure_reason",
                     json_text_at(object, "failure_reason"));
}

bool stripe_conclude(struct payment *payment, enum outcome outcome, const json_t *object, const char *error)
{
    return dialogue_decide(payment->dialogue, outcome, stripe_result(object), error);
}

bool stripe_refuse(struct payment *payment, const json_t *object, const char *code, const char *error)
{
    return dialogue_decide(payment->dialogue, OUTCOME_REJECTED, with_code(stripe_result(object), code),
                           error);
}

const json_t *stripe_begin(struct dialogue *dialogue, struct payment *payment, intent_judge *judge)
{
    const json_t *intent = stripe_read_payment(dialogue, payment, true) ? stripe_fetch_intent(payment) : NULL;

    if (!intent || judge(payment, intent))
        return NULL;
    return dialogue->command->lookup && stripe_conclude(payment, OUTCOME_ABSENT, intent, NULL) ? NULL
                                                                                               : intent;
}
