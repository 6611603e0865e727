#include "log.h"

#include "secrets.h"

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
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *text = g_date_time_format(now, "%FT%T.%f");

    return json_sprintf("%.23sZ", text);
}

void log_write(enum log_level level, const char *message, ...)
{
    if (!log_wants(level))
        return;

    json_t *entry = must(json_pack("{s:o, s:s, s:o}", "time", timestamp(), "level", level_names[level],
                                   "message", text_excerpt(message, -1)));
    va_list args;

    va_start(args, message);
    for (const char *name; (name = va_arg(args, const char *));) {
        const char *value = va_arg(args, const char *);

        if (value)
            json_object_set_new(entry, name, text_excerpt(value, -1));
    }
    va_end(args);

    g_autofree char *line = json_take_text(entry);

    (void)fprintf(stderr, "%s\n", line);
}
