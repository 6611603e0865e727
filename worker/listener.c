/* The [worker] section, and the two ports that it may open: one for webhooks, one for health and metrics. */
#include "registry.h"

#include "core/metrics.h"
#include "db/database.h"
#include "transports/transports.h"

static const struct config_key keys[] = {
    {.name = "name"},
    {.name = "metrics_listen"},
    {.name = "webhook_listen"},
    {.name = "drain_timeout", .type = CONFIG_DURATION, .fallback = "30s"},
    {.name = "log_level", .fallback = "info", .choices = "debug|info|warn|error"},
    {0},
};

/* 200 while it can do any work at all: a restart would bring back neither a shard nor a provider, and an
 * inactive database still takes webhooks. */
static void answer_health(struct incoming *request)
{
    json_t *by_database = json_object();
    json_t *by_queue = json_object();
    bool any_database = false;
    bool any_inactive = false;
    bool everything = true;

    for (size_t i = 0; i < database_count; i++) {
        any_database |= databases[i].up;
        everything &= databases[i].up;
        any_inactive |= databases[i].up && databases[i].inactive;
        json_object_set_new(by_database, databases[i].name,
                            json_string(!databases[i].up        ? "down"
                                        : databases[i].inactive ? "inactive"
                                                                : "up"));
    }
    for (size_t i = 0; i < queue_count; i++) {
        const char *state = queues[i].breaker.provider == PROVIDER_DOWN      ? "down"
                            : breaker_has_failing_action(&queues[i].breaker) ? "failing"
                                                                             : "up";

        everything &= text_equal(state, "up");
        json_object_set_new(by_queue, queues[i].name, json_string(state));
    }

    const char *status = worker_is_draining ? "draining"
                         : any_inactive     ? "inactive"
                         : everything       ? "ok"
                         : any_database     ? "degraded"
                                            : "down";
    json_t *body =
        must(json_pack("{s:s, s:o, s:o, s:I}", "status", status, "databases", by_database, "queues", by_queue,
                       "unapplied_webhooks", (json_int_t)webhooks_unapplied()));

    http_respond(request, any_database && !worker_is_draining ? 200 : 503, "application/json",
                 json_take_text(body));
}

static void handle_status(struct incoming *request)
{
    if (text_equal(request->path, "/healthz"))
        answer_health(request);
    else if (text_equal(request->path, "/metrics"))
        http_respond(request, 200, "text/plain; version=0.0.4; charset=utf-8", metrics_render());
    else
        http_respond_message(request, 404, "there are /healthz and /metrics");
}

static void check_address(const struct section *section, const char *key)
{
    const char *address = setting_text(section->settings, key);

    if (address && !http_address_valid(address))
        config_error(section, key,
                     "%s must be a port, or an address and a port such as 0.0.0.0:8080 or [::1]:8080", key);
}

static void check(const struct section *section)
{
    if (*section->name)
        config_error(section, NULL, "write [worker] alone, and the name under it: name = %s", section->name);
    check_address(section, "metrics_listen");
    check_address(section, "webhook_listen");
}

static bool start(void)
{
    const json_t *settings = config_next("worker", NULL)->settings;
    const char *metrics = setting_text(settings, "metrics_listen");
    const char *webhooks = setting_text(settings, "webhook_listen");

    return (!metrics || http_serve(metrics, handle_status)) &&
           (!webhooks || http_serve(webhooks, webhook_handle));
}

const struct service listener_service = {
    .section = "worker", .keys = keys, .check = check, .start = start, .busy = http_server_busy};
