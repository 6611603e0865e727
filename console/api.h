/* What POST /api/NAME does. It is the page's own, and no public interface. */
#pragma once

#include "common/secrets.h"

#define MAX_PARAMETERS 13

struct reply {
    unsigned status;
    char *body; /* freed by whoever sends it */
    const char *type;
};

#define reply_json(status, text) ((struct reply){status, text, "application/json"})
#define reply_error(status, ...) reply_json(status, json_take_text(error_result(__VA_ARGS__)))

/* A call in the background, which the page makes by itself, does not keep a session alive. */
struct reply api_call(const char *name, const json_t *arguments, const char *token, bool in_background);

/* Turns a role and a password into a session, if the database agrees. */
struct reply sign_in(const char *role, const char *password);

/* A database's name or a connection string, from the command line. NULL leaves it to the PG* variables. */
void sign_in_configure(const char *database);

/* A statement that a browser can ask for. It returns one JSON value. */
struct query {
    const char *name;
    const char *parameters[MAX_PARAMETERS]; /* the request's keys for $1, $2, ... */
    int required;                           /* how many of the first must be given */
    bool writes;
    const char *sql;
    const char *files; /* or else the names of the files in sql/ that make it up */
};

/* NULL if there is none of that name. */
const struct query *query_named(const char *name);

/* For the caller to free. */
char *query_text(const struct query *query);
