#include "secrets.h"

#define EXCERPT_BYTES 2000

/* Anything shorter would match by chance, and spoil the ids in a provider's result. */
#define SHORTEST_SECRET 8

/* A shorter credential may still be a word, so in data it is masked only where it stands alone. */
#define SHORTEST_UNIQUE 16

/* Filled while the configuration is read, and only read afterwards. */
static GSList *secrets;
static GSList *credentials; /* some of those */

static void remember(char *secret, bool is_credential)
{
    secrets = g_slist_append(secrets, secret);
    if (is_credential)
        credentials = g_slist_append(credentials, secret);
}

void secret_remember(const char *secret, bool is_credential)
{
    if (strlen(secret) < SHORTEST_SECRET)
        return;

    g_autofree char *user = g_strconcat(secret, ":", NULL);
    g_auto(GStrv) words = text_split(secret, WHITE_SPACE);

    /* A provider may echo the header, or only the token of "Bearer TOKEN". */
    remember(g_strdup(secret), is_credential);
    remember(g_base64_encode((const guchar *)user, strlen(user)), is_credential);
    for (char **word = words; *word; word++)
        if (strlen(*word) >= SHORTEST_SECRET && !text_equal(*word, secret))
            remember(g_strdup(*word), is_credential);
}

static bool is_in_word(char letter)
{
    return g_ascii_isalnum(letter) || letter == '_' || letter == '-';
}

/* Masks in place and byte for byte, so the text never grows. */
static char *scrubbed_text(const char *bytes, ssize_t size, bool is_data)
{
    char *text = g_utf8_make_valid(bytes, size);

    for (const GSList *secret = is_data ? credentials : secrets; secret; secret = secret->next) {
        size_t length = strlen(secret->data);

        for (char *at = text; (at = strstr(at, secret->data)); at++)
            if (!is_data || length >= SHORTEST_UNIQUE ||
                !((at > text && is_in_word(at[-1])) || is_in_word(at[length])))
                memset(at, '*', length);
    }
    return text;
}

json_t *text_excerpt(const char *bytes, ssize_t size)
{
    g_autofree char *text = scrubbed_text(bytes, size, false);
    const char *end;

    g_utf8_validate(text, strnlen(text, EXCERPT_BYTES), &end);
    return must(json_stringn(text, end - text));
}

json_t *error_result(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *message = g_strdup_vprintf(format, args);
    va_end(args);
    return must(json_pack("{s:o}", "error", text_excerpt(message, -1)));
}

static bool is_fit_text(const char *text, size_t size, bool is_data)
{
    for (const GSList *secret = is_data ? credentials : secrets; secret; secret = secret->next)
        if (strstr(text, secret->data))
            return false;
    return g_utf8_validate_len(text, size, NULL);
}

static bool is_fit(const json_t *value, bool is_data)
{
    json_t *member;
    const char *key;
    size_t index;

    if (json_is_text(value))
        return is_fit_text(json_string_value(value), json_string_length(value), is_data);
    json_array_foreach (value, index, member)
        if (!is_fit(member, is_data))
            return false;
    json_object_foreach ((json_t *)value, key, member)
        if (!is_fit_text(key, strlen(key), is_data) || !is_fit(member, is_data))
            return false;
    return true;
}

static json_t *scrubbed_copy(const json_t *value, bool is_data)
{
    json_t *copy;
    json_t *member;
    const char *key;
    size_t index;

    if (json_is_text(value)) {
        g_autofree char *text = scrubbed_text(json_string_value(value), json_string_length(value), is_data);

        copy = must(json_string(text));
    } else if (json_is_array(value)) {
        copy = json_array();
        json_array_foreach (value, index, member)
            json_array_append_new(copy, scrubbed_copy(member, is_data));
    } else if (json_is_object(value)) {
        copy = json_object();
        json_object_foreach ((json_t *)value, key, member) {
            g_autofree char *name = scrubbed_text(key, strlen(key), is_data);

            json_object_set_new(copy, name, scrubbed_copy(member, is_data));
        }
    } else {
        copy = json_deep_copy(value);
    }
    return copy;
}

json_t *json_scrubbed(const json_t *value, bool is_data)
{
    return is_fit(value, is_data) ? json_incref((json_t *)value) : scrubbed_copy(value, is_data);
}
