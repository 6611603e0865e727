#include "tap.h"

#define BAD "\xEF\xBF\xBD"
#define BYTES(literal) literal, sizeof(literal) - 1

static void test_cleaning(void)
{
    static const struct {
        const char *name;
        const char *bytes;
        size_t size;
        const char *clean;
    } cases[] = {
        {"Korean and an emoji stay", BYTES("주문 😀"), "주문 😀"},
        {"NUL", BYTES("a\0b"), "a" BAD "b"},
        {"Latin-1", BYTES("caf\xE9!"), "caf" BAD "!"},
        {"an overlong form", BYTES("\xC0\x80"), BAD BAD},
        {"a surrogate", BYTES("\xED\xA0\x80"), BAD BAD BAD},
        {"beyond U+10FFFF", BYTES("\xF4\x90\x80\x80"), BAD BAD BAD BAD},
        {"a character cut short", BYTES("\xEC\xA3"), BAD BAD},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        char *clean = g_utf8_make_valid(cases[i].bytes, cases[i].size);

        tap_text(clean, cases[i].clean, cases[i].name);
        free(clean);
    }
}

static void test_parsing(void)
{
    static const struct {
        const char *name;
        const char *bytes;
        size_t size;
        const char *written;
    } cases[] = {
        {"a byte order mark", BYTES("\xEF\xBB\xBF{}"), "{}"},
        {"an escaped NUL, in a key too", BYTES("{\"a\\u0000\":\"\\u0000\"}"), "{\"a" BAD "\":\"" BAD "\"}"},
        {"an escaped backslash before u0000", BYTES("\"\\\\u0000\""), "\"\\\\u0000\""},
        {"half a surrogate pair", BYTES("\"\\ud83d \\ude00\""), "\"" BAD " " BAD "\""},
        {"a whole pair", BYTES("\"\\ud83d\\ude00\""), "\"😀\""},
        {"raw NUL and bad UTF-8 in a string", BYTES("\"\0\xFF\""), "\"" BAD BAD "\""},
        {"decimals and large integers", BYTES("[19.99, 9007199254740993]"), "[19.99,9007199254740993]"},
        {"an integer past 64 bits", BYTES("[100000000000000000000]"), "[100000000000000000000]"},
        {"and the id beside it", BYTES("[18446744073709551615, 1234567890123456789]"),
         "[18446744073709551615,1234567890123456789]"},
        {"decimals as written", BYTES("[12345678901234.56, 19.90, -0.0, 1E+400]"),
         "[12345678901234.56,19.90,-0.0,1E+400]"},
        {"numbers in strings", BYTES("[\"\\\" 1.50\", \"\\u00001.50\", 1.50]"),
         "[\"\\\" 1.50\",\"" BAD "1.50\",1.50]"},
        {"two points", BYTES("[1.2.3]"), NULL},
        {"a leading zero", BYTES("[01.5]"), NULL},
        {"a number as a key", BYTES("{1.5: 2}"), NULL},
        {"HTML", BYTES("<html>"), NULL},
        {"a backslash at the end", BYTES("\"\\"), NULL},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        json_t *value = json_from_bytes(cases[i].bytes, cases[i].size);
        char *written = value ? json_to_text(value) : NULL;

        tap_text(written, cases[i].written, cases[i].name);
        free(written);
        json_decref(value);
    }
}

static void test_secrets(void)
{
    static const struct {
        const char *name;
        const char *given;
        const char *scrubbed;
        bool is_data;
    } cases[] = {
        {"a secret in a value", "{\"a\":[\"bad key sk_test_1.\"]}", "{\"a\":[\"bad key *********.\"]}",
         false},
        {"a secret as a key", "{\"sk_test_1\":1}", "{\"*********\":1}", false},
        {"a secret as Basic credentials", "\"Basic c2tfdGVzdF8xOg==\"", "\"Basic ****************\"", false},
        {"the token of a header", "\"Bearer of tok_12345\"", "\"Bearer of *********\"", false},
        {"a very short secret spoils nothing", "\"abc\"", "\"abc\"", false},
        {"a header in an error", "\"acme-shop-1\"", "\"*********-1\"", false},
        {"but not in data", "{\"acme-shop\":\"acme-shop\"}", "{\"acme-shop\":\"acme-shop\"}", true},
        {"a credential in data", "\"key=sk_test_1&\"", "\"key=*********&\"", true},
        {"but not in a longer id", "[\"sk_test_12\",\"a-sk_test_1\"]", "[\"sk_test_12\",\"a-sk_test_1\"]",
         true},
        {"unless it is too long for chance", "\"%20c2tfdGVzdF8xOg==\"", "\"%20****************\"", true},
    };

    secret_remember("sk_test_1", true);
    secret_remember("Bearer tok_12345", true);
    secret_remember("b", true);
    secret_remember("acme-shop", false);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        json_t *given = json_loads(cases[i].given, JSON_DECODE_ANY, NULL);
        json_t *scrubbed = json_scrubbed(given, cases[i].is_data);

        tap_json(scrubbed, cases[i].scrubbed, cases[i].name);
        json_decref(scrubbed);
        json_decref(given);
    }
}

static void expect_excerpt_end(const char *tail, const char *expected, const char *name)
{
    char *text = g_strdup_printf("%1995s%s", "", tail);
    json_t *excerpt = text_excerpt(text, strlen(text));

    tap_text(json_string_value(excerpt) + 1995, expected, name);
    json_decref(excerpt);
    free(text);
}

int main(void)
{
    test_cleaning();
    test_parsing();
    test_secrets();
    expect_excerpt_end("가나다", "가", "an excerpt ends between characters");
    expect_excerpt_end("sk_test_1", "*****", "an excerpt does not end in half a secret");
    return tap_done();
}
