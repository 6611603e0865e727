#include "webhook.h"

#include "http_client.h"
#include "http_transport.h"
#include "log.h"
#include "metrics.h"
#include "queue.h"

#include <stdlib.h>
#include <string.h>

#define PATH_PREFIX "/webhooks/"
#define CONFIRM_TIMEOUT_MS 10000

struct receipt {
    struct incoming *request;
    const struct queue *queue;
    json_t *report;
    json_t *report_if_stale;
};

static struct metric webhooks_total = {.name = "saga_worker_webhooks_total",
                                       .help = "Webhooks received, by the status of our answer.",
                                       .labels = {"queue", "status"}};

static void answer(struct receipt *receipt, unsigned status, const char *message)
{
    char *code = text_format("%u", status);

    log_event(status == 200 ? LEVEL_INFO : LEVEL_WARN, "webhook answered", "saga_id",
              json_text_at(receipt->report, "saga_id"), "command", json_text_at(receipt->report, "command"),
              "queue", receipt->queue->name, "event_id", json_text_at(receipt->report, "event_id"), "status",
              code, "detail", message);
    metric_add(&webhooks_total, 1, receipt->queue->name, code);
    http_respond_message(receipt->request, status, message);
    json_decref(receipt->report);
    json_decref(receipt->report_if_stale);
    free(receipt);
    free(code);
}

static void on_recorded(void *arg, enum report_fate fate, const char *detail)
{
    struct receipt *receipt = arg;
    json_t *second = receipt->report_if_stale;

    if (fate == REPORT_COMMITTED && second && text_equal(detail, "stale")) {
        receipt->report_if_stale = NULL;
        report_submit(second, on_recorded, receipt);
    } else if (fate == REPORT_UNAVAILABLE) {
        answer(receipt, 503, "not recorded; send it again");
    } else {
        /* One that is invalid may be another system's, on the same account. Sending it again would not help.
         */
        answer(receipt, 200, fate == REPORT_COMMITTED ? detail : "invalid");
    }
}

static void decide(void *arg, const struct http_response *responses, size_t count, struct decision *decision)
{
    const struct receipt *receipt = arg;
    const struct incoming *request = receipt->request;
    const struct section *section = receipt->queue->section;

    connector_of(section)->webhook(&(struct webhook){request->headers, request->body, request->size,
                                                     section->settings, responses, count, time(NULL)},
                                   decision);
}

static void on_decided(void *arg, const struct http_response *responses, size_t count,
                       struct decision *decision)
{
    struct receipt *receipt = arg;

    (void)responses, (void)count;
    if (decision->kind == DECIDED_REPORT) {
        receipt->report = json_incref(decision->report);
        receipt->report_if_stale = json_incref(decision->report_if_stale);
        report_submit(json_incref(decision->report), on_recorded, receipt);
    } else if (decision->kind == DECIDED_IGNORE) {
        answer(receipt, 200, decision->reason);
    } else if (decision->kind == DECIDED_REFUSAL) {
        answer(receipt, decision->status, decision->reason);
    } else {
        answer(receipt, 503, "could not be confirmed; send it again");
    }
}

void webhook_handle(struct incoming *request)
{
    bool routed = strncmp(request->path, PATH_PREFIX, strlen(PATH_PREFIX)) == 0;
    const struct queue *queue = routed ? queue_find(request->path + strlen(PATH_PREFIX)) : NULL;
    const struct connector *connector = queue ? connector_of(queue->section) : NULL;

    if (!connector || !connector->webhook) {
        http_respond_message(request, 404, "no queue takes webhooks here; the path is /webhooks/QUEUE");
    } else if (!text_equal(request->method, "POST")) {
        http_respond_message(request, 405, "use POST");
    } else {
        struct receipt *receipt = allocate(sizeof(*receipt));
        int64_t end_ms = clock_ms() + CONFIRM_TIMEOUT_MS;

        *receipt = (struct receipt){.request = request, .queue = queue};
        http_converse(&(struct conversation){queue->section->settings, end_ms, end_ms, decide, on_decided,
                                             receipt, NULL, false});
    }
}
