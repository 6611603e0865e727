#include "reply.h"

struct reply reply_json(unsigned status, json_t *value)
{
    return (struct reply){status, json_take_text(value)};
}

struct reply reply_error(unsigned status, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    json_t *error = error_vresult(format, args);
    va_end(args);
    return reply_json(status, error);
}
