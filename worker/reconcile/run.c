#include "run.h"

#include "common/log.h"
#include "queue/queue.h"
#include "transports/conversation.h"

#define OVERLAP_SECONDS 600 /* for listings that lag and clocks that differ */
#define LISTING_LAG_SECONDS 60
#define MAX_UNDECIDED 2000 /* so that the progress stays below the database's 1 MB */
#define NAMES_IN_A_STEP 100
#define STEP_MS 5000          /* after which no further name is taken */
#define READ_TIMEOUT_MS 90000 /* Toss's listing can take a minute */
#define TRIES_OF_A_NAME 3
#define LONGEST_DELAY_MS 300000

const struct config_key run_keys[] = {
    {.name = "reconcile_every", .type = CONFIG_DURATION, .fallback = "1h", .choices = "off"},
    {.name = "reconcile_rate", .type = CONFIG_COUNT, .fallback = "10"},
    {0},
};

bool run_open(struct run *run, const struct section *section)
{
    const struct connector *connector = connector_find(setting_text(section->settings, "connector"));

    if (!connector || !connector->list)
        return false;
    *run = (struct run){section, connector, .counts = json_object(), .names_read = json_object(),
                        .page = {.queue = section->name}};
    return true;
}

/* Many events name one payment, and one read in a run sees them all. */
static void read_next(struct run *run, json_t *name)
{
    if (json_object_get(run->names_read, json_string_value(name)))
        return;
    json_object_set_new(run->names_read, json_string_value(name), json_true());
    json_array_append(json_at(run->progress, "due"), name);
}

void run_begin(struct run *run, int64_t since)
{
    json_auto_t *earlier = run->progress;
    size_t index;
    json_t *name;

    run->progress = must(json_pack("{sI sI s[] s[]}", "since", (json_int_t)since, "until",
                                   (json_int_t)time(NULL), "due", "undecided"));
    run->is_cursor_refused = false;
    json_object_clear(run->names_read);
    json_array_foreach (json_at(earlier, "undecided"), index, name)
        read_next(run, name);
    json_array_foreach (json_at(earlier, "due"), index, name)
        read_next(run, name);
}

bool run_is_finished(const struct run *run)
{
    return json_at(run->progress, "listed") && json_array_size(json_at(run->progress, "due")) == 0;
}

void run_log_end(struct run *run)
{
    g_autoptr(GString) counts = g_string_new(NULL);
    const char *finding;
    json_t *count;

    json_object_foreach (run->counts, finding, count)
        g_string_append_printf(counts, "%s%s %lld", counts->len ? ", " : "", finding,
                               json_integer_value(count));
    log_event(LEVEL_INFO, "reconciled", "queue", run->section->name, "findings",
              counts->len ? counts->str : "none");
    json_object_clear(run->counts);
    json_object_clear(run->names_read);
}

const char *run_reference(const json_t *payment)
{
    return json_text_at(payment, "effect.reference") ?: json_text_at(payment, "name");
}

static void fail(struct run *run, const char *error, const struct http_response *response)
{
    long status = response ? response->status : 0;

    run->delay_ms = MAX(MIN((int64_t)FREE_RETRY_MS << MIN(run->failures, 9), LONGEST_DELAY_MS),
                        response ? response->retry_after_ms : 0);
    run->is_refused = status == 401 || status == 403 || status == 404;
    run->is_cursor_refused =
        (status == 400 || status == 404) && !run->by_name && json_at(run->progress, "cursor");
    run->failures++;
    run->stepped(run, error);
}

static void count_finding(struct run *run, const json_t *payment)
{
    const char *finding = json_text_at(payment, "finding");

    if (!finding)
        return;
    json_object_set_new(run->counts, finding, json_integer(json_integer_at(run->counts, finding) + 1));
    if (!word_in(finding, "agrees foreign"))
        run->found(run, payment);
}

static void read_in_next_run(struct run *run, const json_t *payment)
{
    json_t *undecided = json_at(run->progress, "undecided");

    if (json_array_size(undecided) < MAX_UNDECIDED)
        json_array_append(undecided, json_at(payment, "name"));
    else
        json_object_set_new(run->progress, "overflowed", json_true());
}

static void on_compared(void *arg, const char *error)
{
    struct run *run = arg;

    if (error) {
        fail(run, error, NULL);
        return;
    }
    for (size_t i = 0; i < run->examined; i++) {
        json_t *payment = json_array_get(run->page.payments, i);

        if (json_at(payment, "again"))
            json_object_set_new(payment, "finding", json_string("undecided"));

        bool is_undecided = word_in(json_text_at(payment, "finding"), "undecided unreadable");

        if (run->by_name)
            json_array_remove(json_at(run->progress, "due"), 0);
        if (is_undecided && run->by_name)
            read_in_next_run(run, payment);
        if (is_undecided && !run->by_name)
            read_next(run, json_at(payment, "name"));
        else
            count_finding(run, payment);
    }
    if (!run->by_name)
        json_object_set(run->progress, run->next_cursor ? "cursor" : "listed",
                        run->next_cursor ?: json_true());
    run->failures = 0;
    run->stepped(run, NULL);
}

static void compare(struct run *run)
{
    run->page.done = on_compared;
    page_compare(&run->page);
}

/* It takes at most half of the queue's rate, so that payments go on. */
static int64_t pace(void *arg)
{
    struct run *run = arg;
    struct queue *queue = queue_find(run->section->name);
    int64_t queue_rate = json_integer_at(run->section->settings, "rate");
    int64_t gap_ms = MAX(999 / json_integer_at(run->section->settings, "reconcile_rate") + 1,
                         queue_rate ? 1999 / queue_rate + 1 : 0);
    int64_t wait_ms = MAX(run->next_request_ms - clock_ms(), 0);

    run->next_request_ms = clock_ms() + wait_ms + gap_ms;
    if (queue)
        queue_spend_token(queue);
    return wait_ms;
}

static void converse(struct run *run, const json_t *subject, decider *decide, conversation_end *finish)
{
    int64_t end_ms = clock_ms() + READ_TIMEOUT_MS;

    conversation_start(&(struct http_options){run->section->settings, end_ms, end_ms, .arg = run},
                       (struct exchange){.subject = subject}, decide, pace, finish);
}

static bool has_result(const struct decision *decision)
{
    return decision->kind == DECIDED_OUTCOME && decision->outcome == OUTCOME_SUCCEEDED;
}

static void fail_reading(struct run *run, const struct exchange *exchange, const struct decision *decision)
{
    const struct http_response *last = &exchange->responses[exchange->count - 1];
    const char *why = json_text_at(decision->result, "error")
                          ?: last->status ? "the reply cannot be read"
                                          : last->body;
    g_autofree char *error =
        last->status ? g_strdup_printf("status %ld: %s", last->status, why) : g_strdup(why);

    fail(run, error, last);
}

static void examine_next(void *arg);

static void on_examined(void *arg, const struct exchange *exchange, struct decision *decision)
{
    struct run *run = arg;
    json_t *payment = json_array_get(run->page.payments, run->examined);
    long status = exchange->count ? exchange->responses[exchange->count - 1].status : 0;

    if (has_result(decision)) {
        json_object_update(payment, decision->result);
    } else if (run->failures >= TRIES_OF_A_NAME - 1 && (status / 100 == 2 || status / 100 == 5)) {
        /* One payment that the provider cannot show must not hold up the rest. */
        json_object_set_new(payment, "finding", json_string("unreadable"));
        run->step_began_ms -= STEP_MS;
    } else if (run->by_name && run->examined > 0 &&
               !exchange->responses[exchange->count - 1].retry_after_ms) {
        /* What was read is kept, and the next step begins with the failure. */
        compare(run);
        return;
    } else {
        fail_reading(run, exchange, decision);
        return;
    }
    run->examined++;
    timer_start(&run->timer, 0, examine_next, run);
}

static void examine_next(void *arg)
{
    struct run *run = arg;
    json_t *payment = json_array_get(run->page.payments, run->examined);

    if (!payment || (run->by_name && run->examined > 0 &&
                     (worker_is_draining || clock_ms() - run->step_began_ms >= STEP_MS))) {
        compare(run);
    } else if (!run->by_name && !json_at(payment, "shown")) {
        json_object_set_new(payment, "again", json_true());
        run->examined++;
        timer_start(&run->timer, 0, examine_next, run);
    } else {
        converse(run, payment, run->connector->examine, on_examined);
    }
}

static void on_listed(void *arg, const struct exchange *exchange, struct decision *decision)
{
    struct run *run = arg;

    json_decref((json_t *)exchange->subject);
    if (!has_result(decision)) {
        fail_reading(run, exchange, decision);
        return;
    }
    json_array_extend(run->page.payments, json_at(decision->result, "payments"));
    json_decref(run->next_cursor);
    run->next_cursor = json_incref(json_at(decision->result, "cursor"));
    examine_next(run);
}

static void on_begun(void *arg, const char *error)
{
    struct run *run = arg;
    const json_t *due = json_at(run->progress, "due");

    run->step_began_ms = clock_ms();
    for (size_t i = 0; i < MIN(json_array_size(due), NAMES_IN_A_STEP); i++)
        json_array_append_new(run->page.payments, json_pack("{sO}", "name", json_array_get(due, i)));
    if (error)
        fail(run, error, NULL);
    else if (run->by_name)
        examine_next(run);
    else
        converse(
            run,
            must(json_pack("{sI sI sO*}", "since",
                           (json_int_t)json_integer_at(run->progress, "since") - OVERLAP_SECONDS, "until",
                           (json_int_t)json_integer_at(run->progress, "until") + OVERLAP_SECONDS, "cursor",
                           json_at(run->progress, "cursor"))),
            run->connector->list, on_listed);
}

void run_step(struct run *run)
{
    json_decref(run->page.payments);
    run->page.payments = json_array();
    run->examined = 0;
    run->by_name = json_array_size(json_at(run->progress, "due")) > 0;
    run->page.lag_seconds = run->by_name ? 0 : LISTING_LAG_SECONDS;
    run->page.arg = run;
    run->page.done = on_begun;
    page_begin(&run->page);
}
