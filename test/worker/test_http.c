/* The HTTP connector, and the helpers that every connector builds its requests with. */
#include "command_text.h"
#include "connectors/connector.h"
#include "tap.h"

#define EXECUTE "{\"mode\":\"execute\"}"
#define UNDO "{\"mode\":\"execute\",\"undo\":true}"
#define LOOKUP "{\"mode\":\"lookup\"}"
#define NOT_SENT (-1)
#define LOST (-2)

struct example {
    const char *name;
    const char *command;
    long status;
    const char *body;
    const char *outcome;
    int64_t retry_after_ms;
    const char *result; /* "" if it does not matter */
};

static const struct example replies[] = {
    {"an explicit success", EXECUTE, 200, "{\"outcome\":\"succeeded\",\"result\":{\"id\":7}}", "succeeded", 0,
     "{\"id\":7}"},
    {"an explicit refusal", EXECUTE, 200, "{\"outcome\":\"rejected\"}", "rejected", 0, NULL},
    {"a refusal under 402", EXECUTE, 402, "{\"outcome\":\"rejected\",\"result\":1}", "rejected", 0, "1"},
    {"a refusal under 500 is not believed", EXECUTE, 500, "{\"outcome\":\"rejected\"}", "unknown", 0, ""},
    {"nor under 409", EXECUTE, 409, "{\"outcome\":\"rejected\"}", "unknown", 0, ""},
    {"nor under 401", EXECUTE, 401, "{\"outcome\":\"rejected\"}", "retry", 0, ""},
    {"a success under 400 is a contradiction", EXECUTE, 400, "{\"outcome\":\"succeeded\"}", "unknown", 0, ""},
    {"a service's own doubt is kept", EXECUTE, 424, "{\"outcome\":\"unknown\"}", "unknown", 0, ""},
    {"a bare 200", EXECUTE, 200, "{\"id\":7}", "unknown", 0, ""},
    {"a bare 204", EXECUTE, 204, "", "unknown", 0, ""},
    {"a bare 202", EXECUTE, 202, "", "pending", 0, NULL},
    {"a page", EXECUTE, 200, "<html>", "unknown", 0,
     "{\"status\":200,\"body\":\"<html>\",\"error\":\"the reply is not JSON\"}"},
    {"a no in other words", EXECUTE, 200, "{\"success\":false}", "unknown", 0, ""},
    {"or in another case", EXECUTE, 200, "{\"Outcome\":\"rejected\"}", "unknown", 0, ""},
    {"or after a notice", EXECUTE, 200, "Notice: x\n{\"outcome\":\"rejected\"}", "unknown", 0, ""},
    {"a bare 200 undoes nothing", UNDO, 200, "", "unknown", 0, ""},
    {"only the worker says error", EXECUTE, 200, "{\"outcome\":\"error\"}", "unknown", 0, ""},
    {"a word that is no outcome", EXECUTE, 200, "{\"outcome\":\"declined\"}", "unknown", 0, ""},
    {"a broken object", EXECUTE, 200, " {\"outcome\":\"rejec", "unknown", 0, ""},
    {"an execution cannot be absent", EXECUTE, 200, "{\"outcome\":\"absent\"}", "unknown", 0, ""},
    {"an undo can", UNDO, 200, "{\"outcome\":\"absent\"}", "absent", 0, NULL},
    {"and a lookup", LOOKUP, 200, "{\"outcome\":\"absent\"}", "absent", 0, NULL},
    {"a bare 200 tells a lookup nothing", LOOKUP, 200, "{}", "retry", 0, ""},
    {"nor does a 404", LOOKUP, 404, "", "retry", 0, ""},
    {"a lookup that is lost has failed", LOOKUP, LOST, "timeout", "retry", 0, ""},
    {"a bare 402", EXECUTE, 402, "{\"a\":1}", "retry", 0, "{\"status\":402,\"body\":{\"a\":1}}"},
    {"408", EXECUTE, 408, "", "unknown", 0, ""},
    {"429 costs no attempt", EXECUTE, 429, "", "retry", FREE_RETRY_MS, ""},
    {"a redirect", EXECUTE, 303, "", "unknown", 0, ""},
    {"503", EXECUTE, 503, "<html>", "unknown", 0, "{\"status\":503,\"body\":\"<html>\"}"},
    {"never sent", EXECUTE, NOT_SENT, "refused", "retry", FREE_RETRY_MS, "{\"error\":\"refused\"}"},
    {"lost", EXECUTE, LOST, "timeout", "unknown", 0, "{\"error\":\"timeout\"}"},
};

/* Each body is followed by more than the limit. */
static const struct example long_replies[] = {
    {"cut, with its outcome first", EXECUTE, 200, "{ \"outcome\": \"rejected\", \"result\": \"", "rejected",
     0, ""},
    {"cut, with its outcome perhaps lost", EXECUTE, 200, "{\"result\": \"", "unknown", 0, ""},
    {"cut, and no object", EXECUTE, 200, "<html>", "unknown", 0, ""},
};

static const struct example replies_by_status[] = {
    {"by status: JSON", EXECUTE, 201, "{\"id\":7}", "succeeded", 0, "{\"id\":7}"},
    {"by status: nothing", EXECUTE, 204, "", "succeeded", 0, NULL},
    {"by status: 202", EXECUTE, 202, "{}", "pending", 0, ""},
    {"by status: a page", EXECUTE, 200, "<html>", "unknown", 0, ""},
    {"by status: an outcome wins", EXECUTE, 200, "{\"outcome\":\"rejected\"}", "rejected", 0, NULL},
    {"by status: so does a strange one", EXECUTE, 200, "{\"outcome\":\"declined\"}", "unknown", 0, ""},
    {"by status: a lookup must still name one", LOOKUP, 200, "{}", "retry", 0, ""},
};

static const char *success = "outcome";

static struct decision decide(const char *row, const struct http_response *response)
{
    json_t *settings =
        json_pack("{s:s, s:s, s:s}", "url", "http://127.0.0.1/pay/", "source", "shop", "success", success);
    struct decision decision = {0};
    struct command command;

    command_parse(&command, row);
    connector_find("http")->next(&(struct exchange){&command, settings, response, response ? 1 : 0, .now = 1},
                                 &decision);
    command_free(&command);
    json_decref(settings);
    return decision;
}

static void expect_outcome(const struct example *example, int padding)
{
    char *body = g_strdup_printf("%s%*s", example->body, padding, "");
    struct http_response response =
        example->status > 0 ? response_answered(example->status, NULL, body, strlen(body))
                            : response_failed(example->status == LOST ? HTTP_LOST : HTTP_NOT_SENT, body);
    struct decision decision = decide(example->command, &response);
    char *got =
        g_strdup_printf("%s after %ld", outcome_name(decision.outcome), (long)decision.retry_after_ms);
    char *expected = g_strdup_printf("%s after %ld", example->outcome, (long)example->retry_after_ms);

    tap_text(decision.kind == DECIDED_OUTCOME ? got : NULL, expected, example->name);
    if (!text_equal(example->result, ""))
        tap_json(decision.result, example->result, "  with its result");
    free(got);
    free(expected);
    free(body);
    decision_free(&decision);
    response_free(&response);
}

static void test_headers(void)
{
#define TRACE(text) "{\"meta\":{\"traceparent\":\"" text "\"}}"
#define TRACE_ID "0af7651916cd43dd8448eb211c80319c"
    static const struct {
        const char *name;
        const char *command;
        const char *header;
        const char *value;
    } cases[] = {
        {"the key is quoted", "{\"idempotency_key\":\"k\",\"attempt\":2}", "Idempotency-Key", "\"k\""},
        {"a lookup has its own", "{\"idempotency_key\":\"k\",\"attempt\":2,\"mode\":\"lookup\"}",
         "Idempotency-Key", "\"k-lookup-2\""},
        {"an id stays data", "{\"saga_id\":\"주 \\\"%\\r\\nX: y\"}", "ce-subject",
         "%EC%A3%BC%20%22%25%0D%0AX:%20y"},
        {"the type names the action", "{\"action\":\"refund\"}", "ce-type", "saga.command.refund"},
        {"a trace goes on", TRACE("00-" TRACE_ID "-b7ad6b7169203331-01"), "traceparent",
         "00-" TRACE_ID "-b7ad6b7169203331-01"},
        {"but not with a zero id", TRACE("00-" TRACE_ID "-0000000000000000-01"), "traceparent", NULL},
        {"nor version ff", TRACE("ff-" TRACE_ID "-b7ad6b7169203331-01"), "traceparent", NULL},
        {"nor a second line", TRACE("00-" TRACE_ID "-b7ad6b7169203331-01\\nX: y"), "traceparent", NULL},
        {"nor cut short", TRACE("00-" TRACE_ID), "traceparent", NULL},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct decision decision = decide(cases[i].command, NULL);

        tap_text(header_value(decision.request.headers, cases[i].header), cases[i].value, cases[i].name);
        decision_free(&decision);
    }
}

static void test_building(void)
{
    struct decision decision = {0};

    tap_text(decide_request(&decision, "GET", "http://h", "/%s/b", "..")->url, "http://h/%2E%2E/b",
             "dots do not climb the path");
    decision_free(&decision);

    struct http_request *request = decide_request(&decision, "POST", "http://h/v1/", "/a/%s", "../주?#");

    request_query(request, "q", "a&b=c");
    request_query(request, "none", NULL);
    request_query(request, "r", "");
    request_form(request, "metadata[id]", "a\n+b");
    request_form(request, "n", "1");
    request_header(request, "X", "%s", "a\r\nY: b");
    request_basic_auth(request, "sk");
    tap_text(request->url, "http://h/v1/a/..%2F%EC%A3%BC%3F%23?q=a%26b%3Dc&r=", "values stay data in a URL");
    tap_text(request->body, "metadata%5Bid%5D=a%0A%2Bb&n=1", "and in a form");
    tap_text(header_value(request->headers, "X"), "a%0D%0AY: b", "and in a header");
    tap_text(header_value(request->headers, "Authorization"), "Basic c2s6", "Basic credentials");

    int types = 0;

    FOR_EACH_HEADER (line, request->headers)
        types += after_prefix(line, "Content-Type:") != NULL;
    tap_ok(types == 1, "a form of two fields names its type once");
    tap_text(header_value(request->headers, "Content"), NULL, "a header is found by its whole name");
    decision_free(&decision);
}

int main(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(replies); i++)
        expect_outcome(&replies[i], 0);
    for (size_t i = 0; i < G_N_ELEMENTS(long_replies); i++)
        expect_outcome(&long_replies[i], MAX_BODY_BYTES);
    success = "status";
    for (size_t i = 0; i < G_N_ELEMENTS(replies_by_status); i++)
        expect_outcome(&replies_by_status[i], 0);
    test_headers();
    test_building();
    return tap_done();
}
