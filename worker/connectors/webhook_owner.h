/*
 * The saga that a webhook or a listed payment is about. Only our database can say whose a payment is, and
 * whether the saga counts it as made: a provider's object looks the same to every shop on the account,
 * whoever changed it.
 */
#pragma once

#include "dialogue.h"

/* A step's statuses, as saga_steps has them. */
#define STEP_OPEN "running pending unknown"
#define STEP_SUCCEEDED "succeeded accepted"

struct owner {
    const char *saga_id; /* NULL if no saga owns the object */
    const char *step;    /* the first that acted on it */
    const char *effect_id;
    const char *key;
    const char *undo_key;
    const char *status;
    bool leased; /* a worker has the step now */
    bool awaits_amendment;
    bool undoing;  /* the saga has issued an undo */
    bool replaced; /* the step went on to another object: `key` and `status` are of its last try with this one
                    */
};

/* False once it has decided: to ask the database, or to have the webhook sent again. */
bool owner_fetch(struct dialogue *dialogue, const char *object, struct owner *owner);

/* A report for the step or its undo. Takes over `result`, and `event_id`, which may be NULL. */
json_t *owner_new_report(const struct owner *owner, bool undo, enum outcome outcome, json_t *result,
                         json_t *event_id);

/* Decides on such a report. */
void owner_report(struct dialogue *dialogue, const struct owner *owner, bool undo, enum outcome outcome,
                  json_t *result, json_t *event_id);

/* Has the step, or its undo, looked up at once. The lookup makes the checks that need the payload. */
void owner_look_up(struct dialogue *dialogue, const struct owner *owner, bool undo);

/* For an event that a running attempt may have missed, and that can be judged once it has reported. */
void owner_ask_again(struct dialogue *dialogue);
