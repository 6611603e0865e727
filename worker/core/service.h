/* A part of the worker with sections of its own, or a life of its own. registry.c lists them. */
#pragma once

#include "config.h"

/* Every member is optional. */
struct service {
    const char *section; /* the kind of section it reads, [kind] or [kind NAME] */
    const struct config_key *keys;
    bool works_alone;                             /* such a section is reason to run with no [queue] */
    void (*check)(const struct section *section); /* once a section; no network */
    bool (*start)(void); /* once, after the queues have opened; log why and return false to exit */
    void (*drain)(void); /* at SIGTERM */
    bool (*busy)(void);  /* while true, a draining worker waits, up to drain_timeout */
    void (*stop)(void);  /* at exit; no callback follows */
};
