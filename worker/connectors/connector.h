/*
 * A connector speaks one HTTP API. It is a pure function: given a command, its queue's settings, the
 * responses so far and the time, it decides on the next request or on the outcome. It does no I/O and
 * keeps no state, so it is tested from tables.
 */
#pragma once

#include "core/command.h"
#include "core/config.h"
#include "http/message.h"

#define MAX_REQUESTS 16 /* for one command or one webhook */

/* What a connector decides from: a command, a POST to /webhooks/QUEUE, or a subject to reconcile. */
struct exchange {
    const struct command *command;
    const json_t *settings;
    const struct http_response *responses; /* one for each request decided so far */
    size_t count;
    time_t now;
    const json_t *headers; /* a webhook's: lowercase name -> value */
    const char *body;      /* its raw bytes, which signatures cover, followed by a NUL */
    size_t size;
    const json_t *subject;
    const char *installation; /* saga_installation() of the command's database */
};

enum decision_kind {
    DECIDED_NOTHING,
    DECIDED_REQUEST,
    DECIDED_OUTCOME,     /* not for webhooks */
    DECIDED_REPORT,      /* webhooks only: 200 once it is committed */
    DECIDED_ANSWER,      /* webhooks only */
    DECIDED_OWNER_QUERY, /* not for commands */
};

/* Starts zeroed and is filled by one of the decide_ functions. It owns what it points to, but for constants.
 */
struct decision {
    enum decision_kind kind;
    struct http_request request;
    enum outcome outcome;
    json_t *result;
    int64_t retry_after_ms; /* may be set after decide_outcome(); a `retry` with one costs no attempt */
    json_t *report;
    json_t *report_if_stale; /* may be set after decide_report(): sent next if the first is `stale` */
    char *object;
    char *presumed_saga; /* these two may be set after decide_owner_query(): see saga_owner() */
    const char *presumed_step;
    unsigned status;
    const char *reason;
};

typedef void decider(const struct exchange *exchange, struct decision *decision);

struct connector {
    const char *name;              /* connector = NAME */
    const struct config_key *keys; /* its own keys in [queue]; must include "url", which outage probes GET */
    bool skips_payload;            /* it does not read command.payload, so that is not parsed */
    void (*check)(const struct section *queue); /* optional: further checks, through config_error() */
    decider *next;
    decider *webhook; /* optional */

    /* Optional, and both or neither: see listing.h. */
    decider *list;
    decider *examine;

    /*
     * Optional. The id of the provider's object that the command acts on, or NULL if there is none. It points
     * into the command, and is unique among all accounts and providers. The first saga to name an object owns
     * it for good. For any other saga next() is never called: its step is `rejected` and its undo `absent`.
     */
    const char *(*object)(const struct command *command);
};

/* A new connector is named here and in list.c. */
extern const struct connector easypost_connector, http_connector, stripe_connector, toss_connector;
extern const struct connector *const connectors[]; /* ends with NULL */
const struct connector *connector_find(const char *name);

/* A request to `base` followed by `path`, in which a %s is replaced by `id`, URL-escaped. */
struct http_request *decide_request(struct decision *decision, const char *method, const char *base,
                                    const char *path, const char *id);

/* These take over `result` and `report`. */
void decide_outcome(struct decision *decision, enum outcome outcome, json_t *result);
void decide_report(struct decision *decision, json_t *report);

/*
 * Asks the databases who owns the object. The next response is the answer: 200 with saga_owner()'s JSON,
 * which is null if no saga does, or a failure if a database did not answer.
 */
void decide_owner_query(struct decision *decision, const char *object);

/* `reason` is a literal. Refuse with 400 or 401 for good, and with 503 to be sent the webhook again. */
#define decide_ignore(decision, reason) decide_answer(decision, 200, reason)
void decide_answer(struct decision *decision, unsigned status, const char *reason);

/*
 * The outcome for a response that says nothing final. A failed lookup is `retry`. A failed execution is
 * `retry` if it never left or got a 4xx other than 408 and 409, and otherwise `unknown`. Passes on
 * Retry-After; a request that never left and a 429 cost no attempt.
 */
void decide_failure(struct decision *decision, const struct command *command,
                    const struct http_response *response);

/* The outcome `error`, for a command that this connector cannot send at all. Only before any request. */
#define decide_error(decision, ...) decide_outcome(decision, OUTCOME_ERROR, error_result(__VA_ARGS__))

void decision_free(struct decision *decision);
