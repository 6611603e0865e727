/* HTTP requests and responses as values. No I/O. */
#pragma once

#include "common/secrets.h"

#define MAX_BODY_BYTES (1L << 20) /* of a response or a webhook */

/* What g_uri_escape_string() may leave alone in a header, but for the space, the quote and the percent sign.
 */
#define HEADER_PUNCTUATION "!#$&'()*+,/:;<=>?@[\\]^`{|}"

struct http_request {
    const char *method;
    char *url;
    GString *headers; /* see header_lines_add() */
    char *body;       /* NULL for none */
};

enum delivery {
    HTTP_ANSWERED,
    HTTP_NOT_SENT, /* certainly never left: no connection, a failed handshake, or the lease had ended */
    HTTP_LOST,     /* may have arrived, and no whole answer came */
};

struct http_response {
    enum delivery delivery;
    long status;      /* 0 unless answered */
    GString *headers; /* likewise; may be NULL */
    char *body;       /* cleaned; never NULL. Unless answered, what went wrong */
    json_t *json;     /* the body parsed, or NULL */
    bool cut;         /* the body was longer than MAX_BODY_BYTES */
    bool of_write;    /* the request was not a GET */
    int64_t retry_after_ms;
};

/* Headers are kept as lines of "Name: value", each ending in a NUL, since few are ever looked up. */
void header_lines_add(GString *lines, const char *line, size_t length);

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define FOR_EACH_HEADER(line, lines)                                                                         \
    for (const char *line = (lines)->str; line < (lines)->str + (lines)->len; line += strlen(line) + 1)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The value of the last header of that name, in any case, or NULL. */
const char *header_value(const GString *lines, const char *name);

/* Percent-encodes the value but for letters, digits, "-._~" and the characters of `allowed`. */
void request_escaped_header(struct http_request *request, const char *name, const char *value,
                            const char *allowed);

/* Control characters in the value are percent-encoded, so it stays one header. */
void request_header(struct http_request *request, const char *name, const char *format, ...) PRINTF_LIKE(3);
void request_basic_auth(struct http_request *request, const char *user); /* with no password */

/* Each adds an escaped name=value to the URL or to a form body. A NULL value adds nothing. */
void request_query(struct http_request *request, const char *name, const char *value);
void request_form(struct http_request *request, const char *name, const char *value);

/* For a request that has no body yet. Takes over `body`. */
void request_json(struct http_request *request, json_t *body);

/* An answered response, from its raw body. Takes over `headers`, which may be NULL. */
struct http_response response_answered(long status, GString *headers, const char *body, size_t size);
struct http_response response_failed(enum delivery delivery, const char *error);
void response_free(struct http_response *response);

bool response_ok(const struct http_response *response); /* 2xx */

/* {"status", "body"} with a long body cut, or {"error"}: a result that shows what went wrong. */
json_t *response_summary(const struct http_response *response);
