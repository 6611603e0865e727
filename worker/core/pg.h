/* A PostgreSQL connection that never blocks the loop. It connects when it has a query and no connection. */
#pragma once

#include "common/json.h"

#include <libpq-fe.h>

#define READ_ONLY "25006"
#define LOCK_TIMED_OUT "55P03"

struct pg;

/* Valid during the callback only. */
struct pg_reply {
    const PGresult *rows; /* NULL on failure */
    const char *error;    /* NULL on success */
    const char *sqlstate; /* "" unless the server refused the statement and the connection still stands */
    bool sent;            /* false: it certainly never left */
    int64_t sent_ms;      /* clock_ms() just before it left */
};

typedef void pg_callback(void *arg, const struct pg_reply *reply);
pg_callback pg_ignore_reply;

/* From a section's `conninfo` and `password`, if it has them; libpq's PG* variables fill in the rest. */
struct pg *pg_open(const json_t *settings);

/* Has this statement, which is not copied, planned once for each session, unless a pooler stands between. */
void pg_expect_often(struct pg *pg, const char *sql);

/* At exit: closes every connection. No callback follows. */
void pg_close_all(void);

/*
 * Queues one statement with text parameters, all copied; NULL is SQL's NULL. `done` is called once, later,
 * and may queue the next. Nothing is sent after `deadline_ms`, and with no answer by then the connection is
 * dropped. A lost connection fails every queued statement, so the rest of a transaction never runs on a new
 * one. Keep no session state: the server may be PgBouncer.
 */
void pg_query(struct pg *pg, const char *sql, int count, const char *const *params, int64_t deadline_ms,
              pg_callback *done, void *arg);

/*
 * A backend that waits for a standby or a disk does not notice that we have dropped its connection. So a
 * statement that writes takes pg_try_advisory_xact_lock() on a key of its own, and does nothing without it.
 */
#define PG_STILL_RUNNING "an earlier statement is still running; is a synchronous standby away?"
char *pg_new_lock_key(void);

/* Has the next statement outside a transaction use a new connection. A read-only error does so by itself. */
void pg_renew(struct pg *pg);

/* A serialization failure or a deadlock: run the transaction again. */
#define pg_should_retry(reply) word_in((reply)->sqlstate, "40001 40P01")
