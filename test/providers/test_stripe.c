#include "script.h"
#include "stripe_objects.h"

#define PAYLOAD "{'amount': 1999, 'currency': 'USD', 'payment_intent': 'pi_1', 'payment_method': 'pm_1'}"

#define CREATE "POST /v1/payment_intents"
#define UPDATE "POST /v1/payment_intents/pi_1 K-mark"
#define CONFIRM "POST /v1/payment_intents/pi_1/confirm"
#define CAPTURE "POST /v1/payment_intents/pi_1/capture K amount_to_capture=1999"
#define CANCEL "POST /v1/payment_intents/pi_1/cancel K-void cancellation_reason=abandoned"
#define CLOSE "POST /v1/payment_intents/pi_1/cancel K-close cancellation_reason=abandoned"
#define FAILED INTENT("requires_payment_method", MARKED DECLINE)
#define FAILED_BEFORE INTENT("requires_payment_method", MARK("payment", "old") DECLINE)
#define PAID_IN_PART(more) INTENT("succeeded", MARKED ", 'amount_received': 1000" more)
#define CREATED(amount, currency)                                                                            \
    CREATE " K amount=" amount "&currency=" currency "&capture_method=manual"                                \
           "&allowed_payment_method_types%5B%5D=card&metadata%5Bsaga_id%5D=order-17&metadata%5Bsaga_effect_" \
           "id%5D=" EFFECT_ID
#define METADATA(command, amount)                                                                            \
    "metadata%5Bsaga_id%5D=order-17&metadata%5Bsaga_command%5D=" command                                     \
    "&metadata%5Bsaga_effect_id%5D=" EFFECT_ID "&metadata%5Bsaga_key%5D=K&metadata%5Bsaga_amount%5D=" amount \
    "&metadata%5Bsaga_currency%5D=USD"
#define ASK_REFUND(amount)                                                                                   \
    "POST /v1/refunds K " METADATA("payment.undo", amount) "&payment_intent=pi_1&amount=" amount

/* clang-format off */
static const struct script scripts[] = {
    {"create confirms nothing", "create", {{CREATED("1999", "usd"), 200, FRESH}}, "succeeded", "{'id': 'pi_1'}"},
    {"won go as they are", "create", {{CREATED("45000", "krw"), LOST}}, "retry", .payload = "{'amount': 45000, 'currency': 'KRW'}"},
    {"Icelandic kronur go times 100", "create", {{CREATED("50000", "isk"), LOST}}, "retry", .payload = "{'amount': 500, 'currency': 'ISK'}"},
    {"ariary go without decimals", "create", {{CREATED("5", "mga"), LOST}}, "retry", .payload = "{'amount': 500, 'currency': 'MGA'}"},
    {"a part of an ariary is refused", "create", .outcome = "rejected", .payload = "{'amount': 501, 'currency': 'MGA'}"},
    {"a third decimal is refused", "create", .outcome = "rejected", .payload = "{'amount': 1234, 'currency': 'KWD'}"},
    {"Stripe judges the size: Rp 1,500,000", "create", {{CREATED("150000000", "idr"), LOST}}, "retry", .payload = "{'amount': 150000000, 'currency': 'IDR'}"},
    {"a numeric from SQL", "create", {{CREATED("6796", "usd"), LOST}}, "retry", .payload = "{'amount': 6796.00}"},
    {"a bigint from a driver", "create", {{CREATED("6796", "usd"), LOST}}, "retry", .payload = "{'amount': '6796'}"},
    {"an empty option is left out", "create", {{CREATED("1999", "usd"), LOST}}, "retry", .payload = "{'customer': ''}"},
    {"a float is refused", "create", .outcome = "rejected", .payload = "{'amount': 19.99}"},
    {"text stays text in a form", "create", {{CREATED("1999", "usd") "&description=%ED%95%9C%26confirm%3Dtrue%0A", LOST}}, "retry",
     .payload = "{'description': '한&confirm=true\\n', 'confirm': true}"},
    {"an intent for another amount is not used", "create", {{CREATE, 200, INTENT("requires_payment_method", ", 'amount': 19")}}, "retry"},
    {"create gets past a stored 500", "create", {{CREATE " K", 500, "{}", REPLAYED}, {CREATE " K-2", 200, FRESH}}, "succeeded", .attempt = 2},
    {"create is refused", "create", {{CREATE, 400, INVALID("amount_too_small")}}, "rejected", "{'code': 'amount_too_small'}"},
    {"a 401 does not quote the key", "create", {{CREATE, 401, "{'error': {'message': 'Bad key hush'}}"}}, "retry"},

    {"authorize marks the intent, then confirms it", "authorize",
     {{GET, 200, FRESH}, {UPDATE " " METADATA("payment", "1999") "&payment_method=pm_1", 200, READY}, {CONFIRM " K off_session=true", 200, HELD}},
     "succeeded", "{'id': 'pi_1', 'amount': 1999}", "{'off_session': true}"},
    {"authorize needs an intent", "authorize", .outcome = "rejected", .payload = "{'payment_intent': null}"},
    {"an id stays one path segment", "authorize", {{"GET /v1/payment_intents/pi_1%2Fcapture%3F?expand%5B%5D=latest_charge", LOST}}, "retry", .payload = "{'payment_intent': 'pi_1/capture?'}"},
    {"an authorized intent is not confirmed again", "authorize", {{GET, 200, HELD}}, "succeeded", .attempt = 9},
    {"an intent authorized by the application is adopted", "authorize",
     {{GET, 200, INTENT("requires_capture", ", 'metadata': {}, 'amount_capturable': 1999")}, {UPDATE " " METADATA("payment", "1999"), 200, HELD}}, "succeeded"},
    {"another saga's intent is refused", "authorize", {{GET, 200, FOREIGN}}, "rejected"},
    {"and another shop's under the same saga id", "authorize", {{GET, 200, INTENT("requires_confirmation", OTHER_SHOP)}}, "rejected"},
    {"a bad amount does not leave an intent unseen", "authorize", .outcome = "error", .payload = "{'amount': 19.99}"},
    {"an intent for another amount is closed", "authorize", {{GET, 200, INTENT("requires_confirmation", ", 'amount': 2000")}, {CLOSE, 200, CANCELED}}, "rejected"},
    {"an intent that was paid for another amount is a case", "authorize",
     {{GET, 200, INTENT("succeeded", ", 'metadata': {}, 'amount': 5, 'amount_received': 5")}}, "reversed", "{'amount': 5}"},
    {"a refunded intent pays for nothing", "authorize", {{GET, 200, PAID_AND(", 'metadata': {}" CHARGE("'amount_refunded': 1"))}}, "reversed"},
    {"nor does a disputed one", "find_payment", {{GET, 200, PAID_AND(CHARGE("'disputed': true"))}}, "reversed"},
    {"a lost mark is no doubt", "authorize", {{GET, 200, FRESH}, {UPDATE, LOST}}, "retry"},
    {"an unknown card is refused", "authorize", {{GET, 200, FRESH}, {UPDATE, 400, INVALID("resource_missing")}, {GET, 200, FRESH}, {CLOSE, 200, CANCELED}}, "rejected"},
    {"a decline", "authorize", {{GET, 200, READY}, {CONFIRM, 402, ERROR("card_error", "card_declined")}, {CLOSE, 200, CANCELED}}, "rejected", "{'code': 'card_declined'}"},
    {"a declined card is not tried again under its key", "authorize", {{GET, 200, FAILED}, {CLOSE, 200, CANCELED}}, "rejected", "{'code': 'card_declined', 'status': 'canceled'}"},
    {"a close that never left is a doubt", "authorize", {{GET, 200, FAILED}, {CLOSE, NOT_SENT}}, "unknown"},
    {"a close that Stripe refuses is no rejection", "authorize", {{GET, 200, FAILED}, {CLOSE, 400, INVALID("x")}, {GET, 200, FAILED}}, "pending"},
    {"a close that lost to another", "authorize", {{GET, 200, FAILED}, {CLOSE, 400, INVALID("payment_intent_unexpected_state")}, {GET, 200, CANCELED}}, "rejected"},
    {"a close that lost to the buyer's next card", "find_payment", {{GET, 200, FAILED}, {CLOSE, 400, INVALID("payment_intent_unexpected_state")}, {GET, 200, PAID}}, "succeeded"},
    {"an operator's new key tries again", "authorize",
     {{GET, 200, FAILED_BEFORE}, {UPDATE, 200, READY}, {CONFIRM " K", 200, HELD}}, "succeeded"},
    {"a decline leaves the intent open for another try", "authorize", {{GET, 200, READY}, {CONFIRM, 402, ERROR("card_error", "card_declined")}},
     "rejected", "{'code': 'card_declined'}", .may_retry = true},
    {"also one that a lookup finds", "find_payment", {{GET, 200, FAILED}}, "rejected", "{'code': 'card_declined', 'status': 'requires_payment_method'}", .may_retry = true},
    {"a decline in the browser keeps its code", "authorize",
     {{GET, 200, INTENT("requires_payment_method", DECLINE)}, {UPDATE, 200, INTENT("requires_payment_method", MARKED)}},
     "rejected", "{'code': 'card_declined'}", "{'payment_method': null}", .may_retry = true},
    {"an amount that Stripe did not take is not confirmed", "authorize", {{GET, 200, FAILED_BEFORE}, {UPDATE, 200, READY}},
     "rejected", "{'code': 'amount_mismatch'}", "{'amount': 1500}", .may_retry = true},
    {"a restored saga accepts what a later key paid", "find_payment",
     {{GET, 200, INTENT("requires_capture", MARK("payment", EFFECT_ID "-d2") ", 'amount_capturable': 1999")}}, "succeeded", .key = EFFECT_ID "-d1"},
    {"3-D Secure is pending", "authorize",
     {{GET, 200, READY}, {CONFIRM, 200, INTENT("requires_action", MARKED ", 'next_action': {'redirect_to_url': {'url': 'https://bank.invalid'}}")}},
     "pending", "{'redirect_url': 'https://bank.invalid'}"},
    {"a lost reply", "authorize", {{GET, 200, READY}, {CONFIRM, LOST}}, "unknown"},
    {"a request that never left", "authorize", {{GET, 200, READY}, {CONFIRM, NOT_SENT}}, "retry"},
    {"an unreadable 200", "authorize", {{GET, 200, READY}, {CONFIRM, 200, "<html>"}}, "unknown"},
    {"a key in use", "authorize", {{GET, 200, READY}, {CONFIRM, 409, INVALID("idempotency_key_in_use")}}, "unknown"},
    {"a 424", "authorize", {{GET, 200, READY}, {CONFIRM, 424, "{}"}}, "unknown"},
    {"a 429", "authorize", {{GET, 200, READY}, {CONFIRM, 429, INVALID("lock_timeout")}}, "retry"},
    {"a rate limit as a 400", "authorize", {{GET, 200, READY}, {CONFIRM, 400, INVALID("rate_limit")}}, "retry"},
    {"Stripe-Should-Retry: true is no refusal", "authorize",
     {{GET, 200, READY}, {CONFIRM, 402, ERROR("card_error", "x"), "stripe-should-retry:true"}}, "unknown"},
    {"Stripe-Should-Retry: false proves nothing", "authorize", {{GET, 200, READY}, {CONFIRM, 500, "{}", "Stripe-Should-Retry: false"}}, "unknown"},
    {"a stored 500 gets a new key", "authorize", {{GET, 200, READY}, {CONFIRM " K", 500, "{}", REPLAYED}, {CONFIRM " K-3", 200, HELD}}, "succeeded", .attempt = 3},
    {"and stays a doubt if that is not sent", "authorize", {{GET, 200, READY}, {CONFIRM " K", 500, "{}", REPLAYED}, {CONFIRM " K-1", NOT_SENT}}, "unknown"},
    {"a confirmation that lost a race reads the intent", "authorize",
     {{GET, 200, READY}, {CONFIRM, 400, INVALID("payment_intent_unexpected_state")}, {GET, 200, HELD}}, "succeeded"},
    {"another amount", "authorize", {{GET, 200, READY}, {CONFIRM, 200, INTENT("requires_capture", MARKED ", 'amount': 2000, 'amount_capturable': 2000")}}, "reversed"},
    {"a partial authorization", "authorize", {{GET, 200, READY}, {CONFIRM, 200, INTENT("requires_capture", MARKED ", 'amount_capturable': 1000")}}, "reversed"},
    {"another currency", "authorize",
     {{GET, 200, READY}, {CONFIRM, 200, INTENT("requires_capture", MARKED ", 'currency': 'eur', 'amount_capturable': 1999")}}, "reversed"},
    {"another intent", "authorize", {{GET, 200, READY}, {CONFIRM, 200, INTENT("requires_capture", MARKED ", 'id': 'pi_2', 'amount_capturable': 1999")}}, "unknown"},

    {"a lookup finds it", "find_payment", {{GET, 200, HELD}}, "succeeded"},
    {"a lookup finds it unconfirmed", "find_payment", {{GET, 200, READY}}, "absent"},
    {"a lookup finds it unmarked", "find_payment", {{GET, 200, FRESH}}, "absent"},
    {"a lookup finds it processing", "find_payment", {{GET, 200, INTENT("processing", MARKED)}}, "pending"},
    {"a lookup finds it declined, and closes it", "find_payment", {{GET, 200, FAILED}, {CLOSE, 200, CANCELED}}, "rejected"},
    {"an earlier key's decline is not this one's", "find_payment", {{GET, 200, FAILED_BEFORE}}, "absent"},
    {"a lookup finds it canceled", "find_payment", {{GET, 200, CANCELED}}, "rejected"},
    {"a new status is not absence", "find_payment", {{GET, 200, INTENT("on_hold", MARKED)}}, "retry"},
    {"a 404 is not absence: it may be another account's key", "find_payment", {{GET, 404, INVALID("resource_missing")}}, "retry"},
    {"authorize cannot be a lookup", "authorize", .outcome = "error", .as_lookup = true},
    {"refund cannot be a forward step", "refund", .outcome = "error", .as_forward = true},
    {"an unknown action", "charge", .outcome = "error"},

    {"capture", "capture", {{GET, 200, HELD}, {CAPTURE, 200, PAID}}, "succeeded"},
    {"capture after its key's life", "capture", {{GET, 200, PAID}}, "succeeded"},
    {"capture of a lapsed hold", "capture", {{GET, 200, CANCELED}}, "rejected"},
    {"a partial capture records what was captured", "capture",
     {{GET, 200, HELD}, {"POST /v1/payment_intents/pi_1/capture K amount_to_capture=1000", 200, PAID_IN_PART("")}}, "succeeded", "{'amount': 1000}", "{'amount': 1000}"},
    {"capture of an unpaid intent closes it", "capture", {{GET, 200, FRESH}, {CLOSE, 200, CANCELED}}, "rejected"},
    {"a capture that was refunded", "find_capture", {{GET, 200, PAID_AND(CHARGE("'amount_refunded': 1999"))}, {REFUNDS, 200, LIST(REFUND("succeeded", 1999, "U"))}}, "reversed"},
    {"but a return takes nothing back", "find_capture", {{GET, 200, PAID_AND(CHARGE("'amount_refunded': 500"))}, {REFUNDS, 200, LIST(RETURN("succeeded", 500, "other", "X"))}}, "succeeded"},
    {"a restored saga meets its own partial capture", "find_payment", {{GET, 200, PAID_IN_PART(", 'capture_method': 'manual'")}}, "succeeded"},
    {"capture of another saga's intent", "capture", {{GET, 200, FOREIGN}}, "rejected"},
    {"capture in another currency", "capture", {{GET, 200, HELD}}, "rejected", .payload = "{'currency': 'EUR'}"},
    {"capture of another amount", "capture", {{GET, 200, HELD}, {CAPTURE, 200, INTENT("succeeded", ", 'amount_received': 1998")}}, "reversed"},
    {"capture's lost reply", "capture", {{GET, 200, HELD}, {CAPTURE, LOST}}, "unknown"},
    {"capture is looked up", "find_capture", {{GET, 200, PAID}}, "succeeded"},
    {"capture never arrived", "find_capture", {{GET, 200, HELD}}, "absent"},

    {"an undo voids a hold", "refund", {{GET, 200, HELD}, {CANCEL, 200, CANCELED}}, "succeeded"},
    {"an undo cancels an unconfirmed intent, as a tombstone", "refund", {{GET, 200, FRESH}, {CANCEL, 200, CANCELED}}, "succeeded"},
    {"an undo of a lapsed hold", "refund", {{GET, 200, CANCELED}}, "succeeded"},
    {"an undo leaves another saga's intent", "refund", {{GET, 200, FOREIGN}}, "absent"},
    {"an undo leaves what may be a stranger's money to a person", "refund", {{GET, 200, INTENT("succeeded", ", 'metadata': {}, 'amount': 5, 'amount_received': 5")}}, "rejected"},
    {"an undo leaves another shop's intent", "refund", {{GET, 200, PAID_AND(OTHER_SHOP)}}, "absent"},
    {"an undo of an order that never had an intent", "refund", .outcome = "absent", .payload = "{'payment_intent': null}"},
    {"an undo refunds a partial capture", "refund", {{GET, 200, PAID_IN_PART("")}, {REFUNDS, 200, LIST("")}, {ASK_REFUND("1000"), 200, "{}"}, {REFUNDS, 200, LIST(REFUND("succeeded", 1000, "K"))}}, "succeeded"},
    {"a released rest that shows as a refund is not subtracted", "refund",
     {{GET, 200, PAID_IN_PART("")}, {REFUNDS, 200, LIST(THEIR_REFUND("succeeded", 999))},
      {"POST /v1/refunds K metadata%5Bsaga_id%5D=order-17&metadata%5Bsaga_command%5D=payment.undo&metadata%5Bsaga_effect_id%5D=" EFFECT_ID
       "&metadata%5Bsaga_key%5D=K&metadata%5Bsaga_currency%5D=USD&payment_intent=pi_1", 200, "{}"},
      {REFUNDS, 200, LIST(REFUND("succeeded", 1000, "K") ", " THEIR_REFUND("succeeded", 999))}}, "succeeded", "{'amount': 1000}"},
    {"nor taken for the whole refund", "find_refund", {{GET, 200, PAID_IN_PART(", 'amount': 2000")}, {REFUNDS, 200, LIST(THEIR_REFUND("succeeded", 1000))}}, "absent"},
    {"a partial capture that someone else refunded", "refund", {{GET, 200, PAID_IN_PART(CHARGE("'refunded': true"))}, {REFUNDS, 200, LIST(THEIR_REFUND("succeeded", 1000))}}, "succeeded"},
    {"an undo waits for a processing intent", "refund", {{GET, 200, INTENT("processing", MARKED)}}, "pending"},
    {"a void's lost reply", "refund", {{GET, 200, HELD}, {CANCEL, LOST}}, "unknown"},
    {"an undo refunds a capture", "refund",
     {{GET, 200, PAID}, {REFUNDS, 200, LIST("")}, {ASK_REFUND("1999"), 200, REFUND("succeeded", 1999, "K")}, {REFUNDS, 200, LIST(REFUND("succeeded", 1999, "K"))}},
     "succeeded", "{'id': 're_1', 'amount': 1999}"},
    {"a void that a capture overtook becomes a refund", "refund",
     {{GET, 200, HELD}, {CANCEL, 400, INVALID("payment_intent_unexpected_state")}, {GET, 200, PAID}, {REFUNDS, 200, LIST("")}, {ASK_REFUND("1999"), LOST}}, "unknown"},
    {"only the rest is refunded", "refund", {{GET, 200, PAID}, {REFUNDS, 200, LIST(REFUND("succeeded", 999, "theirs"))}, {ASK_REFUND("1000"), LOST}}, "unknown"},
    {"a pending refund is not made twice", "refund", {{GET, 200, PAID}, {REFUNDS, 200, LIST(REFUND("pending", 1999, "K"))}}, "pending"},
    {"a refund of another amount", "refund",
     {{GET, 200, PAID}, {REFUNDS, 200, LIST("")}, {ASK_REFUND("1999"), 200, REFUND("succeeded", 1998, "K")}, {REFUNDS, 200, LIST(REFUND("succeeded", 1998, "K"))}}, "unknown"},
    {"a refund that lost a race", "refund",
     {{GET, 200, PAID}, {REFUNDS, 200, LIST("")}, {ASK_REFUND("1999"), 400, INVALID("charge_already_refunded")}, {REFUNDS, 200, LIST(REFUND("succeeded", 1999, "x"))}}, "succeeded"},
    {"a refused refund", "refund",
     {{GET, 200, PAID}, {REFUNDS, 200, LIST("")}, {ASK_REFUND("1999"), 400, INVALID("charge_disputed")}, {REFUNDS, 200, LIST("")}}, "rejected"},
    {"an operator's new key refunds after a failure", "refund", {{GET, 200, PAID}, {REFUNDS, 200, LIST(REFUND("failed", 1999, "old"))}, {ASK_REFUND("1999"), LOST}}, "unknown"},
    {"a void is looked up", "find_refund", {{GET, 200, CANCELED}}, "succeeded"},
    {"a void never arrived", "find_refund", {{GET, 200, HELD}}, "absent"},
    {"a refund never arrived", "find_refund", {{GET, 200, PAID}, {REFUNDS, 200, LIST("")}}, "absent"},
    {"a refund failed", "find_refund", {{GET, 200, PAID}, {REFUNDS, 200, LIST(REFUND("failed", 1999, "K"))}}, "rejected"},
    {"an undo that a return overtook asks again", "refund",
     {{GET, 200, PAID}, {REFUNDS, 200, LIST("")}, {ASK_REFUND("1999"), 400, INVALID("x")}, {REFUNDS, 200, LIST(RETURN("succeeded", 500, "other", "X"))}}, "retry"},
    {"a return and a released rest are not the whole refund", "find_refund",
     {{GET, 200, PAID_IN_PART("")}, {REFUNDS, 200, LIST(RETURN("succeeded", 1, "other", "X") ", " THEIR_REFUND("succeeded", 999))}}, "absent"},
    {"a return keeps a key that replays a 500", "refund_part", {{GET, 200, PAID}, {REFUNDS, 200, LIST("")}, {"POST /v1/refunds K", 500, "{}", REPLAYED}}, "unknown", .attempt = 3},
    {"a return that another overtook", "refund_part",
     {{GET, 200, PAID}, {REFUNDS, 200, LIST("")}, {"POST /v1/refunds K", 400, INVALID("x")}, {REFUNDS, 200, LIST(RETURN("pending", 1, "other", "X"))}}, "rejected", "{'code': 'exceeds_payment'}"},
    {"a return that was made under an earlier key", "refund_part", {{GET, 200, PAID}, {REFUNDS, 200, LIST(RETURN("succeeded", 1999, EFFECT_ID, "old"))}}, "succeeded", "{'id': 're_3'}"},
    {"a return of another amount", "find_refund_part", {{GET, 200, PAID}, {REFUNDS, 200, LIST(RETURN("succeeded", 1998, EFFECT_ID, "K"))}}, "reversed"},
    {"a return in another currency", "refund_part", {{GET, 200, PAID}, {REFUNDS, 200, LIST("")}}, "rejected", "{'code': 'amount_mismatch'}", "{'currency': 'EUR'}"},
    {"a return of a hold", "refund_part", {{GET, 200, HELD}, {REFUNDS, 200, LIST("")}}, "rejected", "{'code': 'not_paid'}"},
    {"a return may be on the next page", "refund_part", {{GET, 200, PAID}, {REFUNDS, 200, "{'has_more': true, 'data': []}"}}, "retry"},
    {"a part of the list is not absence", "find_refund", {{GET, 200, PAID}, {REFUNDS, 200, "{'has_more': true, 'data': []}"}}, "retry"},
};
/* clang-format on */

int main(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(scripts); i++)
        run_script(connector_find("stripe"), &scripts[i], PAYLOAD);
    run_script(
        connector_find("stripe"),
        &(struct script){"the undo of an erased saga is left to a person", "refund", .outcome = "rejected"},
        "{}");
    return tap_done();
}
