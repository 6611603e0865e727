#include "json.h"

#define EXACT_NUMBER_MARK "\"\\u0000"

/* 0 unless the text begins with a number. */
static size_t json_number_length(const char *text)
{
    static const char digits[] = "0123456789";
    const char *at = text + (*text == '-');

    if (!g_ascii_isdigit(*at))
        return 0;
    at += *at == '0' ? 1 : strspn(at, digits);
    if (*at == '.' && g_ascii_isdigit(at[1]))
        at += 1 + strspn(at + 1, digits);
    if (*at == 'e' || *at == 'E') {
        const char *exponent = at + 1 + (at[1] == '+' || at[1] == '-');

        at = g_ascii_isdigit(*exponent) ? exponent + strspn(exponent, digits) : at;
    }
    return (size_t)(at - text);
}

static size_t json_quoted_length(const char *text)
{
    const char *at = text + 1;

    while (*(at += strcspn(at, "\\\"")) == '\\')
        at += at[1] ? 2 : 1;
    return (size_t)(at - text) + (*at == '"');
}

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
    GString *marked = g_string_sized_new(strlen(text));

    for (const char *at = text; *at;) {
        size_t length = json_number_length(at);

        if (length && !is_small_integer(at, length)) {
            g_string_append_len(marked, text, at - text);
            g_string_append_printf(marked, EXACT_NUMBER_MARK "%.*s\"", (int)length, at);
            text = at + length;
        }
        at += length ?: *at == '"' ? json_quoted_length(at) : 1;
    }
    return g_string_free(g_string_append(marked, text), false);
}

json_t *json_from_bytes(const char *bytes, ssize_t size)
{
    g_autofree char *text = g_utf8_make_valid(bytes, size);

    clean_escapes(text);

    g_autofree char *marked = mark_numbers(after_bom(text));

    return json_loads(marked, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
}

json_t *json_at(const json_t *root, const char *path)
{
    for (;;) {
        size_t length = strcspn(path, ".");
        json_t *member = json_object_getn(root, path, length);

        if (!path[length])
            return member;
        root = member;
        path += length + 1;
    }
}

const char *json_text_at(const json_t *root, const char *path)
{
    const json_t *value = json_at(root, path);

    return json_is_text(value) ? json_string_value(value) : NULL;
}

bool json_is_text(const json_t *value)
{
    return json_is_string(value) && (json_string_length(value) == 0 || *json_string_value(value));
}

static char *unmark_numbers(char *text)
{
    const size_t mark = strlen(EXACT_NUMBER_MARK);
    char *end = text;

    for (const char *at = text; *at;) {
        size_t length = *at == '"' ? json_quoted_length(at) : 1;
        bool is_number = length > mark + 1 && strncmp(at, EXACT_NUMBER_MARK, mark) == 0 &&
                         json_number_length(at + mark) == length - mark - 1;

        for (size_t i = is_number ? mark : 0; i < length - is_number; i++)
            *end++ = at[i];
        at += length;
    }
    *end = '\0';
    return text;
}

char *json_to_text(const json_t *value)
{
    /* Any decimal of up to 15 digits survives a double; the default of 17 would show the error. */
    char *text = must(json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15)));

    return strstr(text, EXACT_NUMBER_MARK) ? unmark_numbers(text) : text;
}

char *json_take_text(json_t *value)
{
    json_auto_t *taken = must(value);

    return json_to_text(taken);
}

bool json_text_is(const json_t *root, const char *path, const char *text)
{
    return text_equal(json_text_at(root, path), text);
}

int64_t json_integer_at(const json_t *root, const char *path)
{
    return json_integer_value(json_at(root, path));
}
