#include "queue.h"

#include "common/log.h"
#include "core/metrics.h"

#include <math.h>

#define LONGEST_MARGIN_MS 1000
#define MAX_CONNECTING 32
#define UNDO_WAIT_MS 1000
#define BURST_SECONDS 0.1

const struct config_key queue_keys[] = {
    {.name = "connector", .fallback = "http"},
    {.name = "concurrency", .type = CONFIG_COUNT, .fallback = "32"},
    {.name = "rate", .type = CONFIG_COUNT},
    {.name = "outage_after", .type = CONFIG_COUNT, .fallback = "3"},
    {0},
};

static struct metric calls_total = {"saga_worker_calls_total", "Calls ended, by outcome.",
                                    .labels = {"queue", "outcome"}};
static struct metric call_seconds = {"saga_worker_call_seconds_total", "Time spent in calls.",
                                     .labels = {"queue"}};
static struct metric in_flight = {"saga_worker_calls_in_flight", "Calls under way.", .labels = {"queue"}};

struct queue *queues;
size_t queue_count;

static call_reporter *record;
static void (*announce_room)(void *unused);

static void start_ready_calls(void *arg);

static double refill_tokens(struct queue *queue)
{
    double rate = (double)json_integer_at(queue->section->settings, "rate");
    int64_t now = clock_ms();

    /* The extra token keeps what accrues while a claim is on its way. */
    queue->tokens =
        fmin(1 + rate * BURST_SECONDS, queue->tokens + (double)(now - queue->refilled_ms) * rate / 1000);
    queue->refilled_ms = now;
    return rate;
}

void queue_spend_token(struct queue *queue)
{
    refill_tokens(queue);
    queue->tokens--;
}

/* How many calls the limits let start now. Sets the timer if the rate is what holds the next one back. */
static int64_t free_slots(struct queue *queue)
{
    int64_t slots = queue->concurrency - queue->running;
    double rate = refill_tokens(queue);

    if (rate > 0) {
        if (queue->tokens < 1 && !timer_running(&queue->timer))
            timer_start(&queue->timer, (int64_t)ceil((1 - queue->tokens) * 1000 / rate), start_ready_calls,
                        queue);
        slots = MIN(slots, (int64_t)queue->tokens);
    }
    if (queue->breaker.provider != PROVIDER_UP)
        slots = MIN(slots, queue->breaker.provider == PROVIDER_ON_TRIAL && !queue->breaker.trial);
    return slots;
}

int64_t queue_room(struct queue *queue)
{
    int64_t room = free_slots(queue) - queue->reserved - queue->backlog.length;

    return MAX(room, 0);
}

void queue_schedule(struct queue *queue)
{
    timer_start(&queue->timer, 0, start_ready_calls, queue);
}

/* Naming a delay spares the attempt. A lookup has none to spare, and the saga spaces those out itself. */
static int64_t sparing_delay_ms(const struct call *call)
{
    return call->command.lookup ? 0 : breaker_delay_ms(&call->queue->breaker, call);
}

/* A result may hold a customer's data, so only our own error text and the HTTP status are logged. */
static void log_call(const struct call *call, enum log_level level, const char *outcome, const json_t *result)
{
    const struct command *command = &call->command;
    bool failed = level == LEVEL_WARN;
    char attempt[24];
    char status[24];

    metric_add(&calls_total, 1, call->queue->name, outcome);
    if (!log_wants(level))
        return;
    (void)snprintf(attempt, sizeof(attempt), "%lld", (long long)command->attempt);
    (void)snprintf(status, sizeof(status), "%lld", (long long)json_integer_at(result, "status"));
    log_event(level, "call ended", "saga_id", command->saga_id, "command", command->command, "queue",
              call->queue->name, "action", command->action, "attempt", attempt, "outcome", outcome, "status",
              failed && json_integer_at(result, "status") ? status : NULL, "error",
              failed ? json_text_at(result, "error") : NULL);
}

static void call_free(struct call *call)
{
    command_free(&call->command);
    free(call);
}

void call_set_connecting(struct call *call, bool connecting)
{
    call->queue->connecting += connecting - call->connecting;
    call->connecting = connecting;
    if (!connecting && call->queue->backlog.head)
        queue_schedule(call->queue);
}

static void end_call(struct call *call)
{
    struct queue *queue = call->queue;

    call_set_connecting(call, false);
    queue->running--;
    queue->undoing -= call->command.undo;
    metric_add(&in_flight, -1, queue->name, NULL);
    metric_add(&call_seconds, (double)(clock_ms() - call->started_ms) / 1000, queue->name, NULL);
    call_free(call);
    queue_schedule(queue);
}

void call_finish(struct call *call, enum outcome outcome, json_t *result, int64_t retry_after_ms)
{
    bool failed = outcome == OUTCOME_RETRY || outcome == OUTCOME_UNKNOWN || outcome == OUTCOME_ERROR;

    log_call(call, failed ? LEVEL_WARN : LEVEL_INFO, outcome_name(outcome), result);
    breaker_end(&call->queue->breaker, call);
    if (!retry_after_ms && call->provider_failed &&
        (call->outage_is_certain || breaker_spares_attempt(&call->queue->breaker, call)))
        retry_after_ms = sparing_delay_ms(call);
    record(call, outcome, result, retry_after_ms);
    end_call(call);
}

void call_release(struct call *call)
{
    log_call(call, LEVEL_INFO, "none", NULL);
    breaker_end(&call->queue->breaker, call);
    end_call(call);
}

void call_fail(struct call *call, json_t *result)
{
    call->reached_nobody = true;
    call_finish(call, OUTCOME_ERROR, result, 0);
}

/* Gives back a command that was never started. */
static void hand_back(struct call *call, const char *why, int64_t retry_after_ms)
{
    json_t *result = error_result("%s", why);

    log_call(call, LEVEL_WARN, outcome_name(OUTCOME_RETRY), result);
    record(call, OUTCOME_RETRY, result, retry_after_ms);
    call_free(call);
}

static void start_call(struct queue *queue, struct call *call)
{
    breaker_start(&call->queue->breaker, call);
    queue->running++;
    queue->tokens--;
    call->started_ms = clock_ms();
    if (call->command.undo) {
        queue->undoing++;
        queue->undo_started_ms = call->started_ms;
    }
    metric_add(&in_flight, 1, queue->name, NULL);
    queue->transport->start(call);
}

/* Undos come in bursts, and if they hang, new orders must not wait for their leases to end. */
static bool exceeds_undo_share(const struct queue *queue, const struct call *call)
{
    return call->command.undo && queue->undoing >= queue->concurrency - queue->concurrency / 4;
}

static void start_ready_calls(void *arg)
{
    struct queue *queue = arg;

    for (struct call *call; (call = g_queue_peek_head(&queue->backlog));) {
        bool late = clock_ms() > call->start_by_ms;
        int64_t wait_ms = queue->undo_started_ms + UNDO_WAIT_MS - clock_ms();

        if (!late && queue->breaker.provider != PROVIDER_DOWN &&
            (free_slots(queue) <= 0 || queue->connecting >= MAX_CONNECTING))
            break;
        if (exceeds_undo_share(queue, call) && wait_ms > 0) {
            timer_start(&queue->timer, wait_ms, start_ready_calls, queue);
            break;
        }
        g_queue_pop_head(&queue->backlog);
        if (late)
            hand_back(call, "the lease ended before the call could start", FREE_RETRY_MS);
        else if (queue->breaker.provider == PROVIDER_DOWN)
            hand_back(call, "the provider is down", FREE_RETRY_MS);
        else if (breaker_refuses(&call->queue->breaker, call))
            hand_back(call, "this action is failing, and has all the calls that it may",
                      sparing_delay_ms(call));
        else if (exceeds_undo_share(queue, call))
            hand_back(call, "undos have all the calls that they may", sparing_delay_ms(call));
        else
            start_call(queue, call);
    }
    announce_room(NULL);
}

void queue_accept(struct queue *queue, const struct database *database, const char *const *columns,
                  int64_t lease_end_ms)
{
    int64_t margin_ms = CLAMP((lease_end_ms - clock_ms()) / 10, 0, LONGEST_MARGIN_MS);
    struct call *call = NEW(struct call, .start_by_ms = lease_end_ms - margin_ms,
                            .lease_end_ms = lease_end_ms, .queue = queue, .database = database);

    command_open(&call->command, columns);
    g_queue_push_tail(&queue->backlog, call);
    queue_schedule(queue);
}

void queues_open(const struct transport *(*choose_transport)(const struct section *section))
{
    queues = g_malloc0((config_count("queue") + 1) * sizeof(*queues));
    for (const struct section *section = NULL; (section = config_next("queue", section));) {
        struct queue *queue = &queues[queue_count++];

        *queue = (struct queue){.name = section->name,
                                .section = section,
                                .transport = choose_transport(section),
                                .concurrency = json_integer_at(section->settings, "concurrency"),
                                .tokens = 1,
                                .refilled_ms = clock_ms()};
        queue->state = queue->transport->open(section);
        metric_set(&in_flight, 0, queue->name, NULL);
        breaker_open(queue);
    }
}

void queues_report_to(call_reporter *report, void (*on_room)(void *unused))
{
    record = report;
    announce_room = on_room;
}

bool queues_busy(void)
{
    for (size_t i = 0; i < queue_count; i++)
        if (queues[i].running || queues[i].backlog.head)
            return true;
    return false;
}

struct queue *queue_find(const char *name)
{
    for (size_t i = 0; i < queue_count; i++)
        if (text_equal(queues[i].name, name))
            return &queues[i];
    return NULL;
}
