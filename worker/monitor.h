/* The [monitor] section, which adds each database's health and backlog to /metrics. */
#pragma once

#include "core/service.h"

extern const struct service monitor_service;
