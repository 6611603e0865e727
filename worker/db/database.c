#include "database.h"

#include "common/conninfo.h"
#include "common/log.h"
#include "core/metrics.h"

static struct metric reachable = {"saga_worker_database_up", "1 if the last round trip worked.",
                                  .labels = {"database"}};

static struct metric inactive = {"saga_worker_database_inactive",
                                 "1 while a database waits for saga_activate().", .labels = {"database"}};

struct database *databases;
size_t database_count;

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
    database->last_error = g_strdup(error);
    metric_set(&reachable, database->up, database->name, NULL);
}

void database_note_state(struct database *database, bool is_active, const char *installation)
{
    if (*installation) {
        database->installation = g_intern_string(installation);
        database->identified_ms = clock_ms();
    }
    if (database->inactive == !is_active)
        return;
    database->inactive = !is_active;
    metric_set(&inactive, database->inactive, database->name, NULL);
    if (is_active)
        log_event(LEVEL_INFO, "database is active", "database", database->name);
    else
        log_event(LEVEL_ERROR, "database is inactive", "database", database->name, "hint",
                  "It was restored or deactivated, and gives no commands. Reconcile, then call "
                  "saga_activate(); saga_health says more.");
}

static void check(const struct section *section)
{
    if (!conninfo_valid(setting_text(section->settings, "conninfo")))
        config_error(section, "conninfo", "conninfo is not a libpq connection string or URI");
}

static bool start(void)
{
    databases = g_malloc0(config_count("database") * sizeof(*databases));
    for (const struct section *section = NULL; (section = config_next("database", section));) {
        const char *name = *section->name ? section->name : "default";

        databases[database_count++] = (struct database){.name = name, .settings = section->settings};
        metric_set(&reachable, 0, name, NULL);
        metric_set(&inactive, 0, name, NULL);
    }
    return true;
}

const struct service database_service = {
    .section = "database",
    .keys =
        (const struct config_key[]){{.name = "conninfo"}, {.name = "password", .type = CONFIG_SECRET}, {0}},
    .check = check,
    .start = start,
    .stop = pg_close_all,
};
