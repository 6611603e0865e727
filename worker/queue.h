/* A [queue]: its limits, its calls in flight, and whether its provider is down. */
#ifndef QUEUE_H
#define QUEUE_H

#include "loop.h"
#include "transport.h"

enum provider_state {
    PROVIDER_UP,
    PROVIDER_DOWN,     /* nothing is claimed until a probe gets through */
    PROVIDER_ON_TRIAL, /* one command is let through, and decides */
};

struct queue {
    const char *name;
    const struct section *section;
    const struct transport *transport;
    void *state;

    int64_t running;
    int64_t connecting; /* of those running */
    int64_t reserved;   /* asked of a database that has not answered yet */
    int64_t waiting;    /* claimed, and in the backlog */
    struct call *backlog;
    struct call *backlog_last;
    double tokens; /* of the rate limit */
    int64_t refilled_ms;
    struct timer turn;

    enum provider_state provider;
    int64_t failures; /* in a row */
    int64_t failing_since_ms;
    char *first_failed_saga;
    bool failures_are_general; /* they have met more than one saga */
    int64_t probe_delay_ms;
    bool probing;
    const struct call *trial;
    struct timer probe_timer;
};

extern const struct config_key queue_keys[];

void queues_open(void);
void queues_close(void);
bool queues_busy(void);
size_t queue_count(void);
struct queue *queue_at(size_t index);
struct queue *queue_find(const char *name);

/* How many more commands could start now. */
int64_t queue_room(struct queue *queue);

/* Whether calls for several sagas have failed in a row, and enough of them. */
bool queue_has_general_outage(const struct queue *queue);

/* Takes a claimed command, and starts it as soon as the limits allow. */
void queue_accept(struct queue *queue, struct database *database, const char *const columns[COMMAND_COLUMNS],
                  int64_t lease_end_ms);

#endif
