#include "config_value.h"

#include "common/text.h"

#include <string.h>

#define COMMENT_SIGNS "#;"

static bool is_in(char letter, const char *letters)
{
    return letter && strchr(letters, letter);
}

static bool starts_with_curly_quote(const char *text)
{
    static const char *const quotes[] = {"“", "”", "„", "‘", "’"};

    for (size_t i = 0; i < LENGTH_OF(quotes); i++)
        if (strncmp(text, quotes[i], strlen(quotes[i])) == 0)
            return true;
    return false;
}

static char *read_quoted(const char *raw, const char **problem)
{
    const char *end = strchr(raw + 1, raw[0]);
    const char *rest = end ? end + 1 + strspn(end + 1, WHITE_SPACE) : NULL;

    if (!end)
        *problem = "has no closing quote";
    else if (*rest && !is_in(*rest, COMMENT_SIGNS))
        *problem = "goes on after its closing quote; put the whole value in one pair, of a kind that it does "
                   "not contain";
    return *problem ? NULL : must(strndup(raw + 1, (size_t)(end - raw - 1)));
}

char *value_read(const char *raw, enum comment *comment, const char **problem)
{
    *comment = COMMENT_NONE;
    *problem = starts_with_curly_quote(raw) ? "begins with a curly quote; write \" or '" : NULL;
    if (*problem)
        return NULL;
    if (is_in(raw[0], "\"'"))
        return read_quoted(raw, problem);

    size_t length = 0;

    while (raw[length] &&
           !(is_in(raw[length], COMMENT_SIGNS) && (length == 0 || is_in(raw[length - 1], WHITE_SPACE))))
        length++;
    if (raw[length]) {
        char next = raw[length + strspn(raw + length, COMMENT_SIGNS)];

        *comment = !next || is_in(next, WHITE_SPACE) ? COMMENT_APART : COMMENT_GLUED;
    }
    while (length > 0 && is_in(raw[length - 1], WHITE_SPACE))
        length--;
    return must(strndup(raw, length));
}

char *value_unquote(char *text)
{
    const char *end = is_in(text[0], "\"'") ? strchr(text + 1, text[0]) : NULL;

    if (end && !end[1]) {
        size_t length = (size_t)(end - text - 1);

        for (size_t i = 0; i < length; i++)
            text[i] = text[i + 1];
        text[length] = '\0';
    }
    return text;
}
