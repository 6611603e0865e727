#include "queue.h"

#include "common/log.h"
#include "core/metrics.h"

#define FIRST_PROBE_DELAY_MS 250
#define LONGEST_PROBE_DELAY_MS 8000
#define LONGEST_DELAY_MS 300000
#define FORGET_AFTER_MS (2L * LONGEST_DELAY_MS) /* by then its commands have gone some other way */

struct action_state {
    struct breaker *breaker;
    char *name;
    int64_t running;
    struct streak streak;
    struct timer forget;
};

static struct metric provider_up = {"saga_worker_provider_up", "0 while the queue is held back by an outage.",
                                    .labels = {"queue"}};
static struct metric action_failing = {"saga_worker_action_failing",
                                       "1 while an action's calls fail for one saga after another.",
                                       .labels = {"queue", "action"}};

static void set_provider(struct breaker *breaker, enum provider_state state)
{
    if (state == PROVIDER_DOWN && breaker->provider == PROVIDER_UP) {
        log_event(LEVEL_WARN, "provider seems down; claims are suspended", "queue", breaker->queue->name);
        breaker->probe_delay_ms = 0;
    } else if (state == PROVIDER_UP && breaker->provider != PROVIDER_UP) {
        log_event(LEVEL_INFO, "provider is back", "queue", breaker->queue->name);
    }
    breaker->provider = state;
    breaker->trial = NULL;
    metric_set(&provider_up, state != PROVIDER_DOWN, breaker->queue->name, NULL);
    timer_stop(&breaker->probe_timer);
    queue_schedule(breaker->queue);
}

static void probe(void *arg)
{
    struct breaker *breaker = arg;

    if (!breaker->probing) {
        breaker->probing = true;
        breaker->queue->transport->probe(breaker->queue);
    }
}

static void suspend(struct breaker *breaker)
{
    set_provider(breaker, PROVIDER_DOWN);
    timer_start(&breaker->probe_timer, breaker->probe_delay_ms, probe, breaker);
    breaker->probe_delay_ms =
        MIN(MAX(2 * breaker->probe_delay_ms, FIRST_PROBE_DELAY_MS), LONGEST_PROBE_DELAY_MS);
}

static bool is_long(const struct breaker *breaker, const struct streak *streak)
{
    return streak->length >= json_integer_at(breaker->queue->section->settings, "outage_after");
}

void queue_probed(struct queue *queue, bool up)
{
    struct breaker *breaker = &queue->breaker;

    breaker->probing = false;
    if (!up && is_long(breaker, &breaker->streak)) {
        suspend(breaker);
    } else if (up && breaker->provider == PROVIDER_DOWN) {
        breaker->probe_delay_ms = MIN(breaker->probe_delay_ms, 4L * FIRST_PROBE_DELAY_MS);
        set_provider(breaker, PROVIDER_ON_TRIAL);
    }
}

static void count_failure(struct streak *streak, const struct call *call)
{
    if (streak->length++ == 0) {
        free(streak->first_saga);
        streak->first_saga = g_strdup(call->command.saga_id);
        streak->since_ms = clock_ms();
        streak->is_general = false;
    }
    streak->is_general |= !text_equal(call->command.saga_id, streak->first_saga);
}

static bool is_general(const struct breaker *breaker, const struct streak *streak)
{
    return is_long(breaker, streak) && streak->is_general;
}

static bool is_failing(const struct action_state *action)
{
    return is_general(action->breaker, &action->streak);
}

static struct action_state *action_of(struct breaker *breaker, const struct call *call)
{
    FOR_EACH (struct action_state, each, breaker->actions)
        if (text_equal(each->name, call->command.action))
            return each;

    struct action_state *action =
        NEW(struct action_state, .breaker = breaker, .name = g_strdup(call->command.action));

    breaker->actions = g_slist_prepend(breaker->actions, action);
    return action;
}

static void forget_failures(void *arg)
{
    struct action_state *action = arg;

    if (is_failing(action)) {
        log_event(LEVEL_INFO, "action is no longer failing", "queue", action->breaker->queue->name, "action",
                  action->name);
        metric_set(&action_failing, 0, action->breaker->queue->name, action->name);
    }
    action->streak.length = 0;
    timer_stop(&action->forget);
}

static void note_action_failure(struct action_state *action, const struct call *call)
{
    bool was_failing = is_failing(action);

    count_failure(&action->streak, call);
    timer_start(&action->forget, FORGET_AFTER_MS, forget_failures, action);
    if (!was_failing && is_failing(action)) {
        log_event(LEVEL_WARN, "action is failing", "queue", action->breaker->queue->name, "action",
                  action->name);
        metric_set(&action_failing, 1, action->breaker->queue->name, action->name);
    }
}

static void note_provider_failure(struct breaker *breaker, const struct call *call)
{
    bool is_outage = call->outage_is_certain || !breaker->queue->transport->actions_fail_apart;

    count_failure(&breaker->streak, call);
    if (call == breaker->trial && !is_outage)
        set_provider(breaker, PROVIDER_UP);
    if (call != breaker->trial && (breaker->provider != PROVIDER_UP || !is_long(breaker, &breaker->streak)))
        return;
    if (is_outage)
        suspend(breaker);
    else
        probe(breaker);
}

void breaker_open(struct queue *queue)
{
    queue->breaker.queue = queue;
    set_provider(&queue->breaker, PROVIDER_UP);
}

void breaker_start(struct breaker *breaker, struct call *call)
{
    if (breaker->provider == PROVIDER_ON_TRIAL)
        breaker->trial = call;
    action_of(breaker, call)->running++;
}

void breaker_end(struct breaker *breaker, struct call *call)
{
    struct action_state *action = action_of(breaker, call);

    action->running--;
    if (call->reached_nobody) {
        breaker->trial = call == breaker->trial ? NULL : breaker->trial;
    } else if (call->provider_failed) {
        note_action_failure(action, call);
        note_provider_failure(breaker, call);
    } else {
        forget_failures(action);
        breaker->streak.length = 0;
        if (breaker->provider != PROVIDER_UP)
            set_provider(breaker, PROVIDER_UP);
    }
}

/* Or calls that hang until their timeout would take every place. */
bool breaker_refuses(struct breaker *breaker, const struct call *call)
{
    int64_t running = 0;

    if (!is_failing(action_of(breaker, call)))
        return false;
    FOR_EACH (struct action_state, each, breaker->actions)
        running += is_failing(each) ? each->running : 0;
    return running >= MAX(breaker->queue->concurrency / 2, 1);
}

bool breaker_spares_attempt(struct breaker *breaker, const struct call *call)
{
    return is_failing(action_of(breaker, call)) || is_general(breaker, &breaker->streak);
}

/* A quarter of the trouble so far, so that it is soon seen to be over. A command's first delays are short. */
int64_t breaker_delay_ms(struct breaker *breaker, const struct call *call)
{
    int64_t quarter_ms = (clock_ms() - action_of(breaker, call)->streak.since_ms) / 4;

    return MIN(MAX(MIN(quarter_ms, command_backoff_ms(&call->command)), FREE_RETRY_MS), LONGEST_DELAY_MS);
}

bool breaker_has_failing_action(const struct breaker *breaker)
{
    FOR_EACH (struct action_state, each, breaker->actions)
        if (is_failing(each))
            return true;
    return false;
}
