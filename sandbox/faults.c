/* Fault rules: which request they strike, by script or by the seed, and the broken replies that they give. */
#include "sandbox.h"

#define HUGE_BYTES (50L << 20)

#define WIRE_FAULTS "delay|delay_request|drop_request|drop_reply|hang_up|error|error_after|garble"
#define EFFECT_FAULTS "decline|pending|wrong_amount|stored_error|stored_error_after"

static const struct {
    const char *name;
    json_type type;
    const char *choices;
} rule_keys[] = {
    {"fault", JSON_STRING, WIRE_FAULTS "|" EFFECT_FAULTS},
    {"saga_id", JSON_STRING, NULL},
    {"provider", JSON_STRING, "http|stripe|toss|easypost"},
    {"service", JSON_STRING, NULL},
    {"action", JSON_STRING, NULL},
    {"mode", JSON_STRING, "execute|lookup"},
    {"undo", JSON_TRUE, NULL},
    {"times", JSON_INTEGER, NULL},
    {"skip", JSON_INTEGER, NULL},
    {"rate", JSON_REAL, NULL},
    {"ms", JSON_INTEGER, NULL},
    {"succeed", JSON_TRUE, NULL},
    {"status", JSON_INTEGER, NULL},
    {"retry_after", JSON_INTEGER, NULL},
    {"code", JSON_STRING, NULL},
    {"body", JSON_OBJECT, NULL},
    {"with", JSON_STRING, "html|binary|huge|empty"},
};

static uint64_t seed;
static json_t *rules_by_saga; /* "" holds those for any saga */
static json_t *retired_rules; /* a delayed call may still point at one */
static json_t *draws;         /* how often each saga has asked for each action */

void faults_seed(uint64_t value)
{
    seed = value;
}

static bool is_valid(const char *key, const json_t *value)
{
    for (size_t i = 0; i < LENGTH_OF(rule_keys); i++) {
        if (!same(key, rule_keys[i].name))
            continue;
        switch (rule_keys[i].type) {
        case JSON_TRUE:
            return json_is_boolean(value);
        case JSON_REAL:
            return json_is_number(value) && json_number_value(value) >= 0 && json_number_value(value) <= 1;
        case JSON_INTEGER:
            if (same(key, "status"))
                return json_integer_value(value) >= 200 && json_integer_value(value) <= 599;
            return json_is_integer(value) && json_integer_value(value) >= 0 &&
                   json_integer_value(value) <= 3650 * DAY_MS;
        default:
            return json_typeof(value) == rule_keys[i].type &&
                   (!rule_keys[i].choices || among(json_string_value(value), rule_keys[i].choices));
        }
    }
    return false;
}

char *faults_add(json_t *rules)
{
    size_t index;
    json_t *rule;
    const char *key;
    json_t *value;

    if (!json_is_array(rules))
        return format("expected a JSON array of rules");
    json_array_foreach (rules, index, rule) {
        if (!json_object_get(rule, "fault"))
            return format("rule %zu has no \"fault\"", index + 1);
        json_object_foreach (rule, key, value)
            if (!is_valid(key, value))
                return format("rule %zu: unknown key or bad value at \"%s\"", index + 1, key);
    }
    json_array_foreach (rules, index, rule) {
        if (!json_object_get(rule, "times"))
            set_number(rule, "times", json_object_get(rule, "rate") ? 0 : 1);
        json_array_append(member(&rules_by_saga, text_of(rule, "saga_id"), json_array), rule);
    }
    return NULL;
}

void faults_clear(void)
{
    json_array_append_new(member(&retired_rules, "", json_array), rules_by_saga);
    rules_by_saga = NULL;
}

static bool allows(const json_t *rule, const char *key, const char *value)
{
    return !json_object_get(rule, key) || same(text_of(rule, key), value);
}

static bool matches(const json_t *rule, const struct call *call)
{
    const json_t *undo = json_object_get(rule, "undo");

    /* Only an execution can be declined or left pending, and an undo only by a rule that names it. */
    if (among(text_of(rule, "fault"), EFFECT_FAULTS) &&
        (call->lookup || (call->undo && !undo && !json_object_get(rule, "action"))))
        return false;
    return allows(rule, "provider", call->provider->name) && allows(rule, "service", call->service) &&
           allows(rule, "action", call->action) &&
           allows(rule, "mode", call->lookup ? "lookup" : "execute") &&
           (!undo || json_is_true(undo) == call->undo);
}

/*
 * A number in [0, 1) that depends on the seed, the saga, the action and how often that was drawn for, and
 * not on how sagas interleave. FNV-1a, then a SplitMix64 round.
 */
static double draw(const struct call *call)
{
    char *subject = format("%s %s %s", call->service, call->action, call->saga_id);
    uint64_t hash = UINT64_C(0xcbf29ce484222325) ^ seed;

    if (!draws)
        draws = must(json_object());

    json_int_t count = number_of(draws, subject) + 1;

    set_number(draws, subject, count);
    for (const char *at = subject; *at; at++)
        hash = (hash ^ (unsigned char)*at) * UINT64_C(0x100000001b3);
    free(subject);
    hash += (uint64_t)count * UINT64_C(0x9e3779b97f4a7c15);
    hash = (hash ^ (hash >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    hash = (hash ^ (hash >> 27)) * UINT64_C(0x94d049bb133111eb);
    return (double)((hash ^ (hash >> 31)) >> 11) / (double)(UINT64_C(1) << 53);
}

static const json_t *choose_among(const json_t *rules, const struct call *call)
{
    size_t index;
    json_t *rule;

    json_array_foreach (rules, index, rule) {
        const json_t *rate = json_object_get(rule, "rate");
        json_int_t times = number_of(rule, "times");
        json_int_t skip = number_of(rule, "skip");
        json_int_t seen = number_of(rule, "seen");

        if ((times > 0 && seen >= skip + times) || !matches(rule, call) ||
            (rate && draw(call) >= json_number_value(rate)))
            continue;
        set_number(rule, "seen", seen + 1);
        if (seen >= skip)
            return rule;
    }
    return NULL;
}

const json_t *faults_choose(const struct call *call)
{
    const json_t *rule =
        *call->saga_id ? choose_among(json_object_get(rules_by_saga, call->saga_id), call) : NULL;

    return rule ? rule : choose_among(json_object_get(rules_by_saga, ""), call);
}

bool fault_is(const struct call *call, const char *name)
{
    return same(text_of(call->fault, "fault"), name);
}

static void garble(struct call *call, const char *with)
{
    static const char html[] = "<html><body><h1>Please wait</h1></body></html>";
    static const char binary[] = "{\"note\": \"a NUL \0 and bad UTF-8 \xff\xc3\"}";
    bool is_binary = same(with, "binary");

    free(call->reply);
    if (same(with, "huge")) {
        call->reply_size = HUGE_BYTES;
        call->reply = memset(must(malloc(HUGE_BYTES)), 'x', HUGE_BYTES);
        return;
    }
    call->reply_size = same(with, "empty") ? 0 : (is_binary ? sizeof binary : sizeof html) - 1;
    call->reply = memcpy(must(malloc(call->reply_size + 1)), is_binary ? binary : html, call->reply_size);
}

void fault_reply(struct call *call)
{
    json_int_t status = number_of(call->fault, "status");
    json_t *body = json_object_get(call->fault, "body");

    if (fault_is(call, "garble")) {
        garble(call, text_of(call->fault, "with"));
        call->status = status ? status : call->status;
    } else if (fault_is(call, "error") || fault_is(call, "error_after")) {
        reply_json(call, status ? status : 503,
                   body ? json_incref(body) : json_pack("{ss}", "message", "injected fault"));
    }
    if (json_object_get(call->fault, "retry_after")) {
        char *seconds = format("%lld", number_of(call->fault, "retry_after"));

        reply_header(call, "Retry-After", seconds);
        free(seconds);
    }
}
