/* A [queue]: its limits and its calls in flight. */
#ifndef QUEUE_H
#define QUEUE_H

#include "breaker.h"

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

    struct breaker breaker;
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

/* Has it look again at what can start. */
void queue_nudge(struct queue *queue);

/* Takes a claimed command, and starts it as soon as the limits allow. */
void queue_accept(struct queue *queue, struct database *database, const char *const columns[COMMAND_COLUMNS],
                  int64_t lease_end_ms);

#endif
