/*
 * EasyPost, which has no idempotency key. One step creates a shipment, which costs nothing, and a later one
 * buys its label. The shipment's id is thus committed before money is spent, a shipment takes one label, and
 * every execution and lookup begins by reading it. A reference need not be unique, so the only one that is
 * looked up is our own effect id.
 */
#include "dialogue.h"
#include "money.h"

#define MAX_ID_BYTES 255
#define MAX_REASONS 20

#define UNDECIDED_CODES                                                                                      \
    "SHIPMENT.PURCHASE.IN_PROGRESS SHIPMENT.POSTAGE.TIMED_OUT SHIPMENT.POSTAGE.NO_RESPONSE"

static const char *shipment_id(const struct dialogue *dialogue)
{
    return json_text_at(dialogue->command->payload, "shipment");
}

/* Takes over `body`. */
static const struct http_response *post(struct dialogue *dialogue, const char *path, json_t *body)
{
    const struct http_response *response = dialogue_take(dialogue);

    if (response)
        json_decref(body);
    else
        request_json(dialogue_request(dialogue, "POST", path, shipment_id(dialogue)), body);
    return response;
}

/* A 402 is not one: the account can be topped up. */
static bool is_refusal(const struct dialogue *dialogue, const struct http_response *response)
{
    return (response->status == 400 || response->status == 422) &&
           json_text_at(response->json, "error.code") &&
           !dialogue_code_in(dialogue, response, UNDECIDED_CODES);
}

static bool is_shipment_id(const char *id)
{
    return id && after_prefix(id, "shp_") && strlen(id) <= MAX_ID_BYTES;
}

static bool price_of(const json_t *rate, struct money *price)
{
    return money_from_decimal(json_text_at(rate, "rate"), json_text_at(rate, "currency"), price);
}

static json_t *result_of(const json_t *shipment, const json_t *rate)
{
    struct money price;
    bool priced = price_of(rate, &price);

    return json_pack("{ss* ss* ss* ss* so* ss* ss* ss* ss*}", "id", json_text_at(shipment, "id"), "rate",
                     json_text_at(rate, "id"), "carrier", json_text_at(rate, "carrier"), "service",
                     json_text_at(rate, "service"), "amount", priced ? json_integer(price.amount) : NULL,
                     "currency", priced ? price.currency : NULL, "tracking_code",
                     json_text_at(shipment, "tracking_code"), "label_url",
                     json_text_at(shipment, "postage_label.label_url"), "refund_status",
                     json_text_at(shipment, "refund_status"));
}

static bool conclude(struct dialogue *dialogue, enum outcome outcome, const json_t *shipment,
                     const char *error)
{
    return dialogue_decide(dialogue, outcome, result_of(shipment, json_at(shipment, "selected_rate")), error);
}

/* EasyPost's own libraries ignore case here too. */
static bool is_wanted(const json_t *payload, const json_t *rate, const char *key)
{
    const char *wanted = json_text_at(payload, key);
    const char *offered = json_text_at(rate, key);

    return !json_has(payload, key) || text_equal(wanted, "") ||
           (wanted && offered && strcasecmp(wanted, offered) == 0);
}

/* Adds a list's entries to `*text`. Each is a string, or an object with a subject and a message. */
static void add_reasons(char **text, const json_t *list, const char *subject_key, const char *message_key)
{
    for (size_t i = 0; i < MIN(json_array_size(list), MAX_REASONS); i++) {
        const json_t *entry = json_array_get(list, i);
        const char *subject = json_text_at(entry, subject_key);
        const char *message =
            json_is_string(entry) ? json_string_value(entry) : json_text_at(entry, message_key);

        if (!message)
            continue;

        g_autofree char *before = *text;

        *text = g_strdup_printf("%s%s%s%s%s", before ?: "", before ? "; " : "", subject ? subject : "",
                                subject ? ": " : "", message);
    }
}

/* The message is often general, and the list says which field is wrong. The message can be a list too. */
static char *error_details(const json_t *body)
{
    char *details = NULL;

    add_reasons(&details, json_at(body, "error.message"), "field", "message");
    add_reasons(&details, json_at(body, "error.errors"), "field", "message");
    return details;
}

/* A carrier that is briefly away just gives no rates, so this is not final. */
static void conclude_without_rate(struct dialogue *dialogue, const json_t *shipment)
{
    g_autofree char *messages = NULL;
    g_autofree char *offers = NULL;

    add_reasons(&messages, json_at(shipment, "messages"), "carrier", "message");
    add_reasons(&offers, json_at(shipment, "rates"), "carrier", "service");

    g_autofree char *error =
        g_strdup_printf("no rate was offered for this carrier and service (%s%soffered: %s)",
                        messages ? messages : "", messages ? "; " : "", offers ?: "nothing");

    conclude(dialogue, OUTCOME_RETRY, shipment, error);
}

/* Prices in different currencies do not compare, so the first wanted rate sets the currency. */
static const json_t *cheapest_rate(const json_t *payload, const json_t *rates)
{
    const json_t *cheapest = NULL;
    struct money lowest = {0};
    struct money price;
    size_t index;
    json_t *rate;

    json_array_foreach (rates, index, rate) {
        if (json_text_at(rate, "id") && is_wanted(payload, rate, "carrier") &&
            is_wanted(payload, rate, "service") && price_of(rate, &price) && price.amount > 0 &&
            (!cheapest || (money_is_in(&lowest, price.currency) && price.amount < lowest.amount))) {
            cheapest = rate;
            lowest = price;
        }
    }
    return cheapest;
}

/* A later key may come with another address, so it must not find the first one's shipment. */
static const char *reference_of(const struct command *command)
{
    return key_number(command->idempotency_key, command->effect_id) > 1 ? command->idempotency_key
                                                                        : command->effect_id;
}

/*
 * A restored saga may have forgotten a shipment whose label was bought, so a later attempt takes up the
 * earlier one's. Returns true once it has decided.
 */
static bool reuse_shipment(struct dialogue *dialogue)
{
    const struct command *command = dialogue->command;
    const struct http_response *response = dialogue_take(dialogue);

    if (!response) {
        dialogue_request(dialogue, "GET", "/v2/shipments/%s", reference_of(command));
        return true;
    }
    if ((response->status == 404 && json_has(response->json, "error.code")) || is_refusal(dialogue, response))
        return false;

    const json_t *shipment = response->json;
    const json_t *rate = json_has(shipment, "postage_label")
                             ? json_at(shipment, "selected_rate")
                             : cheapest_rate(command->payload, json_at(shipment, "rates"));

    if (response_ok(response) && json_text_is(shipment, "reference", reference_of(command)) &&
        is_shipment_id(json_text_at(shipment, "id")))
        return rate && dialogue_decide(dialogue, OUTCOME_SUCCEEDED, result_of(shipment, rate), NULL);
    dialogue_fail(dialogue, response);
    return true;
}

/* A shipment that nobody buys is no effect, so a lost reply leaves no doubt. */
static void create(struct dialogue *dialogue)
{
    const json_t *payload = dialogue->command->payload;

    if (!json_has(payload, "to_address") || !json_has(payload, "from_address") ||
        !json_has(payload, "parcel")) {
        dialogue_refuse(dialogue, "\"to_address\", \"from_address\" and \"parcel\" are needed");
        return;
    }
    if (dialogue->command->attempt > 1 && !json_has(payload, "reference") && reuse_shipment(dialogue))
        return;

    json_t *shipment = json_deep_copy(payload);

    /* With these, EasyPost would buy the label in the same call. */
    json_object_del(shipment, "carrier");
    json_object_del(shipment, "service");
    if (!json_has(shipment, "reference"))
        json_object_set_new(shipment, "reference", json_string(reference_of(dialogue->command)));

    const struct http_response *response =
        post(dialogue, "/v2/shipments", json_pack("{so}", "shipment", shipment));

    if (!response)
        return;

    const json_t *rates = json_at(response->json, "rates");
    const json_t *rate = cheapest_rate(payload, rates);

    if (is_refusal(dialogue, response))
        dialogue_reject(dialogue, response);
    else if (!response_ok(response) || !is_shipment_id(json_text_at(response->json, "id")))
        dialogue_fail(dialogue, response);
    else if (!rate)
        conclude_without_rate(dialogue, response->json);
    else
        dialogue_decide(dialogue, OUTCOME_SUCCEEDED, result_of(response->json, rate), NULL);
}

static const json_t *shipment_in(const struct dialogue *dialogue, const struct http_response *response)
{
    return response_ok(response) && json_text_is(response->json, "id", shipment_id(dialogue)) ? response->json
                                                                                              : NULL;
}

static const json_t *fetch_shipment(struct dialogue *dialogue)
{
    if (!is_shipment_id(shipment_id(dialogue))) {
        dialogue_refuse(
            dialogue, "\"shipment\" must be the id that an earlier step with the action \"create\" returned");
        return NULL;
    }

    const struct http_response *response = dialogue_take(dialogue);
    const json_t *shipment = response ? shipment_in(dialogue, response) : NULL;

    if (!response)
        dialogue_request(dialogue, "GET", "/v2/shipments/%s", shipment_id(dialogue));
    else if (!shipment)
        dialogue_fail(dialogue, response);
    return shipment;
}

/* Reads the shipment and, unless `judge` finds the command settled, posts `body`, which it takes over. */
static void change_shipment(struct dialogue *dialogue, const char *path, json_t *body,
                            bool (*judge)(struct dialogue *, const json_t *))
{
    const json_t *shipment = fetch_shipment(dialogue);
    const struct http_response *response = NULL;

    if (shipment && !judge(dialogue, shipment)) {
        if (dialogue->command->lookup)
            conclude(dialogue, OUTCOME_ABSENT, shipment, NULL);
        else
            response = post(dialogue, path, json_incref(body));
    }
    json_decref(body);
    if (!response)
        return;

    /* With no key, the refusal may be of a second copy of this very request, whose first went through. */
    dialogue->doubt = dialogue_code_in(dialogue, response, UNDECIDED_CODES) ||
                      (response_may_have_acted(response) && response->status != 402);
    if (is_refusal(dialogue, response)) {
        shipment = fetch_shipment(dialogue);
        if (!shipment || judge(dialogue, shipment))
            return;
        if (dialogue_code_in(dialogue, response, "SHIPMENT.POSTAGE.EXISTS"))
            dialogue_fail(dialogue, response);
        else
            dialogue_reject(dialogue, response);
        return;
    }
    shipment = shipment_in(dialogue, response);
    if (!shipment || !judge(dialogue, shipment))
        dialogue_fail(dialogue, response);
}

static bool judge_purchase(struct dialogue *dialogue, const json_t *shipment)
{
    struct money quoted;
    struct money paid;

    if (!json_has(shipment, "postage_label"))
        return false;
    if (money_read(dialogue->command->payload, &quoted) ||
        !price_of(json_at(shipment, "selected_rate"), &paid) || paid.amount != quoted.amount ||
        !money_is_in(&quoted, paid.currency))
        return conclude(dialogue, OUTCOME_REVERSED, shipment, "the label was bought for another amount");
    if (word_in(json_text_at(shipment, "refund_status"), "submitted refunded"))
        return conclude(dialogue, OUTCOME_REVERSED, shipment, "someone has asked for the label's refund");
    return conclude(dialogue, OUTCOME_SUCCEEDED, shipment, NULL);
}

static void buy(struct dialogue *dialogue)
{
    struct money quoted;
    const char *rate = json_text_at(dialogue->command->payload, "rate");
    const char *problem =
        rate ? money_read(dialogue->command->payload, &quoted) : "\"rate\" must be a rate's id";

    if (problem)
        dialogue_refuse(dialogue, problem);
    else
        change_shipment(dialogue, "/v2/shipments/%s/buy", json_pack("{s{ss}}", "rate", "id", rate),
                        judge_purchase);
}

static bool judge_refund(struct dialogue *dialogue, const json_t *shipment)
{
    const char *status = json_text_at(shipment, "refund_status");
    bool waits = !text_equal(dialogue->command->action, "request_refund");

    if (word_in(status, "refunded submitted"))
        return conclude(dialogue,
                        waits && text_equal(status, "submitted") ? OUTCOME_PENDING : OUTCOME_SUCCEEDED,
                        shipment, NULL);
    if (word_in(status, "rejected not_applicable"))
        return conclude(dialogue, OUTCOME_REJECTED, shipment, "the carrier does not refund this label");
    return !dialogue->doubt && !json_has(shipment, "postage_label") &&
           conclude(dialogue, OUTCOME_ABSENT, shipment, NULL);
}

static void refund(struct dialogue *dialogue)
{
    change_shipment(dialogue, "/v2/shipments/%s/refund", json_object(), judge_refund);
}

static void easypost_next(const struct exchange *exchange, struct decision *decision)
{
    static const struct action actions[] = {
        {"create", NULL, false, create},
        {"buy", "find_label", false, buy},
        {"refund", "find_refund", true, refund},
        {"request_refund", NULL, true, refund},
        {0},
    };
    static const struct error_format errors = {"error.code", "error.message", error_details};

    dialogue_run(exchange, decision, actions, &errors);
}

static const char *easypost_object(const struct command *command)
{
    const char *id = json_text_at(command->payload, "shipment");

    return is_shipment_id(id) && !text_equal(command->action, "create") ? id : NULL;
}

static const struct config_key easypost_keys[] = {
    {.name = "url", .type = CONFIG_URL, .required = true},
    {.name = "api_key", .type = CONFIG_SECRET, .required = true},
    {0},
};

const struct connector easypost_connector = {
    .name = "easypost", .keys = easypost_keys, .next = easypost_next, .object = easypost_object};
