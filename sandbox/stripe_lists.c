/* Stripe's listings: newest first, a page at a time. Events are kept for 30 days. */
#include "stripe.h"

#define EVENT_LIFE_MS (30 * DAY_MS)

static json_t *lists; /* kind -> its objects, oldest first */

void stripe_keep(const char *kind, json_t *object)
{
    set_number(object, "created", clock_ms() / SECOND_MS);
    json_array_append(member(&lists, kind, json_array), object);
}

json_t *stripe_intent_of_saga(const char *saga_id)
{
    const json_t *intents = json_object_get(lists, "intents");

    for (size_t at = json_array_size(intents); at-- > 0;)
        if (same(stripe_metadata(json_array_get(intents, at), "saga_id"), saga_id))
            return json_array_get(intents, at);
    return NULL;
}

static bool is_wanted(const struct call *call, const json_t *object)
{
    bool has_types = false;
    const char *name;
    json_t *value;

    if (call->object)
        return same(text_of(object, "payment_intent"), text_of(call->object, "id"));
    json_object_foreach (call->params, name, value) {
        if (strncmp(name, "types[", strlen("types[")) != 0)
            continue;
        if (same(json_string_value(value), text_of(object, "type")))
            return true;
        has_types = true;
    }
    return !has_types;
}

static json_t *expanded(const struct call *call, json_t *object)
{
    json_t *shown = must(json_copy(object));

    if (stripe_charge_of(object) && (same(text_of(call->params, "expand[]"), "data.latest_charge") ||
                                     same(text_of(call->params, "expand[0]"), "data.latest_charge")))
        json_object_set(shown, "latest_charge", stripe_charge_of(object));
    return shown;
}

static void reply_page(struct call *call, const char *kind, json_int_t oldest)
{
    const json_t *all = json_object_get(lists, kind);
    const char *after = text_of(call->params, "starting_after");
    size_t limit = stripe_amount(call, "limit", 10);
    size_t at = json_array_size(all);
    json_int_t since = stripe_amount(call, "created[gte]", 0);

    while (*after && at > 0 && !same(text_of(json_array_get(all, at - 1), "id"), after))
        at--;
    if (*after && (at == 0 || number_of(json_array_get(all, at - 1), "created") < oldest)) {
        stripe_refuse(call, "resource_missing", "No such object: starting_after");
        return;
    }

    json_t *page = json_array();
    bool has_more = false;

    for (at -= *after != '\0'; !has_more && at-- > 0;) {
        json_t *object = json_array_get(all, at);

        if (number_of(object, "created") < since || number_of(object, "created") < oldest)
            break;
        if (!is_wanted(call, object))
            continue;
        has_more = json_array_size(page) == limit;
        if (!has_more)
            json_array_append_new(page, expanded(call, object));
    }
    reply_json(call, 200, json_pack("{ss so sb}", "object", "list", "data", page, "has_more", has_more));
}

void stripe_list_intents(struct call *call)
{
    reply_page(call, "intents", 0);
}

void stripe_list_events(struct call *call)
{
    reply_page(call, "events", (clock_ms() - EVENT_LIFE_MS) / SECOND_MS);
}

void stripe_list_disputes(struct call *call)
{
    reply_page(call, "disputes", 0);
}
