/* The answer to a call of the API. */
#pragma once

#include "common/secrets.h"

struct reply {
    unsigned status;
    char *json; /* freed by whoever sends it */
};

/* Takes over the value. */
struct reply reply_json(unsigned status, json_t *value);

/* {"error": MESSAGE} */
struct reply reply_error(unsigned status, const char *format, ...) PRINTF_LIKE(2);
