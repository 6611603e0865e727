/* What Toss's commands, webhooks and listings share. */
#pragma once

#include "listing.h"
#include "money.h"

#define TOSS_FAILED "ABORTED EXPIRED"
#define TOSS_WAITING "WAITING_FOR_DEPOSIT READY IN_PROGRESS"
#define TOSS_NOT_REFUNDED "the refund did not reach the buyer's account"
#define TOSS_TAKEN_BACK "the payment was taken back at Toss"

#define TRY_AGAIN_CODES "FORBIDDEN_CONSECUTIVE_REQUEST NOT_AVAILABLE_BANK"
#define FINAL_CANCEL_CODES                                                                                   \
    "NOT_CANCELABLE_PAYMENT NOT_CANCELABLE_AMOUNT EXCEED_MAX_REFUND_DUE REFUND_REJECTED"

extern const struct error_format toss_errors;

struct order {
    struct dialogue *dialogue;
    const char *id;
    const char *payment_key;
    struct money money;
    char digits[24]; /* an id that was given as a number */
};

/* False once it has decided that the payload cannot be sent. */
bool toss_read_order(struct dialogue *dialogue, struct order *order);

/* The order's payment, JSON null if Toss knows of none, or NULL once something is decided. */
const json_t *toss_fetch_payment(struct order *order);

/* Rejects, with `code` unless the payment has one of Toss's. Returns true. */
bool toss_reject(struct order *order, const json_t *payment, const char *code, const char *error);

/* The body of a full cancellation. `mark`, in ASCII, ends its reason. */
json_t *toss_cancel_body(const struct order *order, const char *mark);

/* Only a refund to a bank account takes time, and it can fail there. */
enum toss_refund {
    TOSS_REFUND_DONE,
    TOSS_REFUND_PENDING,
    TOSS_REFUND_FAILED,
};

enum toss_refund toss_refund_of(const json_t *payment);

const json_t *toss_latest_cancel(const json_t *payment);

bool toss_is_order_id(const char *id);

/* The response to a GET of the order, or NULL once that request is decided. */
const struct http_response *toss_look_up(struct dialogue *dialogue, const char *order_id);

/* The order's payment, JSON null if Toss knows of none, or NULL if the response does not say. */
const json_t *toss_payment_in(const struct http_response *response, const char *order_id);

/* Leaves out `secret` and what is known of the buyer. */
json_t *toss_result(const json_t *payment);

json_t *toss_reversal(const struct owner *owner, bool undo, const json_t *payment, const char *error);

/* The effect id of the return that made this entry of `cancels`, or NULL. The caller frees it. */
char *toss_return_of(const json_t *cancel);
bool toss_is_return(const json_t *cancel);

/* Whether something was canceled, and all of it by returns. */
bool toss_is_only_returned(const json_t *payment);

void toss_return(struct dialogue *dialogue);
decider toss_webhook, toss_list, toss_examine;
