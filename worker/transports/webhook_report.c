/*
 * A report that no database takes gets 503, so its sender keeps it. We keep trying it too: that applies it
 * sooner than the sender would, and tells us whether it ever was applied, even through another worker.
 */
#include "webhook_report.h"

#include "common/log.h"
#include "core/metrics.h"

#include <stdlib.h>
#include <string.h>

#define FIRST_DELAY_MS 100
#define LONGEST_DELAY_MS 60000
#define TRIES_WHILE_LOCKED 4 /* before we answer */
#define KEEP_MS 86400000
#define MAX_KEPT 1000
#define MAX_KEPT_BYTES (16L << 20)

struct receipt {
    struct incoming *request; /* NULL once answered */
    const struct queue *queue;
    json_t *report;
    json_t *report_if_stale;
    char *text; /* of the report; set while it is kept */
    int64_t arrived_ms;
    int tries;
    struct timer retry;
    struct receipt *next;
};

static struct metric webhooks_total = {.name = "saga_worker_webhooks_total",
                                       .help = "Webhooks received, by the status of our answer.",
                                       .labels = {"queue", "status"}};
static struct metric unapplied = {.name = "saga_worker_webhooks_unapplied",
                                  .help =
                                      "Webhooks that the database would not take, and has not taken since.",
                                  .labels = {"queue"}};
static struct metric abandoned = {.name = "saga_worker_webhooks_abandoned_total",
                                  .help = "Unapplied webhooks that are now left to their senders alone.",
                                  .labels = {"queue"}};

static struct receipt *kept;
static size_t kept_count;
static size_t kept_bytes;
static bool draining;

static void log_receipt(enum log_level level, const char *message, const struct queue *queue,
                        const json_t *report, const char *status, const char *detail)
{
    log_event(level, message, "saga_id", json_text_at(report, "saga_id"), "command",
              json_text_at(report, "command"), "queue", queue->name, "event_id",
              json_text_at(report, "event_id"), "status", status, "detail", detail);
}

static void answer(struct incoming *request, const struct queue *queue, const json_t *report, unsigned status,
                   const char *message)
{
    char *code = text_format("%u", status);

    log_receipt(status == 200 ? LEVEL_INFO : LEVEL_WARN, "webhook answered", queue, report, code, message);
    metric_add(&webhooks_total, 1, queue->name, code);
    http_respond_message(request, status, message);
    free(code);
}

void receipt_answer(struct incoming *request, const struct queue *queue, unsigned status, const char *message)
{
    answer(request, queue, NULL, status, message);
}

static void receipt_free(struct receipt *receipt)
{
    if (receipt->text) {
        struct receipt **link = &kept;

        while (*link != receipt)
            link = &(*link)->next;
        *link = receipt->next;
        kept_count--;
        kept_bytes -= strlen(receipt->text);
        metric_add(&unapplied, -1, receipt->queue->name, NULL);
    }
    json_decref(receipt->report);
    json_decref(receipt->report_if_stale);
    free(receipt->text);
    free(receipt);
}

static void abandon(struct receipt *receipt, const char *why)
{
    log_receipt(LEVEL_ERROR, "webhook was never applied", receipt->queue, receipt->report, NULL, why);
    metric_add(&abandoned, 1, receipt->queue->name, NULL);
    receipt_free(receipt);
}

static void submit(void *arg);

static void try_later(struct receipt *receipt)
{
    timer_start(&receipt->retry,
                MIN((int64_t)FIRST_DELAY_MS << MIN(receipt->tries - 1, 10), LONGEST_DELAY_MS), submit,
                receipt);
}

static void keep(struct receipt *receipt, const char *why)
{
    char *text = json_to_text(receipt->report);
    const struct receipt *twin = kept;

    while (twin && !text_equal(twin->text, text))
        twin = twin->next;
    if (twin) {
        receipt_free(receipt);
    } else if (kept_count == MAX_KEPT || kept_bytes + strlen(text) > MAX_KEPT_BYTES) {
        abandon(receipt, why);
    } else {
        receipt->text = must(strdup(text));
        receipt->next = kept;
        kept = receipt;
        kept_count++;
        kept_bytes += strlen(text);
        metric_add(&unapplied, 1, receipt->queue->name, NULL);
        try_later(receipt);
    }
    free(text);
}

/* The database's own words go only to the log: anyone can send some providers' webhooks. */
static void turn_away(struct receipt *receipt, enum report_fate fate, const char *detail)
{
    answer(receipt->request, receipt->queue, receipt->report, 503,
           fate == REPORT_INVALID
               ? "not recorded: no such saga or command, or a field is not valid; send it again"
               : "not recorded; send it again");
    receipt->request = NULL;
    if (fate == REPORT_UNAVAILABLE)
        receipt_free(receipt);
    else
        keep(receipt, detail);
}

static void on_recorded(void *arg, enum report_fate fate, const char *detail)
{
    struct receipt *receipt = arg;

    if (fate == REPORT_COMMITTED && receipt->report_if_stale && text_equal(detail, "stale")) {
        json_decref(receipt->report);
        receipt->report = receipt->report_if_stale;
        receipt->report_if_stale = NULL;
        submit(receipt);
    } else if (fate == REPORT_COMMITTED) {
        if (receipt->request)
            answer(receipt->request, receipt->queue, receipt->report, 200, detail);
        else
            log_receipt(LEVEL_INFO, "webhook was recorded after all", receipt->queue, receipt->report, NULL,
                        detail);
        receipt_free(receipt);
    } else if (!receipt->request && clock_ms() - receipt->arrived_ms > KEEP_MS) {
        abandon(receipt, detail);
    } else if (!receipt->request || (fate == REPORT_REFUSED && receipt->tries < TRIES_WHILE_LOCKED)) {
        try_later(receipt);
    } else {
        turn_away(receipt, fate, detail);
    }
}

static void submit(void *arg)
{
    struct receipt *receipt = arg;

    if (draining && !receipt->request)
        return;
    receipt->tries++;
    report_submit(receipt->queue->section, json_incref(receipt->report), receipt->tries > 1, on_recorded,
                  receipt);
}

void receipt_record(struct incoming *request, const struct queue *queue, json_t *report,
                    json_t *report_if_stale)
{
    struct receipt *receipt = allocate(sizeof(*receipt));

    *receipt = (struct receipt){.request = request,
                                .queue = queue,
                                .report = json_incref(report),
                                .report_if_stale = json_incref(report_if_stale),
                                .arrived_ms = clock_ms()};
    submit(receipt);
}

size_t receipts_unapplied(void)
{
    return kept_count;
}

void receipts_drain(void)
{
    draining = true;
}
