#include "command.h"

static const char *const outcome_names[] = {
    [OUTCOME_SUCCEEDED] = "succeeded", [OUTCOME_REJECTED] = "rejected", [OUTCOME_RETRY] = "retry",
    [OUTCOME_UNKNOWN] = "unknown",     [OUTCOME_PENDING] = "pending",   [OUTCOME_ABSENT] = "absent",
    [OUTCOME_REVERSED] = "reversed",   [OUTCOME_ERROR] = "error",
};

void command_open(struct command *command, const char *const *columns)
{
    const char *copies[COMMAND_COLUMNS];
    size_t size = 0;

    for (int i = 0; i < COMMAND_COLUMNS; i++)
        size += strlen(columns[i]) + 1;

    char *block = g_malloc(size);
    char *end = block;

    for (int i = 0; i < COMMAND_COLUMNS; i++) {
        copies[i] = end;
        end = stpcpy(end, columns[i]) + 1;
    }
    *command = (struct command){
        .columns = block,
        .payload_text = copies[COLUMN_PAYLOAD],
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
        .may_retry = text_equal(columns[COLUMN_MAY_RETRY], "t"),
        .attempt = strtoll(columns[COLUMN_ATTEMPT], NULL, 10),
    };
}

const char *command_read_payload(struct command *command)
{
    json_error_t error;
    json_t *payload = json_loads(command->payload_text, JSON_DECODE_ANY, &error);

    command->payload = json_is_null(payload) ? NULL : payload;
    if (payload)
        return NULL;
    return json_error_code(&error) == json_error_numeric_overflow
               ? "it has a number beyond 64 bits; write that as a string"
               : "it is nested too deeply";
}

json_t *command_exact_payload(const struct command *command)
{
    return json_from_bytes(command->payload_text, -1);
}

void command_free(struct command *command)
{
    free(command->columns);
    json_decref(command->payload);
}

int64_t key_number(const char *key, const char *effect_id)
{
    const char *suffix = key ? after_prefix(key, effect_id) : NULL;
    const char *digits = suffix ? after_prefix(suffix, "-d") : NULL;

    return digits ? strtoll(digits, NULL, 10) : 0;
}

const char *command_traceparent(const struct command *command)
{
    static GRegex *valid;

    if (!valid)
        valid = g_regex_new("^(?!ff)[0-9a-f]{2}-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}\\z",
                            G_REGEX_RAW, 0, NULL);
    return *command->traceparent && g_regex_match(valid, command->traceparent, 0, NULL) ? command->traceparent
                                                                                        : NULL;
}

int64_t command_backoff_ms(const struct command *command)
{
    int64_t delay_ms = (int64_t)FREE_RETRY_MS << MIN(MAX(command->attempt - 1, 0), 9);

    return delay_ms + delay_ms * (g_str_hash(command->idempotency_key) % 251) / 1000;
}

const char *outcome_name(enum outcome outcome)
{
    return outcome_names[outcome];
}

bool outcome_parse(const char *name, enum outcome *outcome)
{
    for (size_t i = 0; i < G_N_ELEMENTS(outcome_names); i++) {
        if (i != OUTCOME_ERROR && text_equal(name, outcome_names[i])) {
            *outcome = (enum outcome)i;
            return true;
        }
    }
    return false;
}

json_t *report_new(const char *saga_id, const char *command, enum outcome outcome, json_t *result)
{
    return must(json_pack("{s:o*, s:o*, s:s, s:o*}", "saga_id", json_string(saga_id), "command",
                          json_string(command), "outcome", outcome_name(outcome), "result", result));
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
