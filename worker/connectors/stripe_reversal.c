/* What counts as money that was taken back. Webhooks and listings must agree on it, and on its event id. */
#include "stripe.h"

bool stripe_has_marks(const json_t *object)
{
    return json_text_at(object, "metadata.saga_command") && json_text_at(object, "metadata.saga_key");
}

bool stripe_was_authorized(const json_t *intent)
{
    return json_has(intent, "latest_charge") && !json_text_is(intent, "latest_charge.status", "failed") &&
           !json_has(intent, "last_payment_error");
}

bool stripe_is_by_an_undo(const json_t *refund)
{
    const char *dot =
        stripe_has_marks(refund) ? strchr(json_text_at(refund, "metadata.saga_command"), '.') : NULL;

    return text_equal(dot, ".undo");
}

bool stripe_has_failed(const json_t *refund)
{
    return status_in(refund, "failed canceled");
}

bool stripe_is_outside_refund(const json_t *refund)
{
    return !stripe_has_failed(refund) && !stripe_is_by_an_undo(refund) && !stripe_is_return(refund);
}

bool stripe_dispute_is_over(const json_t *dispute)
{
    return status_in(dispute, "won warning_closed");
}

/* One refund sends several events, and is one reversal. A dispute is one more each time that it gets worse.
 */
static json_t *reversal_id(const json_t *cause)
{
    const char *id = json_text_at(cause, "id");
    const char *stage = status_in(cause, INQUIRY) ? ":inquiry" : status_in(cause, "lost") ? ":lost" : "";

    return id ? json_sprintf("%s%s", id, stage) : NULL;
}

json_t *stripe_reversal(const struct owner *owner, bool undo, const json_t *cause, const char *error)
{
    json_t *result = stripe_result(cause);

    json_object_set_new(result, "error", json_string(error));
    return owner_new_report(owner, undo, OUTCOME_REVERSED, result, reversal_id(cause));
}
