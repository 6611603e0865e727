#include "core/loop.h"
#include "tap.h"

#define TIMERS 500

static struct timer timers[TIMERS];
static int64_t due_ms[TIMERS];
static int firings[TIMERS];
static int fired;
static bool never_early = true;

static void fire(void *arg)
{
    ptrdiff_t which = (struct timer *)arg - timers;

    never_early &= clock_ms() >= due_ms[which];
    firings[which]++;
    fired++;
}

static void start(int which, int delay_ms)
{
    due_ms[which] = clock_ms() + delay_ms;
    timer_start(&timers[which], delay_ms, fire, &timers[which]);
}

static void test_timers(void)
{
    bool each_once = true;

    for (int i = 0; i < TIMERS; i++)
        start(i, i * 37 % 50);
    for (int i = 0; i < TIMERS; i += 3)
        start(i, i * 13 % 7 * 5);
    for (int i = 0; i < TIMERS; i += 2)
        timer_stop(&timers[i]);
    while (fired < TIMERS / 2)
        event_base_loop(loop, EVLOOP_ONCE);

    for (int i = 0; i < TIMERS; i++)
        each_once &= firings[i] == i % 2 && !timer_running(&timers[i]);
    tap_ok(never_early, "timers never fire early");
    tap_ok(each_once, "a moved timer fires once, and a stopped one never");
}

static GThread *worked_on;
static GThread *done_on;

static void work(void *arg)
{
    (void)arg;
    worked_on = g_thread_self();
}

static void done(void *arg)
{
    (void)arg;
    done_on = g_thread_self();
}

static void restart(void *timer)
{
    if (!done_on || !firings[0])
        timer_start(timer, 0, restart, timer);
}

int main(void)
{
    static struct timer restless;

    loop_open();
    test_timers();

    restart(&restless);
    timer_start(&timers[0], 5, fire, &timers[0]);
    run_in_thread(work, done, NULL);
    while (!done_on || !firings[0])
        event_base_loop(loop, EVLOOP_ONCE);
    tap_ok(done_on == g_thread_self() && worked_on && worked_on != done_on,
           "a thread's work ends on the loop, beside a timer that keeps restarting itself");
    return tap_done();
}
