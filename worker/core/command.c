#include "command.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const char *const outcome_names[] = {
    [OUTCOME_SUCCEEDED] = "succeeded", [OUTCOME_REJECTED] = "rejected", [OUTCOME_RETRY] = "retry",
    [OUTCOME_UNKNOWN] = "unknown",     [OUTCOME_PENDING] = "pending",   [OUTCOME_ABSENT] = "absent",
    [OUTCOME_REVERSED] = "reversed",   [OUTCOME_ERROR] = "error",
};

void command_open(struct command *command, const char *const columns[COMMAND_COLUMNS])
{
    char *copies[COMMAND_COLUMNS];
    size_t size = 0;

    for (int i = 0; i < COMMAND_COLUMNS; i++)
        size += strlen(columns[i]) + 1;

    char *end = must(malloc(size));

    for (int i = 0; i < COMMAND_COLUMNS; i++) {
        copies[i] = end;
        end = stpcpy(end, columns[i]) + 1;
    }
    *command = (struct command){
        .text = copies[COLUMN_TEXT],
        .saga_id = copies[COLUMN_SAGA_ID],
        .command = copies[COLUMN_COMMAND],
        .step = copies[COLUMN_STEP],
        .action = copies[COLUMN_ACTION],
        .effect_id = copies[COLUMN_EFFECT_ID],
        .idempotency_key = copies[COLUMN_IDEMPOTENCY_KEY],
        .traceparent = copies[COLUMN_TRACEPARENT],
        .lookup = text_equal(columns[COLUMN_MODE], "lookup"),
        .undo = text_equal(columns[COLUMN_UNDO], "t"),
        .attempt = strtoll(columns[COLUMN_ATTEMPT], NULL, 10),
    };
}

const char *command_read_payload(struct command *command)
{
    /* Only scalars precede it, and inside a string these quotes would be escaped. */
    static const char label[] = ",\"payload\":";
    const char *start = must(strstr(command->text, label));
    json_error_t error;
    json_t *payload = json_loads(start + strlen(label), JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &error);

    command->payload = json_is_null(payload) ? NULL : payload;
    if (payload)
        return NULL;
    return json_error_code(&error) == json_error_numeric_overflow
               ? "it has a number beyond 64 bits; write that as a string"
               : "it is nested too deeply";
}

json_t *command_exact_payload(const struct command *command)
{
    json_t *row = json_from_bytes(command->text, strlen(command->text));
    json_t *payload = row ? json_incref(json_object_get(row, "payload") ?: json_null()) : NULL;

    json_decref(row);
    return payload;
}

void command_free(struct command *command)
{
    free(command->text);
    json_decref(command->payload);
}

const char *command_traceparent(const struct command *command)
{
    static const size_t field_lengths[] = {2, 32, 16, 2};
    const char *header = command->traceparent;
    const char *field = header;

    if (strncmp(header, "ff", 2) == 0)
        return NULL;
    for (size_t i = 0; i < LENGTH_OF(field_lengths); i++) {
        size_t length = field_lengths[i];
        bool is_id = length > 2;

        if (strspn(field, "0123456789abcdef") != length || (is_id && strspn(field, "0") == length) ||
            field[length] != (i + 1 < LENGTH_OF(field_lengths) ? '-' : '\0'))
            return NULL;
        field += length + 1;
    }
    return header;
}

int64_t command_backoff_ms(const struct command *command)
{
    int64_t delay_ms = (int64_t)FREE_RETRY_MS << MIN(MAX(command->attempt - 1, 0), 9);
    unsigned spread = 0;

    for (const char *at = command->idempotency_key; *at; at++)
        spread = (spread * 31 + (unsigned char)*at) % 251;
    return delay_ms + delay_ms * spread / 1000;
}

const char *outcome_name(enum outcome outcome)
{
    return outcome_names[outcome];
}

bool outcome_parse(const char *name, enum outcome *outcome)
{
    for (size_t i = 0; i < LENGTH_OF(outcome_names); i++) {
        if (i != OUTCOME_ERROR && text_equal(name, outcome_names[i])) {
            *outcome = (enum outcome)i;
            return true;
        }
    }
    return false;
}

json_t *report_new(const char *saga_id, const char *command, enum outcome outcome, json_t *result)
{
    json_t *report = must(json_object());

    json_object_set_new(report, "saga_id", json_string(saga_id));
    json_object_set_new(report, "command", json_string(command));
    json_object_set_new(report, "outcome", json_string(outcome_name(outcome)));
    json_object_set_new(report, "result", result);
    return report;
}

int64_t attempt_echoed(const json_t *echo)
{
    int64_t attempt = json_integer_value(echo);

    if (json_is_string(echo)) {
        char *end;

        errno = 0;
        attempt = strtoll(json_string_value(echo), &end, 10);
        if (*end || errno)
            return 0;
    }
    return attempt > 0 ? attempt : 0;
}

json_t *error_result(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    char *message = text_vformat(format, args);
    va_end(args);

    json_t *result = must(json_pack("{s:o}", "error", text_excerpt(message, strlen(message))));

    free(message);
    return result;
}
