/* Reports on their way to saga_advance_many(). */
#ifndef REPORTS_H
#define REPORTS_H

#include "core/loop.h"
#include "queue/transport.h"

/* A report from outside, of which each database gets a copy. */
struct submission;

struct report {
    char *text; /* an element of saga_advance_many's argument */
    size_t size;
    struct source *home;
    int failures; /* of statements that carried it, in a row */
    int holds;
    bool held;
    struct timer hold;
    bool shortened;
    struct submission *submission; /* NULL for the outcome of one of our own calls */
    struct report *next;
};

struct report_list {
    struct report *first;
    struct report *last;
    size_t count;
};

struct submission *submission_new(size_t copies, bool is_repeat, report_callback *done, void *arg);
struct report *report_encode(const json_t *element, struct submission *submission);

/* Replaces a result that the database may have refused, so that the outcome is kept. False if that cannot
 * help. */
bool report_shorten(struct report *report, const char *refusal);

/* A warning that names the report. The last two may be NULL. */
void report_log(const struct report *report, const char *message, const char *disposition, const char *error);

/* Frees the report. A submission is answered at its first commit, or when its last copy is settled. */
void report_settle(struct report *report, enum report_fate fate, const char *detail);

void reports_append(struct report_list *list, struct report *report);
struct report *reports_take(struct report_list *list);

/* Settles the reports from outside as unavailable: their senders keep them, so we need not. */
void reports_turn_away(struct report_list *list, const char *why);

/* Moves up to `most` reports, and a few megabytes at most, into `batch`. Returns them as a JSON array. */
char *reports_batch(struct report_list *list, size_t most, struct report_list *batch);

#endif
