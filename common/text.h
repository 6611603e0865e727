/* What GLib lacks. Allocation never fails here: the process ends instead, which loses nothing. */
#pragma once

#include <errno.h>
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WHITE_SPACE " \t\r\n"
#define WORD_SEPARATORS ", \t"
#define PRINTF_LIKE(at) G_GNUC_PRINTF(at, (at) + 1)

/* Returns the result of an allocation, or ends the process if it is NULL. */
void *must(void *allocated) __attribute__((returns_nonnull));

/* A struct on the heap, from the members of an initializer. */
#define NEW(type, ...) must(g_memdup2(&(type){__VA_ARGS__}, sizeof(type)))

/* Runs the next statement for each element of a GSList. Leave it early with return, not break. */
#define FOR_EACH(type, name, list)                                                                           \
    for (const GSList *link_ = (list); link_; link_ = link_->next)                                           \
        for (type *name = link_->data; name; name = NULL) /* NOLINT(bugprone-macro-parentheses) */

/* False if either is NULL. */
bool text_equal(const char *a, const char *b);

/* The rest of the text, or NULL if it does not begin so. */
const char *after_prefix(const char *text, const char *prefix);

/* The text without its byte order mark, if it has one. */
const char *after_bom(const char *text);

/* The parts that are not empty, for g_strfreev(). NULL has none. */
char **text_split(const char *text, const char *separators);

/* Whether `word` is one of `words`, which have WORD_SEPARATORS between them. False if either is NULL. */
bool word_in(const char *word, const char *words);

/* A clock that never steps. It counts a suspension, as a lease and a session must. */
int64_t clock_ms(void);
