#include "message.h"

void header_lines_add(GString *lines, const char *line, size_t length)
{
    length = strnlen(line, length);
    while (length > 0 && g_ascii_isspace(line[length - 1]))
        length--;
    g_string_append_c(g_string_append_len(lines, line, length), '\0');
}

const char *header_value(const GString *lines, const char *name)
{
    size_t length = strlen(name);
    const char *value = NULL;

    if (!lines)
        return NULL;
    FOR_EACH_HEADER (line, lines)
        if (g_ascii_strncasecmp(line, name, length) == 0 && line[length] == ':')
            value = line + length + 1;
    return value ? value + strspn(value, WHITE_SPACE) : NULL;
}

static void add_header(struct http_request *request, const char *name, const char *value, const char *allowed,
                       bool allow_utf8)
{
    g_string_append(g_string_append(request->headers, name), ": ");
    g_string_append_uri_escaped(request->headers, value, allowed, allow_utf8);
    g_string_append_c(request->headers, '\0');
}

void request_escaped_header(struct http_request *request, const char *name, const char *value,
                            const char *allowed)
{
    add_header(request, name, value, allowed, false);
}

void request_header(struct http_request *request, const char *name, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *value = g_strdup_vprintf(format, args);
    va_end(args);
    add_header(request, name, value, HEADER_PUNCTUATION " \"%", true);
}

void request_basic_auth(struct http_request *request, const char *user)
{
    g_autofree char *pair = g_strconcat(user, ":", NULL);
    g_autofree char *encoded = g_base64_encode((const guchar *)pair, strlen(pair));

    request_header(request, "Authorization", "Basic %s", encoded);
}

static void append_field(char **text, const char *separator, const char *name, const char *value)
{
    g_autofree char *escaped_name = g_uri_escape_string(name, NULL, false);
    g_autofree char *escaped_value = g_uri_escape_string(value, NULL, false);
    char *longer = g_strdup_printf("%s%s%s=%s", *text ? *text : "", separator, escaped_name, escaped_value);

    free(*text);
    *text = longer;
}

void request_query(struct http_request *request, const char *name, const char *value)
{
    if (value)
        append_field(&request->url, strchr(request->url, '?') ? "&" : "?", name, value);
}

void request_form(struct http_request *request, const char *name, const char *value)
{
    if (!value)
        return;
    if (!request->body)
        request_header(request, "Content-Type", "application/x-www-form-urlencoded");
    append_field(&request->body, request->body ? "&" : "", name, value);
}

void request_json(struct http_request *request, json_t *body)
{
    request_header(request, "Content-Type", "application/json");
    request->body = json_take_text(body);
}

struct http_response response_answered(long status, GString *headers, const char *body, size_t size)
{
    bool cut = size > MAX_BODY_BYTES;

    return (struct http_response){
        .delivery = HTTP_ANSWERED,
        .status = status,
        .headers = headers,
        .body = g_utf8_make_valid(body, cut ? MAX_BODY_BYTES : size),
        .json = cut ? NULL : json_from_bytes(body, size),
        .cut = cut,
    };
}

struct http_response response_failed(enum delivery delivery, const char *error)
{
    return (struct http_response){.delivery = delivery, .body = g_utf8_make_valid(error, -1)};
}

void response_free(struct http_response *response)
{
    if (response->headers)
        g_string_free(response->headers, true);
    json_decref(response->json);
    free(response->body);
}

bool response_ok(const struct http_response *response)
{
    return response->status / 100 == 2;
}

json_t *response_summary(const struct http_response *response)
{
    if (response->delivery != HTTP_ANSWERED)
        return error_result("%s", response->body);

    size_t size = strlen(response->body);
    json_t *excerpt = text_excerpt(response->body, size);
    bool cut = json_string_length(excerpt) < size;

    if (response->json && !cut) {
        json_decref(excerpt);
        excerpt = json_incref(response->json);
    }
    return must(json_pack("{s:I, s:o, s:o*}", "status", (json_int_t)response->status, "body", excerpt, "cut",
                          cut ? json_true() : NULL));
}
