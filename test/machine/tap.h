/* The little of TAP that the machine's tests need. End main() with `return TapDone();`. */
#ifndef MACHINE_TAP_H
#define MACHINE_TAP_H

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

static int TapCount;
static int TapFailures;

__attribute__((format(printf, 2, 3))) static inline bool Tap(bool passed, const char *format, ...)
{
    va_list arguments;

    printf("%sok %d - ", passed ? "" : "not ", ++TapCount);
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    printf("\n");
    (void)fflush(stdout);
    TapFailures += !passed;
    return passed;
}

static inline int TapDone(void)
{
    printf("1..%d\n", TapCount);
    return TapFailures > 0;
}

#endif
