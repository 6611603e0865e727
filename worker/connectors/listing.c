#include "listing.h"

#define MAX_ID_BYTES 200

bool listing_is_id(const char *id)
{
    static GRegex *valid;

    if (!valid)
        valid = g_regex_new("^[!-~]{1,200}\\z", G_REGEX_RAW, 0, NULL);
    return id && g_regex_match(valid, id, 0, NULL);
}

json_t *listing_made_by(json_t *effect, const char *saga_id)
{
    if (saga_id && *saga_id && strlen(saga_id) <= MAX_ID_BYTES)
        json_object_set_new(effect, "saga_id", json_string(saga_id));
    return effect;
}

void listing_conclude(struct dialogue *dialogue, json_t *result)
{
    decide_outcome(dialogue->decision, OUTCOME_SUCCEEDED, result ?: json_object());
}

void listing_fail(struct dialogue *dialogue, const struct http_response *response)
{
    decide_outcome(dialogue->decision, OUTCOME_RETRY, dialogue_describe(dialogue, response));
}

json_t *listing_effect(const char *effect_id, const char *key, bool stands, json_t *result,
                       const json_t *reversals)
{
    const json_t *last = stands ? NULL : json_array_get(reversals, json_array_size(reversals) - 1);

    if (last)
        json_object_set(result, "error", json_at(last, "result.error"));
    return must(json_pack("{ss ss* sb ss so sO*}", "effect_id", effect_id, "idempotency_key", key, "stands",
                          stands, "reference", json_text_at(result, "id"), "result", result, "event_id",
                          json_at(last, "event_id")));
}
