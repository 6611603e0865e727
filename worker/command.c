#include "command.h"

#include <stdlib.h>
#include <string.h>

static const char *const outcome_names[] = {
    [OUTCOME_SUCCEEDED] = "succeeded", [OUTCOME_REJECTED] = "rejected", [OUTCOME_RETRY] = "retry",
    [OUTCOME_UNKNOWN] = "unknown",     [OUTCOME_PENDING] = "pending",   [OUTCOME_ABSENT] = "absent",
    [OUTCOME_REVERSED] = "reversed",
};

static const char *text_column(const json_t *row, const char *name)
{
    const char *text = json_text_at(row, name);

    return text ? text : "";
}

static json_t *json_column(const json_t *row, const char *name)
{
    json_t *value = json_object_get(row, name);

    return json_is_null(value) ? NULL : value;
}

bool command_parse(struct command *command, const char *text)
{
    json_t *row = json_from_bytes(text, strlen(text));

    *command = (struct command){
        .text = must(strdup(text)),
        .json = row,
        .saga_id = text_column(row, "saga_id"),
        .command = text_column(row, "command"),
        .definition = text_column(row, "definition"),
        .step = text_column(row, "step"),
        .queue = text_column(row, "queue"),
        .action = text_column(row, "action"),
        .effect_id = text_column(row, "effect_id"),
        .idempotency_key = text_column(row, "idempotency_key"),
        .lookup = text_equal(text_column(row, "mode"), "lookup"),
        .undo = json_is_true(json_object_get(row, "undo")),
        .attempt = (int64_t)json_number_value(json_object_get(row, "attempt")),
        .payload = json_column(row, "payload"),
        .result = json_column(row, "result"),
        .meta = json_column(row, "meta"),
    };
    return json_is_object(row);
}

void command_free(struct command *command)
{
    free(command->text);
    json_decref(command->json);
}

const char *command_traceparent(const struct command *command)
{
    static const size_t field_lengths[] = {2, 32, 16, 2};
    const char *header = json_text_at(command->meta, "traceparent");
    const char *field = header;

    if (!header || strncmp(header, "ff", 2) == 0)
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

const char *outcome_name(enum outcome outcome)
{
    return outcome_names[outcome];
}

bool outcome_parse(const char *name, enum outcome *outcome)
{
    for (size_t i = 0; i < LENGTH_OF(outcome_names); i++) {
        if (text_equal(name, outcome_names[i])) {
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
