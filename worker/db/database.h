/* The [database] sections, and their health. */
#pragma once

#include "core/pg.h"
#include "core/service.h"

struct database {
    const char *name;
    const json_t *settings; /* whatever has queries of its own opens a connection of its own with these */
    bool up;                /* its last round trip worked */
    bool answers;           /* even if with an error */
    char *last_error;
};

extern const struct service database_service;
extern struct database *databases;
extern size_t database_count;

/* `error` is NULL when all is well. */
void database_note_health(struct database *database, const char *error);
