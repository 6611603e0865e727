/* What Toss's commands and its webhooks share. */
#pragma once

#include "dialogue.h"

#define TOSS_FAILED "ABORTED EXPIRED"

/* Only a refund to a bank account takes time, and it can fail there. */
enum toss_refund {
    TOSS_REFUND_DONE,
    TOSS_REFUND_PENDING,
    TOSS_REFUND_FAILED,
};

enum toss_refund toss_refund_of(const json_t *payment);

bool toss_is_order_id(const char *id);

/* The response to a GET of the order, or NULL once that request is decided. */
const struct http_response *toss_look_up(struct dialogue *dialogue, const char *order_id);

/* The order's payment, JSON null if Toss knows of none, or NULL if the response does not say. */
const json_t *toss_payment_in(const struct http_response *response, const char *order_id);

/* Leaves out `secret` and what is known of the buyer. */
json_t *toss_result(const json_t *payment);

void toss_webhook(const struct exchange *webhook, struct decision *decision);
