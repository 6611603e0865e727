/* What comes from saga_claim() and what goes to saga_advance(). */
#ifndef COMMAND_H
#define COMMAND_H

#include "text.h"

#include <stdint.h>

/* A saga_command. The strings are never NULL; they and the values point into `json`. */
struct command {
    char *text; /* to_jsonb(saga_command) exactly as the database wrote it: send this, for exact numbers */
    json_t *json;
    const char *saga_id;
    const char *command;
    const char *definition;
    const char *step;
    const char *queue;
    const char *action;
    const char *effect_id;
    const char *idempotency_key;
    bool lookup;
    bool undo;
    int64_t attempt;
    json_t *payload; /* these three are NULL where the column is */
    json_t *result;
    json_t *meta;
};

/* False if the text is not a JSON object. A missing string reads as "". Free it either way. */
bool command_parse(struct command *command, const char *text);
void command_free(struct command *command);

/* meta.traceparent if it is a valid W3C trace context, else NULL. */
const char *command_traceparent(const struct command *command);

enum outcome {
    OUTCOME_SUCCEEDED,
    OUTCOME_REJECTED,
    OUTCOME_RETRY, /* only when it is certain that this attempt did nothing */
    OUTCOME_UNKNOWN,
    OUTCOME_PENDING,
    OUTCOME_ABSENT,
    OUTCOME_REVERSED,
};

/* The delay after a failure that says nothing about the command. Naming any delay spares the attempt. */
#define FREE_RETRY_MS 1000
#define LONGEST_RETRY_AFTER_MS 86400000

const char *outcome_name(enum outcome outcome);
bool outcome_parse(const char *name, enum outcome *outcome);

/*
 * An element of saga_advance_many(). Takes over `result`, which may be NULL. Add "attempt",
 * "idempotency_key" and "event_id" with json_object_set_new().
 */
json_t *report_new(const char *saga_id, const char *command, enum outcome outcome, json_t *result);

/* {"error": message}, cleaned: the result of a call that went wrong. */
json_t *error_result(const char *format, ...) PRINTF_LIKE(1);

#endif
