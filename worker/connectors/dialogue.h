/*
 * What the provider connectors share. Each is written as straight-line code that asks and reads the answer,
 * and is run again from the top whenever a response arrives. A helper that returns NULL has made the
 * decision, a request or an outcome, and its caller just returns.
 */
#pragma once

#include "connector.h"

/* A return: the forward action that refunds a part of a payment, whichever saga owns that. */
#define RETURN_ACTION "refund_part"
#define RETURN_LOOKUP "find_refund_part"

/* Where a provider's errors keep what they say. */
struct error_format {
    const char *code_path;
    const char *message_path;
    char *(*details)(const json_t *body); /* optional: more words, which the caller frees, or NULL */
};

struct dialogue {
    const struct command *command; /* NULL for a webhook or a listing */
    const json_t *settings;
    const struct http_response *responses;
    size_t count;
    size_t taken;
    struct decision *decision;
    const struct error_format *errors;
    const char *installation;
    bool doubt; /* a request of this attempt may have had the effect */
};

/* A table of these ends with {0}. */
struct action {
    const char *name;
    const char *lookup; /* the name of its lookup, if it has one */
    bool undo;
    void (*run)(struct dialogue *dialogue); /* for both; as a lookup it moves no money */
};

/* Runs the command's action, unless the definition uses it in a way that it was not made for. */
void dialogue_run(const struct exchange *exchange, struct decision *decision, const struct action *actions,
                  const struct error_format *errors);

/* A return owns its effect id in place of the payment, so that news of its refund finds it. NULL for any
 * other command. */
const char *object_of_return(const struct command *command);

struct dialogue dialogue_of(const struct exchange *exchange, struct decision *decision);

/* The next response, or NULL if its request is still to be decided. */
const struct http_response *dialogue_take(struct dialogue *dialogue);

/* Decides on a request to the queue's `url` followed by `path`, in which a %s stands for `id`, with `api_key`
 * as its user. */
struct http_request *dialogue_request(struct dialogue *dialogue, const char *method, const char *path,
                                      const char *id);

/* Whether the response's error code is one of `codes`, which are separated by spaces. */
bool dialogue_code_in(const struct dialogue *dialogue, const struct http_response *response,
                      const char *codes);

/* A result with the error's code and message only: the rest can hold a client secret or an address. */
json_t *dialogue_describe(const struct dialogue *dialogue, const struct http_response *response);

/* For a response that settles nothing: `unknown` if there is doubt, else `retry`. */
void dialogue_fail(struct dialogue *dialogue, const struct http_response *response);

/* For a response that is the provider's final refusal. */
void dialogue_reject(struct dialogue *dialogue, const struct http_response *response);

/* For a payload that no attempt can send, and that leaves nothing open at the provider. */
void dialogue_refuse(struct dialogue *dialogue, const char *why);

/*
 * Decides `absent`, and returns true, if the payload's `key` is null: an undo_always step whose order never
 * had such an object. The payload of an erased saga lacks the key instead.
 */
bool dialogue_undoes_nothing(struct dialogue *dialogue, const char *key);

/* Takes over `result` and adds "error" to it. Returns true, for callers that say whether they decided. */
bool dialogue_decide(struct dialogue *dialogue, enum outcome outcome, json_t *result, const char *error);

/* Gives a rejection a "code" for the checkout page, unless the provider has. Returns `result`. */
json_t *with_code(json_t *result, const char *code);

/* False if the request never left, or was turned away at the door with a 401, 403, 404 or 429. */
bool response_may_have_acted(const struct http_response *response);

/* Whether the value at `path` is exactly this integer. */
bool json_integer_is(const json_t *root, const char *path, int64_t number);

bool status_in(const json_t *object, const char *statuses);

/* Whether there is a value other than null at `path`. */
bool json_has(const json_t *root, const char *path);
