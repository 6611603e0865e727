/* What comes from saga_exchange(), and what goes to it. */
#pragma once

#include "common/secrets.h"

/* What a claim selects for each command, so that its JSON need not be parsed. */
enum command_column {
    COLUMN_TEXT,
    COLUMN_SAGA_ID,
    COLUMN_COMMAND,
    COLUMN_STEP,
    COLUMN_ACTION,
    COLUMN_EFFECT_ID,
    COLUMN_IDEMPOTENCY_KEY,
    COLUMN_TRACEPARENT,
    COLUMN_MODE,
    COLUMN_UNDO,
    COLUMN_MAY_RETRY,
    COLUMN_ATTEMPT,
    COLUMN_PAYLOAD,
    COMMAND_COLUMNS,
};

/* A saga_command. The strings are never NULL, and point into `columns`. */
struct command {
    char *columns;
    const char *payload_text;
    const char
        *text; /* to_json(saga_command) exactly as the database wrote it: send this, for exact numbers */
    const char *saga_id;
    const char *command;
    const char *step;
    const char *action;
    const char *effect_id;
    const char *idempotency_key;
    const char *traceparent; /* unchecked; see command_traceparent() */
    bool lookup;
    bool undo;
    bool may_retry; /* a rejection would leave the step open for another try */
    int64_t attempt;
    json_t *payload; /* NULL if it is null, and before command_read_payload() */
};

/* Copies the columns, which are in PostgreSQL's text form, with "" for NULL. */
void command_open(struct command *command, const char *const *columns);

/* Returns NULL, or why the payload cannot be read without changing it. */
const char *command_read_payload(struct command *command);

/* The payload with every number as written, to be passed on: see json_from_bytes(). NULL if too deep. */
json_t *command_exact_payload(const struct command *command);

void command_free(struct command *command);

/* The number, from 1, that ends a step's idempotency key. 0 if it is no key of that effect. */
int64_t key_number(const char *key, const char *effect_id);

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
    OUTCOME_ERROR, /* our mistake, and nothing was sent: it opens a case at once */
};

/* The delay after a failure that says nothing about the command. Naming any delay spares the attempt. */
#define FREE_RETRY_MS 1000
#define LONGEST_RETRY_AFTER_MS 86400000

/* That delay, doubled with each attempt up to about ten minutes, and a little different for each command. */
int64_t command_backoff_ms(const struct command *command);

const char *outcome_name(enum outcome outcome);

/* Reads what another party may say, which is any outcome but `error`. */
bool outcome_parse(const char *name, enum outcome *outcome);

/*
 * A report from outside, with the argument names of saga_advance(). Takes over `result`, which may be NULL.
 * Add "attempt", "idempotency_key" and "event_id" with json_object_set_new().
 */
json_t *report_new(const char *saga_id, const char *command, enum outcome outcome, json_t *result);

/* The attempt that another party names, as a number or as digits. 0 if it names none that could be one. */
int64_t attempt_echoed(const json_t *echo);
