#include "breaker.h"

#include "common/log.h"
#include "core/metrics.h"
#include "queue.h"

#include <stdlib.h>
#include <string.h>

#define FIRST_PROBE_DELAY_MS 250
#define LONGEST_PROBE_DELAY_MS 8000
#define LONGEST_DELAY_MS 300000
#define FORGET_AFTER_MS (2L * LONGEST_DELAY_MS) /* by then its commands have gone some other way */

struct action_state {
    struct queue *queue;
    char *name;
    int64_t running;
    struct streak streak;
    struct timer forget;
    struct action_state *next;
};

static struct metric provider_up = {.name = "saga_worker_provider_up",
                                    .help = "0 while the queue is held back by an outage.",
                                    .labels = {"queue"}};
static struct metric action_failing = {.name = "saga_worker_action_failing",
                                       .help = "1 while an action's calls fail for one saga after another.",
                                       .labels = {"queue", "action"}};

static void set_provider(struct queue *queue, enum provider_state state)
{
    if (state == PROVIDER_DOWN && queue->breaker.provider == PROVIDER_UP) {
        log_event(LEVEL_WARN, "provider seems down; claims are suspended", "queue", queue->name);
        queue->breaker.probe_delay_ms = 0;
    } else if (state == PROVIDER_UP && queue->breaker.provider != PROVIDER_UP) {
        log_event(LEVEL_INFO, "provider is back", "queue", queue->name);
    }
    queue->breaker.provider = state;
    queue->breaker.trial = NULL;
    metric_set(&provider_up, state != PROVIDER_DOWN, queue->name, NULL);
    timer_stop(&queue->breaker.probe_timer);
    queue_nudge(queue);
}

static void probe(void *arg)
{
    struct queue *queue = arg;

    if (!queue->transport->probe) {
        set_provider(queue, PROVIDER_ON_TRIAL);
    } else if (!queue->breaker.probing) {
        queue->breaker.probing = true;
        queue->transport->probe(queue->state, queue);
    }
}

static void suspend(struct queue *queue)
{
    struct breaker *breaker = &queue->breaker;

    set_provider(queue, PROVIDER_DOWN);
    timer_start(&breaker->probe_timer, breaker->probe_delay_ms, probe, queue);
    breaker->probe_delay_ms =
        MIN(MAX(2 * breaker->probe_delay_ms, FIRST_PROBE_DELAY_MS), LONGEST_PROBE_DELAY_MS);
}

static bool is_long(const struct queue *queue, const struct streak *streak)
{
    return streak->length >= setting_number(queue->section->settings, "outage_after");
}

void queue_probed(struct queue *queue, bool up)
{
    struct breaker *breaker = &queue->breaker;

    breaker->probing = false;
    if (!up && is_long(queue, &breaker->streak)) {
        suspend(queue);
    } else if (up && breaker->provider == PROVIDER_DOWN) {
        breaker->probe_delay_ms = MIN(breaker->probe_delay_ms, 4L * FIRST_PROBE_DELAY_MS);
        set_provider(queue, PROVIDER_ON_TRIAL);
    }
}

static void count_failure(struct streak *streak, const struct call *call)
{
    if (streak->length++ == 0) {
        free(streak->first_saga);
        streak->first_saga = must(strdup(call->command.saga_id));
        streak->since_ms = clock_ms();
        streak->is_general = false;
    }
    streak->is_general |= !text_equal(call->command.saga_id, streak->first_saga);
}

static bool is_general(const struct queue *queue, const struct streak *streak)
{
    return is_long(queue, streak) && streak->is_general;
}

static bool is_failing(const struct action_state *action)
{
    return is_general(action->queue, &action->streak);
}

static struct action_state *action_of(const struct call *call)
{
    struct action_state **link = &call->queue->breaker.actions;

    while (*link && !text_equal((*link)->name, call->command.action))
        link = &(*link)->next;
    if (!*link) {
        *link = allocate(sizeof(**link));
        **link = (struct action_state){.queue = call->queue, .name = must(strdup(call->command.action))};
    }
    return *link;
}

static void forget_failures(void *arg)
{
    struct action_state *action = arg;

    if (is_failing(action)) {
        log_event(LEVEL_INFO, "action is no longer failing", "queue", action->queue->name, "action",
                  action->name);
        metric_set(&action_failing, 0, action->queue->name, action->name);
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
        log_event(LEVEL_WARN, "action is failing", "queue", action->queue->name, "action", action->name);
        metric_set(&action_failing, 1, action->queue->name, action->name);
    }
}

static void note_provider_failure(struct queue *queue, const struct call *call)
{
    struct breaker *breaker = &queue->breaker;
    bool is_outage = call->outage_is_certain || !queue->transport->actions_fail_apart;

    count_failure(&breaker->streak, call);
    if (call == breaker->trial && !is_outage)
        set_provider(queue, PROVIDER_UP);
    if (call != breaker->trial && (breaker->provider != PROVIDER_UP || !is_long(queue, &breaker->streak)))
        return;
    if (is_outage)
        suspend(queue);
    else
        probe(queue);
}

void breaker_open(struct queue *queue)
{
    set_provider(queue, PROVIDER_UP);
}

void breaker_start(struct call *call)
{
    if (call->queue->breaker.provider == PROVIDER_ON_TRIAL)
        call->queue->breaker.trial = call;
    action_of(call)->running++;
}

void breaker_end(struct call *call)
{
    struct breaker *breaker = &call->queue->breaker;
    struct action_state *action = action_of(call);

    action->running--;
    if (call->reached_nobody) {
        breaker->trial = call == breaker->trial ? NULL : breaker->trial;
    } else if (call->provider_failed) {
        note_action_failure(action, call);
        note_provider_failure(call->queue, call);
    } else {
        forget_failures(action);
        breaker->streak.length = 0;
        if (breaker->provider != PROVIDER_UP)
            set_provider(call->queue, PROVIDER_UP);
    }
}

/* Or calls that hang until their timeout would take every place. */
bool breaker_turns_away(const struct call *call)
{
    int64_t running = 0;

    if (!is_failing(action_of(call)))
        return false;
    for (const struct action_state *action = call->queue->breaker.actions; action; action = action->next)
        running += is_failing(action) ? action->running : 0;
    return running >= MAX(setting_number(call->queue->section->settings, "concurrency") / 2, 1);
}

bool breaker_excuses(const struct call *call)
{
    return is_failing(action_of(call)) || is_general(call->queue, &call->queue->breaker.streak);
}

/* A quarter of the trouble so far, so that it is soon seen to be over. A command's first delays are short. */
int64_t breaker_delay_ms(const struct call *call)
{
    int64_t quarter_ms = (clock_ms() - action_of(call)->streak.since_ms) / 4;

    return MIN(MAX(MIN(quarter_ms, command_backoff_ms(&call->command)), FREE_RETRY_MS), LONGEST_DELAY_MS);
}

bool breaker_has_failing_action(const struct queue *queue)
{
    for (const struct action_state *action = queue->breaker.actions; action; action = action->next)
        if (is_failing(action))
            return true;
    return false;
}
