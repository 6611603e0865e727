/*
 * Stripe. One step creates a PaymentIntent, which moves no money, and a later one confirms it. The intent's
 * id is thus committed before anything can be charged, and an intent is charged at most once. That, and not
 * the idempotency key, is what rules out a second charge: a key dies after a day and can be stuck on a 500.
 * Every lookup reads the intent by its id, which does not lag; Stripe's search is never used.
 */
#include "dialogue.h"
#include "money.h"
#include "signature.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define API_VERSION "2026-12-16.endive"
#define MAX_AMOUNT 99999999

#define UNCONFIRMED "requires_payment_method requires_confirmation"
#define UNDECIDED "requires_action processing"
#define AUTHORIZED "requires_capture succeeded"
#define CANCELABLE UNCONFIRMED " requires_action requires_capture"

/* The cancellation_reason of our undo, by which a webhook tells it from a cancellation by someone else. */
#define OUR_CANCELLATION "abandoned"

struct payment {
    struct dialogue *dialogue;
    const struct command *command;
    const char *id;
    struct money money;
    int64_t amount; /* in Stripe's units */
};

/* Stripe departs from ISO 4217 for a few currencies. 0 if it cannot express the amount. */
static int64_t to_stripe_units(const struct money *money)
{
    int64_t amount = money->amount;

    if (word_in(money->currency, "MGA"))
        amount = amount % 100 == 0 ? amount / 100 : 0;
    else if (word_in(money->currency, "ISK UGX") && amount <= MAX_AMOUNT)
        amount *= 100;
    else if (money_decimals(money) == 3 && amount % 10 != 0)
        amount = 0;
    return amount <= MAX_AMOUNT ? amount : 0;
}

static bool read_payment(struct dialogue *dialogue, struct payment *payment, bool needs_intent)
{
    const json_t *payload = dialogue->command->payload;

    *payment = (struct payment){dialogue, dialogue->command, json_text_at(payload, "payment_intent"), {0}, 0};

    const char *problem = money_read(payload, &payment->money);

    if (!problem) {
        payment->amount = to_stripe_units(&payment->money);
        if (payment->amount == 0)
            problem = "Stripe cannot charge this amount in this currency";
        else if (needs_intent && (!payment->id || strncmp(payment->id, "pi_", 3) != 0))
            problem =
                "\"payment_intent\" must be the id that an earlier step with the action \"create\" returned";
    }
    if (problem)
        dialogue_refuse(dialogue, problem);
    return !problem;
}

static struct http_request *start_request(struct payment *payment, const char *method, const char *path)
{
    struct http_request *request = dialogue_request(payment->dialogue, method, path, payment->id);

    request_header(request, "Authorization", "Bearer %s",
                   setting_text(payment->dialogue->settings, "api_key"));
    request_header(request, "Stripe-Version", API_VERSION);
    return request;
}

/* Stripe would answer this key with the same error for the rest of its life. */
static bool key_is_spent(const struct http_response *response)
{
    if (text_equal(response_header(response, "idempotent-replayed"), "true"))
        return response->status == 400 || response->status >= 500;
    return response->status == 400 && json_text_is(response->json, "error.type", "idempotency_error");
}

static bool is_throttled(const struct payment *payment, const struct http_response *response)
{
    return dialogue_code_in(payment->dialogue, response, "rate_limit lock_timeout");
}

static bool is_refusal(const struct payment *payment, const struct http_response *response)
{
    return (response->status == 400 || response->status == 402) &&
           word_in(json_text_at(response->json, "error.type"), "card_error invalid_request_error") &&
           !is_throttled(payment, response) &&
           !text_equal(response_header(response, "stripe-should-retry"), "true");
}

enum risk {
    HARMLESS,
    MOVES_MONEY,
};

/*
 * Takes over `form`. `purpose` keeps the keys of one command's requests apart. A spent key is replaced,
 * which is safe because the intent's own state lets none of these requests work twice.
 */
static const struct http_response *post(struct payment *payment, const char *path, const char *purpose,
                                        json_t *form, enum risk risk)
{
    const struct http_response *response = NULL;
    const char *key = payment->command->idempotency_key;
    int tries = 0;

    for (; tries < 2 && (!response || key_is_spent(response)); tries++) {
        response = dialogue_take(payment->dialogue);
        if (!response)
            break;
        if (risk == MOVES_MONEY && response_may_have_acted(response) && !is_refusal(payment, response) &&
            !is_throttled(payment, response))
            payment->dialogue->doubt = true;
    }
    if (!response) {
        struct http_request *request = start_request(payment, "POST", path);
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

static json_t *number_text(int64_t number)
{
    return json_sprintf("%lld", (long long)number);
}

/* Copies the payload's strings and booleans under these names. */
static json_t *with_options(json_t *form, const struct payment *payment, const char *names)
{
    const char *name;
    json_t *value;

    json_object_foreach (payment->command->payload, name, value) {
        if (word_in(name, names) && json_is_string(value))
            json_object_set(form, name, value);
        else if (word_in(name, names) && json_is_boolean(value))
            json_object_set_new(form, name, json_string(json_is_true(value) ? "true" : "false"));
    }
    return form;
}

/* What a webhook needs to find the command and to check the amount. */
static json_t *metadata_form(const struct payment *payment, int64_t amount)
{
    const struct command *command = payment->command;

    return json_pack("{ss ss ss ss so ss}", "metadata[saga_id]", command->saga_id, "metadata[saga_command]",
                     command->command, "metadata[saga_effect_id]", command->effect_id, "metadata[saga_key]",
                     command->idempotency_key, "metadata[saga_amount]", number_text(amount),
                     "metadata[saga_currency]", payment->money.currency);
}

static bool status_in(const json_t *object, const char *statuses)
{
    return word_in(json_text_at(object, "status"), statuses);
}

/* Leaves out client_secret. */
static json_t *result_of(const json_t *object)
{
    return json_pack("{ss* ss* sO* ss* ss* ss* ss*}", "id", json_text_at(object, "id"), "status",
                     json_text_at(object, "status"), "amount", json_at(object, "amount"), "currency",
                     json_text_at(object, "currency"), "redirect_url",
                     json_text_at(object, "next_action.redirect_to_url.url"), "code",
                     json_text_at(object, "last_payment_error.code"), "failure_reason",
                     json_text_at(object, "failure_reason"));
}

static bool conclude(struct payment *payment, enum outcome outcome, const json_t *object, const char *error)
{
    return dialogue_decide(payment->dialogue, outcome, result_of(object), error);
}

/* The intent in a response, if it is the one that was asked about and in a state that we know. */
static const json_t *intent_in(const struct payment *payment, const struct http_response *response)
{
    return response_ok(response) && json_text_is(response->json, "id", payment->id) &&
                   status_in(response->json, UNCONFIRMED " " UNDECIDED " " AUTHORIZED " canceled")
               ? response->json
               : NULL;
}

static const json_t *fetch_intent(struct payment *payment)
{
    const struct http_response *response = dialogue_take(payment->dialogue);
    const json_t *intent = response ? intent_in(payment, response) : NULL;

    if (!response)
        start_request(payment, "GET", "/v1/payment_intents/%s");
    else if (!intent)
        dialogue_fail(payment->dialogue, response);
    return intent;
}

static bool has_amount(const struct payment *payment, const json_t *object, const char *field)
{
    return json_integer_is(object, field, payment->amount) &&
           money_is_in(&payment->money, json_text_at(object, "currency"));
}

static const char *secured_field(const json_t *intent)
{
    return status_in(intent, "succeeded") ? "amount_received" : "amount_capturable";
}

static bool is_another_sagas(const struct payment *payment, const json_t *intent)
{
    return json_has(intent, "metadata.saga_id") &&
           !json_text_is(intent, "metadata.saga_id", payment->command->saga_id);
}

/* For a refusal that the object's present state does not explain. */
static void accept_refusal(struct payment *payment, const struct http_response *response)
{
    if (payment->dialogue->doubt ||
        dialogue_code_in(payment->dialogue, response,
                         "payment_intent_unexpected_state charge_already_refunded"))
        dialogue_fail(payment->dialogue, response);
    else
        dialogue_reject(payment->dialogue, response);
}

/* Acts on the answer to a POST on the intent. `judge` decides if the intent's state settles the command. */
static void follow(struct payment *payment, const struct http_response *response,
                   bool (*judge)(struct payment *, const json_t *))
{
    if (!response)
        return;

    const json_t *intent = intent_in(payment, response);

    if (intent && judge(payment, intent))
        return;
    if (!is_refusal(payment, response)) {
        dialogue_fail(payment->dialogue, response);
    } else if (response->status == 402) {
        dialogue_reject(payment->dialogue, response);
        json_object_set(payment->dialogue->decision->result, "decline_code",
                        json_at(response->json, "error.decline_code"));
    } else {
        intent = fetch_intent(payment);
        if (intent && !judge(payment, intent))
            accept_refusal(payment, response);
    }
}

/* An intent that nobody confirms is no effect, so a lost reply leaves no doubt. */
static void create(struct dialogue *dialogue)
{
    struct payment payment;

    if (!read_payment(dialogue, &payment, false))
        return;

    char currency[sizeof payment.money.currency];

    for (size_t i = 0; i < sizeof currency; i++)
        currency[i] = (char)tolower(payment.money.currency[i]);

    json_t *form = json_pack("{so ss ss ss ss}", "amount", number_text(payment.amount), "currency", currency,
                             "capture_method", "manual", "allowed_payment_method_types[]", "card",
                             "metadata[saga_id]", payment.command->saga_id);
    const struct http_response *response =
        post(&payment, "/v1/payment_intents", "",
             with_options(form, &payment, "capture_method customer description receipt_email"), HARMLESS);

    if (!response)
        return;
    payment.id = json_text_at(response->json, "id");
    if (intent_in(&payment, response) && has_amount(&payment, response->json, "amount"))
        conclude(&payment, OUTCOME_SUCCEEDED, response->json, NULL);
    else if (is_refusal(&payment, response))
        dialogue_reject(dialogue, response);
    else
        dialogue_fail(dialogue, response);
}

/* An execution marks the intent with its key before it confirms it. */
static bool is_marked(const struct payment *payment, const json_t *intent)
{
    return json_text_is(intent, "metadata.saga_key", payment->command->idempotency_key);
}

static bool judge_authorization(struct payment *payment, const json_t *intent)
{
    bool right_amount = has_amount(payment, intent, "amount");

    if (is_another_sagas(payment, intent))
        return conclude(payment, OUTCOME_REJECTED, intent, "the intent belongs to another saga");
    if (status_in(intent, "canceled"))
        return conclude(payment, OUTCOME_REJECTED, intent, "the intent is canceled");
    if (status_in(intent, UNCONFIRMED) || !json_has(intent, "metadata.saga_command")) {
        if (!right_amount)
            return conclude(payment, OUTCOME_REJECTED, intent, "the intent is for another amount");
        if (status_in(intent, "requires_payment_method") && is_marked(payment, intent))
            return conclude(payment, OUTCOME_REJECTED, intent, "the intent has no payment method that works");
        return false;
    }
    if (!right_amount ||
        (status_in(intent, AUTHORIZED) && !has_amount(payment, intent, secured_field(intent))))
        return conclude(payment, OUTCOME_REVERSED, intent, "Stripe shows another amount");
    return conclude(payment, status_in(intent, AUTHORIZED) ? OUTCOME_SUCCEEDED : OUTCOME_PENDING, intent,
                    NULL);
}

static void authorize(struct dialogue *dialogue)
{
    struct payment payment;
    const json_t *intent = read_payment(dialogue, &payment, true) ? fetch_intent(&payment) : NULL;

    if (!intent || judge_authorization(&payment, intent))
        return;
    if (payment.command->lookup) {
        conclude(&payment, OUTCOME_ABSENT, intent, NULL);
        return;
    }

    /* The card is attached here and a decline detaches it, so a stray confirmation cannot try it again. */
    if (!is_marked(&payment, intent)) {
        json_t *form = with_options(metadata_form(&payment, payment.amount), &payment,
                                    status_in(intent, UNCONFIRMED) ? "payment_method" : "");
        const struct http_response *response =
            post(&payment, "/v1/payment_intents/%s", "-mark", form, HARMLESS);

        intent = response ? intent_in(&payment, response) : NULL;
        if (!intent || !is_marked(&payment, intent)) {
            follow(&payment, response, judge_authorization);
            return;
        }
        if (judge_authorization(&payment, intent))
            return;
    }

    json_t *form = with_options(json_object(), &payment, "return_url off_session error_on_requires_action");

    follow(&payment, post(&payment, "/v1/payment_intents/%s/confirm", "", form, MOVES_MONEY),
           judge_authorization);
}

static bool judge_capture(struct payment *payment, const json_t *intent)
{
    if (is_another_sagas(payment, intent))
        return conclude(payment, OUTCOME_REJECTED, intent, "the intent belongs to another saga");
    if (status_in(intent, "succeeded"))
        return has_amount(payment, intent, "amount_received")
                   ? conclude(payment, OUTCOME_SUCCEEDED, intent, NULL)
                   : conclude(payment, OUTCOME_REVERSED, intent, "Stripe captured another amount");
    if (status_in(intent, "processing"))
        return conclude(payment, OUTCOME_PENDING, intent, NULL);
    if (!status_in(intent, "requires_capture"))
        return conclude(payment, OUTCOME_REJECTED, intent, "the intent holds no authorization");
    if (!money_is_in(&payment->money, json_text_at(intent, "currency")))
        return conclude(payment, OUTCOME_REJECTED, intent, "the intent is in another currency");
    return false;
}

static void capture(struct dialogue *dialogue)
{
    struct payment payment;
    const json_t *intent = read_payment(dialogue, &payment, true) ? fetch_intent(&payment) : NULL;

    if (!intent || judge_capture(&payment, intent))
        return;
    if (payment.command->lookup)
        conclude(&payment, OUTCOME_ABSENT, intent, NULL);
    else
        follow(&payment,
               post(&payment, "/v1/payment_intents/%s/capture", "",
                    json_pack("{so}", "amount_to_capture", number_text(payment.amount)), MOVES_MONEY),
               judge_capture);
}

/* Returns what nobody has yet asked to have refunded, or 0 once it has decided. */
static int64_t fetch_unrefunded(struct payment *payment, const json_t *intent)
{
    const struct http_response *response = dialogue_take(payment->dialogue);

    if (!response) {
        struct http_request *request = start_request(payment, "GET", "/v1/refunds");

        request_query(request, "payment_intent", payment->id);
        request_query(request, "limit", "100");
        return 0;
    }

    const json_t *refunds = json_at(response->json, "data");
    int64_t left = json_integer_value(json_at(intent, "amount_received"));
    bool readable = response_ok(response) && json_is_array(refunds) && left > 0 &&
                    json_is_false(json_at(response->json, "has_more"));
    const json_t *made = NULL;
    const json_t *waiting = NULL;
    const json_t *failed = NULL;
    size_t index;
    json_t *refund;

    json_array_foreach (refunds, index, refund) {
        int64_t amount = json_integer_value(json_at(refund, "amount"));

        if (status_in(refund, "failed canceled")) {
            failed = is_marked(payment, refund) ? refund : failed;
        } else if (amount <= 0 || amount > left || !json_text_is(refund, "payment_intent", payment->id)) {
            readable = false;
        } else {
            left -= amount;
            made = made ? made : refund;
            waiting = status_in(refund, "succeeded") ? waiting : refund;
        }
    }
    if (!readable)
        dialogue_fail(payment->dialogue, response);
    else if (left == 0)
        conclude(payment, waiting ? OUTCOME_PENDING : OUTCOME_SUCCEEDED, waiting ? waiting : made, NULL);
    else if (failed)
        conclude(payment, OUTCOME_REJECTED, failed, "the refund failed");
    else
        return left;
    return 0;
}

/* Asks for all that is left, so that Stripe itself refuses a second copy of the request. */
static void refund_captured(struct payment *payment, const json_t *intent)
{
    int64_t left = fetch_unrefunded(payment, intent);

    if (left == 0)
        return;
    if (payment->command->lookup) {
        conclude(payment, OUTCOME_ABSENT, intent, NULL);
        return;
    }

    json_t *form = metadata_form(payment, left);

    json_object_set_new(form, "payment_intent", json_string(payment->id));
    json_object_set_new(form, "amount", number_text(left));

    const struct http_response *response = post(payment, "/v1/refunds", "", form, MOVES_MONEY);

    if (!response)
        return;
    if (!response_ok(response) && !is_refusal(payment, response)) {
        dialogue_fail(payment->dialogue, response);
        return;
    }

    /* The list, unlike a reply, is never a replay, and it shows whether the whole amount is back. */
    if (fetch_unrefunded(payment, intent) == 0)
        return;
    if (response_ok(response))
        conclude(payment, OUTCOME_UNKNOWN, response->json, "Stripe refunded another amount");
    else
        accept_refusal(payment, response);
}

static bool judge_undo(struct payment *payment, const json_t *intent)
{
    if (status_in(intent, "canceled"))
        return conclude(payment, OUTCOME_SUCCEEDED, intent, NULL);
    if (status_in(intent, "processing"))
        return conclude(payment, OUTCOME_PENDING, intent, NULL);
    if (status_in(intent, "succeeded"))
        refund_captured(payment, intent);
    return !status_in(intent, CANCELABLE);
}

/* Cancels even an intent that was never confirmed: that stops a confirmation that is still on its way. */
static void undo(struct dialogue *dialogue)
{
    struct payment payment;
    const json_t *intent = read_payment(dialogue, &payment, true) ? fetch_intent(&payment) : NULL;

    if (!intent)
        return;
    if (is_another_sagas(&payment, intent) ||
        (!json_has(intent, "metadata.saga_id") && !has_amount(&payment, intent, "amount") &&
         !has_amount(&payment, intent, "amount_received"))) {
        conclude(&payment, OUTCOME_ABSENT, intent, "the intent is not this saga's");
        return;
    }
    if (judge_undo(&payment, intent))
        return;
    if (payment.command->lookup)
        conclude(&payment, OUTCOME_ABSENT, intent, NULL);
    else
        follow(&payment,
               post(&payment, "/v1/payment_intents/%s/cancel", "-void",
                    json_pack("{ss}", "cancellation_reason", OUR_CANCELLATION), MOVES_MONEY),
               judge_undo);
}

static void stripe_next(const struct exchange *exchange, struct decision *decision)
{
    static const struct action actions[] = {
        {"create", NULL, false, create},
        {"authorize", "find_payment", false, authorize},
        {"capture", "find_capture", false, capture},
        {"refund", "find_refund", true, undo},
        {0},
    };

    dialogue_run(exchange, decision, actions, "error.code", "error.message");
}

static bool has_marked_amount(const json_t *object, const char *field)
{
    json_t *amount = number_text(json_integer_value(json_at(object, field)));
    const char *currency = json_text_at(object, "currency");
    const char *marked = json_text_at(object, "metadata.saga_currency");
    bool equal = json_equal(amount, json_at(object, "metadata.saga_amount")) && currency && marked &&
                 strcasecmp(currency, marked) == 0;

    json_decref(amount);
    return equal;
}

/* False for an event that says nothing which the command's own lookups should not find out instead. */
static bool event_outcome(const char *type, const json_t *object, enum outcome *outcome)
{
    if (word_in(type, "payment_intent.amount_capturable_updated payment_intent.succeeded")) {
        *outcome = OUTCOME_SUCCEEDED;
        return status_in(object, AUTHORIZED) && has_marked_amount(object, secured_field(object));
    }
    if (text_equal(type, "payment_intent.payment_failed")) {
        *outcome = OUTCOME_REJECTED;
        return true;
    }
    if (text_equal(type, "payment_intent.canceled")) {
        bool was_authorized = json_has(object, "latest_charge") && !json_has(object, "last_payment_error");

        *outcome = was_authorized ? OUTCOME_REVERSED : OUTCOME_REJECTED;
        return !json_text_is(object, "cancellation_reason", OUR_CANCELLATION);
    }
    if (!word_in(type, "refund.created refund.updated refund.failed"))
        return false;
    *outcome = status_in(object, "succeeded") ? OUTCOME_SUCCEEDED : OUTCOME_REVERSED;
    return status_in(object, "failed canceled") ||
           (status_in(object, "succeeded") && has_marked_amount(object, "amount"));
}

static void stripe_webhook(const struct webhook *webhook, struct decision *decision)
{
    const char *forged = signature_check_stripe(webhook, setting_text(webhook->settings, "webhook_secret"));

    if (forged) {
        decide_refusal(decision, 401, forged);
        return;
    }

    json_t *event = json_from_bytes(webhook->body, webhook->size);
    const char *id = json_text_at(event, "id");
    const json_t *object = json_at(event, "data.object");
    const char *saga_id = json_text_at(object, "metadata.saga_id");
    const char *command = json_text_at(object, "metadata.saga_command");
    const char *key = json_text_at(object, "metadata.saga_key");
    enum outcome outcome;

    if (!id || !object) {
        decide_refusal(decision, 400, "the body is not a Stripe event");
    } else if (!saga_id || !command || !key) {
        decide_ignore(decision, "the event is not about a saga's command");
    } else if (!event_outcome(json_text_at(event, "type"), object, &outcome)) {
        decide_ignore(decision, "the event settles nothing");
    } else {
        json_t *report = report_new(saga_id, command, outcome, result_of(object));

        json_object_set_new(report, "idempotency_key", json_string(key));
        json_object_set_new(report, "event_id", json_string(id));
        decide_report(decision, report);
    }
    json_decref(event);
}

static const struct config_key stripe_keys[] = {
    {.name = "url", .type = CONFIG_URL, .required = true},
    {.name = "api_key", .type = CONFIG_SECRET, .required = true},
    {.name = "webhook_secret", .type = CONFIG_SECRET},
    {0},
};

static const struct connector stripe = {
    .name = "stripe", .keys = stripe_keys, .next = stripe_next, .webhook = stripe_webhook};

REGISTER_CONNECTOR(stripe)
