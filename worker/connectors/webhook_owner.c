#include "webhook_owner.h"

bool owner_fetch(struct dialogue *dialogue, const char *object, struct owner *owner)
{
    const struct http_response *response = dialogue_take(dialogue);

    if (!response) {
        decide_owner_query(dialogue->decision, object);
        return false;
    }

    const json_t *row = response->json;

    *owner = (struct owner){.saga_id = json_text_at(row, "saga_id"),
                            .step = json_text_at(row, "step"),
                            .effect_id = json_text_at(row, "effect_id"),
                            .key = json_text_at(row, "idempotency_key"),
                            .undo_key = json_text_at(row, "undo_key"),
                            .status = json_text_at(row, "status"),
                            .leased = json_is_true(json_at(row, "leased")),
                            .undoing = json_is_true(json_at(row, "undoing")),
                            .awaits_amendment = json_is_true(json_at(row, "awaits_amendment")),
                            .replaced = json_is_true(json_at(row, "replaced"))};
    if (response_ok(response) && (json_is_null(row) || (owner->saga_id && owner->step && owner->effect_id)))
        return true;
    decide_answer(dialogue->decision, 503, "could not find the payment's saga; send it again");
    return false;
}

json_t *owner_new_report(const struct owner *owner, bool undo, enum outcome outcome, json_t *result,
                         json_t *event_id)
{
    g_autofree char *command = g_strdup_printf("%s%s", owner->step, undo ? ".undo" : "");
    json_t *report = report_new(owner->saga_id, command, outcome, result);

    json_object_set_new(report, "idempotency_key", json_string(undo ? owner->undo_key : owner->key));
    json_object_set_new(report, "event_id", event_id);
    return report;
}

void owner_report(struct dialogue *dialogue, const struct owner *owner, bool undo, enum outcome outcome,
                  json_t *result, json_t *event_id)
{
    decide_report(dialogue->decision, owner_new_report(owner, undo, outcome, result, event_id));
}

void owner_look_up(struct dialogue *dialogue, const struct owner *owner, bool undo)
{
    owner_report(dialogue, owner, undo, OUTCOME_PENDING, NULL, NULL);
    json_object_set_new(dialogue->decision->report, "retry_after", json_string("1 millisecond"));
}

void owner_ask_again(struct dialogue *dialogue)
{
    decide_answer(dialogue->decision, 503, "the payment's step is running; send it again");
}
