/* Runs a connector's webhook through a table: the event, what it must ask and is told, and what it reports.
 */
#ifndef EVENTS_H
#define EVENTS_H

#include "script.h"

/* The request of a turn that asks the database, followed by the object. */
#define WHO_OWNS "OWNER "

/* A later member replaces an earlier one of the same name. */
#define OWNER_IS(status, more)                                                                               \
    "{'saga_id': 'order-17', 'step': 'payment', 'effect_id': '" EFFECT_ID "', 'idempotency_key': 'K',"       \
    " 'undo_key': 'U', 'status': '" status "'" more "}"
#define LEASED ", 'leased': true"
#define UNDOING ", 'undoing': true"

#define LOOK_UP(command)                                                                                     \
    "{'command': '" command "', 'outcome': 'pending', 'retry_after': '1 millisecond', 'event_id': null}"

struct event {
    const char *name;
    const char *body;
    struct turn turns[5];
    const char *report; /* members that it must have; NULL if nothing is reported */
    unsigned status;    /* of a refusal */
    const char *report_if_stale;
};

static inline bool is_question(const struct decision *decision, const char *expected)
{
    if (strncmp(expected, WHO_OWNS, strlen(WHO_OWNS)) != 0)
        return is_request(decision, expected);

    g_autofree char *asked =
        g_strjoin(" ", decision->object, decision->presumed_saga, decision->presumed_step, NULL);

    return decision->kind == DECIDED_OWNER_QUERY && text_equal(asked, expected + strlen(WHO_OWNS));
}

/* An event that cannot be checked must be sent again. */
static inline bool is_kept_in_silence(const struct connector *connector, struct exchange webhook,
                                      struct http_response *responses)
{
    struct decision decision = {0};

    responses[webhook.count++] = response_failed(HTTP_LOST, "no answer");
    connector->webhook(&webhook, &decision);

    bool kept = decision.kind == DECIDED_ANSWER && decision.status == 503;

    decision_free(&decision);
    response_free(&responses[webhook.count - 1]);
    return kept;
}

/* `sign` may be NULL. */
static inline void run_event(const struct connector *connector, const struct event *event,
                             json_t *(*sign)(const char *body))
{
    char *body = requoted(event->body);
    json_t *headers = sign ? sign(body) : NULL;
    json_t *settings = test_settings();
    struct http_response responses[G_N_ELEMENTS(event->turns)];
    struct exchange webhook = {NULL, settings, responses, 0, 1, headers, body, strlen(body)};
    struct decision decision = {0};
    enum decision_kind kind = event->report ? DECIDED_REPORT : DECIDED_ANSWER;
    bool passed = true;

    connector->webhook(&webhook, &decision);
    for (const struct turn *turn = event->turns; turn->request && passed; turn++) {
        passed = is_question(&decision, turn->request) && is_kept_in_silence(connector, webhook, responses);
        responses[webhook.count++] = response_of(turn);
        decision_free(&decision);
        connector->webhook(&webhook, &decision);
    }

    char *report = decision.report ? json_to_text(decision.report) : g_strdup_printf("none");

    if (!tap_ok(passed && decision.kind == kind &&
                    decision.status == (event->report || event->status ? event->status : 200) &&
                    has_members(decision.report, event->report) && !strstr(report, "hush") &&
                    !decision.report_if_stale == !event->report_if_stale &&
                    has_members(decision.report_if_stale, event->report_if_stale),
                event->name))
        printf("# ended in decision %d after %zu answers, with the report %s\n", decision.kind, webhook.count,
               report);
    while (webhook.count > 0)
        response_free(&responses[--webhook.count]);
    decision_free(&decision);
    json_decref(settings);
    json_decref(headers);
    free(report);
    free(body);
}

#endif
