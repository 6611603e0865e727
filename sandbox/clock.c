/* A clock that tests can move, and timers on it in a binary heap. */
#include "sandbox.h"

#include <time.h>

struct timer {
    int64_t due_ms;
    void (*fire)(void *);
    void *argument;
};

static int64_t moved_ms;
static struct timer *heap;
static size_t count;
static size_t capacity;

int64_t clock_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * SECOND_MS + now.tv_nsec / 1000000 + moved_ms;
}

void clock_advance(int64_t ms)
{
    moved_ms += ms;
    timers_run(0);
}

void timer_add(int64_t delay_ms, void (*fire)(void *), void *argument)
{
    struct timer timer = {clock_ms() + delay_ms, fire, argument};

    if (count == capacity) {
        capacity = capacity * 2 + 64;
        heap = must(reallocarray(heap, capacity, sizeof *heap));
    }

    size_t at = count++;

    for (; at > 0 && heap[(at - 1) / 2].due_ms > timer.due_ms; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = timer;
}

static struct timer take_first(void)
{
    struct timer first = heap[0];
    struct timer last = heap[--count];
    size_t at = 0;

    for (size_t child = 1; child < count; child = at * 2 + 1) {
        if (child + 1 < count && heap[child + 1].due_ms < heap[child].due_ms)
            child++;
        if (last.due_ms <= heap[child].due_ms)
            break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = last;
    return first;
}

int timers_run(int max_wait_ms)
{
    while (count > 0) {
        int64_t wait_ms = heap[0].due_ms - clock_ms();

        if (wait_ms > 0)
            return wait_ms < max_wait_ms ? (int)wait_ms : max_wait_ms;

        struct timer timer = take_first();

        timer.fire(timer.argument);
        max_wait_ms = 0; /* it may have left a reply to send */
    }
    return max_wait_ms;
}
