/* What Toss's commands, webhooks and listings share. */
#pragma once

#include "listing.h"

#define TOSS_FAILED "ABORTED EXPIRED"
#define TOSS_WAITING "WAITING_FOR_DEPOSIT READY IN_PROGRESS"
#define TOSS_TAKEN_BACK "the payment was taken back at Toss"

extern const struct error_format toss_errors;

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

json_t *toss_reversal(const struct owner *owner, bool undo, const json_t *payment, const char *error);

decider toss_webhook, toss_list, toss_examine;
