/* How many commands to ask a database for, and when to sleep in saga_wait() instead. */
#include "database_state.h"

#include "common/log.h"
#include "queue/queue.h"

#include <stdlib.h>

#define SMALLEST_HALF 32 /* below this, a commit costs more than the overlap gains */
#define MAX_HELD 10000
#define POLL_MS 20

static const char watch_sql[] =
    "SELECT saga_wait(ARRAY(SELECT jsonb_array_elements_text($1::jsonb)), interval '1 second')";

/* A queue takes no more work while its outcomes cannot be recorded, and no other's wait for its statement. */
static bool may_claim(const struct source *asker, const struct lane *lane, bool with_reports)
{
    const struct database *database = asker->database;
    const struct source *own = lane->source;

    if (databases_draining() || !database->answers || (lane->drained && !with_reports))
        return false;
    if (own->busy || own->stuck || own->waiting.count >= own->most || own->held >= MAX_HELD)
        return false;
    return !asker->slow || asker == own || asker == database->claims;
}

/* A report may issue the next step in any queue, so with reports every queue is asked. */
json_t *claims_plan(const struct source *source, bool with_reports, int64_t *asked)
{
    json_t *wanted = must(json_object());

    for (size_t i = 0; i < queue_count(); i++) {
        struct queue *queue = queue_at(i);
        struct lane *lane = &source->database->lanes[i];
        int64_t share =
            (setting_number(queue->section->settings, "concurrency") - 1) / (int64_t)database_count() + 1;
        int64_t room = may_claim(source, lane, with_reports) ? queue_room(queue) : 0;

        /* Half at a time, so that the database works on one batch while the provider has the other. */
        int64_t most = MIN(share, MAX((share + 1) / 2, SMALLEST_HALF));

        asked[i] = MIN(MIN(room, most), (int64_t)lane->source->most);
        if (asked[i]) {
            lane->drained = false;
            queue->reserved += asked[i];
            json_object_set_new(wanted, queue->name, json_integer(asked[i]));
        }
    }
    return wanted;
}

void claims_release(const int64_t *asked)
{
    for (size_t i = 0; i < queue_count(); i++)
        queue_at(i)->reserved -= asked[i];
}

void claims_take(struct database *database, int64_t *asked, const struct pg_reply *reply, int row)
{
    for (; row < PQntuples(reply->rows); row++) {
        struct queue *queue = queue_find(PQgetvalue(reply->rows, row, 0));
        const char *lease_ms = PQgetvalue(reply->rows, row, 1 + COMMAND_COLUMNS);
        const char *columns[COMMAND_COLUMNS];

        for (int i = 0; i < COMMAND_COLUMNS; i++)
            columns[i] = PQgetvalue(reply->rows, row, 1 + i);
        database->empty_wakeups = 0;
        asked[queue - queue_at(0)]--;
        queue_accept(queue, database, columns, reply->sent_ms + strtoll(lease_ms, NULL, 10));
    }
    for (size_t i = 0; i < queue_count(); i++)
        database->lanes[i].drained |= asked[i] > 0;
}

static void on_poll(void *arg)
{
    struct database *database = arg;

    for (size_t i = 0; i < queue_count(); i++)
        database->lanes[i].drained &= database->lanes[i].watched;
    databases_nudge();
}

static void on_wakeup(void *arg, const struct pg_reply *reply)
{
    struct database *database = arg;
    bool woken = reply->rows && text_equal(PQgetvalue(reply->rows, 0, 0), "t");

    /* It is only a hint, so claim whatever it says. If it keeps being wrong, ask less often. */
    database->watching = false;
    database->empty_wakeups = woken ? MIN(database->empty_wakeups + 1, 10) : 0;
    if (database->empty_wakeups > 2 || !reply->rows)
        databases_nudge_later(&database->watch_pause, woken ? 10L * database->empty_wakeups : 250);
    if (!reply->rows)
        log_event(LEVEL_DEBUG, "could not wait for work", "database", database->name, "error", reply->error);
    for (size_t i = 0; i < queue_count(); i++)
        database->lanes[i].watched = false;
    on_poll(database);
}

void claims_watch(struct database *database)
{
    bool may_start = !database->watching && !timer_running(&database->watch_pause);
    json_t *names = must(json_array());

    for (size_t i = 0; i < queue_count(); i++) {
        struct lane *lane = &database->lanes[i];

        if (lane->drained && may_start) {
            lane->watched = true;
            json_array_append_new(names, json_string(queue_at(i)->name));
        } else if (lane->drained && database->watching && !lane->watched && !timer_running(&database->poll)) {
            /* It ran dry after the wait began. */
            timer_start(&database->poll, POLL_MS, on_poll, database);
        }
    }
    if (json_array_size(names)) {
        char *text = json_to_text(names);

        database->watching = true;
        pg_query(database->watch, watch_sql, 1, (const char *[]){text}, clock_ms() + ANSWER_TIMEOUT_MS,
                 on_wakeup, database);
        free(text);
    }
    json_decref(names);
}
