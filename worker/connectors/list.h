/* Every connector. A new one is named here and in list.c. */
#pragma once

#include "connector.h"

extern const struct connector easypost_connector;
extern const struct connector http_connector;
extern const struct connector stripe_connector;
extern const struct connector toss_connector;

/* Ends with NULL. */
extern const struct connector *const connectors[];

const struct connector *connector_find(const char *name);
