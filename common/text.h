/* Strings and JSON. Allocation never fails here: the process ends instead, which loses nothing. */
#ifndef TEXT_H
#define TEXT_H

#include <jansson.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/param.h>

#define LENGTH_OF(array) (sizeof(array) / sizeof((array)[0]))
#define WHITE_SPACE " \t\r\n"
#define PRINTF_LIKE(at) __attribute__((format(printf, at, (at) + 1)))

/* Returns the result of an allocation, or ends the process if it is NULL. */
void *must(void *allocated) __attribute__((returns_nonnull));

/* Zeroed memory. */
void *allocate(size_t size) __attribute__((returns_nonnull));

/* False if either is NULL. */
bool text_equal(const char *a, const char *b);

/* The text without its byte order mark, if it has one. */
const char *after_bom(const char *text);

/* Lowers ASCII letters in place. */
char *text_lowercase(char *text);

/* Grows a buffer, which may start as NULL, and keeps a NUL after it. */
void bytes_append(char **buffer, size_t *size, const char *bytes, size_t length);

/* The caller frees every `char *` that these return. */
char *text_format(const char *format, ...) PRINTF_LIKE(1);
char *text_vformat(const char *format, va_list args) __attribute__((format(printf, 1, 0)));
char *text_join(const char *first, const char *second, const char *third);
char *text_base64(const void *bytes, size_t size);
char *url_escape(const char *text);

/* Percent-encodes control characters, those in `also`, and if asked everything beyond ASCII. */
char *percent_encode(const char *text, const char *also, bool beyond_ascii);

/* Any bytes as text that PostgreSQL takes: NUL and invalid UTF-8 become U+FFFD. */
char *text_clean(const char *bytes, size_t size);

/* A JSON string of the first 2,000 bytes, cleaned and without secrets. */
json_t *text_excerpt(const char *bytes, size_t size);

/*
 * Parses bytes from outside, after text_clean(). NULL if they are not JSON. A number that is not an integer
 * of 64 bits is kept as written, in a string that begins with a NUL, and json_to_text() writes it back so.
 */
json_t *json_from_bytes(const char *bytes, size_t size);
#define EXACT_NUMBER_MARK "\"\\u0000"

/* Whether it is a string, and not such a number. */
bool json_is_text(const json_t *value);

/* The length of the number that the text begins with, or 0; and of the string, with its quotes. */
size_t json_number_length(const char *text);
size_t json_quoted_length(const char *text);

/* Follows a dotted path, such as "data.object.id". NULL if anything on the way is missing. */
json_t *json_at(const json_t *root, const char *path);
const char *json_text_at(const json_t *root, const char *path);

/* Compact JSON, in which 19.99 stays 19.99. */
char *json_to_text(const json_t *value);

/* Names a value that must reach no log and no result. */
void secret_remember(const char *secret);

/* A copy that is fit to log or store: no remembered secret and no NUL, in keys or values. */
json_t *json_scrubbed(const json_t *value);

#endif
