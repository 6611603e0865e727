/* What the Stripe connector's files share. stripe.c explains the design. */
#pragma once

#include "listing.h"
#include "money.h"

/* An intent's statuses. */
#define UNCONFIRMED "requires_payment_method requires_confirmation"
#define PAYABLE UNCONFIRMED " requires_action"
#define AUTHORIZED "requires_capture succeeded"

/* A dispute's statuses while the bank only asks. */
#define INQUIRY "warning_needs_response warning_under_review"

/* Why a payment is reversed. */
#define WAS_CANCELED "the authorization lapsed or was canceled"
#define WAS_REFUNDED "the payment was refunded outside the saga"
#define IS_DISPUTED "the payment is disputed"

extern const struct error_format stripe_errors;

struct payment {
    struct dialogue *dialogue;
    const struct command *command;
    const char *id; /* of the intent */
    struct money money;
    int64_t amount;      /* in Stripe's units */
    const char *decline; /* the code of the buyer's last attempt, which marking the intent clears */
};

enum risk {
    HARMLESS,
    MOVES_MONEY,
    MOVES_MONEY_AGAIN, /* under another key, it would work a second time */
};

/* Decides, and returns true, if the intent's state settles the command. */
typedef bool intent_judge(struct payment *payment, const json_t *intent);

const char *stripe_object(const struct command *command);

/* False once it has decided that the payload cannot be sent. */
bool stripe_read_payment(struct dialogue *dialogue, struct payment *payment, bool needs_intent);

struct http_request *stripe_request(struct dialogue *dialogue, const char *method, const char *path,
                                    const char *id);

/* The response to a GET of the intent with its charge, or NULL once that request is decided. */
const struct http_response *stripe_get_intent(struct dialogue *dialogue, const char *id);

/* The same for the intent's refunds, newest first. */
const struct http_response *stripe_get_refunds(struct dialogue *dialogue, const char *id);

/* The intent in a response, if it is the one that was asked about and in a state that we know. */
const json_t *stripe_intent_in(const struct http_response *response, const char *id);

const json_t *stripe_fetch_intent(struct payment *payment);

/* Reads the payload and its intent. Returns the intent if the command has yet to act on it. */
const json_t *stripe_begin(struct dialogue *dialogue, struct payment *payment, intent_judge *judge);

/* Takes over `form`. `purpose` keeps the keys of one command's requests apart. */
const struct http_response *stripe_post(struct payment *payment, const char *path, const char *purpose,
                                        json_t *form, enum risk risk);
const struct http_response *stripe_cancel(struct payment *payment, const char *purpose, enum risk risk);

bool stripe_is_refusal(const struct payment *payment, const struct http_response *response);

/* For a refusal that the object's state does not explain. Its description if it is final; else it decides. */
json_t *stripe_believed_refusal(struct payment *payment, const struct http_response *response);

/* Acts on the answer to a POST on the intent. Returns a final refusal's description, or NULL once decided. */
json_t *stripe_follow(struct payment *payment, const struct http_response *response, intent_judge *judge);

/* Rejects with `refusal`, which it takes over, unless that is NULL. */
void stripe_reject(struct payment *payment, json_t *refusal);

/* Marks are the metadata by which an intent or a refund names its command, and the amount that was meant. */
json_t *stripe_marks(const struct payment *payment, int64_t amount);
bool stripe_is_marked(const struct payment *payment, const json_t *object);
bool stripe_is_another_sagas(const json_t *object, const char *saga_id, const char *effect_id);

/* Where an intent or a refund has the amount that was held, taken or returned. */
const char *stripe_amount_field(const json_t *object);
bool stripe_has_amount(const struct payment *payment, const json_t *object, const char *field);
json_t *stripe_number(int64_t number);

/* Leaves out client_secret. */
json_t *stripe_result(const json_t *object);
bool stripe_conclude(struct payment *payment, enum outcome outcome, const json_t *object, const char *error);

/* Rejects, with `code` unless the object has one of Stripe's. Returns true. */
bool stripe_refuse(struct payment *payment, const json_t *object, const char *code, const char *error);

bool stripe_has_marks(const json_t *object);
bool stripe_was_authorized(const json_t *intent);
bool stripe_is_by_an_undo(const json_t *refund);
bool stripe_is_return(const json_t *refund);
bool stripe_has_failed(const json_t *refund);
bool stripe_is_outside_refund(
    const json_t *refund); /* whether it is a reversal, while the saga is not undoing */
bool stripe_dispute_is_over(const json_t *dispute); /* and the money is ours */

/* The report of a reversal. `cause` is the refund, the dispute or the canceled intent. */
json_t *stripe_reversal(const struct owner *owner, bool undo, const json_t *cause, const char *error);

decider stripe_list, stripe_examine;
void stripe_examine_return(struct dialogue *dialogue, const char *id);
void stripe_return(struct dialogue *dialogue);
void stripe_undo(struct dialogue *dialogue);
void stripe_webhook(const struct exchange *webhook, struct decision *decision);
