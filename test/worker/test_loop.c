#include "core/loop.h"
#include "tap.h"

#define TIMERS 500

static struct timer timers[TIMERS];
static int firings[TIMERS];
static int fired;
static int64_t last_due_ms;
static bool in_order = true;

static void fire(void *arg)
{
    struct timer *timer = arg;

    in_order &= timer->due_ms >= last_due_ms && clock_ms() >= timer->due_ms;
    last_due_ms = timer->due_ms;
    firings[timer - timers]++;
    fired++;
}

int main(void)
{
    bool each_once = true;

    for (int i = 0; i < TIMERS; i++)
        timer_start(&timers[i], i * 37 % 50, fire, &timers[i]);
    for (int i = 0; i < TIMERS; i += 3)
        timer_start(&timers[i], i * 11 % 50, fire, &timers[i]);
    for (int i = 0; i < TIMERS; i += 2)
        timer_stop(&timers[i]);
    while (fired < TIMERS / 2)
        loop_turn();

    for (int i = 0; i < TIMERS; i++)
        each_once &= firings[i] == i % 2 && !timer_running(&timers[i]);
    tap_ok(in_order, "timers fire in order and never early");
    tap_ok(each_once, "a moved timer fires once, and a stopped one never");
    return tap_done();
}
