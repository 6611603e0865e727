#include "config.h"

#include "config_value.h"
#include "common/log.h"

#include <ctype.h>
#include <curl/curl.h>
#include <errno.h>
#include <ini.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_LINE_BYTES 8192
#define MAX_VALUE_FILE_BYTES 65536
#define MAX_COUNT 1000000

static const char *file_name = "";
static struct section *sections;
static int error_count;

struct reader {
    FILE *file;
    int line;
    struct section *section;
};

PRINTF_LIKE(2) static void error_at(int line, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    char *message = text_vformat(format, args);
    va_end(args);

    if (line)
        (void)fprintf(stderr, "%s:%d: %s\n", file_name, line, message);
    else
        (void)fprintf(stderr, "%s: %s\n", file_name, message);
    free(message);
    error_count++;
}

void config_error(const struct section *section, const char *key, const char *format, ...)
{
    const json_t *entry = section ? json_object_get(section->written, key) : NULL;
    int line = entry ? (int)setting_number(entry, "line") : section ? section->line : 0;
    va_list args;

    va_start(args, format);
    char *message = text_vformat(format, args);
    va_end(args);

    error_at(line, "%s", message);
    free(message);
}

void config_warn(const struct section *section, const char *message)
{
    log_event(LEVEL_WARN, message, "file", file_name, "section", section->kind, "name",
              *section->name ? section->name : NULL);
}

int config_error_count(void)
{
    return error_count;
}

const char *setting_text(const json_t *settings, const char *key)
{
    return json_string_value(json_object_get(settings, key));
}

int64_t setting_number(const json_t *settings, const char *key)
{
    return json_integer_value(json_object_get(settings, key));
}

bool setting_flag(const json_t *settings, const char *key)
{
    return json_is_true(json_object_get(settings, key));
}

struct section *config_sections(void)
{
    return sections;
}

struct section *config_next(const char *kind, const struct section *after)
{
    struct section *section = after ? after->next : sections;

    while (section && !text_equal(section->kind, kind))
        section = section->next;
    return section;
}

size_t config_count(const char *kind)
{
    size_t count = 0;

    for (const struct section *section = NULL; (section = config_next(kind, section));)
        count++;
    return count;
}

struct section *config_find(const char *kind, const char *name)
{
    struct section *section = config_next(kind, NULL);

    while (section && !text_equal(section->name, name))
        section = config_next(kind, section);
    return section;
}

static char *trimmed(const char *text, size_t length)
{
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        length--;
    for (; length > 0 && isspace((unsigned char)*text); text++)
        length--;
    return must(strndup(text, length));
}

static struct section *add_section(const char *header, int line)
{
    struct section *section = allocate(sizeof(*section));
    struct section **end = &sections;
    size_t kind_length = strcspn(header, WHITE_SPACE);

    *section = (struct section){
        .kind = trimmed(header, kind_length),
        .name = value_unquote(trimmed(header + kind_length, strlen(header + kind_length))),
        .settings = must(json_object()),
        .written = must(json_object()),
        .line = line,
    };

    const struct section *twin = config_find(section->kind, section->name);

    if (twin)
        error_at(line, "[%s] is already on line %d", header, twin->line);
    while (*end)
        end = &(*end)->next;
    *end = section;
    return section;
}

void config_require(const char *kind)
{
    if (!config_next(kind, NULL))
        add_section(kind, 0);
}

/* Text that is copied from a web page has no-break spaces. */
static char *with_plain_spaces(char *text)
{
    char *end = text;

    for (const char *at = text; *at; at++) {
        bool no_break = strncmp(at, "\u00A0", 2) == 0;

        *end++ = (char)(no_break ? ' ' : *at);
        at += no_break;
    }
    *end = '\0';
    return text;
}

/* Feeds inih, and notes what it does not tell: line numbers, empty sections, and long section names whole. */
static char *read_line(char *buffer, int size, void *arg)
{
    struct reader *reader = arg;
    char *raw = NULL;
    size_t capacity = 0;
    ssize_t length = getline(&raw, &capacity, reader->file);

    if (length < 0) {
        free(raw);
        return NULL;
    }
    reader->line++;

    char *clean = text_clean(raw, (size_t)length);
    bool is_utf8 = (size_t)length == strlen(clean);
    const char *start = after_bom(with_plain_spaces(clean));
    char *text = trimmed(start, strlen(start));
    bool comment = text[0] == ';' || text[0] == '#';
    char *end = buffer;

    if (!comment && !is_utf8) {
        error_at(reader->line, "this is not UTF-8 text; save the file as UTF-8");
        buffer = NULL;
    } else if (strchr(text, '\r')) {
        error_at(reader->line, "lines must end in LF or CRLF, not in CR alone");
        buffer = NULL;
    } else if (!comment && length >= size) {
        error_at(reader->line, "a line has at most %d bytes; put a long value in a file: key = file:PATH",
                 size - 1);
    } else if (!comment) {
        end = stpcpy(buffer, text);
        if (text[0] == '[' && strchr(text, ']')) {
            char *header = trimmed(text + 1, strcspn(text + 1, "]"));

            reader->section = add_section(header, reader->line);
            free(header);
        }
    }
    *end = '\0';
    free(text);
    free(clean);
    free(raw);
    return buffer;
}

static int take_entry(void *arg, const char *header, const char *key, const char *value)
{
    const struct reader *reader = arg;
    const json_t *twin = reader->section ? json_object_get(reader->section->written, key) : NULL;
    enum comment comment;
    const char *problem;
    char *text = value_read(value, &comment, &problem);

    (void)header;
    if (!reader->section)
        error_at(reader->line, "\"%s\" comes before any [section]", key);
    else if (twin)
        error_at(reader->line, "\"%s\" is already set on line %d", key, (int)setting_number(twin, "line"));
    else if (problem)
        error_at(reader->line, "the value of %s %s", key, problem);
    else
        json_object_set_new(
            reader->section->written, key,
            json_pack("{s:s, s:i, s:i}", "value", text, "line", reader->line, "comment", comment));
    free(text);
    return 1;
}

void config_read(const char *path)
{
    struct reader reader = {.file = fopen(path, "re")};

    file_name = path;
    ini_max_line = MAX_LINE_BYTES;
    ini_allow_inline_comments = false; /* inih would find them inside quotes */

    int bad_line = reader.file ? ini_parse_stream(read_line, &reader, take_entry, &reader) : 0;

    if (!reader.file || ferror(reader.file))
        error_at(0, "could not read the file: %s", strerror(errno));
    else if (bad_line)
        error_at(bad_line, "expected [section] or key = value");
    if (reader.file)
        (void)fclose(reader.file);
}

static char *value_from_file(const struct section *section, const char *key, const char *path)
{
    FILE *file = fopen(path, "re");
    char *bytes = allocate(MAX_VALUE_FILE_BYTES + 2);
    size_t size = file ? fread(bytes, 1, MAX_VALUE_FILE_BYTES + 1, file) : 0;
    char *value = NULL;

    if (!file || ferror(file))
        config_error(section, key, "%s: could not read \"%s\": %s", key, path, strerror(errno));
    else if (size > MAX_VALUE_FILE_BYTES || size != strlen(bytes))
        config_error(section, key, "%s: \"%s\" must hold at most 64 kB of UTF-8 text", key, path);
    else
        value = trimmed(after_bom(bytes), strlen(after_bom(bytes)));
    if (file)
        (void)fclose(file);
    free(bytes);
    return value;
}

static bool is_reference(const char *written)
{
    return strncmp(written, "env:", 4) == 0 || strncmp(written, "file:", 5) == 0;
}

/* The text that a value stands for, or NULL after an error. */
static char *resolve(const struct section *section, const char *key, const char *written)
{
    if (!is_reference(written))
        return must(strdup(written));

    const char *after_colon = strchr(written, ':') + 1;
    char *source = value_unquote(trimmed(after_colon, strlen(after_colon)));
    const char *variable = written[0] == 'e' ? getenv(source) : NULL;
    char *value = variable ? trimmed(variable, strlen(variable)) : NULL;

    if (written[0] == 'f')
        value = value_from_file(section, key, source);
    else if (!variable)
        config_error(section, key, "%s: the environment variable %s is not set", key, source);
    free(source);

    /* Docker's --env-file, for one, leaves them on. */
    return value ? value_unquote(value) : NULL;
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
    for (size_t i = 0; duration && i < LENGTH_OF(units); i++)
        if (text_equal(unit, units[i].name))
            return json_integer(number * units[i].ms);
    return duration || *unit ? NULL : json_integer(number);
}

static bool is_among(const char *text, const char *choices)
{
    char *list = text_format("|%s|", choices);
    char *item = text_format("|%s|", text);
    bool found = !strchr(text, '|') && strstr(list, item);

    free(item);
    free(list);
    return found;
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
        *expected = "a duration such as 250ms, 10s, 5m, 2h or 1d";
        return parse_quantity(text, true);
    case CONFIG_BOOLEAN:
        *expected = "true or false";
        return is_among(text, "true|yes|on")    ? json_true()
               : is_among(text, "false|no|off") ? json_false()
                                                : NULL;
    case CONFIG_URL:
        *expected = "an http:// or https:// URL with no user or password";
        return is_http_url(text) ? json_string(text) : NULL;
    case CONFIG_FILE:
        *expected = "the path of a readable file";
        return access(text, R_OK) == 0 ? json_string(text) : NULL;
    default:
        *expected = key->choices ? key->choices : "UTF-8 text";
        return !key->choices || is_among(text, key->choices) ? json_string(text) : NULL;
    }
}

static bool is_prefix(const struct config_key *key)
{
    return key->name[strlen(key->name) - 1] == '.';
}

/* No message quotes the value: a secret may have been put in the wrong place. */
static void apply_value(struct section *section, const struct config_key *key, const char *name,
                        const char *written)
{
    if (key->type == CONFIG_SECRET && !is_reference(written)) {
        config_error(section, name, "%s is a secret: write env:VARIABLE or file:PATH", name);
        return;
    }

    char *text = resolve(section, name, written);
    const char *expected = NULL;
    json_t *value = text ? convert(key, text, &expected) : NULL;

    if (text && !*text && (is_reference(written) || key->required))
        config_error(section, name, "%s is empty", name);
    else if (text && !value)
        config_error(section, name, "%s must be %s", name, expected);
    if (value && is_reference(written) && (key->type == CONFIG_SECRET || key->type == CONFIG_SENSITIVE))
        secret_remember(text);
    free(text);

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
            if (is_prefix(key) ? strncmp(name, key->name, strlen(key->name)) == 0 && name[strlen(key->name)]
                               : text_equal(name, key->name))
                found = key;
    return found;
}

static void refuse_key(const struct section *section, const struct config_key *const *tables,
                       const char *name)
{
    char *known = NULL;
    size_t size;
    FILE *list = must(open_memstream(&known, &size));

    for (; *tables; tables++)
        for (const struct config_key *key = *tables; key->name; key++)
            (void)fprintf(list, "%s%s%s", ftell(list) ? ", " : "", key->name, is_prefix(key) ? "NAME" : "");
    (void)fclose(list);
    config_error(section, name, "unknown key \"%s\"; this [%s] takes %s", name, section->kind, known);
    free(known);
}

/* Only free text can have " #" in it. In a header, " ; " is usual too. */
static bool comment_may_be_text(const struct config_key *key, const json_t *entry)
{
    int64_t comment = setting_number(entry, "comment");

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
