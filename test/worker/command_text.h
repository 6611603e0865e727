/* A command for a table's row, which writes it as JSON with only the members that matter. */
#ifndef COMMAND_TEXT_H
#define COMMAND_TEXT_H

#include "core/command.h"

#include <string.h>

static inline void command_parse(struct command *command, const char *text)
{
    static const char *const paths[COMMAND_COLUMNS] = {
        [COLUMN_SAGA_ID] = "saga_id",
        [COLUMN_COMMAND] = "command",
        [COLUMN_STEP] = "step",
        [COLUMN_ACTION] = "action",
        [COLUMN_EFFECT_ID] = "effect_id",
        [COLUMN_IDEMPOTENCY_KEY] = "idempotency_key",
        [COLUMN_TRACEPARENT] = "meta.traceparent",
        [COLUMN_MODE] = "mode",
    };
    json_t *row = json_from_bytes(text, strlen(text));
    json_t *plain = json_loads(text, 0, NULL);
    json_t *payload = json_object_get(plain, "payload");
    g_autofree char *exact = json_to_text(json_object_get(row, "payload") ?: json_null());
    const char *columns[COMMAND_COLUMNS] = {0};

    for (int i = 0; i < COMMAND_COLUMNS; i++)
        columns[i] = paths[i] && json_text_at(row, paths[i]) ? json_text_at(row, paths[i]) : "";
    columns[COLUMN_TEXT] = text;
    columns[COLUMN_PAYLOAD] = exact;
    command_open(command, columns);
    command->undo = json_is_true(json_object_get(row, "undo"));
    command->may_retry = json_is_true(json_object_get(row, "may_retry"));
    command->attempt = json_integer_value(json_object_get(row, "attempt"));
    command->payload = json_is_null(payload) ? NULL : json_incref(payload);
    json_decref(plain);
    json_decref(row);
}

#endif
