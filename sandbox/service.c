/*
 * A team's own services, as the HTTP connector expects them: POST /payment, /shipping or /mail with the
 * command. Each stores its answer under the idempotency key, so a second key makes a second effect.
 */
#include "sandbox.h"

#include <time.h>

static json_t *operations; /* idempotency key -> what was asked and how it stands */
static json_t *effects;    /* effect id -> its forward operations */
static json_t *tombstones; /* the effect ids that an undo has reached */

static void reply_outcome(struct call *call, unsigned status, const char *outcome, const char *error)
{
    reply_json(call, status,
               json_pack("{ss so*}", "outcome", outcome, "result",
                         error ? json_pack("{ss}", "error", error) : NULL));
}

static bool identify(struct call *call)
{
    if (!same(call->method, "POST")) {
        reply_json(call, 200, json_pack("{sb}", "up", true));
        return false;
    }

    json_t *command = call->params = json_loadb(call->body, call->size, 0, NULL);

    call->service = call->path + 1;
    call->action = text_of(command, "action");
    call->saga_id = text_of(command, "saga_id");
    call->key = text_of(command, "idempotency_key");
    call->lookup = same(text_of(command, "mode"), "lookup");
    call->undo = json_is_true(json_object_get(command, "undo"));
    if (*call->key && *text_of(command, "effect_id"))
        return true;
    reply_json(call, 400,
               json_pack("{ss}", "error", "expected a command with idempotency_key and effect_id"));
    return false;
}

static bool has_expired(const json_t *command)
{
    struct tm time = {0};
    const char *rest = strptime(text_of(command, "expires_at"), "%Y-%m-%dT%H:%M:%S", &time);
    char *zone;

    if (!rest)
        return false;

    int64_t ms = (int64_t)(strtod(rest, &zone) * SECOND_MS);

    strptime(*rest == '.' ? zone : rest, "%z", &time);

    int64_t offset = time.tm_gmtoff;

    return clock_ms() >= (timegm(&time) - offset) * SECOND_MS + (*rest == '.' ? ms : 0);
}

static json_t *result_of(const json_t *operation)
{
    return json_pack("{sO sO* sO* sO*}", "id", json_object_get(operation, "id"), "amount",
                     json_object_get(operation, "amount"), "currency", json_object_get(operation, "currency"),
                     "error", json_object_get(operation, "error"));
}

static void reply_operation(struct call *call, const json_t *operation)
{
    const char *outcome = text_of(operation, "outcome");
    unsigned status = same(outcome, "rejected") ? 402 : same(outcome, "pending") ? 202 : 200;

    reply_json(call, call->lookup ? 200 : status,
               json_pack("{ss so}", "outcome", outcome, "result", result_of(operation)));
}

static void refuse(json_t *operation, const char *error)
{
    set_text(operation, "outcome", "rejected");
    set_text(operation, "error", error);
}

/* `effect` is the operation itself, or the one that it takes back. */
static void record(const json_t *operation, const json_t *effect, int change)
{
    ledger_add_detailed((struct entry){"http", text_of(operation, "service"), text_of(operation, "action"),
                                       text_of(operation, "saga_id"), text_of(operation, "effect_id"),
                                       text_of(effect, "id"), change, number_of(effect, "amount"),
                                       text_of(effect, "currency")},
                        json_object_get(effect, "payload"));
}

static void undo(json_t *operation)
{
    size_t index;
    json_t *effect;

    set_text(operation, "outcome", "absent");
    json_array_foreach (json_object_get(effects, text_of(operation, "effect_id")), index, effect) {
        if (same(text_of(effect, "outcome"), "pending"))
            refuse(effect, "undone while pending");
        if (same(text_of(effect, "outcome"), "succeeded") && !json_object_get(effect, "undone")) {
            json_object_set_new(effect, "undone", json_true());
            set_text(operation, "outcome", "succeeded");
            record(operation, effect, -1);
        }
    }
}

static void perform(json_t *operation)
{
    if (json_is_true(json_object_get(operation, "undo"))) {
        undo(operation);
    } else if (json_object_get(tombstones, text_of(operation, "effect_id"))) {
        refuse(operation, "its undo came first");
    } else {
        set_text(operation, "outcome", "succeeded");
        record(operation, operation, 1);
    }
}

static void settle(json_t *operation, bool succeed)
{
    if (!same(text_of(operation, "outcome"), "pending"))
        return;
    if (succeed)
        perform(operation);
    else
        refuse(operation, "declined");
    webhook_send("http", json_pack("{ss ss ss ss so}", "saga_id", text_of(operation, "saga_id"), "command",
                                   text_of(operation, "command"), "idempotency_key",
                                   text_of(operation, "idempotency_key"), "outcome",
                                   text_of(operation, "outcome"), "result", result_of(operation)));
}

static json_t *start_operation(const struct call *call)
{
    static const char *const kept[] = {"saga_id",   "command",         "action", "undo",
                                       "effect_id", "idempotency_key", "payload"};
    const json_t *payload = json_object_get(call->params, "payload");
    json_t *operation = member(&operations, call->key, json_object);
    const char *effect_id = text_of(call->params, "effect_id");

    for (size_t i = 0; i < LENGTH_OF(kept); i++)
        json_object_set(operation, kept[i], json_object_get(call->params, kept[i]));
    json_object_set_new(operation, "id", new_id(call->service));
    set_text(operation, "service", call->service);
    if (same(call->service, "payment") && json_is_integer(json_object_get(payload, "amount"))) {
        set_number(operation, "amount", number_of(payload, "amount") + fault_is(call, "wrong_amount"));
        set_text(operation, "currency", text_of(payload, "currency"));
    }
    if (call->undo)
        member(&tombstones, effect_id, json_true);
    else
        json_array_append(member(&effects, effect_id, json_array), operation);
    return operation;
}

static void serve(struct call *call)
{
    json_t *operation = json_object_get(operations, call->key);

    if (operation) {
        reply_operation(call, operation);
    } else if (call->lookup) {
        reply_outcome(call, 200, "absent", NULL);
    } else if (has_expired(call->params)) {
        reply_outcome(call, 410, "retry", "the command has expired");
    } else {
        operation = start_operation(call);
        if (fault_is(call, "decline")) {
            refuse(operation, "declined");
        } else if (fault_is(call, "pending")) {
            set_text(operation, "outcome", "pending");
            pending_add(call, settle, operation);
        } else {
            perform(operation);
        }
        reply_operation(call, operation);
    }
}

static void busy(struct call *call)
{
    reply_json(call, 409, json_pack("{ss}", "error", "a request with this key is still in progress"));
}

const struct provider service_provider = {"http", "/payment|/shipping|/mail", identify, serve, busy};
