/* The [worker] section, and the two ports that it may open: one for webhooks, one for health and metrics. */
#pragma once

#include "core/service.h"

extern const struct service listener_service;
