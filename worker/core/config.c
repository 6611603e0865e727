#include "config.h"

const char *config_path = "";
static struct section *sections;
int config_error_count;

void config_error_at(int line, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *message = g_strdup_vprintf(format, args);
    va_end(args);

    if (line)
        (void)fprintf(stderr, "%s:%d: %s\n", config_path, line, message);
    else
        (void)fprintf(stderr, "%s: %s\n", config_path, message);
    config_error_count++;
}

int config_line(const struct section *section, const char *key)
{
    return (int)json_integer_at(json_object_get(section->written, key), "line") ?: section->line;
}

const char *setting_text(const json_t *settings, const char *key)
{
    return json_string_value(json_object_get(settings, key));
}

struct section *config_next(const char *kind, const struct section *after)
{
    struct section *section = after ? after->next : sections;

    while (section && kind && !text_equal(section->kind, kind))
        section = section->next;
    return section;
}

size_t config_count(const char *kind)
{
    size_t count = 0;

    for (const struct section *section = NULL; (section = config_next(kind, section));)
        count++;
    return count;
}

struct section *config_find(const char *kind, const char *name)
{
    struct section *section = config_next(kind, NULL);

    while (section && !text_equal(section->name, name))
        section = config_next(kind, section);
    return section;
}

struct section *config_add(const char *kind, const char *name, int line)
{
    struct section **end = &sections;

    while (*end)
        end = &(*end)->next;
    *end = NEW(struct section, g_strdup(kind), g_strdup(name), json_object(), json_object(), line, NULL);
    return *end;
}

char *config_unquote(char *text)
{
    size_t length = strlen(g_strstrip(text));

    if (length >= 2 && strchr("\"'", text[0]) && strchr(text + 1, text[0]) == text + length - 1) {
        memmove(text, text + 1, length - 2);
        text[length - 2] = '\0';
    }
    return text;
}
