#include "text.h"

#include <stdio.h>

void *must(void *allocated)
{
    if (!allocated) {
        (void)fputs("{\"level\":\"error\",\"message\":\"out of memory\"}\n", stderr);
        _Exit(EXIT_FAILURE);
    }
    return allocated;
}

void *allocate(size_t size)
{
    return must(calloc(1, size));
}

bool text_equal(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

char *percent_encode(const char *text, const char *also, bool beyond_ascii)
{
    char *encoded = g_malloc(strlen(text) * 3 + 1);
    char *end = encoded;

    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (!g_ascii_isalnum(*at) &&
            (g_ascii_iscntrl(*at) || strchr(also, *at) || (beyond_ascii && *at >= 0x80)))
            end += snprintf(end, 4, "%%%02X", *at);
        else
            *end++ = (char)*at;
    }
    *end = '\0';
    return encoded;
}

char **text_split(const char *text, const char *separators)
{
    g_auto(GStrv) parts = g_strsplit_set(text ? text : "", separators, -1);
    GPtrArray *words = g_ptr_array_new();

    for (char **part = parts; *part; part++)
        if (**part)
            g_ptr_array_add(words, g_strdup(*part));
    g_ptr_array_add(words, NULL);
    return (char **)g_ptr_array_free(words, false);
}

bool word_in(const char *word, const char *words)
{
    for (const char *at = words; word && at && *(at += strspn(at, WORD_SEPARATORS));) {
        size_t length = strcspn(at, WORD_SEPARATORS);

        if (strlen(word) == length && strncmp(word, at, length) == 0)
            return true;
        at += length;
    }
    return false;
}

const char *after_prefix(const char *text, const char *prefix)
{
    return g_str_has_prefix(text, prefix) ? text + strlen(prefix) : NULL;
}

const char *after_bom(const char *text)
{
    return after_prefix(text, "\uFEFF") ?: text;
}
