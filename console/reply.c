#include "reply.h"

#include <stdlib.h>
#include <string.h>

struct reply reply_json(unsigned status, json_t *value)
{
    struct reply reply = {status, json_to_text(must(value))};

    json_decref(value);
    return reply;
}

struct reply reply_error(unsigned status, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    char *message = text_vformat(format, args);
    va_end(args);

    json_t *excerpt = text_excerpt(message, strlen(message));

    free(message);
    return reply_json(status, json_pack("{s:o}", "error", excerpt));
}
