/*
 * A report that no database takes gets 503, so its sender keeps it. We keep trying it too: that applies it
 * sooner than the sender would, and tells us whether it ever was applied, even through another worker.
 */
#include "transports.h"

#include "common/log.h"
#include "core/metrics.h"
#include "db/reports.h"

#define FIRST_DELAY_MS 100
#define LONGEST_DELAY_MS 60000
#define TRIES_WHILE_LOCKED 4 /* before we answer */
#define KEEP_MS 86400000
#define MAX_KEPT 1000
#define MAX_KEPT_BYTES (16L << 20)

struct pending_webhook {
    struct incoming *request; /* NULL once answered */
    const struct queue *queue;
    json_t *report;
    json_t *report_if_stale;
    char *text; /* of the report; set while it is kept */
    int64_t arrived_ms;
    int tries;
    struct timer retry;
};

static struct metric webhooks_total = {"saga_worker_webhooks_total",
                                       "Webhooks received, by the status of our answer.",
                                       .labels = {"queue", "status"}};
static struct metric unapplied = {"saga_worker_webhooks_unapplied",
                                  "Webhooks that the database would not take, and has not taken since.",
                                  .labels = {"queue"}};
static struct metric abandoned = {"saga_worker_webhooks_abandoned_total",
                                  "Unapplied webhooks that are now left to their senders alone.",
                                  .labels = {"queue"}};

static json_t *kept; /* the texts of the reports, as keys */
static size_t kept_bytes;

static void log_webhook(enum log_level level, const char *message, const struct queue *queue,
                        const json_t *report, const char *status, const char *detail)
{
    log_event(level, message, "saga_id", json_text_at(report, "saga_id"), "command",
              json_text_at(report, "command"), "queue", queue->name, "event_id",
              json_text_at(report, "event_id"), "status", status, "detail", detail);
}

void webhook_answer(struct incoming *request, const struct queue *queue, const json_t *report,
                    unsigned status, const char *message)
{
    g_autofree char *code = g_strdup_printf("%u", status);

    log_webhook(status == 200 ? LEVEL_INFO : LEVEL_WARN, "webhook answered", queue, report, code, message);
    metric_add(&webhooks_total, 1, queue->name, code);
    http_respond_message(request, status, message);
}

static void pending_free(struct pending_webhook *pending)
{
    if (pending->text) {
        json_object_del(kept, pending->text);
        kept_bytes -= strlen(pending->text);
        metric_add(&unapplied, -1, pending->queue->name, NULL);
    }
    json_decref(pending->report);
    json_decref(pending->report_if_stale);
    free(pending->text);
    free(pending);
}

static void abandon(struct pending_webhook *pending, const char *why)
{
    log_webhook(LEVEL_ERROR, "webhook was never applied", pending->queue, pending->report, NULL, why);
    metric_add(&abandoned, 1, pending->queue->name, NULL);
    pending_free(pending);
}

static void submit(void *arg);

static void try_later(struct pending_webhook *pending)
{
    timer_start(&pending->retry,
                MIN((int64_t)FIRST_DELAY_MS << MIN(pending->tries - 1, 10), LONGEST_DELAY_MS), submit,
                pending);
}

static void keep(struct pending_webhook *pending, const char *why)
{
    g_autofree char *text = json_to_text(pending->report);

    kept = kept ?: json_object();
    if (json_object_get(kept, text)) {
        pending_free(pending);
    } else if (json_object_size(kept) == MAX_KEPT || kept_bytes + strlen(text) > MAX_KEPT_BYTES) {
        abandon(pending, why);
    } else {
        pending->text = g_strdup(text);
        json_object_set_new(kept, text, json_true());
        kept_bytes += strlen(text);
        metric_add(&unapplied, 1, pending->queue->name, NULL);
        try_later(pending);
    }
}

/* The database's own words go only to the log: anyone can send some providers' webhooks. */
static void refuse(struct pending_webhook *pending, enum report_status fate, const char *detail)
{
    webhook_answer(pending->request, pending->queue, pending->report, 503,
                   fate == REPORT_INVALID
                       ? "not recorded: no such saga or command, or a field is not valid; send it again"
                       : "not recorded; send it again");
    pending->request = NULL;
    if (fate == REPORT_UNAVAILABLE)
        pending_free(pending);
    else
        keep(pending, detail);
}

static void on_recorded(void *arg, enum report_status fate, const char *detail)
{
    struct pending_webhook *pending = arg;

    if (fate == REPORT_COMMITTED && pending->report_if_stale && text_equal(detail, "stale")) {
        json_decref(pending->report);
        pending->report = pending->report_if_stale;
        pending->report_if_stale = NULL;
        submit(pending);
    } else if (fate == REPORT_COMMITTED) {
        if (pending->request)
            webhook_answer(pending->request, pending->queue, pending->report, 200, detail);
        else
            log_webhook(LEVEL_INFO, "webhook was recorded after all", pending->queue, pending->report, NULL,
                        detail);
        pending_free(pending);
    } else if (!pending->request && clock_ms() - pending->arrived_ms > KEEP_MS) {
        abandon(pending, detail);
    } else if (!pending->request || (fate == REPORT_REFUSED && pending->tries < TRIES_WHILE_LOCKED)) {
        try_later(pending);
    } else {
        refuse(pending, fate, detail);
    }
}

static void submit(void *arg)
{
    struct pending_webhook *pending = arg;

    if (worker_is_draining && !pending->request)
        return;
    pending->tries++;
    report_submit(pending->queue->section, pending->report, pending->tries > 1, on_recorded, pending);
}

void webhook_record(struct incoming *request, const struct queue *queue, json_t *report,
                    json_t *report_if_stale)
{
    struct pending_webhook *pending =
        NEW(struct pending_webhook, .request = request, .queue = queue, .report = json_incref(report),
            .report_if_stale = json_incref(report_if_stale), .arrived_ms = clock_ms());

    submit(pending);
}

size_t webhooks_unapplied(void)
{
    return json_object_size(kept);
}
