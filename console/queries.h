/* Every statement that a browser can ask for. Each returns one JSON value. */
#pragma once

#include <stdbool.h>

#define MAX_PARAMETERS 10

struct query {
    const char *name;
    const char *parameters[MAX_PARAMETERS]; /* the request's keys for $1, $2, ... */
    int required;                           /* how many of the first must be given */
    bool writes;
    const char *sql;
};

/* NULL if there is none of that name. */
const struct query *query_named(const char *name);
