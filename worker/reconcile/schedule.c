/* The home database leases each queue's run to one worker, and keeps its progress after every step. */
#include "reconcile.h"

#include "common/log.h"
#include "core/metrics.h"
#include "run.h"

#define LEASE "3 minutes" /* longer than a step */
#define QUERY_TIMEOUT_MS 15000
#define LONGEST_POLL_MS 60000
#define POLL_AFTER_ERROR_MS 5000
#define DAY_SECONDS 86400

/* Neither gives a row while an abandoned statement still runs. */
static const char claim_sql[] =
    "SELECT run, progress FROM saga_reconcile_claim($2::text, $3::interval, '" LEASE "')"
    " WHERE (SELECT pg_try_advisory_xact_lock($1::bigint))";
static const char save_sql[] =
    "SELECT saga_reconcile_save($2::text, $3::bigint, $4::jsonb, $5::bool, $6::interval)"
    " WHERE pg_try_advisory_xact_lock($1::bigint)";

struct schedule {
    struct run run; /* first, so that each converts to the other */
    char *number;   /* of the run, while we have its lease */
    bool is_waiting_for_database;
    bool goes_on; /* after the save that is under way */
    struct timer poll;
    char *lock_key;
};

static GSList *schedules;

static struct metric findings_total = {"saga_worker_reconcile_findings_total",
                                       "Listed payments that did not agree with the sagas, by finding.",
                                       .labels = {"queue", "finding"}};
static struct metric failures_total = {"saga_worker_reconcile_failures_total",
                                       "Steps of a reconciliation that failed, and are tried again.",
                                       .labels = {"queue"}};

static int64_t every_ms(const struct run *run)
{
    return json_integer_at(run->section->settings, "reconcile_every");
}

static void claim(void *arg);
static void save(struct schedule *schedule, const char *lease, bool goes_on);

static void rest(struct schedule *schedule, int64_t longest_ms)
{
    g_clear_pointer(&schedule->number, free);
    timer_start(&schedule->poll, MIN(every_ms(&schedule->run), longest_ms), claim, schedule);
}

static void on_saved(void *arg, const struct pg_reply *reply)
{
    struct schedule *schedule = arg;
    struct run *run = &schedule->run;
    bool is_saved = PQntuples(reply->rows) > 0 && text_equal(PQgetvalue(reply->rows, 0, 0), "t");

    schedule->is_waiting_for_database = false;
    if (!is_saved)
        log_event(LEVEL_WARN, "could not save a reconciliation's progress", "queue", run->section->name,
                  "error", reply->error ?: "another worker has taken it over");
    if (is_saved && run_is_finished(run))
        run_log_end(run);
    if (is_saved && schedule->goes_on && worker_is_draining)
        save(schedule, "0", false);
    else if (is_saved && schedule->goes_on)
        run_step(run);
    else
        rest(schedule, run->failures ? MIN(run->delay_ms, LONGEST_POLL_MS) : LONGEST_POLL_MS);
}

/* With a lease of "0" any worker can go on at once. */
static void save(struct schedule *schedule, const char *lease, bool goes_on)
{
    const struct run *run = &schedule->run;
    g_autofree char *progress = json_to_text(run->progress);
    const char *params[] = {schedule->lock_key,
                            run->section->name,
                            schedule->number,
                            progress,
                            run_is_finished(run) ? "t" : "f",
                            lease};

    schedule->goes_on = goes_on;
    schedule->is_waiting_for_database = true;
    pg_query(page_home(), save_sql, G_N_ELEMENTS(params), params, clock_ms() + QUERY_TIMEOUT_MS, on_saved,
             schedule);
}

/* After a failure the lease lasts as long as the pause. So all workers wait, and then any of them may try. */
static void on_stepped(struct run *run, const char *error)
{
    struct schedule *schedule = (struct schedule *)run;
    g_autofree char *pause = g_strdup_printf("%lld ms", (long long)run->delay_ms);

    if (error) {
        log_event(LEVEL_WARN, "could not reconcile", "queue", run->section->name, "error", error);
        metric_add(&failures_total, 1, run->section->name, NULL);
    }
    if (schedule->number && !schedule->is_waiting_for_database)
        save(schedule, error ? pause : LEASE, !error && !run_is_finished(run));
}

static void on_found(const struct run *run, const json_t *payment)
{
    const char *finding = json_text_at(payment, "finding");

    metric_add(&findings_total, 1, run->section->name, finding);
    log_event(word_in(finding, "undecided unowned") ? LEVEL_DEBUG : LEVEL_WARN,
              "reconciliation found a difference", "saga_id", json_text_at(payment, "saga_id"), "queue",
              run->section->name, "finding", finding, "effect_id", json_text_at(payment, "effect.effect_id"),
              "reference", run_reference(payment));
}

/* A run that could not remember all its undecided payments leaves its whole window to the next. */
static void resume_or_begin(struct run *run)
{
    int64_t since = json_integer_at(run->progress, "since");
    int64_t until = json_integer_at(run->progress, "until");

    if (!until)
        run_begin(run, time(NULL) - DAY_SECONDS);
    else if (run_is_finished(run))
        run_begin(run, json_at(run->progress, "overflowed") ? since : MIN(until, time(NULL)));
    else if (run->is_cursor_refused)
        run_begin(run, since);
}

static void on_claimed(void *arg, const struct pg_reply *reply)
{
    struct schedule *schedule = arg;
    struct run *run = &schedule->run;

    schedule->is_waiting_for_database = false;
    if (PQntuples(reply->rows) == 0) {
        /* The round trips tell of a database that is away. */
        if (*reply->sqlstate && !text_equal(reply->sqlstate, READ_ONLY))
            log_event(LEVEL_WARN, "could not reconcile", "queue", run->section->name, "error", reply->error);
        rest(schedule, reply->error || run->failures ? POLL_AFTER_ERROR_MS : LONGEST_POLL_MS);
        return;
    }
    schedule->number = g_strdup(PQgetvalue(reply->rows, 0, 0));
    json_decref(run->progress);
    run->progress = json_from_bytes(PQgetvalue(reply->rows, 0, 1), -1);
    json_object_clear(run->names_read);
    resume_or_begin(run);

    /* At once, or a first run that fails for days would keep moving its window. */
    save(schedule, LEASE, true);
}

static void claim(void *arg)
{
    struct schedule *schedule = arg;
    g_autofree char *every = g_strdup_printf("%lld ms", (long long)every_ms(&schedule->run));

    if (worker_is_draining)
        return;
    schedule->is_waiting_for_database = true;
    pg_query(page_home(), claim_sql, 3,
             (const char *[]){schedule->lock_key, schedule->run.section->name, every},
             clock_ms() + QUERY_TIMEOUT_MS, on_claimed, schedule);
}

static bool start(void)
{
    struct run run;

    for (const struct section *section = NULL; (section = config_next("queue", section));) {
        if (!json_integer_at(section->settings, "reconcile_every") || !run_open(&run, section))
            continue;

        struct schedule *schedule = NEW(struct schedule, run, .lock_key = pg_new_lock_key());

        schedule->run.stepped = on_stepped;
        schedule->run.found = on_found;
        schedules = g_slist_prepend(schedules, schedule);
        claim(schedule);
    }
    return true;
}

/* A step only reads the provider, so a draining worker drops it, and waits just to give the lease back. */
static void drain(void)
{
    FOR_EACH (struct schedule, schedule, schedules)
        if (schedule->number && !schedule->is_waiting_for_database)
            save(schedule, "0", false);
}

static bool busy(void)
{
    FOR_EACH (struct schedule, schedule, schedules)
        if (schedule->number && page_home_database()->answers)
            return true;
    return false;
}

const struct service reconcile_service = {.start = start, .drain = drain, .busy = busy};
