/* JSON that PostgreSQL will take, and in which no number changes. */
#pragma once

#include "text.h"

#include <jansson.h>

/*
 * Parses bytes from outside; NUL and invalid UTF-8 become U+FFFD. NULL if they are not JSON. A number that is
 * not an integer of 64 bits is kept as written, in a string that begins with a NUL. `size` may be -1.
 */
json_t *json_from_bytes(const char *bytes, ssize_t size);

/* Compact JSON, with such numbers as they were written. The second takes over the value. */
char *json_to_text(const json_t *value);
char *json_take_text(json_t *value);

/* Whether it is a string, and not such a number. */
bool json_is_text(const json_t *value);

/* Follows a dotted path, such as "data.object.id". NULL if anything on the way is missing. */
json_t *json_at(const json_t *root, const char *path);
const char *json_text_at(const json_t *root, const char *path);
bool json_text_is(const json_t *root, const char *path, const char *text);
int64_t json_integer_at(const json_t *root, const char *path); /* 0 if there is none */
