/* What GLib lacks for strings. Allocation never fails here: the process ends instead, which loses nothing. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define WHITE_SPACE " \t\r\n"
#define WORD_SEPARATORS ", \t"
#define PRINTF_LIKE(at) G_GNUC_PRINTF(at, (at) + 1)

/* Returns the result of an allocation, or ends the process if it is NULL. */
void *must(void *allocated) __attribute__((returns_nonnull));

/* Zeroed memory. */
void *allocate(size_t size) __attribute__((returns_nonnull));

/* False if either is NULL. */
bool text_equal(const char *a, const char *b);

/* The rest of the text, or NULL if it does not begin so. */
const char *after_prefix(const char *text, const char *prefix);

/* The text without its byte order mark, if it has one. */
const char *after_bom(const char *text);

/* Percent-encodes control characters, those in `also`, and if asked everything beyond ASCII. */
char *percent_encode(const char *text, const char *also, bool beyond_ascii);

/* The parts that are not empty, for g_strfreev(). NULL has none. */
char **text_split(const char *text, const char *separators);

/* Whether `word` is one of `words`, which have WORD_SEPARATORS between them. False if either is NULL. */
bool word_in(const char *word, const char *words);
