/* One queue's reconciliation, a step at a time. A step reads a page of the listing, or some payments by name.
 */
#pragma once

#include "connectors/connector.h"
#include "core/loop.h"
#include "page.h"

struct run;

/* After a step. If `error` is not NULL, the progress is as it was, and the step can be taken again. */
typedef void run_callback(struct run *run, const char *error);

struct run {
    const struct section *section;
    const struct connector *connector;
    run_callback *stepped;
    void (*found)(const struct run *run,
                  const json_t *payment); /* gets each "finding" that a person should see */

    /*
     * All that is needed to go on. "since" and "until" are the window, "cursor" is the place in its listing,
     * and "listed" says that it is through. "due" has the names to read next, and "undecided" those for the
     * next run, with "overflowed" if they did not all fit.
     */
    json_t *progress;
    json_t *counts; /* by finding */

    int failures;           /* in a row */
    int64_t delay_ms;       /* after the last of those */
    bool is_refused;        /* the provider will say the same again */
    bool is_cursor_refused; /* as when the event that it names has expired */

    struct page page;
    bool by_name;
    size_t examined;
    json_t *next_cursor;
    json_t *names_read; /* in this run, as keys */
    int64_t step_began_ms;
    int64_t next_request_ms;
    struct timer timer;
};

/* The keys that such a queue has besides its connector's. */
extern const struct config_key run_keys[];

/* False if the queue's connector has no listing. The caller sets `stepped` and `found`. */
bool run_open(struct run *run, const struct section *section);

/* Lists from a little before `since`, which is Unix time. What the progress has left undecided is read first.
 */
void run_begin(struct run *run, int64_t since);

void run_step(struct run *run);
bool run_is_finished(const struct run *run);

/* Logs the counts, and clears them. */
void run_log_end(struct run *run);

/* The provider's id of a payment, or failing that its name. */
const char *run_reference(const json_t *payment);
