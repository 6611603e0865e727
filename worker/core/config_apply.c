/* From the values as written to a section's settings. */
#include "config.h"

#include <curl/curl.h>
#include <unistd.h>

#define MAX_VALUE_FILE_BYTES 65536
#define MAX_COUNT 1000000
#define CREDENTIAL_NAMES "auth|cookie|credential|key|pass|secret|session|signature|token"

static char *value_from_file(const struct section *section, const char *key, const char *path)
{
    FILE *file = fopen(path, "re");
    g_autofree char *bytes = g_strnfill(MAX_VALUE_FILE_BYTES + 1, 0);
    size_t size = file ? fread(bytes, 1, MAX_VALUE_FILE_BYTES + 1, file) : 0;
    char *value = NULL;

    if (!file || ferror(file))
        config_error(section, key, "%s: could not read \"%s\": %s", key, path, strerror(errno));
    else if (size > MAX_VALUE_FILE_BYTES || size != strlen(bytes))
        config_error(section, key, "%s: \"%s\" must hold at most 64 kB of UTF-8 text", key, path);
    else
        value = g_strdup(after_bom(bytes));
    if (file)
        (void)fclose(file);
    return value;
}

static bool is_reference(const char *written)
{
    return after_prefix(written, "env:") || after_prefix(written, "file:");
}

/* The text that a value stands for, or NULL after an error. */
static char *resolve(const struct section *section, const char *key, const char *written)
{
    if (!is_reference(written))
        return g_strdup(written);

    g_autofree char *source = config_unquote(g_strdup(strchr(written, ':') + 1));
    bool is_file = after_prefix(written, "file:");
    char *value = is_file ? value_from_file(section, key, source) : g_strdup(getenv(source));

    if (!is_file && !value)
        config_error(section, key, "%s: the environment variable %s is not set", key, source);

    /* Docker's --env-file, for one, leaves the quotes on. */
    return value ? config_unquote(value) : NULL;
}

static json_t *parse_quantity(const char *text, bool duration)
{
    static const struct {
        const char *name;
        json_int_t ms;
    } units[] = {{"ms", 1}, {"s", 1000}, {"m", 60000}, {"h", 3600000}, {"d", 86400000}};
    char *unit = NULL;
    json_int_t number = strtoll(text, &unit, 10);

    unit += strspn(unit, WHITE_SPACE);
    if (number < 1 || number > MAX_COUNT)
        return NULL;
    for (size_t i = 0; duration && i < G_N_ELEMENTS(units); i++)
        if (text_equal(unit, units[i].name))
            return json_integer(number * units[i].ms);
    return duration || *unit ? NULL : json_integer(number);
}

static bool is_among(const char *text, const char *choices)
{
    g_auto(GStrv) each = g_strsplit(choices, "|", -1);

    return g_strv_contains((const char **)each, text);
}

static bool is_http_url(const char *text)
{
    CURLU *url = must(curl_url());
    bool valid = (strncasecmp(text, "http://", 7) == 0 || strncasecmp(text, "https://", 8) == 0) &&
                 curl_url_set(url, CURLUPART_URL, text, CURLU_DISALLOW_USER) == CURLUE_OK;

    curl_url_cleanup(url);
    return valid;
}

/* NULL if the text does not fit the key; then `expected` says what would. */
static json_t *convert(const struct config_key *key, const char *text, const char **expected)
{
    switch (key->type) {
    case CONFIG_COUNT:
        *expected = "a whole number from 1 to 1000000";
        return parse_quantity(text, false);
    case CONFIG_DURATION:
        *expected = key->choices ? "a duration such as 10s, 5m, 2h or 1d, or off"
                                 : "a duration such as 250ms, 10s, 5m, 2h or 1d";
        return text_equal(text, key->choices) ? json_integer(0) : parse_quantity(text, true);
    case CONFIG_URL:
        *expected = "an http:// or https:// URL with no user or password";
        return is_http_url(text) ? json_string(text) : NULL;
    case CONFIG_FILE:
        *expected = "the path of a readable file";
        return access(text, R_OK) == 0 ? json_string(text) : NULL;
    default:
        *expected = key->choices ?: "UTF-8 text";
        return !key->choices || is_among(text, key->choices) ? json_string(text) : NULL;
    }
}

static bool is_prefix(const struct config_key *key)
{
    return g_str_has_suffix(key->name, ".");
}

/* No message quotes the value: a secret may have been put in the wrong place. */
static void apply_value(struct section *section, const struct config_key *key, const char *name,
                        const char *written)
{
    if (key->type == CONFIG_SECRET && !is_reference(written)) {
        config_error(section, name, "%s is a secret: write env:VARIABLE or file:PATH", name);
        return;
    }

    g_autofree char *text = resolve(section, name, written);
    const char *expected = NULL;
    json_t *value = text ? convert(key, text, &expected) : NULL;

    if (text && !*text && (is_reference(written) || key->required))
        config_error(section, name, "%s is empty", name);
    else if (text && !value)
        config_error(section, name, "%s must be %s", name, expected);
    if (value && is_reference(written) && (key->type == CONFIG_SECRET || key->type == CONFIG_SENSITIVE))
        secret_remember(text, key->type == CONFIG_SECRET ||
                                  g_regex_match_simple(CREDENTIAL_NAMES, name, G_REGEX_CASELESS, 0));

    if (is_prefix(key) && !json_object_get(section->settings, key->name))
        json_object_set_new(section->settings, key->name, json_object());
    if (is_prefix(key))
        json_object_set_new(json_object_get(section->settings, key->name), name + strlen(key->name), value);
    else
        json_object_set_new(section->settings, name, value);
}

static const struct config_key *find_key(const struct config_key *const *tables, const char *name)
{
    const struct config_key *found = NULL;

    for (; *tables; tables++)
        for (const struct config_key *key = *tables; key->name; key++)
            if (is_prefix(key) ? *(after_prefix(name, key->name) ?: "") : text_equal(name, key->name))
                found = key;
    return found;
}

static void refuse_key(const struct section *section, const struct config_key *const *tables,
                       const char *name)
{
    g_autoptr(GString) known = g_string_new(NULL);

    for (; *tables; tables++)
        for (const struct config_key *key = *tables; key->name; key++)
            g_string_append_printf(known, "%s%s%s", known->len ? ", " : "", key->name,
                                   is_prefix(key) ? "NAME" : "");
    config_error(section, name, "unknown key \"%s\"; this [%s] takes %s", name, section->kind, known->str);
}

/* Only free text can have " #" in it. In a header, " ; " is usual too. */
static bool comment_may_be_text(const struct config_key *key, const json_t *entry)
{
    int64_t comment = json_integer_at(entry, "comment");

    if (comment == COMMENT_NONE || key->choices || is_reference(setting_text(entry, "value")))
        return false;
    return key->type == CONFIG_SENSITIVE || (key->type == CONFIG_TEXT && comment == COMMENT_GLUED);
}

void config_apply(struct section *section, const struct config_key *const *tables)
{
    const char *name;
    json_t *entry;

    json_object_foreach (section->written, name, entry) {
        const struct config_key *key = find_key(tables, name);

        if (key && comment_may_be_text(key, entry))
            config_error(section, name,
                         "%s: the # or ; may be text or may begin a comment; put the value in quotes", name);
        else if (key)
            apply_value(section, key, name, setting_text(entry, "value"));
        else
            refuse_key(section, tables, name);
    }
    for (const struct config_key *const *table = tables; *table; table++) {
        for (const struct config_key *key = *table; key->name; key++) {
            if (json_object_get(section->written, key->name) || find_key(tables, key->name) != key)
                continue;
            if (key->fallback)
                apply_value(section, key, key->name, key->fallback);
            else if (key->required)
                config_error(section, NULL, "[%s%s%s] needs \"%s\"", section->kind, *section->name ? " " : "",
                             section->name, key->name);
        }
    }
}
