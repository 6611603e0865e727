/*
 * How a way of delivering commands plugs into the worker. The worker claims, limits, watches for outages and
 * reports; a transport only carries calls. It does its I/O through loop.h and pg.h.
 */
#ifndef TRANSPORT_H
#define TRANSPORT_H

#include "core/command.h"
#include "core/config.h"
#include "core/pg.h"

struct queue;
struct database;

/* One claimed command. The worker owns it; it is valid until call_finish() or call_release(). */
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
    struct database *database;
    int64_t started_ms;
    struct call *next;
};

/* Reports the outcome. Takes over `result`, which may be NULL. `retry_after_ms` is 0 for none. */
void call_finish(struct call *call, enum outcome outcome, json_t *result, int64_t retry_after_ms);

/* Sets command.payload. If that cannot be read, it ends the call and returns false. */
bool call_read_payload(struct call *call);

/* Ends the call with no outcome: the answer will come through report_submit(), or the lease will run out. */
void call_release(struct call *call);

/* Optional. Handshakes cost time and memory, so a queue starts no call while many are connecting. */
void call_set_connecting(struct call *call, bool connecting);

struct transport {
    const char *name;              /* connector = NAME */
    const struct config_key *keys; /* its own keys in [queue] */
    bool actions_fail_apart;       /* one may fail while others work, so only a probe shows an outage */
    void (*check)(const struct section *queue); /* optional; no network. All sections have their settings */
    void *(*open)(const struct section *queue); /* once a queue, after every service has started */
    void (*start)(void *state, struct call *call); /* may end the call at once */
    /* Optional: in an outage, find out without a command whether the other side is back; call queue_probed().
     */
    void (*probe)(void *state, struct queue *queue);
    void (*close)(void *state); /* optional; at exit, when calls may still be open: just drop them */
};

void queue_probed(struct queue *queue, bool up);

/* A part of the worker with sections of its own, or a life of its own. Every function is optional. */
struct service {
    const char *section; /* the kind of section it reads, [kind] or [kind NAME]; may be NULL */
    const struct config_key *keys;
    bool works_alone;                             /* such a section is reason to run with no [queue] */
    void (*check)(const struct section *section); /* once a section; no network */
    bool (*start)(void); /* once, sections or not; log why and return false to exit */
    void (*drain)(void); /* SIGTERM: take no new work */
    bool (*busy)(void);  /* while true, a draining worker waits, up to drain_timeout */
    void (*stop)(void);  /* at exit, after transports close; no callback follows */
};

void transport_register(const struct transport *transport);
void service_register(const struct service *service);

#define REGISTER_TRANSPORT(transport)                                                                        \
    __attribute__((constructor)) static void register_##transport(void)                                      \
    {                                                                                                        \
        transport_register(&(transport));                                                                    \
    }

#define REGISTER_SERVICE(service)                                                                            \
    __attribute__((constructor)) static void register_##service(void)                                        \
    {                                                                                                        \
        service_register(&(service));                                                                        \
    }

/* From the best to the worst. */
enum report_fate {
    REPORT_COMMITTED,   /* `detail` is the disposition; for the others it says why */
    REPORT_REFUSED,     /* its saga's database cannot take it now, as when a row is locked */
    REPORT_UNAVAILABLE, /* a database that may have the saga did not answer */
    REPORT_INVALID,     /* no database knows its saga and command, so far, or it is malformed */
};

typedef void report_callback(void *arg, enum report_fate fate, const char *detail);

/*
 * Records a fact from outside, made with report_new(), in whichever database has its saga. Takes over
 * `report`. Reports of one `origin`, which is any address, are batched. `done` is called once, later, and
 * only after the commit. A repeat that fails is not logged or counted again.
 */
void report_submit(const void *origin, json_t *report, bool is_repeat, report_callback *done, void *arg);

/* The [database] sections. A service that has queries of its own opens its own connection to each. */
size_t database_count(void);
const char *database_name(size_t index);
struct pg *database_connect(size_t index);

#endif
