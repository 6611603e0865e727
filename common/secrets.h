/* Text and JSON that are fit to log or store: valid UTF-8, with no NUL and no secret. */
#pragma once

#include "json.h"

/* Names a value that must reach no log and no error. A credential must reach no other result either. */
void secret_remember(const char *secret, bool is_credential);

/* A JSON string of the first 2,000 bytes. A size of -1 reads up to the NUL. */
json_t *text_excerpt(const char *bytes, ssize_t size);

/*
 * The value with its keys and values made fit: a copy, or another reference if it is fit already. In data,
 * whose ids later steps use, only credentials are masked.
 */
json_t *json_scrubbed(const json_t *value, bool is_data);

/* {"error": an excerpt of the message} */
json_t *error_result(const char *format, ...) PRINTF_LIKE(1);
