/*
 * The statements that report and claim. They follow each other on one connection, which makes for large
 * batches. Only when one is slow do the other sources go on over another.
 */
#include "database_state.h"

#include "common/log.h"
#include "core/metrics.h"
#include "queue/queue.h"

#include <stdlib.h>
#include <string.h>

#define SLOW_MS 200
#define BATCH_TARGET_MS 2000
#define REPORTS_TIMEOUT_MS 60000
#define HEARTBEAT_MS 2000
#define LONGEST_PAUSE_MS 2000
#define FIRST_HOLD_MS 50
#define LONGEST_HOLD_MS 5000
#define HOLDS_BEFORE_WARNING 5
#define TRIES_IN_A_BATCH 3
#define LOCK_TIMED_OUT "55P03"
#define READ_ONLY "25006"

/*
 * The rows are: whether it ran, one for each report, then one for each command. The lease is measured from
 * the statement's start on the engine's own clock, which is later than our sending it, so we err on the short
 * side. A command's row is its queue, each command_column, and that lease. The commit is made durable since a
 * webhook's sender forgets what we acknowledge.
 */
#define NO_COMMAND "NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL::bool, NULL::bigint, NULL::float8"
#define IF_READY " WHERE (SELECT state = 'ready' FROM turn)"
static const char exchange_sql[] =
    "WITH turn AS MATERIALIZED (SELECT CASE WHEN current_setting('transaction_read_only')::bool THEN 'read "
    "only'"
    "  WHEN pg_try_advisory_xact_lock($4::bigint) THEN 'ready' ELSE 'stuck' END AS state,"
    "  set_config('lock_timeout', $5::text, true), set_config('saga.skip_locked', 'on', true),"
    "  CASE WHEN current_setting('synchronous_commit') IN ('off', 'local')"
    "  THEN set_config('synchronous_commit', 'on', true) END)"
    " SELECT state, NULL, " NO_COMMAND " FROM turn"
    " UNION ALL SELECT disposition, reason, " NO_COMMAND " FROM saga_advance_many($1::jsonb)" IF_READY
    " UNION ALL SELECT c.queue, to_json(c)::text, c.saga_id, c.command, c.step, c.action, c.effect_id,"
    "  c.idempotency_key, c.meta ->> 'traceparent', c.mode, c.undo, c.attempt,"
    "  floor(1000 * date_part('epoch', c.expires_at - (statement_timestamp()"
    "  + coalesce(nullif(current_setting('saga.time_shift', true), '')::interval, '0'))))"
    " FROM jsonb_each_text($2::jsonb) q, saga_claim(ARRAY[q.key], q.value::int, $3::text) c" IF_READY;

/* A connection, and the statement that it carries. */
struct line {
    struct pg *pg;
    struct source *source; /* NULL when idle */
    struct report_list batch;
    int64_t *asked;        /* by queue */
    struct timer patience; /* while it runs, the room stays reserved */
    bool awaited;          /* by the other sources, for that long */
    struct line *next;
};

static struct metric round_trips = {.name = "saga_worker_round_trips_total",
                                    .help = "Statements that report and claim.",
                                    .labels = {"database", "result"}};
static struct metric held_reports = {.name = "saga_worker_reports_held",
                                     .help =
                                         "Outcomes that the database would not take, and is offered again.",
                                     .labels = {"database"}};

static bool goes_singly(const struct source *source)
{
    return source == source->database->suspects || source == source->database->offenders;
}

static void set_held(struct report *report, bool held)
{
    if (report->held == held)
        return;
    report->held = held;
    report->home->held = held ? report->home->held + 1 : report->home->held - 1;
    metric_add(&held_reports, held ? 1 : -1, report->home->database->name, NULL);
}

static void settle(struct report *report, enum report_fate fate, const char *detail)
{
    set_held(report, false);
    report_settle(report, fate, detail);
}

static void end_hold(void *arg)
{
    struct report *report = arg;

    reports_append(report->failures ? &report->home->database->offenders->waiting : &report->home->waiting,
                   report);
    databases_nudge();
}

/* An outcome is never given up: nobody else knows it. */
static void hold(struct report *report, const char *why)
{
    set_held(report, true);
    timer_start(&report->hold, MIN((int64_t)FIRST_HOLD_MS << MIN(report->holds, 8), LONGEST_HOLD_MS),
                end_hold, report);
    if (++report->holds == HOLDS_BEFORE_WARNING)
        report_log(report, "report is held until the database takes it", NULL, why);
}

static void take_disposition(struct source *source, struct report *report, const char *disposition,
                             const char *reason)
{
    report->failures = 0;
    if (text_equal(disposition, "refused") && report->submission)
        settle(report, REPORT_REFUSED, reason);
    else if (text_equal(disposition, "refused"))
        hold(report, reason);
    else if (!text_equal(disposition, "invalid"))
        settle(report, REPORT_COMMITTED, disposition);
    else if (report_shorten(report, reason))
        reports_append(&source->waiting, report);
    else
        settle(report, REPORT_INVALID, reason);
}

static void on_answer(struct line *line, struct source *source, const struct pg_reply *reply)
{
    struct database *database = source->database;
    bool any_stuck = false;
    int row = 1;

    /* A report may issue the next step in any queue, and a slow statement has not asked them all. */
    for (size_t i = 0; line->batch.first && !line->awaited && i < queue_count(); i++)
        database->lanes[i].drained = false;
    for (struct report *report; (report = reports_take(&line->batch)); row++)
        take_disposition(source, report, PQgetvalue(reply->rows, row, 0), PQgetvalue(reply->rows, row, 1));
    source->failures = 0;
    source->stuck = false;
    for (const struct source *each = database->sources; each; each = each->next)
        any_stuck |= each->stuck;
    if (!any_stuck && !goes_singly(source))
        database_note_health(database, NULL);
    claims_take(database, line->asked, reply, row);
}

static void pause_source(struct source *source)
{
    databases_nudge_later(&source->pause, MIN(10L << MIN(source->failures, 8), LONGEST_PAUSE_MS));
    source->failures++;
}

/* Sending a report again is safe even if it was committed: the second is a duplicate or stale. */
static void on_unavailable(struct line *line, struct source *source, const char *why, bool may_be_to_blame)
{
    struct database *database = source->database;

    database_note_health(database, why);
    pause_source(source);
    reports_turn_away(&line->batch, why);
    reports_turn_away(&source->waiting, why);
    for (struct report *report; (report = reports_take(&line->batch));) {
        report->failures += may_be_to_blame;
        if (may_be_to_blame && goes_singly(source))
            hold(report, why);
        else
            reports_append(report->failures >= TRIES_IN_A_BATCH ? &database->suspects->waiting
                                                                : &source->waiting,
                           report);
    }
}

/* A session stays read-only when the default changes, and stays with a server that is no longer the primary.
 */
static void on_read_only(struct line *line, struct source *source)
{
    for (struct line *each = source->database->lines; each; each = each->next)
        pg_renew(each->pg);
    pg_renew(source->database->watch);
    source->database->answers = false;
    on_unavailable(line, source, "the database is read-only", false);
}

static void on_lone_error(struct source *source, struct report *report, const struct pg_reply *reply)
{
    struct source *offenders = source->database->offenders;
    bool bad_data = strncmp(reply->sqlstate, "22", 2) == 0 || strncmp(reply->sqlstate, "54", 2) == 0;
    bool passing = pg_should_retry(reply) || text_equal(reply->sqlstate, LOCK_TIMED_OUT);

    if (bad_data && report_shorten(report, reply->error))
        reports_append(&source->waiting, report);
    else if (!report->submission)
        hold(report, reply->error);
    else if (passing && source != offenders)
        reports_append(&offenders->waiting, report);
    else
        settle(report, bad_data ? REPORT_INVALID : REPORT_REFUSED, reply->error);
}

static void on_error(struct line *line, struct source *source, const struct pg_reply *reply)
{
    struct database *database = source->database;

    if (line->batch.first || pg_should_retry(reply))
        log_event(pg_should_retry(reply) || goes_singly(source) ? LEVEL_DEBUG : LEVEL_WARN,
                  "round trip failed", "database", database->name, "error", reply->error);
    else
        database_note_health(database, reply->error);
    if (!goes_singly(source) || !line->batch.first)
        pause_source(source);
    for (struct report *report; (report = reports_take(&line->batch));) {
        report->failures++;
        if (goes_singly(source))
            on_lone_error(source, report, reply);
        else if (pg_should_retry(reply) && report->failures < TRIES_IN_A_BATCH)
            reports_append(&source->waiting, report);
        else
            reports_append(&database->suspects->waiting, report);
    }
}

static void learn_pace(struct source *source, size_t reports, int64_t took_ms)
{
    if (goes_singly(source))
        return;
    source->slow = took_ms > SLOW_MS;
    if (reports > 0 && took_ms > BATCH_TARGET_MS)
        source->most = MAX(reports * BATCH_TARGET_MS / (size_t)took_ms, 1);
    else if (reports > 0 && took_ms < BATCH_TARGET_MS / 2)
        source->most = MIN(2 * source->most, MAX_BATCH);
}

static void end_patience(void *arg)
{
    struct line *line = arg;

    timer_stop(&line->patience);
    claims_release(line->asked);
    line->awaited = false;
    databases_nudge();
}

static void on_reply(void *arg, const struct pg_reply *reply)
{
    struct line *line = arg;
    struct source *source = line->source;
    const char *state = reply->rows ? PQgetvalue(reply->rows, 0, 0) : NULL;

    if (timer_running(&line->patience))
        claims_release(line->asked);
    timer_stop(&line->patience);
    source->database->answers = reply->rows || *reply->sqlstate;
    metric_add(&round_trips, 1, source->database->name, text_equal(state, "ready") ? "ok" : "error");
    if (reply->sent)
        learn_pace(source, line->batch.count, clock_ms() - reply->sent_ms);

    if (text_equal(state, "ready")) {
        on_answer(line, source, reply);
    } else if (text_equal(state, "stuck")) {
        source->stuck = true;
        on_unavailable(line, source, PG_STILL_RUNNING, false);
    } else if (state || text_equal(reply->sqlstate, READ_ONLY)) {
        on_read_only(line, source);
    } else if (*reply->sqlstate) {
        on_error(line, source, reply);
    } else {
        on_unavailable(line, source, reply->error, reply->sent);
    }
    source->busy = false;
    line->source = NULL;
    line->awaited = false;
    databases_nudge();
}

static struct line *idle_line(struct database *database)
{
    struct line **link = &database->lines;

    while (*link && (*link)->source)
        link = &(*link)->next;
    if (!*link) {
        *link = allocate(sizeof(**link));
        (*link)->pg = database_connect(database_index(database));
        (*link)->asked = allocate((config_count("queue") + 1) * sizeof(int64_t));
        pg_expect_often((*link)->pg, exchange_sql);
    }
    return *link;
}

/* Sends the source's next statement if it has reports or claims, or if `anyway`. Returns whether it claims.
 */
static bool send_statement(struct source *source, bool anyway)
{
    struct database *database = source->database;
    struct line *line = idle_line(database);
    char *reports = reports_batch(&source->waiting, source->most, &line->batch);
    json_t *wanted = claims_plan(source, line->batch.first, line->asked);
    bool claims = json_object_size(wanted) > 0;

    if (claims || line->batch.first || anyway) {
        char *text = json_to_text(wanted);

        /* A suspect that meets a lock makes way quickly, since most behind it are innocent. */
        const char *params[] = {reports, text, databases_worker_name(), source->lock_key,
                                source == database->suspects ? "50ms" : "1s"};
        bool may_run_long = line->batch.first && !line->batch.first->submission;

        line->source = source;
        line->awaited = !source->slow;
        source->busy = true;
        pg_query(line->pg, exchange_sql, LENGTH_OF(params), params,
                 clock_ms() + (may_run_long ? REPORTS_TIMEOUT_MS : ANSWER_TIMEOUT_MS), on_reply, line);
        timer_start(&line->patience, SLOW_MS, end_patience, line);
        if (!goes_singly(source))
            databases_nudge_later(&database->heartbeat, HEARTBEAT_MS);
        free(text);
    }
    json_decref(wanted);
    free(reports);
    return claims;
}

static bool is_awaited(const struct database *database)
{
    for (const struct line *line = database->lines; line; line = line->next)
        if (line->awaited)
            return true;
    return false;
}

static bool is_ready(const struct source *source)
{
    return !source->busy && !timer_running(&source->pause) && (source->slow || !is_awaited(source->database));
}

/* The first that has something to send. It goes to the end of the list. */
static struct source *next_source(struct database *database)
{
    struct source **link = &database->sources;

    while (*link && !(((*link)->waiting.first || (*link)->stuck) && is_ready(*link)))
        link = &(*link)->next;

    struct source *source = *link;

    if (source) {
        *link = source->next;
        while (*link)
            link = &(*link)->next;
        *link = source;
        source->next = NULL;
    }
    return source;
}

bool exchange_serve(struct database *database)
{
    bool claims = false;

    for (struct source *source; (source = next_source(database));)
        claims |= send_statement(source, true);
    if (!databases_draining() && is_ready(database->claims) && !is_awaited(database)) {
        claims |=
            send_statement(database->claims, !database->answers || !timer_running(&database->heartbeat));
        if (!database->claims->busy)
            claims_watch(database);
    }
    return claims;
}

static struct source *add_source(struct database *database, const void *origin, size_t most)
{
    struct source *source = allocate(sizeof(*source));

    *source = (struct source){
        .database = database, .origin = origin, .most = most, .slow = most == 1, .next = database->sources};
    pg_make_lock_key(source->lock_key);
    database->sources = source;
    return source;
}

struct source *source_of(struct database *database, const void *origin)
{
    struct source *source = database->sources;

    while (source && source->origin != origin)
        source = source->next;
    return source ? source : add_source(database, origin, MAX_BATCH);
}

void source_add(struct source *source, struct report *report)
{
    report->home = source;
    reports_append(&source->waiting, report);
    databases_nudge();
}

bool exchange_busy(const struct database *database)
{
    for (const struct source *source = database->sources; source; source = source->next)
        if (source->waiting.first || source->held)
            return true;
    for (const struct line *line = database->lines; line; line = line->next)
        if (line->batch.first || (line->source && database->answers))
            return true;
    return false;
}

void exchange_open(struct database *database)
{
    database->claims = add_source(database, NULL, MAX_BATCH);
    database->suspects = add_source(database, NULL, 1);
    database->offenders = add_source(database, NULL, 1);
    metric_set(&held_reports, 0, database->name, NULL);
}

void exchange_close(struct database *database)
{
    for (struct line *line = database->lines; line; line = line->next)
        pg_close(line->pg);
}
