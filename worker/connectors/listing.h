/*
 * How a connector takes part in reconciliation. Both of its functions get `exchange->subject`, and end in the
 * outcome `succeeded` with a result. Any other end is a failure, and is tried again.
 *
 * list() reads one page of the payments that were made or changed since a time. Its subject has "since" and
 * "until", in Unix time, and the "cursor" that the page before returned. Its result has "payments", and a
 * "cursor" unless that was all. A payment has the "name" by which examine() can read it, and may have what
 * the listing has "shown" of it.
 *
 * examine() gets one such payment. Its result is empty if there is nothing to compare, or else has some of:
 *   "effect"        an element for saga_reconcile()
 *   "installation"  the saga_installation() that is marked on the payment
 *   "reversals"     the reports that its webhooks would have made, with their event ids
 *   "made_at"       when it was begun, and "paid_at" when it was paid, in Unix time
 *   "again"         true if it must be read by its name, or if that was done, read again later
 */
#pragma once

#include "webhook_owner.h"

/* Whether it is safe in a URL, and short enough for the database. Others on the account can write anything.
 */
bool listing_is_id(const char *id);

/* Tells saga_reconcile() which saga made the effect, unless that is no saga's id. Returns the effect. */
json_t *listing_made_by(json_t *effect, const char *saga_id);

/* Takes over `result`. NULL stands for an empty one. */
void listing_conclude(struct dialogue *dialogue, json_t *result);

/* For a response that is not what was asked for. */
void listing_fail(struct dialogue *dialogue, const struct http_response *response);

/* Takes over `result`. The last of `reversals`, if there is one, names what took the effect back. */
json_t *listing_effect(const char *effect_id, const char *key, bool stands, json_t *result,
                       const json_t *reversals);
