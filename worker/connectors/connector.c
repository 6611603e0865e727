/* What connectors build their decisions from. */
#include "connector.h"

#define HEADER_BYTES 500 /* enough for most requests */

struct http_request *decide_request(struct decision *decision, const char *method, const char *base,
                                    const char *path, const char *id)
{
    GString *url = g_string_new(base);

    while (path[0] == '/' && g_str_has_suffix(url->str, "/"))
        g_string_truncate(url, url->len - 1);
    for (; *path && !after_prefix(path, "%s"); path++)
        g_string_append_c(url, *path);
    if (*path) {
        /* Bare dots would climb the path. */
        if (word_in(id, ". .."))
            g_string_append(url, id[1] ? "%2E%2E" : "%2E");
        else
            g_string_append_uri_escaped(url, id, NULL, false);
        g_string_append(url, path + strlen("%s"));
    }
    decision->kind = DECIDED_REQUEST;
    decision->request =
        (struct http_request){method, g_string_free(url, false), g_string_sized_new(HEADER_BYTES), NULL};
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
    decision->object = g_strdup(object);
}

void decide_answer(struct decision *decision, unsigned status, const char *reason)
{
    decision->kind = DECIDED_ANSWER;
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

void decision_free(struct decision *decision)
{
    free(decision->object);
    free(decision->presumed_saga);
    free(decision->request.url);
    free(decision->request.body);
    if (decision->request.headers)
        g_string_free(decision->request.headers, true);
    json_decref(decision->result);
    json_decref(decision->report);
    json_decref(decision->report_if_stale);
    *decision = (struct decision){0};
}
