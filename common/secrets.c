#include "secrets.h"

#define EXCERPT_BYTES 2000

/* Anything shorter would match by chance, and spoil the ids in a provider's result. */
#define SHORTEST_SECRET 8

/* Filled while the configuration is read, and only read afterwards. */
static GSList *secrets;

void secret_remember(const char *secret)
{
    if (strlen(secret) < SHORTEST_SECRET)
        return;

    g_autofree char *user = g_strconcat(secret, ":", NULL);
    g_auto(GStrv) words = text_split(secret, WHITE_SPACE);

    /* A provider may echo the header, or only the token of "Bearer TOKEN". */
    secrets = g_slist_append(secrets, g_strdup(secret));
    secrets = g_slist_append(secrets, g_base64_encode((const guchar *)user, strlen(user)));
    for (char **word = words; *word; word++)
        if (strlen(*word) >= SHORTEST_SECRET && !text_equal(*word, secret))
            secrets = g_slist_append(secrets, g_strdup(*word));
}

/* Masks in place and byte for byte, so the text never grows. */
static char *scrubbed_text(const char *bytes, size_t size)
{
    char *text = g_utf8_make_valid(bytes, size);

    for (const GSList *secret = secrets; secret; secret = secret->next)
        for (char *at = text; (at = strstr(at, secret->data));)
            for (size_t left = strlen(secret->data); left > 0; left--)
                *at++ = '*';
    return text;
}

json_t *text_excerpt(const char *bytes, size_t size)
{
    g_autofree char *text = scrubbed_text(bytes, size);
    const char *end;

    g_utf8_validate(text, strnlen(text, EXCERPT_BYTES), &end);
    return must(json_stringn(text, end - text));
}

json_t *error_vresult(const char *format, va_list args)
{
    g_autofree char *message = g_strdup_vprintf(format, args);

    return must(json_pack("{s:o}", "error", text_excerpt(message, strlen(message))));
}

json_t *error_result(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    json_t *result = error_vresult(format, args);
    va_end(args);
    return result;
}

json_t *json_scrubbed(const json_t *value)
{
    json_t *copy;
    json_t *member;
    const char *key;
    size_t index;

    if (json_is_text(value)) {
        g_autofree char *text = scrubbed_text(json_string_value(value), json_string_length(value));

        copy = must(json_string(text));
    } else if (json_is_array(value)) {
        copy = must(json_array());
        json_array_foreach (value, index, member)
            json_array_append_new(copy, json_scrubbed(member));
    } else if (json_is_object(value)) {
        copy = must(json_object());
        json_object_foreach ((json_t *)value, key, member) {
            g_autofree char *name = scrubbed_text(key, strlen(key));

            json_object_set_new(copy, name, json_scrubbed(member));
        }
    } else {
        copy = json_deep_copy(value);
    }
    return copy;
}
