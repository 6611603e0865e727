/*
 * How a way of delivering commands plugs into the worker. The worker claims, limits, watches for outages and
 * reports; a transport only carries calls. registry.c lists them.
 */
#pragma once

#include "core/command.h"
#include "core/config.h"

/* One claimed command. Its queue owns it; it is valid until call_finish() or call_release(). */
struct call {
    struct command command;
    int64_t start_by_ms;  /* by clock_ms(): send nothing after this, a little before the lease ends */
    int64_t lease_end_ms; /* the transport must end the call by about now */
    /* Set before ending it. A few failures in a row are an outage; what reached nobody tells nothing. */
    bool provider_failed;
    bool reached_nobody;
    bool outage_is_certain; /* the failure would have met any command, so it costs this one no attempt */
    bool connecting;
    struct queue *queue;
    const struct database *database; /* that it was claimed from */
    int64_t started_ms;
};

struct transport {
    const char *name;              /* connector = NAME */
    const struct config_key *keys; /* its own keys in [queue] */
    bool actions_fail_apart;       /* one may fail while others work, so only a probe shows an outage */
    void (*check)(const struct section *queue); /* no network. All sections have their settings */
    void *(*open)(const struct section *queue); /* returns the queue's `state` */
    void (*start)(struct call *call);           /* ends it through queue.h, at once or later */
    void (*probe)(struct queue *queue);         /* is the outage over? Answers with queue_probed() */
};
