/* The transactional outbox for events. */
#pragma once

#include "postgres.h"

#include "utils/jsonb.h"

/* saga_emit, for a caller inside the engine. The headers may be NULL. */
extern void EmitEvent(const char *topic, const char *key, const Jsonb *payload, const Jsonb *headers);
