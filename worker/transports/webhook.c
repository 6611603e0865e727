#include "transports.h"
#include "connectors/list.h"
#include "conversation.h"
#include "webhook_report.h"

#define CONFIRM_TIMEOUT_MS 10000

/* A webhook that its connector is reading, which may take requests to the provider. */
struct reading {
    struct incoming *request;
    const struct queue *queue;
};

static void decide(void *arg, const struct http_response *responses, size_t count, struct decision *decision)
{
    const struct reading *reading = arg;
    const struct incoming *request = reading->request;
    const struct connector *connector = reading->queue->state;

    connector->webhook(&(struct webhook){request->headers, request->body->str, request->body->len,
                                         reading->queue->section->settings, responses, count, time(NULL)},
                       decision);
}

static void on_decided(void *arg, const struct http_response *responses, size_t count,
                       struct decision *decision)
{
    struct reading *reading = arg;

    (void)responses, (void)count;
    if (decision->kind == DECIDED_REPORT)
        webhook_record(reading->request, reading->queue, decision->report, decision->report_if_stale);
    else if (decision->kind == DECIDED_IGNORE)
        webhook_answer(reading->request, reading->queue, 200, decision->reason);
    else if (decision->kind == DECIDED_REFUSAL)
        webhook_answer(reading->request, reading->queue, decision->status, decision->reason);
    else
        webhook_answer(reading->request, reading->queue, 503, "could not be confirmed; send it again");
    free(reading);
}

void webhook_handle(struct incoming *request)
{
    const struct queue *queue = queue_find(after_prefix(request->path, "/webhooks/"));
    const struct connector *connector = queue && queue->transport == &http_transport ? queue->state : NULL;

    if (worker_is_draining) {
        http_respond_message(request, 503, "shutting down; send it again");
    } else if (!connector || !connector->webhook) {
        http_respond_message(request, 404, "no queue takes webhooks here; the path is /webhooks/QUEUE");
    } else if (!text_equal(request->method, "POST")) {
        http_respond_message(request, 405, "use POST");
    } else {
        struct reading *reading = allocate(sizeof(*reading));
        int64_t end_ms = clock_ms() + CONFIRM_TIMEOUT_MS;

        *reading = (struct reading){.request = request, .queue = queue};
        conversation_start(&(struct http_options){queue->section->settings, end_ms, end_ms, .arg = reading},
                           decide, on_decided);
    }
}
