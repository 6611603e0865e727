#include "events.h"

#define PAYLOAD "{'amount': 45000, 'currency': 'KRW', 'payment_key': 'tp1'}"

/* A later member replaces an earlier one of the same name. */
#define PAYMENT(status, more)                                                                                \
    "{'paymentKey': 'tp1', 'orderId': 'order-17', 'totalAmount': 45000, 'balanceAmount': 45000, "            \
    "'currency': 'KRW',"                                                                                     \
    " 'secret': 'hush', 'status': '" status "'" more "}"
#define DONE PAYMENT("DONE", "")
#define OPEN PAYMENT("IN_PROGRESS", "")
#define WAITING                                                                                              \
    PAYMENT("WAITING_FOR_DEPOSIT", ", 'virtualAccount': {'bankCode': '20', 'accountNumber': 'X65'}")
#define CANCELED PAYMENT("CANCELED", ", 'balanceAmount': 0")
#define REFUND(status)                                                                                       \
    PAYMENT("CANCELED", ", 'balanceAmount': 0, 'virtualAccount': {'refundStatus': '" status "'}")
#define TEN(text) text text text text text text text text text text
#define OTHER_AMOUNT PAYMENT("DONE", ", 'totalAmount': 450")
#define OTHER_ORDER PAYMENT("DONE", ", 'orderId': 'order-18'")
#define OTHER_KEY PAYMENT("DONE", ", 'paymentKey': 'tp2'")
#define ERROR(code) "{'code': '" code "', 'message': '안 됩니다.'}"

#define GET "GET /v1/payments/orders/order-17"
#define NOT_FOUND                                                                                            \
    {                                                                                                        \
        GET, 404, ERROR("NOT_FOUND_PAYMENT")                                                                 \
    }
#define CONFIRM "POST /v1/payments/confirm"
#define CANCEL "POST /v1/payments/tp1/cancel"

/* clang-format off */
static const struct script scripts[] = {
    {"confirm", "confirm", {{CONFIRM " K {'paymentKey':'tp1','orderId':'order-17','amount':45000}", 200, DONE}}, "succeeded", "{'id': 'tp1', 'amount': 45000}"},
    {"an order id of its own", "find_payment", {{"GET /v1/payments/orders/A-000001", LOST}}, "retry", .payload = "{'order_id': 'A-000001'}"},
    {"an order id that is a number", "find_payment", {{"GET /v1/payments/orders/1000017", LOST}}, "retry", .payload = "{'order_id': 1000017}"},
    {"an amount that is a string", "confirm", {{CONFIRM " K {'paymentKey':'tp1','orderId':'order-17','amount':45000}", 200, DONE}}, "succeeded", .payload = "{'amount': '45000.00'}"},
    {"a replayed success is read again", "confirm", {{CONFIRM, 200, DONE}, {GET, 200, CANCELED}}, "rejected", .attempt = 2},
    {"a new status is not absence", "find_payment", {{GET, 200, PAYMENT("ON_HOLD", "")}}, "retry"},
    {"a short order id", "confirm", .outcome = "rejected", .payload = "{'order_id': 'o-17'}"},
    {"a Korean order id", "confirm", .outcome = "rejected", .payload = "{'order_id': '주문-000017'}"},
    {"no payment key", "confirm", .outcome = "rejected", .payload = "{'payment_key': ''}"},
    {"dollars", "confirm", .outcome = "rejected", .payload = "{'currency': 'USD'}"},
    {"a float", "confirm", .outcome = "rejected", .payload = "{'amount': 45000.5}"},
    {"a virtual account", "confirm", {{CONFIRM, 200, WAITING}}, "pending", "{'bank_code': '20', 'account_number': 'X65'}"},
    {"a replayed virtual account is read again", "confirm", {{CONFIRM, 200, WAITING}, {GET, 200, DONE}}, "succeeded", .attempt = 2},
    {"a decline comes as a 403", "confirm", {{CONFIRM, 403, ERROR("REJECT_CARD_PAYMENT")}}, "rejected", "{'code': 'REJECT_CARD_PAYMENT'}"},
    {"a stopped card", "confirm", {{CONFIRM, 400, ERROR("INVALID_STOPPED_CARD")}}, "rejected"},
    {"an expired checkout", "confirm", {{CONFIRM, 404, ERROR("NOT_FOUND_PAYMENT_SESSION")}}, "rejected"},
    {"a later attempt's refusal is checked", "confirm", {{CONFIRM, 404, ERROR("NOT_FOUND_PAYMENT_SESSION")}, {GET, 200, DONE}}, "succeeded", .attempt = 3},
    {"and then believed", "confirm", {{CONFIRM, 404, ERROR("NOT_FOUND_PAYMENT_SESSION")}, NOT_FOUND}, "rejected", .attempt = 3},
    {"another 403 is not final", "confirm", {{CONFIRM, 403, ERROR("NOT_AVAILABLE_BANK")}, NOT_FOUND}, "retry"},
    {"a 400 may have charged", "confirm", {{CONFIRM, 400, ERROR("PROVIDER_ERROR")}, {GET, 200, DONE}}, "succeeded"},
    {"or may yet", "confirm", {{CONFIRM, 400, ERROR("PROVIDER_ERROR")}, NOT_FOUND}, "unknown"},
    {"an unlisted code", "confirm", {{CONFIRM, 403, ERROR("SOMETHING_NEW")}, {GET, LOST}}, "unknown"},
    {"already processed", "confirm", {{CONFIRM, 400, ERROR("ALREADY_PROCESSED_PAYMENT")}, {GET, 200, DONE}}, "succeeded"},
    {"still in progress", "confirm", {{CONFIRM, 409, ERROR("IDEMPOTENT_REQUEST_PROCESSING")}}, "unknown", .attempt = 2},
    {"a lost reply", "confirm", {{CONFIRM, LOST}}, "unknown"},
    {"a request that never left", "confirm", {{CONFIRM, NOT_SENT}}, "retry"},
    {"a bad API key", "confirm", {{CONFIRM, 401, ERROR("UNAUTHORIZED_KEY")}}, "retry"},
    {"a new key comes only after a lookup", "confirm", {{CONFIRM " K", 500, ERROR("COMMON_ERROR")}, NOT_FOUND, {CONFIRM " K-2", 200, DONE}}, "succeeded", .attempt = 2},
    {"and not after one that failed", "confirm", {{CONFIRM " K", 500, ERROR("COMMON_ERROR")}, {GET, 500, ERROR("COMMON_ERROR")}}, "unknown", .attempt = 2},
    {"and once an attempt", "confirm", {{CONFIRM " K", 500, ERROR("COMMON_ERROR")}, NOT_FOUND, {CONFIRM " K-2", 500, ERROR("COMMON_ERROR")}, NOT_FOUND}, "unknown", .attempt = 2},
    {"another order's reply", "confirm", {{CONFIRM, 200, OTHER_ORDER}, NOT_FOUND}, "unknown"},
    {"another amount", "confirm", {{CONFIRM, 200, OTHER_AMOUNT}, {GET, 200, OTHER_AMOUNT}}, "reversed"},
    {"a checkout for another amount", "confirm", {{CONFIRM, 403, ERROR("FORBIDDEN_REQUEST")}, {GET, 200, PAYMENT("IN_PROGRESS", ", 'totalAmount': 450")}}, "rejected"},

    {"a lookup finds it", "find_payment", {{GET, 200, DONE}}, "succeeded"},
    {"a lookup finds nothing", "find_payment", {NOT_FOUND}, "absent"},
    {"a lookup finds it unconfirmed", "find_payment", {{GET, 200, OPEN}}, "absent"},
    {"a lookup finds it unpaid", "find_payment", {{GET, 200, WAITING}}, "pending"},
    {"a lookup finds it expired", "find_payment", {{GET, 200, PAYMENT("EXPIRED", "")}}, "rejected"},
    {"a lookup finds it partly canceled", "find_payment", {{GET, 200, PAYMENT("PARTIAL_CANCELED", "")}}, "reversed"},
    {"a lookup finds another payment", "find_payment", {{GET, 200, OTHER_KEY}}, "rejected"},
    {"a lookup answered with another order", "find_payment", {{GET, 200, OTHER_ORDER}}, "retry"},
    {"another 404 is not absence", "find_payment", {{GET, 404, ERROR("NOT_FOUND")}}, "retry"},
    {"confirm cannot be a lookup", "confirm", .outcome = "error", .as_lookup = true},

    {"cancel", "cancel", {{GET, 200, DONE}, {CANCEL " K {'cancelReason':'주문 취소'}", 200, CANCELED}}, "succeeded"},
    {"cancel to the buyer's account", "cancel", {{GET, 200, DONE}, {CANCEL " K {'cancelReason':'a\\nb','refundReceiveAccount':{'bank':'20'}}", 200, CANCELED}}, "succeeded",
     .payload = "{'cancel_reason': 'a\\nb', 'refund_account': {'bank': '20'}}"},
    {"cancel closes an unpaid account", "cancel", {{GET, 200, WAITING}, {CANCEL, 200, CANCELED}}, "succeeded"},
    {"cancel returns another amount in full", "cancel",
     {{GET, 200, OTHER_AMOUNT}, {CANCEL, 200, PAYMENT("CANCELED", ", 'totalAmount': 450, 'balanceAmount': 0")},
      {GET, 200, PAYMENT("CANCELED", ", 'totalAmount': 450, 'balanceAmount': 0")}}, "succeeded"},
    {"cancel of an order that never had a checkout", "cancel", .outcome = "absent", .payload = "{'payment_key': null}"},
    {"cancel twice", "cancel", {{GET, 200, CANCELED}}, "succeeded"},
    {"a long reason is cut between characters", "cancel", {{GET, 200, DONE}, {CANCEL " K {'cancelReason':'" TEN(TEN("취소")) "'}", 200, CANCELED}}, "succeeded",
     .payload = "{'cancel_reason': '" TEN(TEN("취소")) "됨'}"},
    {"a refund to an account takes time", "cancel", {{GET, 200, DONE}, {CANCEL, 200, REFUND("PENDING")}}, "pending", "{'refund_status': 'PENDING'}"},
    {"and arrives", "find_cancel", {{GET, 200, REFUND("COMPLETED")}}, "succeeded"},
    {"or fails", "find_cancel", {{GET, 200, REFUND("FAILED")}}, "rejected"},
    {"or fails in part", "find_cancel", {{GET, 200, REFUND("PARTIAL_FAILED")}}, "rejected"},
    {"a new refund status is not a success", "find_cancel", {{GET, 200, REFUND("DELAYED")}}, "pending"},
    {"cancel with nothing to cancel", "cancel", {NOT_FOUND}, "absent"},
    {"cancel leaves another payment", "cancel", {{GET, 200, OTHER_KEY}}, "absent"},
    {"cancel outwaits an open checkout", "cancel", {{GET, 200, OPEN}}, "pending"},
    {"cancel is refused", "cancel", {{GET, 200, DONE}, {CANCEL, 403, ERROR("EXCEED_MAX_REFUND_DUE")}}, "rejected"},
    {"cancel lost a race", "cancel", {{GET, 200, DONE}, {CANCEL, 400, ERROR("ALREADY_CANCELED_PAYMENT")}, {GET, 200, CANCELED}}, "succeeded"},
    {"cancel of a part", "cancel", {{GET, 200, DONE}, {CANCEL, 200, PAYMENT("PARTIAL_CANCELED", "")}, {GET, 200, PAYMENT("PARTIAL_CANCELED", "")}}, "unknown"},
    {"cancel leaves a balance", "cancel", {{GET, 200, DONE}, {CANCEL, 200, PAYMENT("CANCELED", "")}}, "reversed"},
    {"cancel's lost reply", "cancel", {{GET, 200, DONE}, {CANCEL, LOST}}, "unknown"},
    {"cancel gets past a replayed error", "cancel",
     {{GET, 200, DONE}, {CANCEL " K", 403, ERROR("FORBIDDEN_CONSECUTIVE_REQUEST")}, {GET, 200, DONE}, {CANCEL " K-2", 200, CANCELED}}, "succeeded", .attempt = 2},
    {"cancel is looked up", "find_cancel", {{GET, 200, CANCELED}}, "succeeded"},
    {"cancel never arrived", "find_cancel", {{GET, 200, DONE}}, "absent"},
};

#define CLAIM "{'eventType': 'PAYMENT_STATUS_CHANGED', 'data': " DONE "}"

#define OWNER(status, more) {WHO_OWNS "tp1", 200, OWNER_IS(status, more)}
#define NO_OWNER {WHO_OWNS "tp1", 200, "null"}
#define TWICE(payment) {{GET, 200, payment}, OWNER("succeeded", ""), {GET, 200, payment}, OWNER("succeeded", "")}
#define REVERSAL "{'saga_id': 'order-17', 'command': 'payment', 'outcome': 'reversed', 'idempotency_key': 'K'}"

static const struct event events[] = {
    {"a payment", CLAIM, {{GET, 200, DONE}, OWNER("pending", "")}, LOOK_UP("payment"),
     .report_if_stale = "{'saga_id': 'order-17', 'outcome': 'succeeded', 'idempotency_key': 'K', 'event_id': 'toss:order-17:DONE'}"},
    {"a deposit callback", "{'orderId': 'order-17', 'status': 'DONE'}", {{GET, 200, DONE}, OWNER("pending", "")}, LOOK_UP("payment"), .report_if_stale = "{}"},
    {"a payment that no saga has named", CLAIM, {{GET, 200, DONE}, NO_OWNER, {WHO_OWNS "tp1 order/order-17 payment", 200, OWNER_IS("running", "")}},
     "{'command': 'payment', 'outcome': 'pending', 'idempotency_key': 'K'}", .report_if_stale = "{'idempotency_key': 'K'}"},
    {"and whose saga has not started", CLAIM, {{GET, 200, DONE}, NO_OWNER, {WHO_OWNS "tp1 order/order-17 payment", 200, "null"}}, .status = 503},
    {"a cancellation that no saga has named", CLAIM, {{GET, 200, CANCELED}, NO_OWNER}},
    {"a claim of payment, for an expired one", CLAIM, {{GET, 200, PAYMENT("EXPIRED", "")}, OWNER("pending", "")}, LOOK_UP("payment")},
    {"a claim of payment, for an unpaid one", CLAIM, {{GET, 200, WAITING}, OWNER("pending", "")}},
    {"a claim of payment, for none", CLAIM, {NOT_FOUND}},
    {"an order id that is a path", "{'orderId': '../../v1/payments'}"},
    {"not JSON", "<html>", .status = 400},

    {"a deposit that is awaited again", CLAIM, TWICE(WAITING), REVERSAL},
    {"a payment that is canceled", CLAIM, TWICE(CANCELED), REVERSAL},
    {"a payment that is canceled in part", CLAIM, TWICE(PAYMENT("PARTIAL_CANCELED", "")), REVERSAL},
    {"a payment in a status that we do not know", CLAIM, TWICE(PAYMENT("ON_HOLD", "")), REVERSAL},
    {"a reading that is older than the deposit", CLAIM, {{GET, 200, WAITING}, OWNER("succeeded", ""), {GET, 200, DONE}, OWNER("succeeded", "")}},
    {"an undo between the readings", CLAIM, {{GET, 200, WAITING}, OWNER("succeeded", ""), {GET, 200, CANCELED}, OWNER("undoing", UNDOING)}},
    {"a running lookup may still hold DONE", CLAIM, {{GET, 200, WAITING}, OWNER("pending", LEASED)}, .status = 503},
    {"so may a running confirmation", CLAIM, {{GET, 200, CANCELED}, OWNER("running", LEASED)}, .status = 503},
    {"the account that a running confirmation opens", CLAIM, {{GET, 200, WAITING}, OWNER("running", LEASED)}},
    {"an expiry that the saga knows of", CLAIM, {{GET, 200, PAYMENT("EXPIRED", "")}, OWNER("rejected", "")}},

    {"our own cancellation", CLAIM, {{GET, 200, CANCELED}, OWNER("undone", UNDOING)}},
    {"our refund is decided", CLAIM, {{GET, 200, REFUND("FAILED")}, OWNER("undoing", UNDOING)}, LOOK_UP("payment.undo")},
    {"our refund fails after it was done", CLAIM, {{GET, 200, REFUND("FAILED")}, OWNER("undone", UNDOING)},
     "{'command': 'payment.undo', 'outcome': 'reversed', 'idempotency_key': 'U'}"},
};
/* clang-format on */

int main(void)
{
    const struct connector *toss = connector_find("toss");

    for (size_t i = 0; i < G_N_ELEMENTS(scripts); i++)
        run_script(toss, &scripts[i], PAYLOAD);
    for (size_t i = 0; i < G_N_ELEMENTS(events); i++)
        run_event(toss, &events[i], NULL);
    return tap_done();
}
