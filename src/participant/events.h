/* The transactional outbox for events, inside the engine. */
#pragma once

#include "storage/events.h"

/* The headers may be NULL. */
extern void EmitEvent(const char *topic, const char *key, const Jsonb *payload, const Jsonb *headers);

/* The engine's own events need none of this: their key is a saga, whose row lock orders them. */
extern void OrderKeyAtCommit(const char *topic, const char *key);

extern OutgoingEvent *ClaimEvents(char **topics, int topicCount, int maxCount, int *count);
