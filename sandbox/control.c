/* What a test uses to steer the sandbox and to read its records. */
#include "sandbox.h"

static void conclude(struct call *call, const char *error)
{
    reply_json(call, error ? 400 : 200, json_pack("{ss*}", "error", error));
}

static void add_faults(struct call *call)
{
    if (json_is_object(call->params))
        call->params = json_pack("[o]", call->params);

    char *error = faults_add(call->params);

    conclude(call, error);
    free(error);
}

static void clear_faults(struct call *call)
{
    faults_clear();
    conclude(call, NULL);
}

static void settle(struct call *call)
{
    int count = pending_settle(text_of(call->params, "saga_id"),
                               !json_is_false(json_object_get(call->params, "succeed")));

    reply_json(call, 200, json_pack("{si}", "settled", count));
}

static void with_ms(struct call *call, void (*act)(int64_t ms))
{
    json_int_t ms = number_of(call->params, "ms");
    bool valid = ms > 0 && ms <= 3650 * DAY_MS;

    if (valid)
        act(ms);
    conclude(call, valid ? NULL : "\"ms\" must be a positive integer, ten years at most");
}

static void move_clock(struct call *call)
{
    with_ms(call, clock_advance);
}

static void start_outage(struct call *call)
{
    with_ms(call, server_outage);
}

static void subscribe(struct call *call)
{
    conclude(call, webhooks_subscribe(call->params));
}

static void plant(struct call *call)
{
    bool is_refund = same(call->path, "/plant/refund");

    if (!*text_of(call->params, "saga_id"))
        conclude(call, "\"saga_id\" is missing");
    else if (same(text_of(call->params, "provider"), "stripe"))
        stripe_plant(call, is_refund);
    else if (same(text_of(call->params, "provider"), "toss"))
        toss_plant(call, is_refund);
    else
        conclude(call, "\"provider\" must be stripe or toss");
}

static void count_webhooks(struct call *call)
{
    reply_json(call, 200, webhooks_counts());
}

static void say_up(struct call *call)
{
    conclude(call, NULL);
}

static const struct {
    const char *method;
    const char *path;
    void (*serve)(struct call *call);
} routes[] = {
    {"GET", "/healthz", say_up},
    {"GET", "/ledger", ledger_reply},
    {"GET", "/requests", ledger_reply_requests},
    {"POST", "/faults", add_faults},
    {"DELETE", "/faults", clear_faults},
    {"POST", "/settle", settle},
    {"POST", "/clock", move_clock},
    {"POST", "/outage", start_outage},
    {"POST", "/plant/refund", plant},
    {"POST", "/plant/charge", plant},
    {"POST", "/webhooks", subscribe},
    {"GET", "/webhooks", count_webhooks},
};

void control_serve(struct call *call)
{
    json_error_t error;

    for (size_t i = 0; i < LENGTH_OF(routes); i++) {
        if (!same(call->method, routes[i].method) || !same(call->path, routes[i].path))
            continue;
        if (same(call->method, "POST"))
            call->params = json_loadb(call->body, call->size, 0, &error);
        if (same(call->method, "POST") && !call->params)
            conclude(call, error.text);
        else
            routes[i].serve(call);
        return;
    }
    reply_json(call, 404, json_pack("{ss}", "error", "no such path"));
}
