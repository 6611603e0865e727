/* The [database] sections, and their health. */
#pragma once

#include "core/pg.h"
#include "core/service.h"

/* For a statement that reports. Its commit is made durable, since a webhook's sender forgets what we
 * acknowledge. */
#define REPORTING_SETTINGS                                                                                   \
    "set_config('saga.skip_locked', 'on', true),"                                                            \
    " CASE WHEN current_setting('synchronous_commit') IN ('off', 'local')"                                   \
    " THEN set_config('synchronous_commit', 'on', true) END"

/* How far the engine's clock is ahead of the server's. */
#define TIME_SHIFT "coalesce(nullif(current_setting('saga.time_shift', true), '')::interval, '0')"

struct database {
    const char *name;
    const json_t *settings;   /* whatever has queries of its own opens a connection of its own with these */
    bool up;                  /* its last round trip worked */
    bool answers;             /* even if with an error */
    bool inactive;            /* as after a restore: it takes reports, and gives no commands */
    const char *installation; /* NULL until its first round trip. Never freed, as calls keep it */
    int64_t identified_ms;
    char *last_error;
};

extern const struct service database_service;
extern struct database *databases;
extern size_t database_count;

/* `error` is NULL when all is well. */
void database_note_health(struct database *database, const char *error);

/* What saga_is_active() and saga_installation() said. The second is "" if it was not asked. */
void database_note_state(struct database *database, bool is_active, const char *installation);
