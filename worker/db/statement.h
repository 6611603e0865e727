/* The statement that reports and claims with saga_exchange(): its text, its parameters and its rows. */
#pragma once

#include "database.h"

#define MAX_CLAIMS 10000 /* in one statement, for all queues together */

struct statement {
    const GQueue *reports;
    const int64_t *asked; /* how many commands, by queue */
    const char *worker;
    const char *lock_key; /* see pg_new_lock_key() */
    const char *lock_timeout;
    bool identifies; /* asks for the installation's id too */
};

/* A connection on which the statement is planned once. */
struct pg *statement_connect(const struct database *database);

/* Like pg_query(). The rest reads what `done` is given. */
void statement_send(struct pg *pg, const struct statement *statement, int64_t deadline_ms, pg_callback *done,
                    void *arg);

enum statement_state {
    STATEMENT_FAILED,
    STATEMENT_RAN,
    STATEMENT_STUCK,     /* it did nothing, since an earlier one with its lock key is still running */
    STATEMENT_READ_ONLY, /* nor could it */
};

enum statement_state statement_state(const struct pg_reply *reply);

/* These are for a statement that ran. Its rows are one for each report, in order, and then the commands. */
void statement_note_state(const struct pg_reply *reply, struct database *database);
const char *statement_disposition(const struct pg_reply *reply, int row);
const char *statement_reason(const struct pg_reply *reply, int row);

/* Hands a row's command to its queue, and returns that. NULL once the commands have ended. */
struct queue *statement_deliver(const struct pg_reply *reply, int row, const struct database *database);
