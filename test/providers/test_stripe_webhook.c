#include "events.h"
#include "stripe_objects.h"

#include <openssl/hmac.h>

#define EVENT(type, object) "{'id': 'evt_1', 'type': '" type "', 'data': {'object': " object "}}"
#define BARE_INTENT "{'id': 'pi_1'}"
#define LAPSED INTENT("canceled", MARKED CHARGE("'status': 'succeeded'"))
#define OF_PI_1(id, more) "{'id': '" id "', 'payment_intent': 'pi_1'" more "}"
#define DISPUTE(status) OF_PI_1("dp_1", ", 'status': '" status "'")
#define REVERSAL(command, key, id)                                                                           \
    "{'saga_id': 'order-17', 'command': '" command "', 'outcome': 'reversed', 'idempotency_key': '" key      \
    "', 'event_id': '" id "'}"

/* clang-format off */
#define OWNER(status, more) {WHO_OWNS "pi_1", 200, OWNER_IS(status, more)}
#define NO_OWNER {WHO_OWNS "pi_1", 200, "null"}

static const struct event events[] = {
    {"authorized", EVENT("payment_intent.amount_capturable_updated", HELD), {OWNER("pending", "")},
     "{'saga_id': 'order-17', 'command': 'payment', 'outcome': 'succeeded', 'idempotency_key': 'K', 'event_id': 'evt_1', 'attempt': null}"},
    {"paid", EVENT("payment_intent.succeeded", PAID), {OWNER("pending", "")}, "{'outcome': 'succeeded'}"},
    {"another amount", EVENT("payment_intent.succeeded", PAID_AND(", 'amount_received': 2000")), {OWNER("pending", "")}},
    {"another currency", EVENT("payment_intent.succeeded", PAID_AND(", 'currency': 'eur'")), {OWNER("pending", "")}},
    {"no saga's", EVENT("payment_intent.succeeded", PAID), {NO_OWNER}},
    {"another shop's under the same saga id", EVENT("payment_intent.succeeded", PAID_AND(OTHER_SHOP)), {OWNER("pending", "")}},
    {"of another type", EVENT("payment_intent.created", READY)},
    {"not JSON", "<html>", .status = 400},

    {"a failed attempt is looked up", EVENT("payment_intent.payment_failed", READY), {OWNER("pending", "")}, LOOK_UP("payment")},
    {"but not while an attempt runs", EVENT("payment_intent.payment_failed", READY), {OWNER("running", LEASED)}},
    {"nor after a later attempt's success", EVENT("payment_intent.payment_failed", READY), {OWNER("succeeded", "")}},

    {"a lapse, whatever the event's shape", EVENT("payment_intent.canceled", BARE_INTENT), {OWNER("succeeded", ""), {GET, 200, CANCELED}}, REVERSAL("payment", "K", "pi_1")},
    {"an expired charge", EVENT("charge.expired", OF_PI_1("ch_1", "")), {OWNER("succeeded", ""), {GET, 200, LAPSED}}, REVERSAL("payment", "K", "pi_1")},
    {"a lapse before the success is known", EVENT("payment_intent.canceled", BARE_INTENT), {OWNER("unknown", ""), {GET, 200, LAPSED}}, REVERSAL("payment", "K", "pi_1")},
    {"a lapse that a running attempt may have missed", EVENT("payment_intent.canceled", BARE_INTENT), {OWNER("running", LEASED), {GET, 200, LAPSED}}, .status = 503},
    {"canceled after a failed charge", EVENT("payment_intent.canceled", BARE_INTENT),
     {OWNER("pending", ""), {GET, 200, INTENT("canceled", MARKED CHARGE("'status': 'failed'"))}}, "{'outcome': 'rejected', 'idempotency_key': 'K'}"},
    {"our own void", EVENT("payment_intent.canceled", LAPSED), {OWNER("undoing", UNDOING), {GET, 200, LAPSED}}},
    {"our own close", EVENT("payment_intent.canceled", CANCELED), {OWNER("running", LEASED), {GET, 200, CANCELED}}},
    {"our own close, heard of later", EVENT("payment_intent.canceled", CANCELED), {OWNER("rejected", ""), {GET, 200, CANCELED}}},

    {"our refund", EVENT("refund.updated", REFUND("succeeded", 1999, "K")), {OWNER("undoing", UNDOING)}, "{'command': 'payment.undo', 'outcome': 'succeeded'}"},
    {"our refund, short", EVENT("refund.updated", REFUND("succeeded", 1998, "K")), {OWNER("undoing", UNDOING)}},
    {"our refund, pending", EVENT("refund.created", REFUND("pending", 1999, "K")), {OWNER("undoing", UNDOING)}},
    {"our refund bounces", EVENT("refund.failed", REFUND("failed", 1999, "K")), {OWNER("undone", UNDOING)}, REVERSAL("payment.undo", "K", "evt_1")},
    {"our refund's charge", EVENT("charge.refunded", OF_PI_1("ch_1", "")), {OWNER("undone", UNDOING)}},
    {"a refund in the dashboard", EVENT("refund.created", THEIR_REFUND("pending", 1)), {OWNER("succeeded", ""), {GET, 200, PAID}}, REVERSAL("payment", "K", "re_2")},
    {"its charge names the same reversal", EVENT("charge.refunded", OF_PI_1("ch_1", "")),
     {OWNER("succeeded", ""), {GET, 200, PAID}, {REFUNDS, 200, LIST(THEIR_REFUND("succeeded", 1))}}, REVERSAL("payment", "K", "re_2")},
    {"a refund that copies the intent's metadata", EVENT("refund.created", OF_PI_1("re_2", MARKED)), {OWNER("succeeded", ""), {GET, 200, PAID}}, REVERSAL("payment", "K", "re_2")},
    {"a refund that names only its charge", EVENT("refund.created", "{'id': 're_2', 'charge': 'ch_1'}"),
     {{"GET /v1/charges/ch_1", 200, OF_PI_1("ch_1", "")}, OWNER("succeeded", ""), {GET, 200, PAID}}, REVERSAL("payment", "K", "re_2")},
    {"a void that shows as a refund", EVENT("refund.created", THEIR_REFUND("succeeded", 1999)), {OWNER("succeeded", ""), {GET, 200, LAPSED}}, REVERSAL("payment", "K", "pi_1")},
    {"a refund of another shop's payment", EVENT("refund.created", THEIR_REFUND("succeeded", 1)), {OWNER("rejected", ""), {GET, 200, PAID_AND(OTHER_SHOP)}}},
    {"a refund by hand while the saga turns back", EVENT("refund.created", THEIR_REFUND("succeeded", 1)), {OWNER("undo_failed", UNDOING)}},
    {"a failed refund takes nothing back", EVENT("refund.failed", THEIR_REFUND("failed", 1)), {OWNER("succeeded", "")}},
    {"unless our undo had counted it", EVENT("refund.failed", THEIR_REFUND("failed", 1)), {OWNER("undone", UNDOING), {GET, 200, PAID}}, REVERSAL("payment.undo", "U", "re_2")},
    {"and has not made up for it", EVENT("refund.failed", THEIR_REFUND("failed", 1)), {OWNER("undone", UNDOING), {GET, 200, PAID_AND(CHARGE("'refunded': true"))}}},

    {"a dispute", EVENT("charge.dispute.created", DISPUTE("needs_response")), {OWNER("succeeded", ""), {GET, 200, PAID}}, REVERSAL("payment", "K", "dp_1")},
    {"a dispute after our refund", EVENT("charge.dispute.closed", DISPUTE("lost")), {OWNER("undone", UNDOING), {GET, 200, PAID}}, REVERSAL("payment", "K", "dp_1:lost")},
    {"an inquiry", EVENT("charge.dispute.created", DISPUTE("warning_needs_response")), {OWNER("succeeded", ""), {GET, 200, PAID}}, REVERSAL("payment", "K", "dp_1:inquiry")},
    {"a dispute under review", EVENT("charge.dispute.updated", DISPUTE("under_review")), {OWNER("succeeded", ""), {GET, 200, PAID}}, REVERSAL("payment", "K", "dp_1")},
    {"a dispute that is won", EVENT("charge.dispute.closed", DISPUTE("won")), {OWNER("succeeded", "")}},
};
/* clang-format on */

static json_t *signed_headers(const char *secret, const char *body)
{
    char *message = g_strdup_printf("1.%s", body);
    unsigned char digest[32];
    char hex[2 * sizeof digest + 1];

    HMAC(EVP_sha256(), secret, (int)strlen(secret), (unsigned char *)message, strlen(message), digest, NULL);
    for (size_t i = 0; i < sizeof digest; i++)
        (void)snprintf(hex + 2 * i, 3, "%02x", digest[i]);
    free(message);
    return json_pack("{ss+}", "stripe-signature", "t=1,v1=", hex);
}

static json_t *sign(const char *body)
{
    return signed_headers("whsec_test", body);
}

static json_t *forge(const char *body)
{
    return signed_headers("whsec_other", body);
}

int main(void)
{
    const struct connector *stripe = connector_find("stripe");

    for (size_t i = 0; i < G_N_ELEMENTS(events); i++)
        run_event(stripe, &events[i], sign);
    run_event(stripe, &(struct event){"forged", EVENT("payment_intent.succeeded", PAID), .status = 401},
              forge);
    return tap_done();
}
