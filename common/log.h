/* One JSON object a line, on standard error. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum log_level {
    LEVEL_DEBUG,
    LEVEL_INFO,
    LEVEL_WARN,
    LEVEL_ERROR,
};

/*
 * log_event(LEVEL_WARN, "could not publish", "topic", topic, "error", why): a message, then names and text
 * values. NULL values are left out; the rest are cleaned and lose their secrets. Safe on any thread.
 */
#define log_event(level, ...) log_write(level, __VA_ARGS__, (const char *)NULL)
void log_write(enum log_level level, const char *message, ...) __attribute__((sentinel));

void log_set_level(const char *name);
bool log_wants(enum log_level level);
