/* What the connectors make of listings and listed payments, in the cases that the sandbox does not play. */
#include "events.h"

struct listing {
    const char *name;
    const char *subject;
    struct turn turns[5];
    const char *result; /* all of it; NULL for a failure */
    const char *effect; /* or members that its effect must have */
};

#define MARKS                                                                                                \
    "'metadata': {'saga_id': 'order-17', 'saga_command': 'payment', 'saga_key': 'K', 'saga_effect_id': "     \
    "'" EFFECT_ID "'}"
#define INTENT(status, more)                                                                                 \
    "{'id': 'pi_1', 'status': '" status "', 'amount': 900, 'amount_received': 600, " more "}"
#define SHOWN(object) "{'name': 'pi_1', 'shown': " object "}"
#define BY_NAME "{'name': 'pi_1'}"
#define GET_INTENT "GET /v1/payment_intents/pi_1?expand%5B%5D=latest_charge"
#define GET_REFUNDS "GET /v1/refunds?payment_intent=pi_1&limit=100"
#define GET_DISPUTES "GET /v1/disputes?payment_intent=pi_1"
#define GET_INTENTS "GET /v1/payment_intents?created%5Bgte%5D=50&limit=100&expand%5B%5D=data.latest_charge"
#define GET_ROWS                                                                                             \
    "GET /v1/transactions?startDate=1970-01-01T09%3A00%3A50&endDate=1970-01-02T00%3A00%3A00&limit=500"
#define WINDOW "{'since': 50, 'until': 54000}"
#define OWNED(status, more)                                                                                  \
    {                                                                                                        \
        WHO_OWNS "pi_1", 200, OWNER_IS(status, more)                                                         \
    }
#define NO_DISPUTES                                                                                          \
    {                                                                                                        \
        GET_DISPUTES, 200, "{'data': []}"                                                                    \
    }
#define REFUNDED_600 INTENT("succeeded", MARKS ", 'latest_charge': {'amount_refunded': 600}")

static const struct listing stripe_pages[] = {
    {"after the intents come the events",
     WINDOW,
     {{GET_INTENTS, 200, "{'data': [], 'has_more': false}"}},
     "{'payments': [], 'cursor': {'in_events': true, 'limit': 100}}"},
    {"a page that does not say whether it is the last fails", WINDOW, {{GET_INTENTS, 200, "{'data': []}"}}},
    {"so does one that cannot lead on", WINDOW, {{GET_INTENTS, 200, "{'data': [], 'has_more': true}"}}},
};

static const struct listing stripe_payments[] = {
    {"a plain payment costs no request", SHOWN(INTENT("succeeded", MARKS)),
     .effect = "{'stands': true, 'idempotency_key': 'K'}"},
    {"a listing that lags behind a confirmation says nothing", SHOWN(INTENT("requires_confirmation", MARKS)),
     .result = "{}"},
    {"a hold is no sign that an unmarked capture happened",
     SHOWN(INTENT("requires_capture", "'metadata': {}")),
     {OWNED("rejected", "")},
     "{}"},
    {"an unmarked payment is its owner's",
     SHOWN(INTENT("succeeded", "'metadata': {}")),
     {OWNED("succeeded", "")},
     .effect = "{'stands': true, 'effect_id': '" EFFECT_ID "'}"},
    {"a canceled intent does not reverse the step that only created it",
     SHOWN(INTENT("canceled", "'metadata': {'saga_effect_id': 'C'}")),
     {{WHO_OWNS "pi_1", 200, "null"}},
     .effect = "{'effect_id': 'pi_1', 'reference': 'pi_1', 'stands': false}"},
    {"a refund may name only its charge",
     "{'name': 'ch_1'}",
     {{"GET /v1/charges/ch_1", 200, "{'id': 'ch_1', 'payment_intent': 'pi_1'}"},
      {GET_INTENT, 200, INTENT("requires_capture", MARKS)}},
     .effect = "{'stands': true}"},
    {"an intent that is gone is passed over",
     BY_NAME,
     {{GET_INTENT, 404, "{'error': {'code': 'resource_missing'}}"}},
     "{}"},
    {"a dispute that was won leaves the payment standing",
     BY_NAME,
     {{GET_INTENT, 200, INTENT("succeeded", MARKS ", 'latest_charge': {'disputed': true}")},
      {GET_DISPUTES, 200, "{'data': [{'id': 'dp_1', 'status': 'won', 'amount': 600}]}"},
      OWNED("succeeded", "")},
     .effect = "{'stands': true}"},
    {"one that was lost does not",
     BY_NAME,
     {{GET_INTENT, 200, INTENT("succeeded", MARKS)},
      {GET_DISPUTES, 200, "{'data': [{'id': 'dp_1', 'status': 'lost', 'amount': 600}]}"},
      OWNED("succeeded", "")},
     .effect = "{'stands': false, 'event_id': 'dp_1:lost'}"},
    {"our refund of a partial capture leaves nothing",
     BY_NAME,
     {{GET_INTENT, 200, REFUNDED_600},
      {GET_REFUNDS, 200,
       "{'data': [{'id': 're_1', 'status': 'succeeded', 'metadata': {'saga_command': 'payment.undo', "
       "'saga_key': 'U'}}]}"},
      NO_DISPUTES,
      OWNED("undone", UNDOING)},
     .effect = "{'stands': false, 'event_id': null}"},
    {"another's may be only the release of the rest",
     BY_NAME,
     {{GET_INTENT, 200, REFUNDED_600},
      {GET_REFUNDS, 200, "{'data': [{'id': 're_1', 'status': 'succeeded'}]}"},
      NO_DISPUTES,
      OWNED("succeeded", "")},
     .effect = "{'stands': true}"},
};

static const struct listing toss_pages[] = {
    {"Toss is asked in Korean time", WINDOW, {{GET_ROWS, 200, "[]"}}, "{'payments': []}"},
    {"a page that is no array fails", WINDOW, {{GET_ROWS, 200, "{}"}}},
};

#define ROW(more) "{'name': 'order-17', 'shown': {'paymentKey': 'pi_1', 'status': 'DONE'" more "}}"

static const struct listing toss_payments[] = {
    {"a card's row is enough",
     ROW(", 'method': '카드'"),
     {OWNED("succeeded", "")},
     .effect = "{'stands': true}"},
    {"but not once the saga is undoing",
     ROW(", 'method': '카드'"),
     {OWNED("undone", UNDOING)},
     "{'again': true}"},
    {"nor a row of an unknown method", ROW(""), {OWNED("succeeded", "")}, "{'again': true}"},
};

/* A reply that says nothing must never pass for an empty page, or for a payment that is gone. */
static bool fails_in_silence(decider *decide, struct exchange exchange, struct http_response *responses)
{
    static const struct turn silences[] = {{.status = LOST},
                                           {.status = 200, .body = "{}"},
                                           {.status = 404, .body = "<html>"},
                                           {.status = 500, .body = "{'data': []}"}};
    size_t at = exchange.count++;
    bool failed = true;

    for (size_t i = 0; i < G_N_ELEMENTS(silences); i++) {
        struct decision decision = {0};

        responses[at] = response_of(&silences[i]);
        decide(&exchange, &decision);
        failed &= decision.kind == DECIDED_ANSWER ||
                  (decision.kind == DECIDED_OUTCOME && decision.outcome == OUTCOME_RETRY);
        decision_free(&decision);
        response_free(&responses[at]);
    }
    return failed;
}

static void run_listing(decider *decide, const struct listing *listing)
{
    json_auto_t *settings = test_settings();
    json_auto_t *subject = parsed(listing->subject);
    json_auto_t *expected = parsed(listing->result);
    struct http_response responses[G_N_ELEMENTS(listing->turns)];
    struct exchange exchange = {.settings = settings, .responses = responses, .subject = subject};
    struct decision decision = {0};
    bool passed = true;

    decide(&exchange, &decision);
    for (const struct turn *turn = listing->turns; turn->request && passed; turn++) {
        passed = is_question(&decision, turn->request) && fails_in_silence(decide, exchange, responses);
        responses[exchange.count++] = response_of(turn);
        decision_free(&decision);
        decide(&exchange, &decision);
    }
    if (listing->effect)
        passed &= has_members(json_at(decision.result, "effect"), listing->effect);
    else
        passed &= listing->result ? json_equal(decision.result, expected) : decision.outcome == OUTCOME_RETRY;
    tap_ok(passed && decision.kind == DECIDED_OUTCOME, listing->name);
    while (exchange.count > 0)
        response_free(&responses[--exchange.count]);
    decision_free(&decision);
}

int main(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(stripe_pages); i++)
        run_listing(stripe_connector.list, &stripe_pages[i]);
    for (size_t i = 0; i < G_N_ELEMENTS(stripe_payments); i++)
        run_listing(stripe_connector.examine, &stripe_payments[i]);
    for (size_t i = 0; i < G_N_ELEMENTS(toss_pages); i++)
        run_listing(toss_connector.list, &toss_pages[i]);
    for (size_t i = 0; i < G_N_ELEMENTS(toss_payments); i++)
        run_listing(toss_connector.examine, &toss_payments[i]);
    return tap_done();
}
