#include "script.h"

#include <openssl/hmac.h>

#define PAYLOAD "{'amount': 1999, 'currency': 'USD', 'payment_intent': 'pi_1', 'payment_method': 'pm_1'}"

/* A later member replaces an earlier one of the same name. */
#define INTENT(status, more)                                                                                 \
    "{'id': 'pi_1', 'amount': 1999, 'currency': 'usd', 'client_secret': 'hush', 'metadata': {'saga_id': "    \
    "'order-17'},"                                                                                           \
    " 'status': '" status "'" more "}"
#define MARK(command, key)                                                                                   \
    ", 'metadata': {'saga_id': 'order-17', 'saga_command': '" command "', 'saga_key': '" key "',"            \
    " 'saga_amount': '1999', 'saga_currency': 'USD'}"
#define MARKED MARK("payment", "K")
#define NEW INTENT("requires_payment_method", "")
#define READY INTENT("requires_confirmation", MARKED)
#define HELD INTENT("requires_capture", MARKED ", 'amount_capturable': 1999")
#define PAID INTENT("succeeded", MARKED ", 'amount_received': 1999")
#define CANCELED INTENT("canceled", MARKED)
#define FOREIGN INTENT("requires_capture", ", 'amount_capturable': 1999, 'metadata': {'saga_id': 'order-18'}")
#define DECLINE ", 'last_payment_error': {'code': 'card_declined'}"

#define REFUND(status, amount, key)                                                                          \
    "{'id': 're_1', 'payment_intent': 'pi_1', 'currency': 'usd', 'status': '" status                         \
    "', 'amount': " #amount MARK("payment.undo", key) "}"
#define LIST(refunds) "{'has_more': false, 'data': [" refunds "]}"
#define ERROR(type, code)                                                                                    \
    "{'error': {'type': '" type "', 'code': '" code "', 'message': 'No.', 'payment_intent': " READY "}}"
#define INVALID(code) ERROR("invalid_request_error", code)
#define REPLAYED "{'idempotent-replayed': 'true'}"

#define CREATE "POST /v1/payment_intents"
#define GET "GET /v1/payment_intents/pi_1"
#define UPDATE "POST /v1/payment_intents/pi_1 K-mark"
#define CONFIRM "POST /v1/payment_intents/pi_1/confirm"
#define CAPTURE "POST /v1/payment_intents/pi_1/capture K amount_to_capture=1999"
#define CANCEL "POST /v1/payment_intents/pi_1/cancel K-void cancellation_reason=abandoned"
#define REFUNDS "GET /v1/refunds?payment_intent=pi_1&limit=100"
#define CREATED(amount, currency)                                                                            \
    CREATE " K amount=" amount "&currency=" currency "&capture_method=manual"                                \
           "&allowed_payment_method_types%5B%5D=card&metadata%5Bsaga_id%5D=order-17"
#define METADATA(command, amount)                                                                            \
    "metadata%5Bsaga_id%5D=order-17&metadata%5Bsaga_command%5D=" command "&metadata%5Bsaga_effect_id%5D=E"   \
    "&metadata%5Bsaga_key%5D=K&metadata%5Bsaga_amount%5D=" amount "&metadata%5Bsaga_currency%5D=USD"
#define ASK_REFUND(amount)                                                                                   \
    "POST /v1/refunds K " METADATA("payment.undo", amount) "&payment_intent=pi_1&amount=" amount

/* clang-format off */
static const struct script scripts[] = {
    {"create confirms nothing", "create", {{CREATED("1999", "usd"), 200, NEW}}, "succeeded", "{'id': 'pi_1'}"},
    {"won go as they are", "create", {{CREATED("45000", "krw"), LOST}}, "retry", .payload = "{'amount': 45000, 'currency': 'KRW'}"},
    {"Icelandic kronur go times 100", "create", {{CREATED("50000", "isk"), LOST}}, "retry", .payload = "{'amount': 500, 'currency': 'ISK'}"},
    {"ariary go without decimals", "create", {{CREATED("5", "mga"), LOST}}, "retry", .payload = "{'amount': 500, 'currency': 'MGA'}"},
    {"a part of an ariary is refused", "create", .outcome = "rejected", .payload = "{'amount': 501, 'currency': 'MGA'}"},
    {"a third decimal is refused", "create", .outcome = "rejected", .payload = "{'amount': 1234, 'currency': 'KWD'}"},
    {"nine digits are refused", "create", .outcome = "rejected", .payload = "{'amount': 100000000}"},
    {"a float is refused", "create", .outcome = "rejected", .payload = "{'amount': 19.99}"},
    {"text stays text in a form", "create", {{CREATED("1999", "usd") "&description=%ED%95%9C%26confirm%3Dtrue%0A", LOST}}, "retry",
     .payload = "{'description': '한&confirm=true\\n', 'confirm': true}"},
    {"an intent for another amount is not used", "create", {{CREATE, 200, INTENT("requires_payment_method", ", 'amount': 19")}}, "retry"},
    {"create gets past a stored 500", "create", {{CREATE " K", 500, "{}", REPLAYED}, {CREATE " K-2", 200, NEW}}, "succeeded", .attempt = 2},
    {"create is refused", "create", {{CREATE, 400, INVALID("amount_too_small")}}, "rejected", "{'code': 'amount_too_small'}"},
    {"a 401 does not quote the key", "create", {{CREATE, 401, "{'error': {'message': 'Bad key hush'}}"}}, "retry"},

    {"authorize marks the intent, then confirms it", "authorize",
     {{GET, 200, NEW}, {UPDATE " " METADATA("payment", "1999") "&payment_method=pm_1", 200, READY}, {CONFIRM " K off_session=true", 200, HELD}},
     "succeeded", "{'id': 'pi_1', 'amount': 1999}", "{'off_session': true}"},
    {"authorize needs an intent", "authorize", .outcome = "rejected", .payload = "{'payment_intent': null}"},
    {"an id stays one path segment", "authorize", {{"GET /v1/payment_intents/pi_1%2Fcapture%3F", LOST}}, "retry", .payload = "{'payment_intent': 'pi_1/capture?'}"},
    {"an authorized intent is not confirmed again", "authorize", {{GET, 200, HELD}}, "succeeded", .attempt = 9},
    {"an intent authorized by the application is adopted", "authorize",
     {{GET, 200, INTENT("requires_capture", ", 'metadata': {}, 'amount_capturable': 1999")}, {UPDATE " " METADATA("payment", "1999"), 200, HELD}}, "succeeded"},
    {"another saga's intent is refused", "authorize", {{GET, 200, FOREIGN}}, "rejected"},
    {"an intent for another amount is not confirmed", "authorize", {{GET, 200, INTENT("requires_confirmation", ", 'amount': 2000")}}, "rejected"},
    {"a lost mark is no doubt", "authorize", {{GET, 200, NEW}, {UPDATE, LOST}}, "retry"},
    {"an unknown card is refused", "authorize", {{GET, 200, NEW}, {UPDATE, 400, INVALID("resource_missing")}, {GET, 200, NEW}}, "rejected"},
    {"a decline", "authorize", {{GET, 200, READY}, {CONFIRM, 402, ERROR("card_error", "card_declined")}}, "rejected", "{'code': 'card_declined'}"},
    {"a declined card is not tried again under its key", "authorize", {{GET, 200, INTENT("requires_payment_method", MARKED DECLINE)}}, "rejected"},
    {"an operator's new key tries again", "authorize",
     {{GET, 200, INTENT("requires_payment_method", MARK("payment", "old") DECLINE)}, {UPDATE, 200, READY}, {CONFIRM " K", 200, HELD}}, "succeeded"},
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
     {{GET, 200, READY}, {CONFIRM, 402, ERROR("card_error", "x"), "{'stripe-should-retry': 'true'}"}}, "unknown"},
    {"Stripe-Should-Retry: false proves nothing", "authorize", {{GET, 200, READY}, {CONFIRM, 500, "{}", "{'stripe-should-retry': 'false'}"}}, "unknown"},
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
    {"a lookup finds it unmarked", "find_payment", {{GET, 200, NEW}}, "absent"},
    {"a lookup finds it processing", "find_payment", {{GET, 200, INTENT("processing", MARKED)}}, "pending"},
    {"a lookup finds it declined", "find_payment", {{GET, 200, INTENT("requires_payment_method", MARKED DECLINE)}}, "rejected"},
    {"an earlier key's decline is not this one's", "find_payment", {{GET, 200, INTENT("requires_payment_method", MARK("payment", "old") DECLINE)}}, "absent"},
    {"a lookup finds it canceled", "find_payment", {{GET, 200, CANCELED}}, "rejected"},
    {"a new status is not absence", "find_payment", {{GET, 200, INTENT("on_hold", MARKED)}}, "retry"},
    {"a 404 is not absence: it may be another account's key", "find_payment", {{GET, 404, INVALID("resource_missing")}}, "retry"},
    {"authorize cannot be a lookup", "authorize", .outcome = "retry", .as_lookup = true},
    {"refund cannot be a forward step", "refund", .outcome = "retry", .as_forward = true},
    {"an unknown action", "charge", .outcome = "retry"},

    {"capture", "capture", {{GET, 200, HELD}, {CAPTURE, 200, PAID}}, "succeeded"},
    {"capture after its key's life", "capture", {{GET, 200, PAID}}, "succeeded"},
    {"capture of a lapsed hold", "capture", {{GET, 200, CANCELED}}, "rejected"},
    {"capture of another saga's intent", "capture", {{GET, 200, FOREIGN}}, "rejected"},
    {"capture in another currency", "capture", {{GET, 200, HELD}}, "rejected", .payload = "{'currency': 'EUR'}"},
    {"capture of another amount", "capture", {{GET, 200, HELD}, {CAPTURE, 200, INTENT("succeeded", ", 'amount_received': 1998")}}, "reversed"},
    {"capture's lost reply", "capture", {{GET, 200, HELD}, {CAPTURE, LOST}}, "unknown"},
    {"capture is looked up", "find_capture", {{GET, 200, PAID}}, "succeeded"},
    {"capture never arrived", "find_capture", {{GET, 200, HELD}}, "absent"},

    {"an undo voids a hold", "refund", {{GET, 200, HELD}, {CANCEL, 200, CANCELED}}, "succeeded"},
    {"an undo cancels an unconfirmed intent, as a tombstone", "refund", {{GET, 200, NEW}, {CANCEL, 200, CANCELED}}, "succeeded"},
    {"an undo of a lapsed hold", "refund", {{GET, 200, CANCELED}}, "succeeded"},
    {"an undo leaves another saga's intent", "refund", {{GET, 200, FOREIGN}}, "absent"},
    {"an undo leaves a stranger's intent", "refund", {{GET, 200, INTENT("succeeded", ", 'metadata': {}, 'amount': 5, 'amount_received': 5")}}, "absent"},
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
    {"a part of the list is not absence", "find_refund", {{GET, 200, PAID}, {REFUNDS, 200, "{'has_more': true, 'data': []}"}}, "retry"},
};

#define EVENT(type, object) "{'id': 'evt_1', 'type': '" type "', 'data': {'object': " object "}}"
#define ENDED(reason, more) INTENT("canceled", MARKED ", 'cancellation_reason': '" reason "'" more)

static const struct {
    const char *name;
    const char *body;
    const char *report;
    enum decision_kind kind;
    bool forged;
} events[] = {
    {"authorized", EVENT("payment_intent.amount_capturable_updated", HELD), "{'saga_id': 'order-17', 'command': 'payment', 'outcome': 'succeeded', 'idempotency_key': 'K', 'event_id': 'evt_1', 'attempt': null}",
     DECIDED_REPORT},
    {"paid", EVENT("payment_intent.succeeded", PAID), "{'outcome': 'succeeded'}", DECIDED_REPORT},
    {"forged", EVENT("payment_intent.succeeded", PAID), .kind = DECIDED_REFUSAL, .forged = true},
    {"another amount", EVENT("payment_intent.succeeded", INTENT("succeeded", MARKED ", 'amount_received': 2000")), .kind = DECIDED_IGNORE},
    {"another currency", EVENT("payment_intent.succeeded", INTENT("succeeded", MARKED ", 'amount_received': 1999, 'currency': 'eur'")), .kind = DECIDED_IGNORE},
    {"declined", EVENT("payment_intent.payment_failed", READY), "{'outcome': 'rejected'}", DECIDED_REPORT},
    {"a lapsed hold", EVENT("payment_intent.canceled", ENDED("automatic", ", 'latest_charge': 'ch_1'")), "{'outcome': 'reversed'}", DECIDED_REPORT},
    {"canceled before any charge", EVENT("payment_intent.canceled", ENDED("automatic", "")), "{'outcome': 'rejected'}", DECIDED_REPORT},
    {"our own void", EVENT("payment_intent.canceled", ENDED("abandoned", ", 'latest_charge': 'ch_1'")), .kind = DECIDED_IGNORE},
    {"refunded", EVENT("refund.updated", REFUND("succeeded", 1999, "K")), "{'command': 'payment.undo', 'outcome': 'succeeded'}", DECIDED_REPORT},
    {"refunded in part", EVENT("refund.updated", REFUND("succeeded", 1998, "K")), .kind = DECIDED_IGNORE},
    {"a refund that is pending", EVENT("refund.created", REFUND("pending", 1999, "K")), .kind = DECIDED_IGNORE},
    {"a refund that bounced", EVENT("refund.failed", REFUND("failed", 1999, "K")), "{'outcome': 'reversed'}", DECIDED_REPORT},
    {"not a saga's", EVENT("payment_intent.succeeded", "{'id': 'pi_2'}"), .kind = DECIDED_IGNORE},
    {"of another type", EVENT("payment_intent.created", READY), .kind = DECIDED_IGNORE},
    {"not JSON", "<html>", .kind = DECIDED_REFUSAL},
};
/* clang-format on */

static json_t *signed_headers(const char *secret, const char *body)
{
    char *message = text_format("1.%s", body);
    unsigned char digest[32];
    char hex[2 * sizeof digest + 1];

    HMAC(EVP_sha256(), secret, (int)strlen(secret), (unsigned char *)message, strlen(message), digest, NULL);
    for (size_t i = 0; i < sizeof digest; i++)
        (void)snprintf(hex + 2 * i, 3, "%02x", digest[i]);
    free(message);
    return json_pack("{ss+}", "stripe-signature", "t=1,v1=", hex);
}

int main(void)
{
    const struct connector *stripe = connector_find("stripe");
    json_t *settings = test_settings();

    for (size_t i = 0; i < LENGTH_OF(scripts); i++)
        run_script(stripe, &scripts[i], PAYLOAD);
    for (size_t i = 0; i < LENGTH_OF(events); i++) {
        char *body = requoted(events[i].body);
        json_t *headers = signed_headers(events[i].forged ? "whsec_other" : "whsec_test", body);
        struct webhook webhook = {
            .headers = headers, .body = body, .size = strlen(body), .settings = settings, .now = 1};
        struct decision decision = {0};
        char *name = text_format("webhook: %s", events[i].name);

        stripe->webhook(&webhook, &decision);
        tap_ok(decision.kind == events[i].kind && has_members(decision.report, events[i].report), name);
        decision_free(&decision);
        json_decref(headers);
        free(name);
        free(body);
    }
    json_decref(settings);
    return tap_done();
}
