#include "log.h"

#include "secrets.h"

#include <stdio.h>

static const char *const level_names[] = {"debug", "info", "warn", "error"};
static enum log_level threshold = LEVEL_INFO;

void log_set_level(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(level_names); i++)
        if (text_equal(name, level_names[i]))
            threshold = (enum log_level)i;
}

bool log_wants(enum log_level level)
{
    return level >= threshold;
}

static json_t *timestamp(void)
{
    struct timespec now;
    struct tm utc;
    char seconds[32];

    clock_gettime(CLOCK_REALTIME, &now);
    (void)strftime(seconds, sizeof(seconds), "%FT%T", gmtime_r(&now.tv_sec, &utc));
    return json_sprintf("%s.%03ldZ", seconds, now.tv_nsec / 1000000);
}

void log_write(enum log_level level, const char *message, ...)
{
    if (!log_wants(level))
        return;

    json_t *entry = must(json_pack("{s:o, s:s, s:o}", "time", timestamp(), "level", level_names[level],
                                   "message", text_excerpt(message, strlen(message))));
    va_list args;

    va_start(args, message);
    for (const char *name; (name = va_arg(args, const char *));) {
        const char *value = va_arg(args, const char *);

        if (value)
            json_object_set_new(entry, name, text_excerpt(value, strlen(value)));
    }
    va_end(args);

    g_autofree char *line = json_take_text(entry);

    (void)fprintf(stderr, "%s\n", line);
}
