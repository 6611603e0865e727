#include "loop.h"

#include "common/log.h"
#include "common/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>

#define EVENTS_A_TURN 256
#define LONGEST_SLEEP_MS 60000

struct watch {
    watch_fn *ready;
    void *arg;
    unsigned events;
};

static int epoll_fd = -1;
static struct watch *watches; /* by descriptor */
static size_t watch_capacity;
static struct timer **heap; /* from index 1, the earliest first */
static size_t heap_size;
static size_t heap_capacity;

int64_t clock_ms(void)
{
    struct timespec now;

    /* Unlike CLOCK_MONOTONIC it counts a suspension, as a lease does. */
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static int poller(void)
{
    if (epoll_fd < 0)
        epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    return epoll_fd;
}

void watch_set(int fd, unsigned events, watch_fn *ready, void *arg)
{
    struct epoll_event event = {
        .events = (events & WATCH_READ ? EPOLLIN : 0) | (events & WATCH_WRITE ? EPOLLOUT : 0),
        .data.fd = fd,
    };

    if ((size_t)fd >= watch_capacity) {
        size_t capacity = 2 * (size_t)fd + 1;

        watches = must(reallocarray(watches, capacity, sizeof(*watches)));
        while (watch_capacity < capacity)
            watches[watch_capacity++] = (struct watch){0};
    }

    bool known = watches[fd].ready != NULL;

    watches[fd] = (struct watch){ready, arg, events};

    /* The table may be wrong: a library may have closed the descriptor and been given it again. */
    if (epoll_ctl(poller(), known ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, fd, &event) != 0 &&
        epoll_ctl(poller(), known ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, fd, &event) != 0) {
        log_event(LEVEL_ERROR, "could not watch a socket", "error", strerror(errno));
        _Exit(EXIT_FAILURE);
    }
}

void watch_clear(int fd)
{
    if (fd < 0 || (size_t)fd >= watch_capacity || !watches[fd].ready)
        return;
    watches[fd] = (struct watch){0};
    epoll_ctl(poller(), EPOLL_CTL_DEL, fd, NULL);
}

static void put(struct timer *timer, size_t place)
{
    heap[place] = timer;
    timer->place = place;
}

/* Puts a timer in the hole at `place`, or wherever above or below it belongs. */
static void settle(struct timer *timer, size_t place)
{
    for (; place > 1 && heap[place / 2]->due_ms > timer->due_ms; place /= 2)
        put(heap[place / 2], place);
    for (size_t child; (child = 2 * place) <= heap_size; place = child) {
        child += child < heap_size && heap[child + 1]->due_ms < heap[child]->due_ms;
        if (heap[child]->due_ms >= timer->due_ms)
            break;
        put(heap[child], place);
    }
    put(timer, place);
}

void timer_start(struct timer *timer, int64_t delay_ms, void (*fire)(void *arg), void *arg)
{
    if (heap_size + 1 >= heap_capacity) {
        heap_capacity = 2 * heap_capacity + 64;
        heap = must(reallocarray(heap, heap_capacity, sizeof(struct timer *)));
    }
    timer->fire = fire;
    timer->arg = arg;
    timer->due_ms = clock_ms() + (delay_ms > 0 ? delay_ms : 0);
    settle(timer, timer->place ? timer->place : ++heap_size);
}

void timer_stop(struct timer *timer)
{
    if (!timer->place)
        return;

    struct timer *last = heap[heap_size--];

    if (last != timer)
        settle(last, timer->place);
    timer->place = 0;
}

bool timer_running(const struct timer *timer)
{
    return timer->place != 0;
}

void loop_turn(void)
{
    struct epoll_event events[EVENTS_A_TURN];
    int64_t sleep_ms = heap_size ? heap[1]->due_ms - clock_ms() : LONGEST_SLEEP_MS;
    int count = epoll_wait(poller(), events, EVENTS_A_TURN,
                           sleep_ms < 0                  ? 0
                           : sleep_ms > LONGEST_SLEEP_MS ? LONGEST_SLEEP_MS
                                                         : (int)sleep_ms);

    for (int i = 0; i < count; i++) {
        struct watch watch = watches[events[i].data.fd];
        unsigned ready = (events[i].events & ~(unsigned)EPOLLOUT ? WATCH_READ : 0) |
                         (events[i].events & EPOLLOUT ? WATCH_WRITE : 0);

        if (watch.ready)
            watch.ready(watch.arg, events[i].data.fd, ready);
    }

    /* Bounded, so that a timer which keeps restarting itself cannot shut out the sockets. */
    int64_t now = clock_ms();

    for (size_t left = 2 * heap_size; left > 0 && heap_size > 0 && heap[1]->due_ms <= now; left--) {
        struct timer *timer = heap[1];

        timer_stop(timer);
        timer->fire(timer->arg);
    }
}
