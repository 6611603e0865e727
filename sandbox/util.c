/* Small helpers for strings and JSON. */
#include "sandbox.h"

#include <err.h>
#include <stdarg.h>

void *must(void *allocated)
{
    if (!allocated)
        errx(1, "out of memory");
    return allocated;
}

char *format(const char *pattern, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, pattern);
    int length = vasprintf(&text, pattern, arguments);
    va_end(arguments);
    return must(length < 0 ? NULL : text);
}

bool same(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

bool among(const char *word, const char *bar_separated)
{
    for (const char *at = bar_separated;; at++) {
        size_t length = strcspn(at, "|");

        if (strlen(word) == length && strncmp(word, at, length) == 0)
            return true;
        at += length;
        if (!*at)
            return false;
    }
}

size_t characters_in(const char *text)
{
    size_t count = 0;

    for (; *text; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}

const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "";
}

json_int_t number_of(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

void set_text(json_t *object, const char *key, const char *text)
{
    json_object_set_new(object, key, text ? json_string(text) : json_null());
}

void set_number(json_t *object, const char *key, json_int_t number)
{
    json_object_set_new(object, key, json_integer(number));
}

json_t *member(json_t **table, const char *key, json_t *(*make)(void))
{
    if (!*table)
        *table = must(json_object());

    json_t *value = json_object_get(*table, key);

    if (!value) {
        value = must(make());
        json_object_set_new_nocheck(*table, key, value);
    }
    return value;
}

json_t *new_id(const char *prefix)
{
    static unsigned long count;

    return json_sprintf("%s_%08lu", prefix, ++count);
}
