/* What database.c, exchange.c and claims.c share. */
#ifndef DATABASE_STATE_H
#define DATABASE_STATE_H

#include "database.h"
#include "reports.h"

#define MAX_BATCH 1000
#define ANSWER_TIMEOUT_MS 15000

/*
 * Where reports come from: a queue's calls, its webhooks, a Kafka consumer. A function step runs inside the
 * report that leads to it, so a statement carries one source's reports, and a source has one statement at a
 * time.
 */
struct source {
    struct database *database;
    const void *origin;
    struct report_list waiting;
    size_t held; /* reports that will be sent again later */
    size_t most; /* in a statement; fewer while they take long */
    bool busy;
    bool slow;    /* its last statement was, so nothing waits for its next */
    bool stuck;   /* a statement that we gave up is still running */
    int failures; /* in a row */
    struct timer pause;
    char lock_key[PG_LOCK_KEY_BYTES];
    struct source *next;
};

/* One queue in one database. */
struct lane {
    struct source *source;
    bool drained; /* the last claim got less than it asked for */
    bool watched;
};

struct database {
    const char *name;
    const json_t *settings;
    struct lane *lanes;
    struct line *lines;
    struct source *sources;   /* in the order of their next turns */
    struct source *claims;    /* has no reports */
    struct source *suspects;  /* the reports of a batch that failed, one at a time */
    struct source *offenders; /* those that failed alone too */
    struct timer heartbeat;

    struct pg *watch;
    bool watching;
    int empty_wakeups; /* in a row */
    struct timer watch_pause;
    struct timer poll;

    bool answers; /* even if with an error */
    bool up;
    char *last_error;
};

/* database.c */
bool databases_draining(void);
const char *databases_worker_name(void);
void databases_nudge_later(struct timer *timer, int64_t delay_ms);

/* `error` is NULL when all is well. */
void database_note_health(struct database *database, const char *error);

/* exchange.c */
void exchange_open(struct database *database);
void exchange_close(struct database *database);
struct source *source_of(struct database *database, const void *origin);
void source_add(struct source *source, struct report *report);
bool exchange_busy(const struct database *database);

/* Sends what can be sent now. Returns whether it asked for commands. */
bool exchange_serve(struct database *database);

/* claims.c */

/* Fills `asked`, by queue, for a statement of this source, and reserves that room. Returns {queue: how many}.
 */
json_t *claims_plan(const struct source *source, bool with_reports, int64_t *asked);
void claims_release(const int64_t *asked);

/* Hands the commands from `row` on to their queues. */
void claims_take(struct database *database, int64_t *asked, const struct pg_reply *reply, int row);

/* Sleeps in saga_wait() for the queues that have run dry. */
void claims_watch(struct database *database);

#endif
