/* One owner for each object at a provider, among the sagas of all this worker's databases. */
#pragma once

#include "core/service.h"
#include "queue/transport.h"

extern const struct service owner_service;

/*
 * Calls `owned`, later, if the call's saga owns the object or is the first to ask for it. Otherwise it ends
 * the call. `object` must live as long as the call.
 */
void owner_require(struct call *call, const char *object, void (*owned)(struct call *call));

/* `owner` is saga_owner()'s JSON, or "null" if no database knows one. It is NULL if one did not answer. */
typedef void owner_callback(void *arg, const char *owner);

/* `done` is called once, later. */
void owner_find(const char *object, const char *presumed_saga, const char *presumed_step,
                owner_callback *done, void *arg);
