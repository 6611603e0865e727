/* Reads the views on a timer and a connection of its own, so a scrape only prints what is in memory. */
#include "monitor.h"

#include "common/log.h"
#include "core/loop.h"
#include "core/metrics.h"
#include "db/database.h"

#define MAX_VALUES 3
#define GRACE_MS 5000 /* past the server's own timeout, for a server that does not answer at all */
#define REST_FACTOR 4 /* a slow read is followed by a rest this many times as long */
#define INSUFFICIENT_PRIVILEGE "42501"

#define SECONDS_SINCE(time) "extract(epoch FROM now() + " TIME_SHIFT " - " time ")"

/* A row has the labels after "database", and then a value for each metric. */
struct source {
    const char *view;
    const char *sql;
    struct metric metrics[MAX_VALUES];
};

#define BY_STATE .labels = {"database", "definition", "status", "state"}
#define BY_QUEUE .labels = {"database", "queue", "state"}
#define BY_KIND .labels = {"database", "kind"}
#define BY_CURRENCY .labels = {"database", "currency", "situation"}

static struct source sources[] = {
    {"saga_health",
     "SELECT check_name, ok::int FROM saga_health",
     {{"saga_health_ok", "1 if a check of saga_health passes.", .labels = {"database", "check"}}}},
    {"saga_backlog",
     "SELECT definition, status, state, sagas, oldest_seconds FROM saga_backlog",
     {{"saga_backlog_sagas", "Unfinished sagas.", BY_STATE},
      {"saga_backlog_oldest_seconds", "The longest time that one has been in its state.", BY_STATE}}},
    {"saga_outbox",
     "SELECT queue, CASE WHEN claimed_at IS NOT NULL THEN 'leased' WHEN paused THEN 'paused'"
     " WHEN waited < 0 THEN 'later' ELSE 'due' END, count(*), greatest(max(waited), 0)"
     " FROM saga_outbox, " SECONDS_SINCE("coalesce(claimed_at, due_at)") " waited GROUP BY 1, 2",
     {{"saga_queue_commands", "Commands that are due, due later, leased, or in a paused queue.", BY_QUEUE},
      {"saga_queue_oldest_seconds", "The longest time that one has been due or leased.", BY_QUEUE}}},
    {"saga_cases",
     "SELECT kind, count(*), " SECONDS_SINCE("min(opened_at)") " FROM saga_cases"
                                                               " WHERE closed_at IS NULL GROUP BY 1",
     {{"saga_cases_open", "Open cases.", BY_KIND},
      {"saga_cases_oldest_seconds", "The longest time that one has been open.", BY_KIND}}},
    {"saga_money_at_risk",
     "SELECT coalesce(currency, 'none'), situation, coalesce(sum(amount), 0), count(DISTINCT root_id),"
     " " SECONDS_SINCE("min(since)") " FROM saga_money_at_risk GROUP BY 1, 2",
     {{"saga_money_at_risk_minor_units", "Money in review or in doubt.", BY_CURRENCY},
      {"saga_money_at_risk_orders", "Orders in review or in doubt, with or without an amount.", BY_CURRENCY},
      {"saga_money_at_risk_oldest_seconds", "The longest time that one has been so.", BY_CURRENCY}}},
};

#define SOURCES G_N_ELEMENTS(sources)

static struct metric readable = {"saga_monitor_up",
                                 "1 if the last read of a view worked. If not, its metrics are left out.",
                                 .labels = {"database", "view"}};

/* Local, since the server may be PgBouncer. The wait for a lock is shorter than deadlock_timeout's default,
 * so that in a deadlock with a migration it is the read that gives way. */
static const char limits_sql[] =
    "SELECT set_config('statement_timeout', $1, true), set_config('lock_timeout', '500ms', true),"
    " set_config('idle_in_transaction_session_timeout', '5s', true), set_config('jit', 'off', true),"
    " set_config('max_parallel_workers_per_gather', '0', true)";

struct monitor {
    const struct database *database;
    struct pg *pg;
    size_t source; /* that is being read */
    int64_t began_ms;
    bool is_unreachable;
    char *errors[SOURCES]; /* as last logged */
    struct timer timer;
};

static GSList *monitors;
static int64_t every_ms;
static int64_t timeout_ms;

/* With no rows, it only takes away what the last read gave. */
static void publish(const struct monitor *monitor, struct source *source, const PGresult *rows)
{
    const char *labels[MAX_LABELS] = {monitor->database->name};
    int label_columns = (int)g_strv_length((char **)source->metrics[0].labels) - 1;

    metric_set(&readable, rows != NULL, labels[0], source->view);
    for (int value = 0; value < MAX_VALUES && source->metrics[value].name; value++) {
        metric_forget(&source->metrics[value], labels[0]);
        for (int row = 0; row < PQntuples(rows); row++) {
            for (int column = 0; column < label_columns; column++)
                labels[1 + column] = PQgetvalue(rows, row, column);
            metric_set_series(&source->metrics[value],
                              g_ascii_strtod(PQgetvalue(rows, row, label_columns + value), NULL), labels);
        }
    }
}

static void withdraw_all(const struct monitor *monitor)
{
    for (size_t i = 0; i < SOURCES; i++)
        publish(monitor, &sources[i], NULL);
}

static void log_change(struct monitor *monitor, const struct pg_reply *reply)
{
    char **last = &monitor->errors[monitor->source];
    const char *view = sources[monitor->source].view;

    if (reply->error && !text_equal(reply->error, *last))
        log_event(LEVEL_WARN, "could not read a view for /metrics", "database", monitor->database->name,
                  "view", view, "error", reply->error, "hint",
                  text_equal(reply->sqlstate, INSUFFICIENT_PRIVILEGE) ? "Run saga_grant(ROLE, 'reader')."
                                                                      : NULL);
    else if (!reply->error && *last)
        log_event(LEVEL_INFO, "a view can be read again", "database", monitor->database->name, "view", view);
    free(*last);
    *last = g_strdup(reply->error);
}

static void on_rows(void *arg, const struct pg_reply *reply)
{
    struct monitor *monitor = arg;

    log_change(monitor, reply);
    publish(monitor, &sources[monitor->source], reply->rows);
    monitor->is_unreachable = reply->error && !*reply->sqlstate;
    if (monitor->is_unreachable)
        withdraw_all(monitor);
}

static void read_next(void *arg);

static void on_ended(void *arg, const struct pg_reply *reply)
{
    struct monitor *monitor = arg;
    int64_t took_ms = monitor->is_unreachable ? 0 : clock_ms() - monitor->began_ms;

    (void)reply;
    monitor->source = monitor->is_unreachable ? 0 : (monitor->source + 1) % SOURCES;
    timer_start(&monitor->timer, monitor->source ? 0 : MAX(every_ms, REST_FACTOR * took_ms), read_next,
                monitor);
}

/* A transaction for each view, so that one that is slow or refused does not hide the others. */
static void read_next(void *arg)
{
    struct monitor *monitor = arg;
    g_autofree char *timeout = g_strdup_printf("%lld", (long long)MIN(timeout_ms, INT32_MAX));
    int64_t deadline_ms = clock_ms() + timeout_ms + GRACE_MS;

    if (monitor->source == 0)
        monitor->began_ms = clock_ms();
    pg_query(monitor->pg, "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY", 0, NULL, deadline_ms,
             pg_ignore_reply, NULL);
    pg_query(monitor->pg, limits_sql, 1, (const char *[]){timeout}, deadline_ms, pg_ignore_reply, NULL);
    pg_query(monitor->pg, sources[monitor->source].sql, 0, NULL, deadline_ms, on_rows, monitor);
    pg_query(monitor->pg, "ROLLBACK", 0, NULL, deadline_ms + GRACE_MS, on_ended, monitor);
}

static void check(const struct section *section)
{
    if (*section->name)
        config_error(section, NULL, "write [monitor] alone: it reads every database");
    if (!setting_text(config_next("worker", NULL)->settings, "metrics_listen"))
        config_error(section, NULL, "[monitor] needs metrics_listen under [worker]");
}

static bool start(void)
{
    const struct section *section = config_next("monitor", NULL);

    if (!section)
        return true;
    every_ms = json_integer_at(section->settings, "every");
    timeout_ms = json_integer_at(section->settings, "timeout");
    for (size_t i = 0; i < database_count; i++) {
        struct monitor *monitor =
            NEW(struct monitor, .database = &databases[i], .pg = pg_open(databases[i].settings));

        monitors = g_slist_prepend(monitors, monitor);
        withdraw_all(monitor);
        read_next(monitor);
    }
    return true;
}

const struct service monitor_service = {
    .section = "monitor",
    .keys = (const struct config_key[]){{.name = "every", .type = CONFIG_DURATION, .fallback = "15s"},
                                        {.name = "timeout", .type = CONFIG_DURATION, .fallback = "10s"},
                                        {0}},
    .works_alone = true,
    .check = check,
    .start = start,
};
