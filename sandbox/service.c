/*
 * A team's own services, as the HTTP connector expects them: POST /payment, /shipping or /mail with the
 * command. Each stores its answer under the idempotency key, so a second key makes a second effect.
 *
 * Load tests come here, so commands are read with cJSON, which is five times as quick as Jansson.
 */
#include "sandbox.h"

#include <cJSON.h>
#include <glib.h>
#include <math.h>
#include <time.h>

#define LARGEST_EXACT_DOUBLE 9007199254740991.0

/* What was asked under one idempotency key, and how it stands. Kept for ever. */
struct operation {
    const char *body; /* the command as it came */
    const char *service;
    const char *action;
    const char *saga_id;
    const char *command;
    const char *effect_id;
    const char *id;
    const char *currency; /* NULL if it has no amount */
    json_int_t amount;
    const char *outcome;
    const char *error;
    bool undo;
    bool undone;
};

struct effect {
    GSList *operations; /* the forward ones */
    bool tombstone;     /* an undo has reached it */
};

static GHashTable *operations; /* by idempotency key */
static GHashTable *effects;    /* by effect id */
static GStringChunk *texts;

static const cJSON *field(const cJSON *object, const char *name)
{
    return cJSON_GetObjectItemCaseSensitive(object, name);
}

static const char *field_text(const cJSON *object, const char *name)
{
    const char *text = cJSON_GetStringValue(field(object, name));

    return text ? text : "";
}

static const char *keep(const char *text)
{
    return g_string_chunk_insert(texts, text);
}

static bool identify(struct call *call)
{
    if (!same(call->method, "POST")) {
        reply_json(call, 200, json_pack("{sb}", "up", true));
        return false;
    }

    const cJSON *command = call->command = g_utf8_validate_len(call->body, call->size, NULL)
                                               ? cJSON_ParseWithOpts(call->body, NULL, true)
                                               : NULL;

    call->service = call->path + 1;
    call->action = field_text(command, "action");
    call->saga_id = field_text(command, "saga_id");
    call->key = field_text(command, "idempotency_key");
    call->lookup = same(field_text(command, "mode"), "lookup");
    call->undo = cJSON_IsTrue(field(command, "undo"));
    if (*call->key && *field_text(command, "effect_id"))
        return true;
    reply_json(call, 400,
               json_pack("{ss}", "error", "expected a command with idempotency_key and effect_id"));
    return false;
}

static bool has_expired(const cJSON *command)
{
    struct tm time = {0};
    const char *rest = strptime(field_text(command, "expires_at"), "%Y-%m-%dT%H:%M:%S", &time);
    char *zone;

    if (!rest)
        return false;

    int64_t ms = (int64_t)(strtod(rest, &zone) * SECOND_MS);

    strptime(*rest == '.' ? zone : rest, "%z", &time);

    int64_t offset = time.tm_gmtoff;

    return clock_ms() >= (timegm(&time) - offset) * SECOND_MS + (*rest == '.' ? ms : 0);
}

/* {"outcome", "result"} as text. */
static char *answer_of(const struct operation *operation)
{
    cJSON *answer = must(cJSON_CreateObject());

    cJSON_AddStringToObject(answer, "outcome", operation->outcome);

    cJSON *result = cJSON_AddObjectToObject(answer, "result");

    cJSON_AddStringToObject(result, "id", operation->id);
    if (operation->currency) {
        char amount[24];

        (void)snprintf(amount, sizeof amount, "%" JSON_INTEGER_FORMAT, operation->amount);
        cJSON_AddRawToObject(result, "amount", amount);
        cJSON_AddStringToObject(result, "currency", operation->currency);
    }
    if (operation->error)
        cJSON_AddStringToObject(result, "error", operation->error);

    char *text = must(cJSON_PrintUnformatted(answer));

    cJSON_Delete(answer);
    return text;
}

static void reply_operation(struct call *call, const struct operation *operation)
{
    const char *outcome = operation->outcome;
    unsigned status = same(outcome, "rejected") ? 402 : same(outcome, "pending") ? 202 : 200;

    reply_text(call, call->lookup ? 200 : status, answer_of(operation));
}

static void refuse(struct operation *operation, const char *error)
{
    operation->outcome = "rejected";
    operation->error = error;
}

/* `forward` is the operation itself, or the one that it takes back. */
static void record(const struct operation *operation, const struct operation *forward, int change)
{
    ledger_add_command((struct entry){"http", operation->service, operation->action, operation->saga_id,
                                      operation->effect_id, forward->id, change, forward->amount,
                                      forward->currency ? forward->currency : ""},
                       forward->body);
}

static void undo(struct operation *operation, const struct effect *effect)
{
    operation->outcome = "absent";
    for (const GSList *link = effect->operations; link; link = link->next) {
        struct operation *forward = link->data;

        if (same(forward->outcome, "pending"))
            refuse(forward, "undone while pending");
        if (same(forward->outcome, "succeeded") && !forward->undone) {
            forward->undone = true;
            operation->outcome = "succeeded";
            record(operation, forward, -1);
        }
    }
}

static void perform(struct operation *operation)
{
    const struct effect *effect = g_hash_table_lookup(effects, operation->effect_id);

    if (operation->undo) {
        undo(operation, effect);
    } else if (effect->tombstone) {
        refuse(operation, "its undo came first");
    } else {
        operation->outcome = "succeeded";
        record(operation, operation, 1);
    }
}

static void settle(json_t *key, bool succeed)
{
    struct operation *operation = g_hash_table_lookup(operations, json_string_value(key));

    if (!same(operation->outcome, "pending"))
        return;
    if (succeed)
        perform(operation);
    else
        refuse(operation, "declined");

    g_autofree char *answer = answer_of(operation);
    json_t *event = must(json_pack("{ss ss sO}", "saga_id", operation->saga_id, "command", operation->command,
                                   "idempotency_key", key));

    json_object_update_new(event, json_loads(answer, 0, NULL));
    webhook_send("http", event);
}

/* False unless the payload has an integer `amount`. cJSON has only doubles, which round a large one. */
static bool read_amount(const struct call *call, json_int_t *amount)
{
    double number = cJSON_GetNumberValue(field(field(call->command, "payload"), "amount"));

    if (fabs(number) > LARGEST_EXACT_DOUBLE) {
        json_auto_t *command = json_loadb(call->body, call->size, 0, NULL);

        *amount = number_of(json_object_get(command, "payload"), "amount");
        return *amount != 0;
    }
    *amount = isnan(number) ? 0 : (json_int_t)number;
    return (double)*amount == number;
}

static void join_effect(struct operation *operation)
{
    struct effect *effect = g_hash_table_lookup(effects, operation->effect_id);

    if (!effect) {
        effect = g_new0(struct effect, 1);
        g_hash_table_insert(effects, (void *)operation->effect_id, effect);
    }
    if (operation->undo)
        effect->tombstone = true;
    else
        effect->operations = g_slist_append(effect->operations, operation);
}

static struct operation *start_operation(const struct call *call)
{
    struct operation *operation = g_new(struct operation, 1);
    json_auto_t *id = new_id(call->service);
    json_int_t amount;

    *operation = (struct operation){.body = keep(call->body),
                                    .service = keep(call->service),
                                    .action = keep(call->action),
                                    .saga_id = keep(call->saga_id),
                                    .command = keep(field_text(call->command, "command")),
                                    .effect_id = keep(field_text(call->command, "effect_id")),
                                    .id = keep(id ? json_string_value(id) : ""),
                                    .undo = call->undo};
    if (same(call->service, "payment") && read_amount(call, &amount)) {
        operation->amount = amount + fault_is(call, "wrong_amount");
        operation->currency = keep(field_text(field(call->command, "payload"), "currency"));
    }
    g_hash_table_insert(operations, (void *)keep(call->key), operation);
    join_effect(operation);
    return operation;
}

static void serve(struct call *call)
{
    if (!operations) {
        operations = g_hash_table_new(g_str_hash, g_str_equal);
        effects = g_hash_table_new(g_str_hash, g_str_equal);
        texts = g_string_chunk_new(1 << 16);
    }

    struct operation *operation = g_hash_table_lookup(operations, call->key);

    if (operation) {
        reply_operation(call, operation);
    } else if (call->lookup) {
        reply_json(call, 200, json_pack("{ss}", "outcome", "absent"));
    } else if (has_expired(call->command)) {
        reply_json(call, 410,
                   json_pack("{ss s{ss}}", "outcome", "retry", "result", "error", "the command has expired"));
    } else {
        operation = start_operation(call);
        if (fault_is(call, "decline")) {
            refuse(operation, "declined");
        } else if (fault_is(call, "pending")) {
            json_auto_t *key = json_string(call->key);

            operation->outcome = "pending";
            pending_add(call, settle, key);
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
