/* The little of TAP that the worker's unit tests need. End main() with `return tap_done();`. */
#ifndef TAP_H
#define TAP_H

#include "common/secrets.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int tap_count;
static int tap_failures;

static inline bool tap_ok(bool passed, const char *name)
{
    printf("%sok %d - %s\n", passed ? "" : "not ", ++tap_count, name);
    tap_failures += !passed;
    return passed;
}

/* Two NULLs are equal. */
static inline void tap_text(const char *got, const char *expected, const char *name)
{
    if (!tap_ok(got == expected || text_equal(got, expected), name))
        printf("#      got: %s\n# expected: %s\n", got ? got : "NULL", expected ? expected : "NULL");
}

/* Compares with JSON text, whatever the order of keys. */
static inline void tap_json(const json_t *got, const char *expected, const char *name)
{
    json_t *wanted = expected ? must(json_loads(expected, JSON_DECODE_ANY, NULL)) : NULL;

    if (!tap_ok(got == wanted || json_equal(got, wanted), name)) {
        char *text = got ? json_to_text(got) : NULL;

        printf("#      got: %s\n# expected: %s\n", text ? text : "NULL", expected ? expected : "NULL");
        free(text);
    }
    json_decref(wanted);
}

static inline int tap_done(void)
{
    printf("1..%d\n", tap_count);
    return tap_failures > 0;
}

#endif
