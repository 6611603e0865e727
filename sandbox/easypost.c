/*
 * EasyPost, with its traps: no idempotency key, references that repeat, prices as decimal text, a 4xx for a
 * purchase that may yet go through, and refunds that take weeks.
 */
#include "sandbox.h"

#define MAX_USPS_OUNCES 1120
#define REFUND_WAIT_MS (15 * DAY_MS)

/* A record is {"shipment": what EasyPost shows, "saga_id", "parcel", "rate", "cents", "buying"}. */
static json_t *records; /* by id, and the latest by reference */

static const struct {
    const char *carrier;
    const char *service;
    int cents;
} tariff[] = {{"USPS", "Priority", 1105}, {"USPS", "GroundAdvantage", 733}, {"UPS", "Ground", 1290}};

static void reply_error(struct call *call, unsigned status, const char *code)
{
    reply_json(
        call, status,
        json_pack("{s{ss ss s[]}}", "error", "code", code, "message", "The request failed.", "errors"));
}

static json_t *shipment_of(const json_t *record)
{
    return json_object_get(record, "shipment");
}

static bool has_label(const json_t *record)
{
    return json_is_object(json_object_get(shipment_of(record), "postage_label"));
}

static void enter(const json_t *record, const char *action, int change)
{
    json_t *details = json_pack("{ss sO sO}", "carrier", text_of(json_object_get(record, "rate"), "carrier"),
                                "to_address", json_object_get(shipment_of(record), "to_address"), "parcel",
                                json_object_get(record, "parcel"));

    ledger_add_detailed((struct entry){"easypost", "shipping", action, text_of(record, "saga_id"), "",
                                       text_of(shipment_of(record), "id"), change, number_of(record, "cents"),
                                       "USD"},
                        details);
    json_decref(details);
}

static json_t *decimal(json_int_t cents)
{
    return json_sprintf("%lld.%02lld", cents / 100, cents % 100);
}

/* EasyPost also takes a number that is written as a string. */
static double weight_of(const json_t *asked)
{
    const json_t *weight = json_object_get(json_object_get(asked, "parcel"), "weight");

    return json_is_string(weight) ? strtod(json_string_value(weight), NULL) : json_number_value(weight);
}

/* The message is general, and the list says what is wrong. */
static bool check_shipment(struct call *call, const json_t *asked)
{
    static const char *const addresses[] = {"to_address", "from_address"};
    json_t *errors = json_array();

    for (size_t i = 0; i < LENGTH_OF(addresses); i++)
        if (!json_is_object(json_object_get(asked, addresses[i])))
            json_array_append_new(errors, json_pack("{ss+ ss}", "field", "shipment.", addresses[i], "message",
                                                    "field required"));
    if (weight_of(asked) <= 0)
        json_array_append_new(errors, json_pack("{ss ss}", "field", "shipment.parcel.weight", "message",
                                                "must be greater than 0"));

    bool valid = json_array_size(errors) == 0 && !fault_is(call, "decline");

    if (!valid)
        reply_json(call, 422,
                   json_pack("{s{ss ss sO}}", "error", "code", "SHIPMENT.INVALID_PARAMS", "message",
                             "The request failed.", "errors", errors));
    json_decref(errors);
    return valid;
}

static void create(struct call *call)
{
    const json_t *asked = json_object_get(call->params, "shipment");

    if (!check_shipment(call, asked))
        return;

    json_t *rates = json_array();
    json_t *messages = json_array();
    bool is_heavy = weight_of(asked) > MAX_USPS_OUNCES;

    for (size_t i = 0; i < LENGTH_OF(tariff); i++)
        if (!is_heavy || !same(tariff[i].carrier, "USPS"))
            json_array_append_new(rates, json_pack("{so ss ss so ss}", "id", new_id("rate"), "carrier",
                                                   tariff[i].carrier, "service", tariff[i].service, "rate",
                                                   decimal(tariff[i].cents), "currency", "USD"));
    if (is_heavy)
        json_array_append_new(messages, json_pack("{ss ss ss}", "carrier", "USPS", "type", "rate_error",
                                                  "message", "The parcel weighs more than 70 pounds."));

    json_t *shipment = json_pack("{so ss sO so so sn sn sn sn}", "id", new_id("shp"), "reference",
                                 text_of(asked, "reference"), "to_address",
                                 json_object_get(asked, "to_address"), "rates", rates, "messages", messages,
                                 "selected_rate", "postage_label", "tracking_code", "refund_status");
    json_t *record = member(&records, text_of(shipment, "id"), json_object);

    json_object_set(record, "shipment", shipment);
    json_object_set(record, "parcel", json_object_get(asked, "parcel"));
    set_text(record, "saga_id", call->saga_id);
    if (*text_of(asked, "reference") && strncmp(text_of(asked, "reference"), "shp_", 4) != 0)
        json_object_set(records, text_of(asked, "reference"), record);
    reply_json(call, 201, shipment);
}

static void decide_purchase(json_t *record, bool succeed)
{
    json_t *shipment = shipment_of(record);

    json_object_del(record, "buying");
    if (!succeed)
        return;
    json_object_set(shipment, "selected_rate", json_object_get(record, "rate"));
    json_object_set_new(shipment, "tracking_code", new_id("TRACK"));
    json_object_set_new(shipment, "postage_label",
                        json_pack("{ss+}", "label_url", "https://labels.invalid/", text_of(shipment, "id")));
    enter(record, "buy", 1);
}

static int cents_of(const json_t *rate)
{
    size_t i = 0;

    while (!same(tariff[i].service, text_of(rate, "service")))
        i++;
    return tariff[i].cents;
}

static bool select_rate(struct call *call)
{
    size_t index;
    json_t *rate;

    json_array_foreach (json_object_get(shipment_of(call->object), "rates"), index, rate) {
        if (same(text_of(rate, "id"), text_of(json_object_get(call->params, "rate"), "id"))) {
            json_int_t cents = cents_of(rate) + fault_is(call, "wrong_amount");

            json_object_set_new(rate, "rate", decimal(cents));
            json_object_set(call->object, "rate", rate);
            set_number(call->object, "cents", cents);
            return true;
        }
    }
    return false;
}

static void buy(struct call *call)
{
    if (has_label(call->object)) {
        reply_error(call, 422, "SHIPMENT.POSTAGE.EXISTS");
    } else if (json_object_get(call->object, "buying")) {
        reply_error(call, 422, "SHIPMENT.PURCHASE.IN_PROGRESS");
    } else if (!select_rate(call)) {
        reply_error(call, 422, "SHIPMENT.MISSING_RATE");
    } else if (fault_is(call, "decline")) {
        reply_error(call, 422, "SHIPMENT.POSTAGE.FAILURE");
    } else if (fault_is(call, "pending")) {
        json_object_set_new(call->object, "buying", json_true());
        pending_add(call, decide_purchase, call->object);
        reply_error(call, 422, "SHIPMENT.POSTAGE.TIMED_OUT");
    } else {
        decide_purchase(call->object, true);
        reply_json(call, 200, json_incref(shipment_of(call->object)));
    }
}

static void decide_refund(json_t *record, bool succeed)
{
    if (!same(text_of(shipment_of(record), "refund_status"), "submitted"))
        return;
    set_text(shipment_of(record), "refund_status", succeed ? "refunded" : "rejected");
    if (succeed)
        enter(record, "refunded", -1);
}

static void grant_refund(void *record)
{
    decide_refund(record, true);
}

static void refund(struct call *call)
{
    json_t *shipment = shipment_of(call->object);

    if (!has_label(call->object) || *text_of(shipment, "refund_status") || fault_is(call, "decline")) {
        reply_error(call, 422, "SHIPMENT.REFUND.UNAVAILABLE");
        return;
    }
    set_text(shipment, "refund_status", "submitted");
    enter(call->object, "refund", 0);
    pending_add(call, decide_refund, call->object);
    timer_add(REFUND_WAIT_MS, grant_refund, call->object);
    reply_json(call, 200, json_incref(shipment));
}

static void retrieve(struct call *call)
{
    reply_json(call, 200, json_incref(shipment_of(call->object)));
}

static const struct route routes[] = {
    {"POST", "/easypost/v2/shipments", "create", false, create},
    {"GET", "/easypost/v2/shipments/*", "retrieve", false, retrieve},
    {"POST", "/easypost/v2/shipments/*/buy", "buy", false, buy},
    {"POST", "/easypost/v2/shipments/*/refund", "refund", true, refund},
    {0},
};

static bool identify(struct call *call)
{
    call->service = "shipping";
    call->params = json_loadb(call->body, call->size, 0, NULL);
    if (!basic_user_begins(call, "EZTK")) {
        reply_error(call, 401, "APIKEY.INACTIVE");
        return false;
    }

    bool found = route_find(call, routes);

    call->key = "";
    if (same(call->action, "create")) {
        call->saga_id =
            text_of(json_object_get(json_object_get(call->params, "shipment"), "options"), "invoice_number");
        return true;
    }
    call->object = found ? json_object_get(records, call->path_id) : NULL;
    call->saga_id = text_of(call->object, "saga_id");
    if (!call->object)
        reply_error(call, 404, "NOT_FOUND");
    return call->object != NULL;
}

static void serve(struct call *call)
{
    call->route->serve(call);
}

const struct provider easypost_provider = {"easypost", "/easypost", identify, serve, NULL};
