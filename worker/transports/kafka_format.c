#include "kafka_format.h"

#include "core/config.h"

#include <inttypes.h>

#define MAX_EXACT_DOUBLE ((INT64_C(1) << 53) - 1)

bool topic_name_valid(const char *name)
{
    return g_regex_match_simple("^[A-Za-z0-9._-]{1,249}\\z", name, G_REGEX_RAW, 0) && !word_in(name, ". ..");
}

/* Takes over `value`. A field that is configured without a name is left out. */
static void set_field(json_t *message, const json_t *settings, const char *key, json_t *value)
{
    const char *name = setting_text(settings, key);

    if (*name)
        json_object_set(message, name, value);
    json_decref(value);
}

static char *spring_command(const json_t *settings, const struct command *command, const char **why)
{
    /* A reply tells a step from its undo by the action alone. */
    if (command->lookup)
        *why = "format spring has no lookups";
    else if (command->undo && !word_in(command->action, setting_text(settings, "undo_actions")))
        *why = "the undo's action is not among undo_actions";
    else if (!command->undo && !word_in(command->action, setting_text(settings, "forward_actions")))
        *why = "the step's action is not among forward_actions";
    if (*why)
        return NULL;

    bool upper = json_text_is(settings, "step_case", "upper");
    g_autofree char *step = upper ? g_ascii_strup(command->step, -1) : g_ascii_strdown(command->step, -1);
    json_t *payload = command_exact_payload(command);

    if (!payload) {
        *why = "the payload is nested too deeply";
        return NULL;
    }

    json_t *message = json_is_object(payload)
                          ? payload
                          : must(json_pack("{s:o*}", "payload", json_is_null(payload) ? NULL : payload));

    set_field(message, settings, "id_field", json_string(command->saga_id));
    set_field(message, settings, "step_field", json_string(step));
    set_field(message, settings, "action_field", json_string(command->action));
    set_field(message, settings, "attempt_field", json_integer(command->attempt));
    set_field(message, settings, "key_field", json_string(command->idempotency_key));
    return json_take_text(message);
}

char *command_value(const json_t *settings, const struct command *command, const char **why)
{
    *why = NULL;
    return json_text_is(settings, "format", "spring") ? spring_command(settings, command, why)
                                                      : g_strdup(command->text);
}

json_t *command_headers(const struct command *command, const char *type_id)
{
    return must(json_pack("{s:s, s:o, s:s, s:s, s:s*, s:s*}", "content-type", "application/json",
                          ATTEMPT_HEADER, json_sprintf("%" PRId64, command->attempt), KEY_HEADER,
                          command->idempotency_key, "saga_may_retry", command->may_retry ? "true" : "false",
                          "traceparent", command_traceparent(command), TYPE_HEADER, type_id));
}

/*
 * Java writes a field that was never set as null, 0 or "". None of these is an echo, and neither is anything
 * else that cannot be an attempt or a key: a success must not be lost to a bad echo.
 */
static void add_echoes(json_t *report, const json_t *attempt_field, json_t *key_field, const json_t *headers)
{
    int64_t attempt = attempt_echoed(attempt_field);
    json_t *key = json_is_text(key_field) && json_string_length(key_field)
                      ? key_field
                      : json_object_get(headers, KEY_HEADER);

    if (!attempt)
        attempt = attempt_echoed(json_object_get(headers, ATTEMPT_HEADER));
    if (attempt)
        json_object_set_new(report, "attempt", json_integer(attempt));
    if (json_string_length(key))
        json_object_set(report, "idempotency_key", key);
}

/* A larger number may have been rounded on its way here, and two events would then pass for one. */
static bool may_be_event_id(const json_t *id)
{
    return !id || json_is_null(id) || json_is_text(id) ||
           (json_is_integer(id) && json_integer_value(id) >= -MAX_EXACT_DOUBLE &&
            json_integer_value(id) <= MAX_EXACT_DOUBLE);
}

static json_t *native_report(const json_t *reply, const json_t *headers, const char **why)
{
    static const char *const passed_on[] = {"result", "event_id", "retry_after"};
    const char *saga_id = json_text_at(reply, "saga_id");
    const char *command = setting_text(reply, "command");
    enum outcome outcome;

    if (!saga_id || !command) {
        *why = "the reply has no saga_id or no command";
        return NULL;
    }
    if (!outcome_parse(setting_text(reply, "outcome"), &outcome)) {
        *why = "the reply has no known outcome";
        return NULL;
    }
    if (!may_be_event_id(json_object_get(reply, "event_id"))) {
        *why = "the reply's event_id must be a string";
        return NULL;
    }

    /* Kafka may deliver this attempt again, so nobody can be certain that it does nothing. */
    json_t *report = report_new(saga_id, command, outcome == OUTCOME_RETRY ? OUTCOME_UNKNOWN : outcome, NULL);

    for (size_t i = 0; i < G_N_ELEMENTS(passed_on); i++)
        if (!json_is_null(json_object_get(reply, passed_on[i])))
            json_object_set(report, passed_on[i], json_object_get(reply, passed_on[i]));
    add_echoes(report, json_object_get(reply, "attempt"), json_object_get(reply, "idempotency_key"), headers);
    return report;
}

static json_t *field(const json_t *reply, const json_t *settings, const char *key)
{
    const char *name = setting_text(settings, key);

    return *name ? json_object_get(reply, name) : NULL;
}

/* The reason, and whatever else the participant said beyond the envelope. NULL if that is nothing. */
static json_t *spring_result(const json_t *settings, const json_t *reply)
{
    static const char *const envelope[] = {"id_field",     "step_field",    "action_field", "success_field",
                                           "reason_field", "attempt_field", "key_field"};
    json_t *result = json_copy((json_t *)reply);
    json_t *reason = field(reply, settings, "reason_field");

    for (size_t i = 0; i < G_N_ELEMENTS(envelope); i++)
        json_object_del(result, setting_text(settings, envelope[i]));
    if (reason && !json_is_null(reason))
        json_object_set(result, "reason", reason);
    if (json_object_size(result) > 0)
        return result;
    json_decref(result);
    return NULL;
}

static json_t *spring_report(const json_t *settings, const json_t *reply, const json_t *headers,
                             const char **why)
{
    const json_t *id = field(reply, settings, "id_field");
    const json_t *success = field(reply, settings, "success_field");
    const char *step = json_string_value(field(reply, settings, "step_field"));
    const char *action = json_string_value(field(reply, settings, "action_field"));
    bool undo = word_in(action, setting_text(settings, "undo_actions"));

    if (!json_is_text(id) && !json_is_integer(id))
        *why = "the reply's id_field is neither text nor an integer";
    else if (!step)
        *why = "the reply's step_field is not text";
    else if (!undo && !word_in(action, setting_text(settings, "forward_actions")))
        *why = "the reply's action_field is among neither forward_actions nor undo_actions";
    else if (!json_is_boolean(success))
        *why = "the reply's success_field is neither true nor false";
    if (*why)
        return NULL;

    /* A failed undo is not `rejected`, which is final, nor `retry`, which is stale without an attempt. */
    enum outcome failure = undo ? OUTCOME_UNKNOWN : OUTCOME_REJECTED;
    g_autofree char *saga_id = json_is_string(id) ? g_strdup(json_string_value(id)) : json_to_text(id);
    g_autofree char *name = g_ascii_strdown(step, -1);
    g_autofree char *command = g_strdup_printf("%s%s", name, undo ? ".undo" : "");
    json_t *report = report_new(saga_id, command, json_is_true(success) ? OUTCOME_SUCCEEDED : failure,
                                spring_result(settings, reply));

    add_echoes(report, field(reply, settings, "attempt_field"), field(reply, settings, "key_field"), headers);
    return report;
}

json_t *reply_report(const json_t *settings, const char *value, size_t size, const json_t *headers,
                     const char **why)
{
    json_auto_t *reply = value ? json_from_bytes(value, size) : NULL;

    *why = json_is_object(reply) ? NULL : "the reply is not a JSON object";
    if (*why)
        return NULL;
    return json_text_is(settings, "format", "spring") ? spring_report(settings, reply, headers, why)
                                                      : native_report(reply, headers, why);
}
