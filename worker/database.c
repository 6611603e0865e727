/*
 * A database has up to three connections. The main line reports and claims, in one statement. The watch
 * sleeps in saga_wait(). Reports of a batch that failed go one by one over the side line, so that a locked
 * saga or a report that raises an error holds up no other.
 */
#include "database.h"

#include "log.h"
#include "metrics.h"
#include "queue.h"
#include "reports.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_BATCH 1000
#define SMALLEST_HALF 32 /* below this, a commit costs more than the overlap gains */
#define MAIN_TIMEOUT_MS 15000
#define SIDE_TIMEOUT_MS 60000
#define RESERVATION_MS 200 /* after this, a slow database no longer keeps room from the others */
#define HEARTBEAT_MS 2000
#define POLL_MS 20
#define LONGEST_PAUSE_MS 2000
#define TRIES_IN_A_BATCH 3
#define TRIES_ALONE 100
#define LOCK_TIMED_OUT "55P03"

/*
 * The rows are: one to ignore, one for each report, then one for each command. The lease is measured from the
 * statement's start on the engine's own clock, which is later than our sending it, so we err on the short
 * side. A command's row is its queue, each command_column, and that lease.
 */
#define NO_COMMAND "NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL::bool, NULL::bigint, NULL::float8"
static const char exchange_sql[] =
    "SELECT NULL, set_config('lock_timeout', '1s', true), " NO_COMMAND
    " UNION ALL SELECT disposition, reason, " NO_COMMAND " FROM saga_advance_many($1::jsonb)"
    " UNION ALL SELECT c.queue, to_json(c)::text, c.saga_id, c.command, c.step, c.action, c.effect_id,"
    "  c.idempotency_key, c.meta ->> 'traceparent', c.mode, c.undo, c.attempt,"
    "  floor(1000 * date_part('epoch', c.expires_at - (statement_timestamp()"
    "  + coalesce(nullif(current_setting('saga.time_shift', true), '')::interval, '0'))))"
    " FROM jsonb_each_text($2::jsonb) q, saga_claim(ARRAY[q.key], q.value::int, $3::text) c";

static const char watch_sql[] =
    "SELECT saga_wait(ARRAY(SELECT jsonb_array_elements_text($1::jsonb)), interval '1 second')";

/* One queue in one database. */
struct lane {
    int64_t asked;
    bool drained; /* the last claim got less than it asked for */
    bool watched;
};

struct line {
    struct database *database;
    struct pg *pg;
    struct report_list waiting;
    struct report_list batch;
    bool busy;
    int failures; /* in a row */
    struct timer pause;
};

struct database {
    const char *name;
    const json_t *settings;
    struct line main;
    struct line side;
    struct lane *lanes;
    bool reserving;
    struct timer reservation;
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

static struct metric round_trips = {.name = "saga_worker_round_trips_total",
                                    .help = "Statements that report and claim.",
                                    .labels = {"database", "result"}};
static struct metric reachable = {
    .name = "saga_worker_database_up", .help = "1 if the last round trip worked.", .labels = {"database"}};

static struct database *databases;
static size_t databases_length;
static char *worker_name;
static bool draining;
static struct timer nudge;

static void on_pause_end(void *arg)
{
    (void)arg;
    databases_nudge();
}

static void end_reservation(void *arg)
{
    struct database *database = arg;

    for (size_t i = 0; database->reserving && i < queue_count(); i++)
        queue_at(i)->reserved -= database->lanes[i].asked;
    database->reserving = false;
    timer_stop(&database->reservation);
    databases_nudge();
}

/* Logs changes only, so that an outage takes a line or two. `error` is NULL when all is well. */
static void note_health(struct database *database, const char *error)
{
    if (!error && !database->up)
        log_event(LEVEL_INFO, "database is up", "database", database->name);
    else if (error && !text_equal(error, database->last_error))
        log_event(LEVEL_ERROR, "database is unavailable", "database", database->name, "error", error, "hint",
                  strstr(error, "function saga_") ? "Install saga_ext in a schema on the role's search_path, "
                                                    "and run saga_grant(ROLE, 'worker')."
                                                  : NULL);
    database->up = !error;
    free(database->last_error);
    database->last_error = error ? must(strdup(error)) : NULL;
    metric_set(&reachable, database->up, database->name, NULL);
}

static void refuse(struct line *line, struct report *report, const char *why)
{
    if (report_shorten(report, why))
        reports_append(&line->waiting, report);
    else
        report_settle(report, REPORT_INVALID, why);
}

static void take_commands(struct database *database, const struct pg_reply *reply, int row)
{
    for (; row < PQntuples(reply->rows); row++) {
        struct queue *queue = queue_find(PQgetvalue(reply->rows, row, 0));
        const char *lease_ms = PQgetvalue(reply->rows, row, 1 + COMMAND_COLUMNS);
        const char *columns[COMMAND_COLUMNS];

        for (int i = 0; i < COMMAND_COLUMNS; i++)
            columns[i] = PQgetvalue(reply->rows, row, 1 + i);
        database->empty_wakeups = 0;
        database->lanes[queue - queue_at(0)].asked--;
        queue_accept(queue, database, columns, reply->sent_ms + strtoll(lease_ms, NULL, 10));
    }
    for (size_t i = 0; i < queue_count(); i++)
        database->lanes[i].drained |= database->lanes[i].asked > 0;
}

static void on_answer(struct line *line, const struct pg_reply *reply)
{
    int row = 1;

    for (struct report *report; (report = reports_take(&line->batch)); row++) {
        const char *disposition = PQgetvalue(reply->rows, row, 0);

        if (text_equal(disposition, "invalid"))
            refuse(line, report, PQgetvalue(reply->rows, row, 1));
        else
            report_settle(report, REPORT_COMMITTED, disposition);
    }
    line->failures = 0;
    if (line == &line->database->main) {
        note_health(line->database, NULL);
        take_commands(line->database, reply, row);
    }
}

/* Sending a report again is safe even if it was committed: the second is a duplicate or stale. */
static void requeue(struct line *line, struct report *report, const struct pg_reply *reply)
{
    struct line *side = &line->database->side;
    bool refused = *reply->sqlstate && !pg_should_retry(reply);
    bool bad_data = strncmp(reply->sqlstate, "22", 2) == 0 || strncmp(reply->sqlstate, "54", 2) == 0;
    bool hopeless = report->submission ? refused : report->failures > TRIES_ALONE;

    report->failures += reply->sent && !text_equal(reply->sqlstate, LOCK_TIMED_OUT);
    if (line == side && bad_data)
        refuse(line, report, reply->error);
    else if (line == side && hopeless)
        report_settle(report, REPORT_UNAVAILABLE, reply->error);
    else
        reports_append(refused || report->failures >= TRIES_IN_A_BATCH ? &side->waiting : &line->waiting,
                       report);
}

static void on_failure(struct line *line, const struct pg_reply *reply)
{
    struct database *database = line->database;
    bool blames_batch = *reply->sqlstate && line->batch.first;
    int64_t pause_ms = MIN(10L << MIN(line->failures, 8), LONGEST_PAUSE_MS);

    if (blames_batch || pg_should_retry(reply) || line != &database->main)
        log_event(pg_should_retry(reply) ? LEVEL_DEBUG : LEVEL_WARN, "round trip failed", "database",
                  database->name, "error", reply->error);
    else
        note_health(database, reply->error);

    /* The side line's next report may be innocent. */
    timer_start(&line->pause, *reply->sqlstate && line != &database->main ? MIN(pause_ms, 100) : pause_ms,
                on_pause_end, NULL);
    line->failures++;
    for (struct report *report; (report = reports_take(&line->batch));)
        requeue(line, report, reply);
    if (!*reply->sqlstate)
        reports_turn_away(&line->waiting, reply->error);
}

static void on_reply(void *arg, const struct pg_reply *reply)
{
    struct line *line = arg;

    line->busy = false;
    if (line == &line->database->main) {
        line->database->answers = reply->rows || *reply->sqlstate;
        end_reservation(line->database);
    }
    metric_add(&round_trips, 1, line->database->name, reply->rows ? "ok" : "error");
    if (reply->rows)
        on_answer(line, reply);
    else
        on_failure(line, reply);
    databases_nudge();
}

static bool is_ready(const struct line *line)
{
    return !line->busy && !timer_running(&line->pause);
}

static void exchange(struct line *line, size_t most_reports, const char *wanted, int64_t timeout_ms)
{
    char *reports = reports_batch(&line->waiting, most_reports, &line->batch);

    line->busy = true;
    pg_query(line->pg, exchange_sql, 3, (const char *[]){reports, wanted, worker_name},
             clock_ms() + timeout_ms, on_reply, line);
    free(reports);
}

/* {queue: how many}. A report may issue the next step in any queue, so with reports every queue is asked. */
static json_t *plan_claims(struct database *database)
{
    json_t *wanted = must(json_object());

    database->reserving = true;
    for (size_t i = 0; i < queue_count(); i++) {
        struct queue *queue = queue_at(i);
        struct lane *lane = &database->lanes[i];
        int64_t share =
            (setting_number(queue->section->settings, "concurrency") - 1) / (int64_t)databases_length + 1;
        int64_t room = draining || !database->answers || (lane->drained && !database->main.waiting.first)
                           ? 0
                           : queue_room(queue);

        /* Half at a time, so that the database works on one batch while the provider has the other. */
        int64_t most = MIN(share, MAX((share + 1) / 2, SMALLEST_HALF));

        lane->asked = MIN(MIN(room, most), MAX_BATCH);
        if (lane->asked) {
            lane->drained = false;
            queue->reserved += lane->asked;
            json_object_set_new(wanted, queue->name, json_integer(lane->asked));
        }
    }
    return wanted;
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
        timer_start(&database->watch_pause, woken ? 10L * database->empty_wakeups : 250, on_pause_end, NULL);
    if (!reply->rows)
        log_event(LEVEL_DEBUG, "could not wait for work", "database", database->name, "error", reply->error);
    for (size_t i = 0; i < queue_count(); i++)
        database->lanes[i].watched = false;
    on_poll(database);
}

static void watch_drained_queues(struct database *database)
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
        pg_query(database->watch, watch_sql, 1, (const char *[]){text}, clock_ms() + MAIN_TIMEOUT_MS,
                 on_wakeup, database);
        free(text);
    }
    json_decref(names);
}

/* Returns whether it asked for commands. */
static bool serve(struct database *database)
{
    if (is_ready(&database->side) && database->side.waiting.first)
        exchange(&database->side, 1, "{}", SIDE_TIMEOUT_MS);
    if (!is_ready(&database->main))
        return false;

    json_t *wanted = plan_claims(database);
    bool claims = json_object_size(wanted) > 0;

    if (claims || database->main.waiting.first ||
        (!draining && (!database->answers || !timer_running(&database->heartbeat)))) {
        char *text = json_to_text(wanted);

        exchange(&database->main, MAX_BATCH, text, MAIN_TIMEOUT_MS);
        timer_start(&database->reservation, RESERVATION_MS, end_reservation, database);
        timer_start(&database->heartbeat, HEARTBEAT_MS, on_pause_end, NULL);
        free(text);
    } else if (!draining) {
        watch_drained_queues(database);
    }
    json_decref(wanted);
    return claims;
}

/* The first to be served gets the room that is left, so they take turns at being first. */
static void serve_all(void *arg)
{
    static size_t first;
    size_t start = first;

    (void)arg;
    for (size_t i = start; i < start + databases_length; i++)
        if (serve(&databases[i % databases_length]) && first == start)
            first = i + 1;
}

void databases_nudge(void)
{
    if (!timer_running(&nudge))
        timer_start(&nudge, 0, serve_all, NULL);
}

void database_report(struct database *database, json_t *report)
{
    reports_append(&database->main.waiting, report_encode(report, NULL));
    json_decref(report);
    databases_nudge();
}

void report_submit(json_t *report, report_callback *done, void *arg)
{
    struct submission *submission = submission_new(databases_length, done, arg);

    for (size_t i = 0; i < databases_length; i++)
        reports_append(&databases[i].main.waiting, report_encode(report, submission));
    json_decref(report);
    databases_nudge();
}

size_t database_count(void)
{
    return databases_length;
}

const char *database_name(size_t index)
{
    return databases[index].name;
}

size_t database_index(const struct database *database)
{
    return (size_t)(database - databases);
}

bool database_up(size_t index)
{
    return databases[index].up;
}

struct pg *database_connect(size_t index)
{
    return pg_open(setting_text(databases[index].settings, "conninfo"),
                   setting_text(databases[index].settings, "password"));
}

static void check(const struct section *section)
{
    if (!pg_conninfo_valid(setting_text(section->settings, "conninfo")))
        config_error(section, "conninfo", "conninfo is not a libpq connection string or URI");
}

static bool start(void)
{
    const char *name = setting_text(config_next("worker", NULL)->settings, "name");
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, HOST_NAME_MAX);
    worker_name = name ? text_format("%s", name) : text_format("%s:%d", host, getpid());
    databases = allocate(config_count("database") * sizeof(*databases));
    for (const struct section *section = NULL; (section = config_next("database", section));) {
        size_t index = databases_length++;
        struct database *database = &databases[index];

        database->name = *section->name ? section->name : "default";
        database->settings = section->settings;
        database->main = (struct line){.database = database, .pg = database_connect(index)};
        database->side = (struct line){.database = database, .pg = database_connect(index)};
        database->watch = database_connect(index);
        pg_expect_often(database->main.pg, exchange_sql);
        database->lanes = allocate((config_count("queue") + 1) * sizeof(struct lane));
        metric_set(&reachable, 0, database->name, NULL);
    }
    databases_nudge();
    return true;
}

static void drain(void)
{
    draining = true;
}

static bool holds_reports(const struct line *line)
{
    return line->waiting.first || line->batch.first;
}

static bool busy(void)
{
    for (const struct database *database = databases; database < databases + databases_length; database++)
        if (holds_reports(&database->main) || holds_reports(&database->side) ||
            (database->main.busy && database->answers))
            return true;
    return false;
}

static void stop(void)
{
    for (size_t i = 0; i < databases_length; i++) {
        pg_close(databases[i].main.pg);
        pg_close(databases[i].side.pg);
        pg_close(databases[i].watch);
    }
}

const struct service database_service = {
    .section = "database",
    .keys =
        (const struct config_key[]){{.name = "conninfo"}, {.name = "password", .type = CONFIG_SECRET}, {0}},
    .check = check,
    .start = start,
    .drain = drain,
    .busy = busy,
    .stop = stop,
};
