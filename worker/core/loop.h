/* The one event loop, which is libevent's. Everything runs on its thread, and nothing on it may block. */
#pragma once

#include "common/text.h"

#include <event2/event.h>
#include <event2/event_struct.h>

extern struct event_base *loop;

/* From SIGTERM on, nothing takes new work. */
extern bool worker_is_draining;

void loop_open(void);

/* Calls `ready` on each of these events, until event_free(). */
struct event *watch_new(int fd, short events, event_callback_fn ready, void *arg);

/* Fires once. Starts zeroed; stop it before freeing it. */
struct timer {
    struct event event;
    void (*fire)(void *arg);
    void *arg;
};

/* Starts or moves a timer. With a delay of 0 it fires after the events at hand have been served. */
void timer_start(struct timer *timer, int64_t delay_ms, void (*fire)(void *arg), void *arg);
void timer_stop(struct timer *timer);
bool timer_running(const struct timer *timer);

/* For what blocks: calls `work` on a new thread, and then `done` on the loop's. */
void run_in_thread(void (*work)(void *arg), void (*done)(void *arg), void *arg);
