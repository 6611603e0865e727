/* Event ids that have been seen. Both return true the first time. */
#pragma once

#include "postgres.h"

#include "utils/timestamp.h"

extern bool ReceiveReport(const char *sagaId, const char *command, const char *eventId, TimestampTz now);
extern bool ReceiveEvent(const char *consumer, const char *eventId, TimestampTz now);
