/* The one event loop. Everything runs on its thread, and nothing on it may block. */
#ifndef LOOP_H
#define LOOP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Milliseconds on a clock that never steps. */
int64_t clock_ms(void);

enum {
    WATCH_READ = 1,
    WATCH_WRITE = 2,
};

/* Level-triggered, and may be spurious. Errors and hang-ups are reported as WATCH_READ. */
typedef void watch_fn(void *arg, int fd, unsigned events);

/* Sets or replaces what is watched on a descriptor. Call watch_clear() before closing it. */
void watch_set(int fd, unsigned events, watch_fn *ready, void *arg);
void watch_clear(int fd);

/* Fires once. Starts zeroed; stop it before freeing it. */
struct timer {
    void (*fire)(void *arg);
    void *arg;
    int64_t due_ms;
    size_t place; /* in the heap, from 1; 0 when stopped */
};

/* Starts or moves a timer. With a delay of 0 it fires after the events at hand have been served. */
void timer_start(struct timer *timer, int64_t delay_ms, void (*fire)(void *arg), void *arg);
void timer_stop(struct timer *timer);
bool timer_running(const struct timer *timer);

/* Waits for events and serves them, then the timers that are due. */
void loop_turn(void);

#endif
