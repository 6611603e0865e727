/* What connectors build their decisions from. */
#include "connector.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct http_request *decide_request(struct decision *decision, const char *method, const char *base,
                                    const char *path, ...)
{
    char **url = &decision->request.url;
    size_t size = 0;
    size_t base_length = strlen(base);
    va_list args;

    while (path[0] == '/' && base_length > 0 && base[base_length - 1] == '/')
        base_length--;
    bytes_append(url, &size, base, base_length);

    va_start(args, path);
    for (const char *hole; (hole = strstr(path, "%s")); path = hole + 2) {
        const char *value = va_arg(args, const char *);
        char *escaped = url_escape(value);
        bool dots = text_equal(value, ".") || text_equal(value, "..");
        const char *segment = !dots      ? escaped
                              : value[1] ? "%2E%2E"
                                         : "%2E"; /* bare dots would climb the path */

        bytes_append(url, &size, path, (size_t)(hole - path));
        bytes_append(url, &size, segment, strlen(segment));
        free(escaped);
    }
    va_end(args);
    bytes_append(url, &size, path, strlen(path));

    decision->kind = DECIDED_REQUEST;
    decision->request.method = method;
    decision->request.headers = must(json_object());
    return &decision->request;
}

void decide_outcome(struct decision *decision, enum outcome outcome, json_t *result)
{
    decision->kind = DECIDED_OUTCOME;
    decision->outcome = outcome;
    decision->result = result;
}

void decide_report(struct decision *decision, json_t *report)
{
    decision->kind = DECIDED_REPORT;
    decision->report = report;
}

void decide_owner_query(struct decision *decision, const char *object)
{
    decision->kind = DECIDED_OWNER_QUERY;
    decision->object = must(strdup(object));
}

void decide_ignore(struct decision *decision, const char *reason)
{
    decision->kind = DECIDED_IGNORE;
    decision->reason = reason;
}

void decide_refusal(struct decision *decision, unsigned status, const char *reason)
{
    decision->kind = DECIDED_REFUSAL;
    decision->status = status;
    decision->reason = reason;
}

void decide_failure(struct decision *decision, const struct command *command,
                    const struct http_response *response)
{
    long status = response->status;
    bool not_sent = response->delivery == HTTP_NOT_SENT;
    bool turned_away = status / 100 == 4 && status != 408 && status != 409;

    decide_outcome(decision, command->lookup || not_sent || turned_away ? OUTCOME_RETRY : OUTCOME_UNKNOWN,
                   response_summary(response));
    decision->retry_after_ms = response->retry_after_ms;
    if (!decision->retry_after_ms && (not_sent || status == 429))
        decision->retry_after_ms = FREE_RETRY_MS;
}

void decide_error(struct decision *decision, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    char *message = text_vformat(format, args);
    va_end(args);

    decide_outcome(decision, OUTCOME_ERROR, error_result("%s", message));
    free(message);
}

void decision_free(struct decision *decision)
{
    free(decision->object);
    free(decision->request.url);
    free(decision->request.body);
    json_decref(decision->request.headers);
    json_decref(decision->result);
    json_decref(decision->report);
    json_decref(decision->report_if_stale);
    *decision = (struct decision){0};
}

void request_header(struct http_request *request, const char *name, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    char *value = text_vformat(format, args);
    va_end(args);

    char *safe = percent_encode(value, "", false);

    json_object_set_new(request->headers, name, json_string(safe));
    free(safe);
    free(value);
}

void request_basic_auth(struct http_request *request, const char *user, const char *password)
{
    char *pair = text_format("%s:%s", user, password ? password : "");
    char *encoded = text_base64(pair, strlen(pair));

    request_header(request, "Authorization", "Basic %s", encoded);
    free(encoded);
    free(pair);
}

static void append_field(char **text, const char *separator, const char *name, const char *value)
{
    char *escaped_name = url_escape(name);
    char *escaped_value = url_escape(value);
    char *longer = text_format("%s%s%s=%s", *text ? *text : "", separator, escaped_name, escaped_value);

    free(escaped_name);
    free(escaped_value);
    free(*text);
    *text = longer;
}

void request_query(struct http_request *request, const char *name, const char *value)
{
    if (value)
        append_field(&request->url, strchr(request->url, '?') ? "&" : "?", name, value);
}

void request_form(struct http_request *request, const char *name, const char *value)
{
    if (!value)
        return;
    request_header(request, "Content-Type", "application/x-www-form-urlencoded");
    append_field(&request->body, request->body ? "&" : "", name, value);
}

void request_json(struct http_request *request, json_t *body)
{
    request_header(request, "Content-Type", "application/json");
    free(request->body);
    request->body = json_to_text(body);
    json_decref(body);
}

struct http_response response_answered(long status, json_t *headers, const char *body, size_t size)
{
    bool cut = size > MAX_BODY_BYTES;

    return (struct http_response){
        .delivery = HTTP_ANSWERED,
        .status = status,
        .headers = headers,
        .body = text_clean(body, cut ? MAX_BODY_BYTES : size),
        .json = cut ? NULL : json_from_bytes(body, size),
        .cut = cut,
    };
}

struct http_response response_failed(enum delivery delivery, const char *error)
{
    return (struct http_response){.delivery = delivery, .body = text_clean(error, strlen(error))};
}

void response_free(struct http_response *response)
{
    json_decref(response->headers);
    json_decref(response->json);
    free(response->body);
}

bool response_ok(const struct http_response *response)
{
    return response->status / 100 == 2;
}

const char *response_header(const struct http_response *response, const char *lowercase_name)
{
    return json_string_value(json_object_get(response->headers, lowercase_name));
}

json_t *response_summary(const struct http_response *response)
{
    if (response->delivery != HTTP_ANSWERED)
        return error_result("%s", response->body);

    size_t size = strlen(response->body);
    json_t *excerpt = text_excerpt(response->body, size);
    bool cut = json_string_length(excerpt) < size;

    if (response->json && !cut) {
        json_decref(excerpt);
        excerpt = json_incref(response->json);
    }
    return must(json_pack("{s:I, s:o, s:o*}", "status", (json_int_t)response->status, "body", excerpt, "cut",
                          cut ? json_true() : NULL));
}
