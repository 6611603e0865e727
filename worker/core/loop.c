#include "loop.h"

#include <event2/thread.h>

/* So that a timer which keeps restarting itself cannot shut out the sockets. */
#define CALLBACKS_BETWEEN_POLLS 1024

struct job {
    void (*work)(void *arg);
    void (*done)(void *arg);
    void *arg;
};

struct event_base *loop;
bool worker_is_draining;

void loop_open(void)
{
    struct event_config *config = must(event_config_new());

    evthread_use_pthreads();

    /* Or a timer may fire early, and libcurl does not set its own again. */
    event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_NO_CACHE_TIME);
    event_config_set_max_dispatch_interval(config, NULL, CALLBACKS_BETWEEN_POLLS, 0);
    loop = must(event_base_new_with_config(config));
    event_config_free(config);
}

struct event *watch_new(int fd, short events, event_callback_fn ready, void *arg)
{
    struct event *event = must(event_new(loop, fd, events | EV_PERSIST, ready, arg));

    return must(event_add(event, NULL) == 0 ? event : NULL);
}

static void on_timer(int fd, short events, void *arg)
{
    struct timer *timer = arg;

    (void)fd, (void)events;
    timer->fire(timer->arg);
}

void timer_start(struct timer *timer, int64_t delay_ms, void (*fire)(void *arg), void *arg)
{
    if (!timer->fire)
        evtimer_assign(&timer->event, loop, on_timer, timer);
    timer->fire = fire;
    timer->arg = arg;
    if (delay_ms > 0)
        evtimer_add(&timer->event, (&(struct timeval){delay_ms / 1000, delay_ms % 1000 * 1000}));
    else
        event_active(&timer->event, EV_TIMEOUT, 0);
}

void timer_stop(struct timer *timer)
{
    if (timer->fire)
        evtimer_del(&timer->event);
}

bool timer_running(const struct timer *timer)
{
    return timer->fire && evtimer_pending(&timer->event, NULL);
}

static void end_job(int fd, short events, void *arg)
{
    g_autofree struct job *job = arg;

    (void)fd, (void)events;
    job->done(job->arg);
}

static void *run_job(void *arg)
{
    struct job *job = arg;

    job->work(job->arg);
    event_base_once(loop, -1, EV_TIMEOUT, end_job, job, NULL);
    return NULL;
}

void run_in_thread(void (*work)(void *arg), void (*done)(void *arg), void *arg)
{
    struct job *job = NEW(struct job, work, done, arg);

    g_thread_unref(g_thread_new(NULL, run_job, job));
}
