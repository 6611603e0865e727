#include "command_text.h"
#include "tap.h"

#include "transports/kafka_format.h"

static const char spring_defaults[] =
    "{'format':'spring', 'id_field':'bookingId', 'step_field':'step', 'action_field':'action',"
    " 'success_field':'success', 'reason_field':'reason', 'attempt_field':'sagaAttempt', "
    "'key_field':'sagaKey',"
    " 'step_case':'upper', 'forward_actions':'RESERVE, CHARGE', 'undo_actions':'CANCEL,REFUND'}";

#define NATIVE "{'format':'native'}"
#define RENAMED                                                                                              \
    "{'id_field':'orderId', 'step_field':'service', 'action_field':'op', 'success_field':'ok',"              \
    " 'reason_field':'why', 'attempt_field':'', 'key_field':'', 'step_case':'lower'}"

#define HOTEL "'saga_id':'BK-1', 'step':'hotel', 'attempt':2, 'idempotency_key':'k-1'"
#define ENVELOPE "'bookingId':'BK-1', 'step':'HOTEL', 'sagaAttempt':2, 'sagaKey':'k-1'"

static const struct command_case {
    const char *name;
    const char *settings;
    const char *command;
    const char *value;
    const char *why;
} command_cases[] = {
    {"the payload's fields stand beside the envelope", "{}",
     "{" HOTEL ", 'action':'RESERVE', 'payload':{'guest':'김\\n민준', 'price':19.99}}",
     "{" ENVELOPE ", 'action':'RESERVE', 'guest':'김\\n민준', 'price':19.99}", NULL},
    {"a payload cannot forge the envelope", "{}",
     "{" HOTEL ", 'action':'CANCEL', 'undo':true, 'payload':{'action':'RESERVE', 'bookingId':'BK-2'}}",
     "{" ENVELOPE ", 'action':'CANCEL'}", NULL},
    {"a payload that is no object gets a field", "{}", "{" HOTEL ", 'action':'CHARGE', 'payload':[1]}",
     "{" ENVELOPE ", 'action':'CHARGE', 'payload':[1]}", NULL},
    {"no payload", "{}", "{" HOTEL ", 'action':'CHARGE', 'payload':null}",
     "{" ENVELOPE ", 'action':'CHARGE'}", NULL},
    {"fields are renamed or left out", RENAMED, "{" HOTEL ", 'action':'RESERVE', 'payload':{}}",
     "{'orderId':'BK-1', 'service':'hotel', 'op':'RESERVE'}", NULL},
    {"a lookup would be executed", "{}", "{" HOTEL ", 'action':'RESERVE', 'mode':'lookup'}", NULL,
     "format spring has no lookups"},
    {"an undo whose reply would read as the step's", "{}", "{" HOTEL ", 'action':'RESERVE', 'undo':true}",
     NULL, "the undo's action is not among undo_actions"},
    {"a step whose reply would read as an undo's", "{}", "{" HOTEL ", 'action':'CANCEL'}", NULL,
     "the step's action is not among forward_actions"},
    {"native: the command itself", NATIVE, "{" HOTEL ", 'mode':'lookup'}", "{" HOTEL ", 'mode':'lookup'}",
     NULL},
};

#define FROM_HOTEL "'bookingId':'BK-1', 'step':'HOTEL'"
#define RESERVED FROM_HOTEL ", 'action':'RESERVE', 'success':true"
#define STEP "'saga_id':'BK-1', 'command':'hotel'"
#define UNDO "'saga_id':'BK-1', 'command':'hotel.undo'"
#define SUCCEEDED STEP ", 'outcome':'succeeded'"

static const struct reply_case {
    const char *name;
    const char *settings;
    const char *value;
    const char *headers;
    const char *report;
    const char *why; /* a part of it */
} reply_cases[] = {
    {"a success", "{}", "{" RESERVED ", 'reason':null}", "{}", "{" SUCCEEDED "}", NULL},
    {"other fields are the result", "{}", "{" RESERVED ", 'room':12, 'attempt':7}", "{}",
     "{" SUCCEEDED ", 'result':{'room':12, 'attempt':7}}", NULL},
    {"a failed RESERVE is final", "{}",
     "{" FROM_HOTEL ", 'action':'RESERVE', 'success':false, 'reason':'만실'}", "{}",
     "{" STEP ", 'outcome':'rejected', 'result':{'reason':'만실'}}", NULL},
    {"a CANCEL", "{}", "{" FROM_HOTEL ", 'action':'CANCEL', 'success':true}", "{}",
     "{" UNDO ", 'outcome':'succeeded'}", NULL},
    {"a failed CANCEL is not final", "{}", "{" FROM_HOTEL ", 'action':'REFUND', 'success':false}", "{}",
     "{" UNDO ", 'outcome':'unknown'}", NULL},
    {"echoes in fields", "{}", "{" RESERVED ", 'sagaAttempt':3, 'sagaKey':'k-1'}", "{'saga_attempt':'1'}",
     "{" SUCCEEDED ", 'attempt':3, 'idempotency_key':'k-1'}", NULL},
    {"echoes in headers", "{}", "{" RESERVED "}", "{'saga_attempt':'3', 'saga_idempotency_key':'k-1'}",
     "{" SUCCEEDED ", 'attempt':3, 'idempotency_key':'k-1'}", NULL},
    {"Java's unset fields are no echo", "{}", "{" RESERVED ", 'sagaAttempt':0, 'sagaKey':null}", "{}",
     "{" SUCCEEDED "}", NULL},
    {"a garbled echo loses no success", "{}", "{" RESERVED ", 'sagaAttempt':'99999999999999999999'}",
     "{'saga_attempt':'3x', 'saga_idempotency_key':''}", "{" SUCCEEDED "}", NULL},
    {"renamed fields and a numeric id", RENAMED,
     "{'orderId':17, 'service':'hotel', 'op':'CHARGE', 'ok':false, 'why':'no'}", "{}",
     "{'saga_id':'17', 'command':'hotel', 'outcome':'rejected', 'result':{'reason':'no'}}", NULL},
    {"a BOM, CRLF and a NUL", "{}", "\xEF\xBB\xBF{" RESERVED ", 'reason':'a\\u0000'}\r\n", "{}",
     "{" SUCCEEDED ", 'result':{'reason':'a\\ufffd'}}", NULL},
    {"no value", "{}", NULL, "{}", NULL, "not a JSON object"},
    {"not JSON", "{}", "<html>", "{}", NULL, "not a JSON object"},
    {"an array", "{}", "[]", "{}", NULL, "not a JSON object"},
    {"no id", "{}", "{'step':'HOTEL', 'action':'RESERVE', 'success':true}", "{}", NULL, "id_field"},
    {"no step", "{}", "{'bookingId':'BK-1', 'action':'RESERVE', 'success':true}", "{}", NULL, "step_field"},
    {"no action", "{}", "{" FROM_HOTEL ", 'success':true}", "{}", NULL, "action_field"},
    {"a part of an action is none", "{}", "{" FROM_HOTEL ", 'action':'CAN', 'success':true}", "{}", NULL,
     "action_field"},
    {"a missing success is no failure", "{}", "{" FROM_HOTEL ", 'action':'RESERVE'}", "{}", NULL,
     "success_field"},
    {"native: saga_advance's arguments, and no others", NATIVE,
     "{" STEP ", 'outcome':'pending', 'result':[1], 'attempt':2, 'idempotency_key':'k-1', 'event_id':'e',"
     " 'retry_after':'1 hour', 'other':1}",
     "{}",
     "{" STEP ", 'outcome':'pending', 'result':[1], 'attempt':2, 'idempotency_key':'k-1', 'event_id':'e',"
     " 'retry_after':'1 hour'}",
     NULL},
    {"native: nulls are left out", NATIVE, "{" SUCCEEDED ", 'result':null, 'event_id':null, 'attempt':null}",
     "{'saga_attempt':'4'}", "{" SUCCEEDED ", 'attempt':4}", NULL},
    {"native: retry is not certain over Kafka", NATIVE, "{" STEP ", 'outcome':'retry'}", "{}",
     "{" STEP ", 'outcome':'unknown'}", NULL},
    {"native: an undo may be rejected", NATIVE, "{" UNDO ", 'outcome':'rejected'}", "{}",
     "{" UNDO ", 'outcome':'rejected'}", NULL},
    {"native: an event id may be a number", NATIVE, "{" SUCCEEDED ", 'event_id':7}", "{}",
     "{" SUCCEEDED ", 'event_id':7}", NULL},
    {"native: but not one that may have been rounded", NATIVE, "{" SUCCEEDED ", 'event_id':9007199254740992}",
     "{}", NULL, "event_id"},
    {"native: nor an object", NATIVE, "{" SUCCEEDED ", 'event_id':{}}", "{}", NULL, "event_id"},
    {"native: a fraction is no echo of a key", NATIVE, "{" SUCCEEDED ", 'idempotency_key':1.5}", "{}",
     "{" SUCCEEDED "}", NULL},
    {"native: no such outcome", NATIVE, "{" STEP ", 'outcome':'ok'}", "{}", NULL, "outcome"},
    {"native: no command", NATIVE, "{'saga_id':'BK-1', 'outcome':'succeeded'}", "{}", NULL, "command"},
};

/* The tables write JSON with apostrophes. The caller frees it. */
static char *requoted(const char *text)
{
    char *copy = text ? g_strdup(text) : NULL;

    for (char *at = copy; at && (at = strchr(at, '\''));)
        *at = '"';
    return copy;
}

static json_t *parsed(const char *text)
{
    char *json = requoted(text);
    json_t *value = must(json_loads(json, 0, NULL));

    free(json);
    return value;
}

static json_t *settings_with(const char *changes)
{
    json_t *settings = parsed(spring_defaults);

    json_object_update_new(settings, parsed(changes));
    return settings;
}

/* Takes over `got`. */
static void expect(json_t *got, const char *expected, const char *name)
{
    char *json = requoted(expected);

    tap_json(got, json, name);
    free(json);
    json_decref(got);
}

static struct command command_from(const char *text)
{
    struct command command;
    char *json = requoted(text);

    command_parse(&command, json);
    free(json);
    return command;
}

static void test_command(const struct command_case *test)
{
    json_t *settings = settings_with(test->settings);
    struct command command = command_from(test->command);
    const char *why;
    char *value = command_value(settings, &command, &why);

    expect(value ? json_loads(value, 0, NULL) : NULL, test->value, test->name);
    if (test->why)
        tap_text(why, test->why, "and it says why");
    free(value);
    command_free(&command);
    json_decref(settings);
}

static void test_reply(const struct reply_case *test)
{
    json_t *settings = settings_with(test->settings);
    json_t *headers = parsed(test->headers);
    char *value = requoted(test->value);
    const char *why;

    expect(reply_report(settings, value, value ? strlen(value) : 0, headers, &why), test->report, test->name);
    if (test->why)
        tap_ok(why && strstr(why, test->why), "and it says why");
    free(value);
    json_decref(headers);
    json_decref(settings);
}

#define TRACE "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
#define ALWAYS                                                                                               \
    "'content-type':'application/json', 'saga_attempt':'2', 'saga_idempotency_key':'k-1', "                  \
    "'saga_may_retry':'false'"

static void test_headers(void)
{
    struct command plain = command_from("{" HOTEL "}");
    struct command traced = command_from("{" HOTEL ", 'meta':{'traceparent':'" TRACE "'}}");

    expect(command_headers(&plain, NULL), "{" ALWAYS "}", "headers");
    expect(command_headers(&traced, "com.example.Command"),
           "{" ALWAYS ", 'traceparent':'" TRACE "', '__TypeId__':'com.example.Command'}",
           "headers with a trace and a type");
    plain.may_retry = true;
    expect(command_headers(&plain, NULL), "{" ALWAYS ", 'saga_may_retry':'true'}",
           "headers of a try that is not the last");
    command_free(&plain);
    command_free(&traced);
}

int main(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(command_cases); i++)
        test_command(&command_cases[i]);
    for (size_t i = 0; i < G_N_ELEMENTS(reply_cases); i++)
        test_reply(&reply_cases[i]);
    test_headers();

    g_auto(GStrv) items = text_split(" a ,b,, c.d ", WORD_SEPARATORS);

    tap_ok(g_strv_equal((const char **)items, (const char *[]){"a", "b", "c.d", NULL}),
           "a list with stray spaces");
    tap_ok(topic_name_valid("tour.hotel-commands_2"), "a topic's name");
    tap_ok(!topic_name_valid("") && !topic_name_valid("..") && !topic_name_valid("^tour.*"),
           "names that Kafka refuses, or would take for a pattern");
    return tap_done();
}
