/* The [database] sections: their health, and the way in for reports. */
#include "database_state.h"

#include "common/log.h"
#include "core/metrics.h"
#include "queue/queue.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

void databases_nudge_later(struct timer *timer, int64_t delay_ms)
{
    timer_start(timer, delay_ms, on_pause_end, NULL);
}

bool databases_draining(void)
{
    return draining;
}

const char *databases_worker_name(void)
{
    return worker_name;
}

/* Logs changes only, so that an outage takes a line or two. */
void database_note_health(struct database *database, const char *error)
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

/* The first to be served gets the room that is left, so they take turns at being first. */
static void serve_all(void *arg)
{
    static size_t first;
    size_t start = first;

    (void)arg;
    for (size_t i = start; i < start + databases_length; i++)
        if (exchange_serve(&databases[i % databases_length]) && first == start)
            first = i + 1;
}

void databases_nudge(void)
{
    if (!timer_running(&nudge))
        timer_start(&nudge, 0, serve_all, NULL);
}

void database_report(struct database *database, const struct queue *queue, json_t *report)
{
    source_add(database->lanes[queue - queue_at(0)].source, report_encode(report, NULL));
    json_decref(report);
}

void report_submit(const void *origin, json_t *report, bool is_repeat, report_callback *done, void *arg)
{
    struct submission *submission = submission_new(databases_length, is_repeat, done, arg);

    for (size_t i = 0; i < databases_length; i++)
        source_add(source_of(&databases[i], origin), report_encode(report, submission));
    json_decref(report);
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
        database->watch = database_connect(index);
        database->lanes = allocate((config_count("queue") + 1) * sizeof(struct lane));
        exchange_open(database);
        for (size_t i = 0; i < config_count("queue"); i++)
            database->lanes[i].source = source_of(database, &database->lanes[i]);
        metric_set(&reachable, 0, database->name, NULL);
    }
    databases_nudge();
    return true;
}

static void drain(void)
{
    draining = true;
}

static bool busy(void)
{
    for (const struct database *database = databases; database < databases + databases_length; database++)
        if (exchange_busy(database))
            return true;
    return false;
}

static void stop(void)
{
    for (size_t i = 0; i < databases_length; i++) {
        exchange_close(&databases[i]);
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
