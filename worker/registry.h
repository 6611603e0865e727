/* The connectors, transports and services that are linked in, and the configuration that they read. */
#pragma once

#include "core/service.h"
#include "queue/transport.h"

/* Reads and checks the whole file, printing every error. Uses no network. */
bool configure(const char *path);

/* An HTTP connector's transport is HTTP. */
const struct transport *transport_of(const struct section *queue);

/* In the order of starting, ending with NULL. */
extern const struct service *const services[];
extern const struct service listener_service;
