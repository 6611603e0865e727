/* A duration or an instant that a path finds in a saga's data. */
#pragma once

#include "definition/path.h"

typedef struct GivenTime {
    bool isInstant;
    int64 micros;
} GivenTime;

/* Both return NULL, or a phrase that quotes the path. Neither depends on the session's settings. */
extern const char *ReadGivenTime(const SagaPath *path, const JsonbValue *value, GivenTime *time);
extern const char *EvaluateTime(const SagaPath *path, Jsonb *document, GivenTime *time);

/* When it ends, if it began at the start. One that has passed ends now. */
static inline TimestampTz EndOfTime(GivenTime time, TimestampTz start, TimestampTz now)
{
    return Max(time.isInstant ? time.micros : start + time.micros, now);
}
