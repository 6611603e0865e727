#include "dialogue.h"

bool json_integer_is(const json_t *root, const char *path, int64_t number)
{
    const json_t *value = json_at(root, path);

    return json_is_integer(value) && json_integer_value(value) == number;
}

bool status_in(const json_t *object, const char *statuses)
{
    return word_in(json_text_at(object, "status"), statuses);
}

bool json_has(const json_t *root, const char *path)
{
    const json_t *value = json_at(root, path);

    return value && !json_is_null(value);
}

json_t *with_code(json_t *result, const char *code)
{
    if (!json_has(result, "code"))
        json_object_set_new(result, "code", json_string(code));
    return result;
}

bool response_may_have_acted(const struct http_response *response)
{
    long status = response->status;

    return response->delivery != HTTP_NOT_SENT && status != 401 && status != 403 && status != 404 &&
           status != 429;
}

void dialogue_run(const struct exchange *exchange, struct decision *decision, const struct action *actions,
                  const struct error_format *errors)
{
    const struct command *command = exchange->command;
    struct dialogue dialogue = dialogue_of(exchange, decision);

    dialogue.errors = errors;
    for (const struct action *action = actions; action->name; action++) {
        if (action->undo == command->undo &&
            text_equal(command->action, command->lookup ? action->lookup : action->name)) {
            action->run(&dialogue);
            return;
        }
    }

    const char *const keys[2][2] = {{"action", "lookup"}, {"undo", "undo_lookup"}};

    decide_error(decision, "this queue's connector has no \"%s\" that can be a step's \"%s\"",
                 command->action, keys[command->undo][command->lookup]);
}

const char *object_of_return(const struct command *command)
{
    return word_in(command->action, RETURN_ACTION " " RETURN_LOOKUP) ? command->effect_id : NULL;
}

struct dialogue dialogue_of(const struct exchange *exchange, struct decision *decision)
{
    return (struct dialogue){exchange->command, exchange->settings,   exchange->responses,
                             exchange->count,   .decision = decision, .installation = exchange->installation};
}

const struct http_response *dialogue_take(struct dialogue *dialogue)
{
    return dialogue->taken < dialogue->count ? &dialogue->responses[dialogue->taken++] : NULL;
}

struct http_request *dialogue_request(struct dialogue *dialogue, const char *method, const char *path,
                                      const char *id)
{
    struct http_request *request =
        decide_request(dialogue->decision, method, setting_text(dialogue->settings, "url"), path, id);

    request_basic_auth(request, setting_text(dialogue->settings, "api_key"));
    return request;
}

bool dialogue_code_in(const struct dialogue *dialogue, const struct http_response *response,
                      const char *codes)
{
    return !response_ok(response) &&
           word_in(json_text_at(response->json, dialogue->errors->code_path), codes);
}

json_t *dialogue_describe(const struct dialogue *dialogue, const struct http_response *response)
{
    if (!response->json)
        return response_summary(response);

    const struct error_format *errors = dialogue->errors;
    const char *code = json_text_at(response->json, errors->code_path);
    const char *message = json_text_at(response->json, errors->message_path);
    g_autofree char *details = errors->details ? errors->details(response->json) : NULL;
    json_t *result;

    if (response->status == 401) /* it may quote a part of the key */
        result = error_result("the provider did not accept api_key");
    else if (message && details)
        result = error_result("%s (%s)", message, details);
    else if (message || details)
        result = error_result("%s", message ?: details);
    else
        result = error_result("the reply is not what this request should get");
    json_object_set_new(result, "status", json_integer(response->status));
    if (code)
        json_object_set_new(result, "code", text_excerpt(code, -1));
    return result;
}

void dialogue_fail(struct dialogue *dialogue, const struct http_response *response)
{
    struct decision *decision = dialogue->decision;

    decide_failure(decision, dialogue->command, response);
    decision->outcome = dialogue->doubt ? OUTCOME_UNKNOWN : OUTCOME_RETRY;
    json_decref(decision->result);
    decision->result = dialogue_describe(dialogue, response);
}

void dialogue_reject(struct dialogue *dialogue, const struct http_response *response)
{
    decide_outcome(dialogue->decision, OUTCOME_REJECTED, dialogue_describe(dialogue, response));
}

void dialogue_refuse(struct dialogue *dialogue, const char *why)
{
    decide_outcome(dialogue->decision, OUTCOME_REJECTED,
                   with_code(error_result("bad payload: %s", why), "bad_payload"));
}

bool dialogue_undoes_nothing(struct dialogue *dialogue, const char *key)
{
    return json_is_null(json_at(dialogue->command->payload, key)) &&
           dialogue_decide(dialogue, OUTCOME_ABSENT, json_object(), NULL);
}

bool dialogue_decide(struct dialogue *dialogue, enum outcome outcome, json_t *result, const char *error)
{
    if (error) {
        result = result ?: json_object();
        json_object_set_new(result, "error", text_excerpt(error, -1));
    }
    decide_outcome(dialogue->decision, outcome, result);
    return true;
}
