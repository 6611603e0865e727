#include "dialogue.h"

#include <stdlib.h>
#include <string.h>

bool word_in(const char *word, const char *words)
{
    for (const char *at = words; word && *at; at += strspn(at, " ")) {
        size_t length = strcspn(at, " ");

        if (strlen(word) == length && strncmp(word, at, length) == 0)
            return true;
        at += length;
    }
    return false;
}

bool json_text_is(const json_t *root, const char *path, const char *text)
{
    return text_equal(json_text_at(root, path), text);
}

bool json_integer_is(const json_t *root, const char *path, int64_t number)
{
    const json_t *value = json_at(root, path);

    return json_is_integer(value) && json_integer_value(value) == number;
}

bool json_has(const json_t *root, const char *path)
{
    const json_t *value = json_at(root, path);

    return value && !json_is_null(value);
}

bool response_may_have_acted(const struct http_response *response)
{
    long status = response->status;

    return response->delivery != HTTP_NOT_SENT && status != 401 && status != 403 && status != 404 &&
           status != 429;
}

void dialogue_run(const struct exchange *exchange, struct decision *decision, const struct action *actions,
                  const char *code_path, const char *message_path)
{
    const struct command *command = exchange->command;
    struct dialogue dialogue = {.command = command,
                                .settings = exchange->settings,
                                .responses = exchange->responses,
                                .count = exchange->count,
                                .decision = decision,
                                .code_path = code_path,
                                .message_path = message_path};

    for (const struct action *action = actions; action->name; action++) {
        if (action->undo == command->undo &&
            text_equal(command->action, command->lookup ? action->lookup : action->name)) {
            action->run(&dialogue);
            return;
        }
    }

    const char *const keys[2][2] = {{"action", "lookup"}, {"undo", "undo_lookup"}};

    decide_outcome(decision, OUTCOME_RETRY,
                   error_result("this queue's connector has no \"%s\" that can be a step's \"%s\"",
                                command->action, keys[command->undo][command->lookup]));
}

const struct http_response *dialogue_take(struct dialogue *dialogue)
{
    return dialogue->taken < dialogue->count ? &dialogue->responses[dialogue->taken++] : NULL;
}

struct http_request *dialogue_request(struct dialogue *dialogue, const char *method, const char *path,
                                      const char *id)
{
    char *base = text_format("%s", setting_text(dialogue->settings, "url"));

    for (size_t length = strlen(base); length > 0 && base[length - 1] == '/'; length--)
        base[length - 1] = '\0';

    struct http_request *request = decide_request(dialogue->decision, method, base, path, id);

    free(base);
    return request;
}

bool dialogue_code_in(const struct dialogue *dialogue, const struct http_response *response,
                      const char *codes)
{
    return !response_ok(response) && word_in(json_text_at(response->json, dialogue->code_path), codes);
}

/* Only the code and the message: the rest of a provider's JSON can hold a client secret or an address. */
static json_t *describe(const struct dialogue *dialogue, const struct http_response *response)
{
    if (!response->json)
        return response_summary(response);

    const char *code = json_text_at(response->json, dialogue->code_path);
    const char *message = json_text_at(response->json, dialogue->message_path);

    /* A 401 may quote a part of the key. */
    if (response->status == 401)
        message = "the provider did not accept api_key";
    if (!message)
        message = "the reply is not what this request should get";
    return json_pack("{sI so* so}", "status", (json_int_t)response->status, "code",
                     code ? text_excerpt(code, strlen(code)) : NULL, "error",
                     text_excerpt(message, strlen(message)));
}

void dialogue_fail(struct dialogue *dialogue, const struct http_response *response)
{
    struct decision *decision = dialogue->decision;

    decide_failure(decision, dialogue->command, response);
    decision->outcome = dialogue->doubt ? OUTCOME_UNKNOWN : OUTCOME_RETRY;
    json_decref(decision->result);
    decision->result = describe(dialogue, response);
}

void dialogue_reject(struct dialogue *dialogue, const struct http_response *response)
{
    decide_outcome(dialogue->decision, OUTCOME_REJECTED, describe(dialogue, response));
}

void dialogue_refuse(struct dialogue *dialogue, const char *why)
{
    decide_outcome(dialogue->decision, OUTCOME_REJECTED, error_result("bad payload: %s", why));
}

bool dialogue_decide(struct dialogue *dialogue, enum outcome outcome, json_t *result, const char *error)
{
    if (error) {
        result = result ? result : json_object();
        json_object_set_new(result, "error", json_string(error));
    }
    decide_outcome(dialogue->decision, outcome, result);
    return true;
}
