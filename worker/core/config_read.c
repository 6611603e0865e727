/* The syntax of the configuration file. An INI library would tell no line numbers, and knows no quotes. */
#include "config.h"

#define MAX_LINE_BYTES 8191
#define COMMENT_SIGNS "#;"

/* Cuts off the comment that follows a value without quotes. */
static enum comment cut_comment(char *value)
{
    char *sign = value;

    while ((sign = strpbrk(sign, COMMENT_SIGNS)) && sign > value && !g_ascii_isspace(sign[-1]))
        sign++;
    if (!sign)
        return COMMENT_NONE;

    char next = sign[strspn(sign, COMMENT_SIGNS)];

    *sign = '\0';
    g_strchomp(value);
    return !next || g_ascii_isspace(next) ? COMMENT_APART : COMMENT_GLUED;
}

/* Leaves only what is between the quotes. Returns NULL, or what is wrong. */
static const char *cut_quotes(char *value)
{
    char *end = strchr(value + 1, value[0]);

    if (!end)
        return "has no closing quote";
    if (strcspn(g_strchug(end + 1), COMMENT_SIGNS) > 0)
        return "goes on after its closing quote; put the whole value in one pair, of a kind that it does not "
               "contain";
    end[1] = '\0';
    config_unquote(value);
    return NULL;
}

static void read_entry(const struct section *section, int line, const char *key, char *value)
{
    const json_t *twin = section ? json_object_get(section->written, key) : NULL;
    enum comment comment = COMMENT_NONE;
    const char *problem = NULL;

    if (*value && g_utf8_strchr("“”„‘’", -1, g_utf8_get_char(value)))
        problem = "begins with a curly quote; write \" or '";
    else if (*value == '"' || *value == '\'')
        problem = cut_quotes(value);
    else
        comment = cut_comment(value);

    if (!section)
        config_error_at(line, "\"%s\" comes before any [section]", key);
    else if (twin)
        config_error_at(line, "\"%s\" is already set on line %d", key, (int)json_integer_at(twin, "line"));
    else if (problem)
        config_error_at(line, "the value of %s %s", key, problem);
    else
        json_object_set_new(section->written, key,
                            json_pack("{s:s, s:i, s:i}", "value", value, "line", line, "comment", comment));
}

static const struct section *read_header(int line, const char *header)
{
    g_autofree char *kind = g_strndup(header, strcspn(header, WHITE_SPACE));
    g_autofree char *name = config_unquote(g_strdup(header + strlen(kind)));
    const struct section *twin = config_find(kind, name);

    if (twin)
        config_error_at(line, "[%s] is already on line %d", header, twin->line);
    return config_add(kind, name, line);
}

/* Returns false if the rest of the file cannot be read either. */
static bool read_line(const struct section **section, int line, const char *bytes, ssize_t size)
{
    g_autoptr(GString) spaced = g_string_new(after_bom(bytes));

    /* Text that is copied from a web page has no-break spaces. */
    g_string_replace(spaced, "\u00A0", " ", 0);

    char *text = g_strstrip(spaced->str);
    char *end = strpbrk(text, *text == '[' ? "]" : "=:");
    bool is_comment = strspn(text, COMMENT_SIGNS) > 0;
    const char *fatal = !is_comment && !g_utf8_validate(bytes, size, NULL)
                            ? "this is not UTF-8 text; save the file as UTF-8"
                        : strchr(text, '\r') ? "lines must end in LF or CRLF, not in CR alone"
                                             : NULL;

    if (fatal) {
        config_error_at(line, "%s", fatal);
    } else if (is_comment || !*text) {
        return true;
    } else if (size > MAX_LINE_BYTES) {
        config_error_at(line, "a line has at most %d bytes; put a long value in a file: key = file:PATH",
                        MAX_LINE_BYTES);
    } else if (!end) {
        config_error_at(line, "expected [section] or key = value");
    } else {
        *end = '\0';
        if (*text == '[')
            *section = read_header(line, g_strstrip(text + 1));
        else
            read_entry(*section, line, g_strchomp(text), g_strchug(end + 1));
    }
    return !fatal;
}

void config_read(const char *path)
{
    FILE *file = fopen(path, "re");
    const struct section *section = NULL;
    g_autofree char *bytes = NULL;
    size_t capacity = 0;
    ssize_t size;

    config_path = path;
    for (int line = 1; file && (size = getline(&bytes, &capacity, file)) >= 0; line++)
        if (!read_line(&section, line, bytes, size))
            break;
    if (!file || ferror(file))
        config_error_at(0, "could not read the file: %s", strerror(errno));
    if (file)
        (void)fclose(file);
}
