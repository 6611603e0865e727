#include "webhook.h"

#include "http/client.h"
#include "http.h"
#include "webhook_report.h"

#include <stdlib.h>
#include <string.h>

#define PATH_PREFIX "/webhooks/"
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
    const struct section *section = reading->queue->section;

    connector_of(section)->webhook(&(struct webhook){request->headers, request->body, request->size,
                                                     section->settings, responses, count, time(NULL)},
                                   decision);
}

static void on_decided(void *arg, const struct http_response *responses, size_t count,
                       struct decision *decision)
{
    struct reading *reading = arg;

    (void)responses, (void)count;
    if (decision->kind == DECIDED_REPORT)
        receipt_record(reading->request, reading->queue, decision->report, decision->report_if_stale);
    else if (decision->kind == DECIDED_IGNORE)
        receipt_answer(reading->request, reading->queue, 200, decision->reason);
    else if (decision->kind == DECIDED_REFUSAL)
        receipt_answer(reading->request, reading->queue, decision->status, decision->reason);
    else
        receipt_answer(reading->request, reading->queue, 503, "could not be confirmed; send it again");
    free(reading);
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
        struct reading *reading = allocate(sizeof(*reading));
        int64_t end_ms = clock_ms() + CONFIRM_TIMEOUT_MS;

        *reading = (struct reading){.request = request, .queue = queue};
        http_converse(&(struct conversation){queue->section->settings, end_ms, end_ms, decide, on_decided,
                                             reading, NULL, false});
    }
}
