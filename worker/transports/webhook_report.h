/* A webhook from its arrival until its report is committed, which may be long after we have answered. */
#pragma once

#include "http/server.h"
#include "queue/queue.h"

/* Answers a webhook that has no report. */
void webhook_answer(struct incoming *request, const struct queue *queue, unsigned status,
                    const char *message);

/* Records the report, and the second, which may be NULL, if the first is `stale`. 200 follows the commit. */
void webhook_record(struct incoming *request, const struct queue *queue, json_t *report,
                    json_t *report_if_stale);

/* How many webhooks were turned away and have not been applied since. */
size_t webhooks_unapplied(void);
