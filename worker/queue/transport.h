/*
 * How a way of delivering commands plugs into the worker. The worker claims, limits, watches for outages and
 * reports; a transport only carries calls. registry.c lists them.
 */
#pragma once

#include "call.h"
#include "core/config.h"

struct transport {
    const char *name;              /* connector = NAME */
    const struct config_key *keys; /* its own keys in [queue] */
    bool actions_fail_apart;       /* one may fail while others work, so only a probe shows an outage */
    void (*check)(const struct section *queue); /* no network. All sections have their settings */
    void *(*open)(const struct section *queue); /* returns the queue's `state` */
    void (*start)(struct call *call);           /* ends it through queue.h, at once or later */
    void (*probe)(
        struct queue *queue); /* asks whether an outage is over, without a command: see queue_probed() */
};
