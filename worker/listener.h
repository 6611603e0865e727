/* The [worker] section, and the two ports that it may open: one for webhooks, one for health and metrics. */
#ifndef LISTENER_H
#define LISTENER_H

#include "core/service.h"

extern const struct service listener_service;

#endif
