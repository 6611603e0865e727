#include "text.h"

void *must(void *allocated)
{
    if (!allocated) {
        (void)fputs("{\"level\":\"error\",\"message\":\"out of memory\"}\n", stderr);
        _Exit(EXIT_FAILURE);
    }
    return allocated;
}

bool text_equal(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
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

int64_t clock_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_BOOTTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}
