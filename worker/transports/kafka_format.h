/* Commands and replies as Kafka records. Pure; `settings` are a [kafka] section's. */
#pragma once

#include "core/command.h"

#define ATTEMPT_HEADER "saga_attempt"
#define KEY_HEADER "saga_idempotency_key"
#define TYPE_HEADER "__TypeId__"

/* The record's value, which the caller frees. NULL, with a sentence in `why`, if the format cannot carry it.
 */
char *command_value(const json_t *settings, const struct command *command, const char **why);

/* Name -> text. `type_id` may be NULL. */
json_t *command_headers(const struct command *command, const char *type_id);

/* A report for report_submit(), or NULL with a sentence in `why`. `headers` maps names to text. */
json_t *reply_report(const json_t *settings, const char *value, size_t size, const json_t *headers,
                     const char **why);

bool topic_name_valid(const char *name);
