/* saga-sandbox: providers to test against. One thread, everything in memory; see README.md. */
#ifndef SANDBOX_H
#define SANDBOX_H

#include <curl/curl.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LENGTH_OF(array) (sizeof(array) / sizeof((array)[0]))
#define SECOND_MS INT64_C(1000)
#define MINUTE_MS (60 * SECOND_MS)
#define DAY_MS (1440 * MINUTE_MS)

/* One request, from its arrival to its reply. */
struct call {
    struct MHD_Connection *connection;
    const char *method;
    const char *path;
    const char *body;
    size_t size;
    json_t *params;        /* the body or the query, parsed by the provider */
    struct cJSON *command; /* in its place, for the services */

    /* What the provider's identify() makes of it. No string is NULL. */
    const struct provider *provider;
    const char *service;
    const char *action;
    const char *saga_id;
    const char *key; /* the idempotency key */
    bool lookup;
    bool undo;
    json_t *object; /* the stored object that the request is about, if any */
    const struct route *route;
    const char *path_id; /* what the route's star matched */
    json_t *kept;        /* owns strings that the fields above point to */

    const json_t *fault; /* the rule that struck, if any */

    unsigned status;
    char *reply;
    size_t reply_size;
    json_t *reply_headers;
};

struct provider {
    const char *name;
    const char *roots;                   /* the first segments of its paths, separated by bars */
    bool (*identify)(struct call *call); /* changes nothing; false if it has replied already */
    void (*serve)(struct call *call);
    void (*busy)(struct call *call); /* the reply while an earlier call with this key is still open */
};

extern const struct provider service_provider, stripe_provider, toss_provider, easypost_provider;

/* Refunds a saga's payment as a dashboard would, or pays one that it left open. Each replies. */
void stripe_plant(struct call *call, bool is_refund);
void toss_plant(struct call *call, bool is_refund);

/* toss_list.c */
json_t *toss_now(void);
void toss_keep_transaction(const json_t *payment, json_int_t amount);
json_t *toss_transactions(const struct call *call); /* NULL if the query is not valid */

/* rest.c. A table of routes ends with {0}. */
struct route {
    const char *method;
    const char *path; /* a star stands for an id */
    const char *action;
    bool undo;
    void (*serve)(struct call *call);
};

bool route_find(struct call *call, const struct route *routes);
bool basic_user_begins(const struct call *call, const char *prefix);

/* Answers stored under the call's idempotency key, which is unique within `scope`. */
const json_t *replay_find(const struct call *call, const char *scope, int64_t life_ms);
void replay_store(const struct call *call, const char *scope, const char *request);
void replay_reply(struct call *call, const json_t *stored);

/* util.c. Allocation failure ends the process. */
void *must(void *allocated) __attribute__((returns_nonnull));
char *format(const char *pattern, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
bool same(const char *a, const char *b); /* false if either is NULL */
bool among(const char *word, const char *bar_separated);
size_t characters_in(const char *text);                     /* of UTF-8 */
const char *text_of(const json_t *object, const char *key); /* "" if there is none */
json_int_t number_of(const json_t *object, const char *key);
void set_text(json_t *object, const char *key, const char *text);
void set_number(json_t *object, const char *key, json_int_t number);
json_t *member(json_t **table, const char *key, json_t *(*make)(void)); /* makes whichever is missing */
json_t *new_id(const char *prefix);

/* clock.c. The sandbox's clock is the real one plus whatever it has been moved. */
int64_t clock_ms(void);
void clock_advance(int64_t ms);
void timer_add(int64_t delay_ms, void (*fire)(void *), void *argument);
int timers_run(int max_wait_ms); /* returns how long to sleep */

/* server.c */
int server_start(int port); /* returns the port */
void server_run(CURLM *webhooks, int max_wait_ms);
void server_outage(int64_t ms);                                     /* 0 ends one */
const char *call_header(const struct call *call, const char *name); /* "" if there is none */
const char *call_query(const struct call *call, const char *name);  /* NULL if there is none */
json_t *call_queries(const struct call *call);
void reply_json(struct call *call, unsigned status, json_t *body); /* takes over `body` */
void reply_text(struct call *call, unsigned status, char *body);   /* likewise */
void reply_header(struct call *call, const char *name, const char *value);

/* faults.c */
void faults_seed(uint64_t value);
char *faults_add(json_t *rules); /* NULL, or why none was added */
void faults_clear(void);
const json_t *faults_choose(const struct call *call);
bool fault_is(const struct call *call, const char *name);
void fault_reply(struct call *call); /* what `error`, `error_after` and `garble` answer */

/* pending.c: work that a provider has accepted and will decide later. Holds a reference to `object`. */
void pending_add(const struct call *call, void (*settle)(json_t *object, bool succeed), json_t *object);
int pending_settle(const char *saga_id, bool succeed); /* "" for all; returns how many */

/* ledger.c */
struct entry {
    const char *provider;
    const char *service;
    const char *action;
    const char *saga_id;
    const char *effect_id;
    const char *object_id;
    int change; /* 1 makes an effect, -1 takes one back, 0 does neither */
    json_int_t amount;
    const char *currency; /* "" where no money is involved */
};

void ledger_add(struct entry entry);
void ledger_add_detailed(struct entry entry, const json_t *details);
void ledger_add_command(struct entry entry,
                        const char *command); /* which is not copied; its payload is the details */
void ledger_note_request(const struct call *call);
void ledger_reply(struct call *call);
void ledger_reply_requests(struct call *call);

/* webhooks.c */
CURLM *webhooks_start(void);
const char *webhooks_subscribe(json_t *subscription);      /* NULL, or what is wrong */
const json_t *webhooks_subscription(const char *provider); /* NULL if there is none */
void webhook_send(const char *provider, json_t *event);    /* takes over `event` */
void webhooks_run(void);
json_t *webhooks_counts(void);

/* control.c */
void control_serve(struct call *call);

#endif
