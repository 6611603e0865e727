/* JSON from outside, read so that PostgreSQL will take it and no number changes. */
#include "text.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The UTF-16 unit that \uXXXX at `at` stands for, or -1. */
static long escaped_unit(const char *at)
{
    char digits[5] = {0};

    if (at[0] != '\\' || at[1] != 'u' || strnlen(at, 6) < 6)
        return -1;
    mempcpy(digits, at + 2, 4);
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? strtol(digits, NULL, 16) : -1;
}

/* jsonb has no \u0000 and no half of a surrogate pair. */
static void clean_escapes(char *text)
{
    for (char *at = text; (at = strchr(at, '\\')) && at[1]; at += 2) {
        long unit = escaped_unit(at);

        if (unit >> 10 == 0xD800 >> 10 && escaped_unit(at + 6) >> 10 == 0xDC00 >> 10)
            at += 6;
        else if (unit == 0 || (unit >= 0xD800 && unit < 0xE000))
            mempcpy(at + 2, "fffd", 4);
    }
}

static bool is_small_integer(const char *number, size_t length)
{
    char *end;

    errno = 0;
    (void)strtoll(number, &end, 10);
    return errno == 0 && end == number + length;
}

/* Jansson would make a double of such a number, so it gets to see a marked string. */
static char *mark_numbers(const char *text)
{
    char *marked = NULL;
    size_t size;
    FILE *out = must(open_memstream(&marked, &size));
    const char *unwritten = text;

    for (const char *at = text; *at;) {
        size_t length = json_number_length(at);

        if (length && !is_small_integer(at, length)) {
            (void)fwrite(unwritten, 1, (size_t)(at - unwritten), out);
            (void)fprintf(out, EXACT_NUMBER_MARK "%.*s\"", (int)length, at);
            unwritten = at + length;
        }
        at += length ? length : *at == '"' ? json_quoted_length(at) : 1;
    }
    (void)fputs(unwritten, out);
    (void)fclose(out);
    return must(marked);
}

json_t *json_from_bytes(const char *bytes, size_t size)
{
    char *text = text_clean(bytes, size);

    clean_escapes(text);

    char *marked = mark_numbers(after_bom(text));
    json_t *value = json_loads(marked, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);

    free(marked);
    free(text);
    return value;
}
