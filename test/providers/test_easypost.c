#include "script.h"

#define PAYLOAD "{'shipment': 'shp_1', 'rate': 'rate_2', 'amount': 733, 'currency': 'USD'}"
#define PARCEL "{'to_address': {'name': '김 \\'A\\''}, 'from_address': {}, 'parcel': {'weight': 10.5}}"

#define RATE(id, service, price)                                                                             \
    "{'id': '" id "', 'carrier': 'USPS', 'service': '" service "', 'rate': '" price "', 'currency': 'USD'}"
#define SHIPMENT(more) "{'id': 'shp_1', 'to_address': {'name': 'hush'}, 'postage_label': null" more "}"
#define QUOTED                                                                                               \
    SHIPMENT(", 'rates': [" RATE("rate_1", "Priority", "11.05") ", " RATE("rate_2", "Ground", "7.33") "]")
#define LABEL(price)                                                                                         \
    ", 'postage_label': {'label_url': 'https://labels.invalid'}, 'tracking_code': 'T1', "                    \
    "'selected_rate': " RATE("rate_2", "Ground", price)
#define BOUGHT SHIPMENT(LABEL("7.33"))
#define REFUND(status) SHIPMENT(LABEL("7.33") ", 'refund_status': '" status "'")
#define ERROR(code) "{'error': {'code': '" code "', 'message': 'No.', 'errors': []}}"

#define CREATE "POST /v2/shipments"
#define GET "GET /v2/shipments/shp_1"
#define FIND "GET /v2/shipments/" EFFECT_ID
#define OURS ", 'reference': '" EFFECT_ID "'"
#define BUY "POST /v2/shipments/shp_1/buy {'rate':{'id':'rate_2'}}"
#define ASK_REFUND "POST /v2/shipments/shp_1/refund"

/* clang-format off */
static const struct script creations[] = {
    {"create picks the cheapest rate", "create", {{CREATE, 201, QUOTED}}, "succeeded", "{'id': 'shp_1', 'rate': 'rate_2', 'amount': 733, 'currency': 'USD'}"},
    {"create picks the service, and does not ask EasyPost to buy it", "create",
     {{CREATE " {'shipment':{'to_address':{'name':'김 \\'A\\''},'from_address':{},'parcel':{'weight':10.5},'reference':'" EFFECT_ID "'}}", 201, QUOTED}},
     "succeeded", "{'rate': 'rate_1', 'amount': 1105}", "{'carrier': 'USPS', 'service': 'Priority'}"},
    {"a carrier and a service in any case", "create", {{CREATE, 201, QUOTED}}, "succeeded", "{'rate': 'rate_1'}", "{'carrier': 'usps', 'service': 'PRIORITY'}"},
    {"a blank carrier is any", "create", {{CREATE, 201, QUOTED}}, "succeeded", "{'rate': 'rate_2'}", "{'carrier': ''}"},
    {"no rate of that carrier", "create", {{CREATE, 201, QUOTED}}, "retry",
     "{'error': 'no rate was offered for this carrier and service (offered: USPS: Priority; USPS: Ground)'}", "{'carrier': 'UPS'}"},
    {"the carrier says why it has no rate", "create", {{CREATE, 201, SHIPMENT(", 'rates': [], 'messages': [{'carrier': 'UPS', 'message': 'Too long'}]")}}, "retry",
     "{'error': 'no rate was offered for this carrier and service (UPS: Too long; offered: nothing)'}"},
    {"EasyPost says which field is wrong", "create",
     {{CREATE, 422, "{'error': {'code': 'X', 'message': 'No.', 'errors': [{'field': 'zip', 'message': 'not found'}, 'no phone', 7]}}"}}, "rejected",
     "{'error': 'No. (zip: not found; no phone)'}"},
    {"its message can be a list", "create", {{CREATE, 422, "{'error': {'code': 'X', 'message': ['one', 'two']}}"}}, "rejected", "{'error': 'one; two'}"},
    {"no parcel", "create", .outcome = "rejected", .payload = "{'parcel': null}"},
    {"a bad address", "create", {{CREATE, 422, ERROR("ADDRESS.VERIFY.FAILURE")}}, "rejected", "{'code': 'ADDRESS.VERIFY.FAILURE'}"},
    {"a lost shipment costs nothing", "create", {{CREATE, LOST}}, "retry"},
    {"a later attempt takes up a shipment that has a label", "create", {{FIND, 200, SHIPMENT(OURS LABEL("7.33"))}}, "succeeded", "{'id': 'shp_1', 'rate': 'rate_2'}", .attempt = 2},
    {"or a rate", "create", {{FIND, 200, SHIPMENT(OURS ", 'rates': [" RATE("rate_1", "Priority", "11.05") "]")}}, "succeeded", "{'rate': 'rate_1'}", .attempt = 2},
    {"but not one with neither", "create", {{FIND, 200, SHIPMENT(OURS)}, {CREATE, 201, QUOTED}}, "succeeded", .attempt = 2},
    {"it makes one if there is none", "create", {{FIND, 404, ERROR("NOT_FOUND")}, {CREATE, 201, QUOTED}}, "succeeded", .attempt = 2},
    {"the shop's own reference is not looked up", "create", {{CREATE, 201, QUOTED}}, "succeeded", .payload = "{'reference': 'o-17'}", .attempt = 2},
};

static const struct script scripts[] = {
    {"buy", "buy", {{GET, 200, QUOTED}, {BUY, 200, BOUGHT}}, "succeeded", "{'tracking_code': 'T1', 'label_url': 'https://labels.invalid', 'amount': 733}"},
    {"a label is not bought again", "buy", {{GET, 200, BOUGHT}}, "succeeded"},
    {"a reference is not looked up", "buy", .outcome = "rejected", .payload = "{'shipment': 'order-17'}"},
    {"buy needs the quoted price", "buy", .outcome = "rejected", .payload = "{'amount': 7.33}"},
    {"a lost reply", "buy", {{GET, 200, QUOTED}, {BUY, LOST}}, "unknown"},
    {"a request that never left", "buy", {{GET, 200, QUOTED}, {BUY, NOT_SENT}}, "retry"},
    {"no funds", "buy", {{GET, 200, QUOTED}, {BUY, 402, ERROR("PAYMENT_REQUIRED")}}, "retry"},
    {"a timeout as a 4xx", "buy", {{GET, 200, QUOTED}, {BUY, 422, ERROR("SHIPMENT.POSTAGE.TIMED_OUT")}}, "unknown"},
    {"a purchase in progress as a 429", "buy", {{GET, 200, QUOTED}, {BUY, 429, ERROR("SHIPMENT.PURCHASE.IN_PROGRESS")}}, "unknown"},
    {"a purchase that lost a race", "buy", {{GET, 200, QUOTED}, {BUY, 422, ERROR("SHIPMENT.POSTAGE.EXISTS")}, {GET, 200, BOUGHT}}, "succeeded"},
    {"postage that does not show yet", "buy", {{GET, 200, QUOTED}, {BUY, 422, ERROR("SHIPMENT.POSTAGE.EXISTS")}, {GET, 200, QUOTED}}, "unknown"},
    {"a refusal is checked, then believed", "buy", {{GET, 200, QUOTED}, {BUY, 422, ERROR("SHIPMENT.POSTAGE.FAILURE")}, {GET, 200, QUOTED}}, "rejected"},
    {"a refusal that cannot be checked", "buy", {{GET, 200, QUOTED}, {BUY, 422, ERROR("SHIPMENT.POSTAGE.FAILURE")}, {GET, LOST}}, "unknown"},
    {"a 200 without a label", "buy", {{GET, 200, QUOTED}, {BUY, 200, QUOTED}}, "unknown"},
    {"another price", "buy", {{GET, 200, QUOTED}, {BUY, 200, SHIPMENT(LABEL("7.34"))}}, "reversed", "{'amount': 734}"},
    {"a lookup finds the label", "find_label", {{GET, 200, BOUGHT}}, "succeeded"},
    {"a lookup finds it refunded by someone else", "find_label", {{GET, 200, REFUND("submitted")}}, "reversed"},
    {"a lookup finds none", "find_label", {{GET, 200, QUOTED}}, "absent"},
    {"a 404 is not absence", "find_label", {{GET, 404, ERROR("NOT_FOUND")}}, "retry"},
    {"buy cannot be a lookup", "buy", .outcome = "error", .as_lookup = true},

    {"a refund waits for the carrier", "refund", {{GET, 200, BOUGHT}, {ASK_REFUND, 200, REFUND("submitted")}}, "pending"},
    {"request_refund does not", "request_refund", {{GET, 200, BOUGHT}, {ASK_REFUND, 200, REFUND("submitted")}}, "succeeded"},
    {"a refund is asked for once", "refund", {{GET, 200, REFUND("submitted")}}, "pending"},
    {"no label, no refund", "refund", {{GET, 200, QUOTED}}, "absent"},
    {"a reply without the label is not absence", "refund", {{GET, 200, BOUGHT}, {ASK_REFUND, 200, QUOTED}}, "unknown"},
    {"a refund's lost reply", "refund", {{GET, 200, BOUGHT}, {ASK_REFUND, LOST}}, "unknown"},
    {"a scanned parcel", "refund", {{GET, 200, BOUGHT}, {ASK_REFUND, 422, ERROR("SHIPMENT.REFUND.UNAVAILABLE")}, {GET, 200, BOUGHT}}, "rejected"},
    {"a refund is granted", "find_refund", {{GET, 200, REFUND("refunded")}}, "succeeded"},
    {"a refund is denied", "find_refund", {{GET, 200, REFUND("rejected")}}, "rejected"},
    {"a refund never arrived", "find_refund", {{GET, 200, BOUGHT}}, "absent"},
};
/* clang-format on */

int main(void)
{
    const struct connector *easypost = connector_find("easypost");

    for (size_t i = 0; i < G_N_ELEMENTS(creations); i++)
        run_script(easypost, &creations[i], PARCEL);
    for (size_t i = 0; i < G_N_ELEMENTS(scripts); i++)
        run_script(easypost, &scripts[i], PAYLOAD);
    return tap_done();
}
