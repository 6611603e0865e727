#include "transports.h"
#include "conversation.h"

#define CONFIRM_TIMEOUT_MS 10000

static const struct queue *queue_of(const struct incoming *request)
{
    return queue_find(after_prefix(request->path, "/webhooks/"));
}

static void on_decided(void *arg, const struct exchange *exchange, struct decision *decision)
{
    (void)exchange;
    if (decision->kind == DECIDED_REPORT)
        webhook_record(arg, queue_of(arg), decision->report, decision->report_if_stale);
    else if (decision->kind == DECIDED_ANSWER)
        webhook_answer(arg, queue_of(arg), NULL, decision->status, decision->reason);
    else
        webhook_answer(arg, queue_of(arg), NULL, 503, "could not be confirmed; send it again");
}

void webhook_handle(struct incoming *request)
{
    const struct queue *queue = queue_of(request);
    const struct connector *connector = queue && queue->transport == &http_transport ? queue->state : NULL;

    if (worker_is_draining) {
        http_respond_message(request, 503, "shutting down; send it again");
    } else if (!connector || !connector->webhook) {
        http_respond_message(request, 404, "no queue takes webhooks here; the path is /webhooks/QUEUE");
    } else if (!text_equal(request->method, "POST")) {
        http_respond_message(request, 405, "use POST");
    } else {
        int64_t end_ms = clock_ms() + CONFIRM_TIMEOUT_MS;

        conversation_start(
            &(struct http_options){queue->section->settings, end_ms, end_ms, .arg = request},
            (struct exchange){.headers = request->headers, request->body->str, request->body->len},
            connector->webhook, NULL, on_decided);
    }
}
