/* What the files of the sandbox's Stripe share. */
#ifndef STRIPE_H
#define STRIPE_H

#include "sandbox.h"

#define PAYABLE "requires_payment_method|requires_confirmation|requires_action"

/* stripe.c */
void stripe_error(struct call *call, unsigned status, const char *type, const char *code,
                  const char *message);
void stripe_refuse(struct call *call, const char *code, const char *message);
bool stripe_is(const json_t *object, const char *statuses);
bool stripe_require_status(struct call *call, const char *statuses);
const char *stripe_metadata(const json_t *object, const char *key);
void stripe_copy_metadata(const struct call *call, json_t *object);
json_int_t stripe_amount(const struct call *call, const char *name, json_int_t fallback);
void stripe_record(const json_t *intent, const char *action, int change, json_int_t amount);
void stripe_announce(const char *type, json_t *object);
bool stripe_is_before(const char *version, const char *date); /* "" is the latest version */

/* stripe_params.c */
json_t *stripe_parse_form(const char *at);
bool stripe_check_params(struct call *call); /* false if it has replied */

/* stripe_intents.c */
json_t *stripe_intent(const char *id);
json_t *stripe_charge(const char *id);
json_t *stripe_charge_of(const json_t *intent);
void stripe_decide_payment(json_t *intent, bool succeed);
void stripe_create(struct call *call);
void stripe_retrieve(struct call *call);
void stripe_retrieve_charge(struct call *call);
void stripe_search(struct call *call);
void stripe_update(struct call *call);
void stripe_confirm(struct call *call);
void stripe_capture(struct call *call);
void stripe_cancel(struct call *call);

/* stripe_lists.c */
void stripe_keep(const char *kind,
                 json_t *object); /* for "intents", "events" or "disputes"; sets its `created` */
json_t *stripe_intent_of_saga(const char *saga_id); /* the latest */
void stripe_list_intents(struct call *call);
void stripe_list_events(struct call *call);
void stripe_list_disputes(struct call *call);

/* stripe_refunds.c */
json_t *stripe_refund_by_id(const char *id);
void stripe_retrieve_refund(struct call *call);
void stripe_bounce(struct call *call);
void stripe_refund(struct call *call);
void stripe_list_refunds(struct call *call);
void stripe_dispute(struct call *call);
void stripe_release_as_refund(const json_t *intent, json_int_t amount);

#endif
