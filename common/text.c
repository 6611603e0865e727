#include "text.h"

#include <ctype.h>
#include <curl/curl.h>
#include <openssl/evp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXCERPT_BYTES 2000
#define REPLACEMENT "\xEF\xBF\xBD"

/* Anything shorter would match by chance, and spoil the ids in a provider's result. */
#define SHORTEST_SECRET 8

/* Filled while the configuration is read, and only read afterwards. */
static json_t *secrets;

void *must(void *allocated)
{
    if (!allocated) {
        (void)fputs("{\"level\":\"error\",\"message\":\"out of memory\"}\n", stderr);
        _Exit(EXIT_FAILURE);
    }
    return allocated;
}

void *allocate(size_t size)
{
    return must(calloc(1, size));
}

bool text_equal(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

char *text_vformat(const char *format, va_list args)
{
    char *text = NULL;

    return must(vasprintf(&text, format, args) < 0 ? NULL : text);
}

char *text_format(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    char *text = text_vformat(format, args);
    va_end(args);
    return text;
}

char *text_join(const char *first, const char *second, const char *third)
{
    char *text = must(malloc(strlen(first) + strlen(second) + strlen(third) + 1));

    stpcpy(stpcpy(stpcpy(text, first), second), third);
    return text;
}

char *text_base64(const void *bytes, size_t size)
{
    char *text = allocate((size + 2) / 3 * 4 + 1);

    EVP_EncodeBlock((unsigned char *)text, bytes, (int)size);
    return text;
}

char *url_escape(const char *text)
{
    char *escaped = must(curl_easy_escape(NULL, text, 0));
    char *copy = must(strdup(escaped));

    curl_free(escaped);
    return copy;
}

char *percent_encode(const char *text, const char *also, bool beyond_ascii)
{
    char *encoded = must(malloc(strlen(text) * 3 + 1));
    char *end = encoded;

    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at < ' ' || *at == 0x7F || (*also && strchr(also, *at)) || (beyond_ascii && *at >= 0x80))
            end += snprintf(end, 4, "%%%02X", *at);
        else
            *end++ = (char)*at;
    }
    *end = '\0';
    return encoded;
}

char *text_lowercase(char *text)
{
    for (char *at = text; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return text;
}

void bytes_append(char **buffer, size_t *size, const char *bytes, size_t length)
{
    *buffer = must(realloc(*buffer, *size + length + 1));
    *(char *)mempcpy(*buffer + *size, bytes, length) = '\0';
    *size += length;
}

/* The length of the well-formed character at `at`; 0 for NUL and for anything else. */
static size_t character_length(const unsigned char *at, size_t left)
{
    static const unsigned least[] = {0, 0, 0x80, 0x800, 0x10000};

    if (at[0] < 0x80)
        return at[0] != 0;

    size_t length = at[0] >= 0xF0 ? 4 : at[0] >= 0xE0 ? 3 : 2;
    unsigned code = at[0] & (0x7FU >> length);

    if (at[0] < 0xC0 || at[0] > 0xF4 || length > left)
        return 0;
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xC0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3FU);
    }
    return code < least[length] || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000) ? 0 : length;
}

static size_t clean_length(const char *bytes, size_t size)
{
    size_t at = 0;

    for (size_t length;
         at < size && (length = character_length((const unsigned char *)bytes + at, size - at)) > 0;)
        at += length;
    return at;
}

char *text_clean(const char *bytes, size_t size)
{
    size_t at = clean_length(bytes, size);
    char *text = must(malloc(at + (size - at) * strlen(REPLACEMENT) + 1));
    char *end = mempcpy(text, bytes, at);

    while (at < size) {
        size_t length = clean_length(bytes + at + 1, size - at - 1);

        end = mempcpy(stpcpy(end, REPLACEMENT), bytes + at + 1, length);
        at += 1 + length;
    }
    *end = '\0';
    return text;
}

static void remember(const char *secret, size_t length)
{
    if (!secrets)
        secrets = must(json_array());
    if (length >= SHORTEST_SECRET)
        json_array_append_new(secrets, json_stringn(secret, length));
}

void secret_remember(const char *secret)
{
    char *user = text_format("%s:", secret);
    char *basic = text_base64(user, strlen(user));

    /* A provider may echo the header, or only the token of "Bearer TOKEN". */
    remember(secret, strlen(secret));
    if (strlen(secret) >= SHORTEST_SECRET)
        remember(basic, strlen(basic));
    for (const char *word = secret; strpbrk(secret, WHITE_SPACE) && *word;
         word += strspn(word, WHITE_SPACE)) {
        size_t length = strcspn(word, WHITE_SPACE);

        remember(word, length);
        word += length;
    }
    free(basic);
    free(user);
}

/* Masks in place and byte for byte, so the text never grows. */
static char *scrubbed_text(const char *bytes, size_t size)
{
    char *text = text_clean(bytes, size);
    size_t index;
    json_t *secret;

    json_array_foreach (secrets, index, secret) {
        for (char *at = text; (at = strstr(at, json_string_value(secret)));)
            for (size_t left = json_string_length(secret); left > 0; left--)
                *at++ = '*';
    }
    return text;
}

json_t *text_excerpt(const char *bytes, size_t size)
{
    char *text = scrubbed_text(bytes, size);
    size_t length = strnlen(text, EXCERPT_BYTES);

    while ((text[length] & 0xC0) == 0x80)
        length--;

    json_t *excerpt = must(json_stringn(text, length));

    free(text);
    return excerpt;
}

json_t *json_scrubbed(const json_t *value)
{
    json_t *copy;
    json_t *member;
    const char *key;
    size_t index;

    if (json_is_text(value)) {
        char *text = scrubbed_text(json_string_value(value), json_string_length(value));

        copy = must(json_string(text));
        free(text);
    } else if (json_is_array(value)) {
        copy = must(json_array());
        json_array_foreach (value, index, member)
            json_array_append_new(copy, json_scrubbed(member));
    } else if (json_is_object(value)) {
        copy = must(json_object());
        json_object_foreach ((json_t *)value, key, member) {
            char *name = scrubbed_text(key, strlen(key));

            json_object_set_new(copy, name, json_scrubbed(member));
            free(name);
        }
    } else {
        copy = json_deep_copy(value);
    }
    return copy;
}

const char *after_bom(const char *text)
{
    return strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? text + 3 : text;
}

json_t *json_at(const json_t *root, const char *path)
{
    for (;;) {
        size_t length = strcspn(path, ".");
        json_t *member = json_object_getn(root, path, length);

        if (!path[length])
            return member;
        root = member;
        path += length + 1;
    }
}

const char *json_text_at(const json_t *root, const char *path)
{
    const json_t *value = json_at(root, path);

    return json_is_text(value) ? json_string_value(value) : NULL;
}

bool json_is_text(const json_t *value)
{
    return json_is_string(value) && (json_string_length(value) == 0 || *json_string_value(value));
}

size_t json_number_length(const char *text)
{
    static const char digits[] = "0123456789";
    const char *at = text + (*text == '-');

    if (!isdigit((unsigned char)*at))
        return 0;
    at += *at == '0' ? 1 : strspn(at, digits);
    if (*at == '.' && isdigit((unsigned char)at[1]))
        at += 1 + strspn(at + 1, digits);
    if (*at == 'e' || *at == 'E') {
        const char *exponent = at + 1 + (at[1] == '+' || at[1] == '-');

        at = isdigit((unsigned char)*exponent) ? exponent + strspn(exponent, digits) : at;
    }
    return (size_t)(at - text);
}

size_t json_quoted_length(const char *text)
{
    const char *at = text + 1;

    while (*(at += strcspn(at, "\\\"")) == '\\')
        at += at[1] ? 2 : 1;
    return (size_t)(at - text) + (*at == '"');
}

static char *unmark_numbers(char *text)
{
    const size_t mark = strlen(EXACT_NUMBER_MARK);
    char *end = text;

    for (const char *at = text; *at;) {
        size_t length = *at == '"' ? json_quoted_length(at) : 1;
        bool is_number = length > mark + 1 && strncmp(at, EXACT_NUMBER_MARK, mark) == 0 &&
                         json_number_length(at + mark) == length - mark - 1;

        for (size_t i = is_number ? mark : 0; i < length - is_number; i++)
            *end++ = at[i];
        at += length;
    }
    *end = '\0';
    return text;
}

char *json_to_text(const json_t *value)
{
    /* Any decimal of up to 15 digits survives a double; the default of 17 would show the error. */
    char *text = must(json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15)));

    return strstr(text, EXACT_NUMBER_MARK) ? unmark_numbers(text) : text;
}
