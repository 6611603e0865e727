/* A [queue]: its limits and its calls in flight. */
#pragma once

#include "breaker.h"

struct queue {
    const char *name;
    const struct section *section;
    const struct transport *transport;
    void *state; /* the transport's */

    int64_t concurrency;
    int64_t running;
    int64_t connecting; /* of those running */
    int64_t undoing;    /* likewise */
    int64_t undo_started_ms;
    int64_t reserved; /* asked of a database that has not answered yet */
    GQueue backlog;   /* calls that are claimed, and have not started */
    double tokens;    /* of the rate limit */
    int64_t refilled_ms;
    struct timer timer;

    struct breaker breaker;
};

extern const struct config_key queue_keys[];
extern struct queue *queues;
extern size_t queue_count;

void queues_open(const struct transport *(*choose_transport)(const struct section *section));

/* Takes over `result`, which may be NULL. `retry_after_ms` is 0 for none. */
typedef void call_reporter(const struct call *call, enum outcome outcome, json_t *result,
                           int64_t retry_after_ms);

/* `report` is given each outcome. `on_room` hears that a queue may have room again. */
void queues_report_to(call_reporter *report, void (*on_room)(void *unused));

bool queues_busy(void);
struct queue *queue_find(const char *name);

/* How many more commands could start now. */
int64_t queue_room(struct queue *queue);

/* Takes a claimed command, and starts it as soon as the limits allow. */
void queue_accept(struct queue *queue, const struct database *database, const char *const *columns,
                  int64_t lease_end_ms);

/* Counts a request that is no command against the rate. The commands that follow wait for it. */
void queue_spend_token(struct queue *queue);

/* Has it see, soon, which calls can start. */
void queue_schedule(struct queue *queue);

/* The rest is for transports. */
void queue_probed(struct queue *queue, bool up);

/* Ends a call that cannot be sent at all with the outcome `error`. Takes over `result`. */
void call_fail(struct call *call, json_t *result);

/* Reports the outcome. Takes over `result`, which may be NULL. `retry_after_ms` is 0 for none. */
void call_finish(struct call *call, enum outcome outcome, json_t *result, int64_t retry_after_ms);

/* Ends the call with no outcome: the answer will come through report_submit(), or the lease will run out. */
void call_release(struct call *call);

/* Optional. Handshakes cost time and memory, so a queue starts no call while many are connecting. */
void call_set_connecting(struct call *call, bool connecting);
