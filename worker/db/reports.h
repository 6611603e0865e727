/* Reports on their way to saga_exchange(). */
#pragma once

#include "core/command.h"
#include "core/loop.h"
#include "core/service.h"

/* From the best to the worst. */
enum report_status {
    REPORT_COMMITTED,   /* `detail` is the disposition; for the others it says why */
    REPORT_REFUSED,     /* its saga's database cannot take it now, as when a row is locked */
    REPORT_UNAVAILABLE, /* a database that may have the saga did not answer */
    REPORT_INVALID,     /* no database knows its saga and command, so far, or it is malformed */
};

typedef void report_callback(void *arg, enum report_status status, const char *detail);

extern const struct service round_trip_service;

/*
 * Records a fact from outside, made with report_new(), in whichever database has its saga. Reports of one
 * `origin`, which is any address, are batched. `done` is called once, later, and only after the commit. A
 * repeat that fails is not logged or counted again.
 */
void report_submit(const void *origin, const json_t *report, bool is_repeat, report_callback *done,
                   void *arg);

/* A report from outside, of which each database gets a copy. */
struct submission;

/* In the order of saga_exchange's arrays. */
enum report_field {
    FIELD_SAGA_ID,
    FIELD_COMMAND,
    FIELD_OUTCOME,
    FIELD_RESULT,
    FIELD_ATTEMPT,
    FIELD_IDEMPOTENCY_KEY,
    FIELD_EVENT_ID,
    FIELD_RETRY_AFTER,
    REPORT_FIELDS,
};

struct report {
    char *fields[REPORT_FIELDS]; /* as PostgreSQL reads them; NULL if not given */
    struct source *home;
    int failures; /* of statements that carried it, in a row */
    int holds;
    bool held;
    struct timer hold;
    bool shortened;
    struct submission *submission; /* NULL for the outcome of one of our own calls */
};

struct submission *submission_new(size_t copies, bool is_repeat, report_callback *done, void *arg);
struct report *report_of_submission(const json_t *element, struct submission *submission);
struct report *report_of_command(const struct command *command, enum outcome outcome, const json_t *result,
                                 int64_t retry_after_ms);

/* Replaces a result that the database may have refused, so that the outcome is kept. False if that cannot
 * help. */
bool report_shorten(struct report *report, const char *refusal);

/* A warning that names the report. The last two may be NULL. */
void report_log(const struct report *report, const char *message, const char *disposition, const char *error);

/* Frees the report. A submission is answered at its first commit, or when its last copy is settled. */
void report_settle(struct report *report, enum report_status fate, const char *detail);

/* Settles the reports from outside as unavailable: their senders keep them, so we need not. */
void reports_refuse_submitted(GQueue *list, const char *why);

/* Moves up to `most` reports, and a few megabytes at most, into `batch`. */
void reports_batch(GQueue *list, size_t most, GQueue *batch);
