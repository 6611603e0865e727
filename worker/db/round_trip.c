/*
 * The statements that report to each [database] and claim from it. No database waits for another.
 * Statements follow each other on one connection, which makes for large
 * batches. Only when one is slow do the other sources go on over another.
 */
#include "reports.h"

#include "claims.h"
#include "common/log.h"
#include "core/metrics.h"
#include "queue/queue.h"
#include "statement.h"

#include <unistd.h>

#define MAX_BATCH 1000
#define MAX_HELD 10000
#define SLOW_MS 200
#define BATCH_TARGET_MS 2000
#define REPORTS_TIMEOUT_MS 60000
#define HEARTBEAT_MS 2000
#define LONGEST_PAUSE_MS 2000
#define FIRST_HOLD_MS 50
#define LONGEST_HOLD_MS 5000
#define HOLDS_BEFORE_WARNING 5
#define TRIES_IN_A_BATCH 3

/*
 * Where reports come from: a queue's calls, its webhooks, a Kafka consumer. A function step runs inside the
 * report that leads to it, so a statement carries one source's reports, and a source has one statement at a
 * time.
 */
struct source {
    struct sender *sender;
    const void *origin;
    GQueue waiting;
    size_t held; /* reports that will be sent again later */
    size_t most; /* in a statement; fewer while they take long */
    bool busy;
    bool slow;    /* its last statement was, so nothing waits for its next */
    bool stuck;   /* a statement that we gave up is still running */
    int failures; /* in a row */
    struct timer pause;
    char *lock_key;
};

/* A connection, and the statement that it carries. */
struct connection {
    struct pg *pg;
    struct source *source; /* NULL when idle */
    GQueue batch;
    int64_t *asked;          /* by queue */
    struct timer slow_timer; /* while it runs, the room stays reserved */
    bool awaited;            /* by the other sources, for that long */
};

/* One for each database. */
struct sender {
    struct database *database;
    struct claims *claims;
    GSList *connections;
    GSList *sources;            /* in the order of their next turns */
    struct source *claims_only; /* has no reports */
    struct source *isolated;    /* the reports of a batch that failed, one at a time */
    struct source *failing;     /* those that failed alone too */
    struct timer heartbeat;
};

static struct sender *senders;
static char *worker_name;

static struct metric round_trips = {"saga_worker_round_trips_total", "Statements that report and claim.",
                                    .labels = {"database", "result"}};
static struct metric held_reports = {"saga_worker_reports_held",
                                     "Outcomes that the database would not take, and is offered again.",
                                     .labels = {"database"}};

static void send_all(void *unused);

static void schedule_sending(void *unused)
{
    static struct timer timer;

    timer_start(&timer, 0, send_all, unused);
}

static bool goes_singly(const struct source *source)
{
    return source == source->sender->isolated || source == source->sender->failing;
}

static void set_held(struct report *report, bool held)
{
    if (report->held == held)
        return;
    report->held = held;
    report->home->held = held ? report->home->held + 1 : report->home->held - 1;
    metric_add(&held_reports, held ? 1 : -1, report->home->sender->database->name, NULL);
}

static void settle(struct report *report, enum report_status fate, const char *detail)
{
    set_held(report, false);
    report_settle(report, fate, detail);
}

static void end_hold(void *arg)
{
    struct report *report = arg;

    g_queue_push_tail(report->failures ? &report->home->sender->failing->waiting : &report->home->waiting,
                      report);
    schedule_sending(NULL);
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
        g_queue_push_tail(&source->waiting, report);
    else
        settle(report, REPORT_INVALID, reason);
}

static void on_answer(struct connection *connection, struct source *source, const struct pg_reply *reply)
{
    struct sender *sender = source->sender;
    bool any_stuck = false;
    int row = 0;

    statement_note_state(reply, sender->database);

    /* A report may issue the next step in any queue, and a slow statement has not asked them all. */
    if (connection->batch.head && !connection->awaited)
        claims_expect_work(sender->claims);
    for (struct report *report; (report = g_queue_pop_head(&connection->batch)); row++)
        take_disposition(source, report, statement_disposition(reply, row), statement_reason(reply, row));
    source->failures = 0;
    source->stuck = false;
    FOR_EACH (struct source, each, sender->sources)
        any_stuck |= each->stuck;
    if (!any_stuck && !goes_singly(source))
        database_note_health(sender->database, NULL);
    claims_take(sender->claims, connection->asked, reply, row);
}

static void pause_source(struct source *source)
{
    timer_start(&source->pause, MIN(10L << MIN(source->failures, 8), LONGEST_PAUSE_MS), schedule_sending,
                NULL);
    source->failures++;
}

/* Sending a report again is safe even if it was committed: the second is a duplicate or stale. */
static void on_unavailable(struct connection *connection, struct source *source, const char *why,
                           bool may_be_to_blame)
{
    struct sender *sender = source->sender;

    database_note_health(sender->database, why);
    pause_source(source);
    reports_refuse_submitted(&connection->batch, why);
    reports_refuse_submitted(&source->waiting, why);
    for (struct report *report; (report = g_queue_pop_head(&connection->batch));) {
        report->failures += may_be_to_blame;
        if (may_be_to_blame && goes_singly(source))
            hold(report, why);
        else
            g_queue_push_tail(
                report->failures >= TRIES_IN_A_BATCH ? &sender->isolated->waiting : &source->waiting, report);
    }
}

/* A session stays read-only when the default changes, and stays with a server that is no longer the primary.
 */
static void on_read_only(struct connection *connection, struct source *source)
{
    FOR_EACH (struct connection, each, source->sender->connections)
        pg_renew(each->pg);
    claims_renew(source->sender->claims);
    source->sender->database->answers = false;
    on_unavailable(connection, source, "the database is read-only", false);
}

static void on_lone_error(struct source *source, struct report *report, const struct pg_reply *reply)
{
    struct source *failing = source->sender->failing;
    bool bad_data = after_prefix(reply->sqlstate, "22") || after_prefix(reply->sqlstate, "54");
    bool passing = pg_should_retry(reply) || text_equal(reply->sqlstate, LOCK_TIMED_OUT);

    if (bad_data && report_shorten(report, reply->error))
        g_queue_push_tail(&source->waiting, report);
    else if (!report->submission)
        hold(report, reply->error);
    else if (passing && source != failing)
        g_queue_push_tail(&failing->waiting, report);
    else
        settle(report, bad_data ? REPORT_INVALID : REPORT_REFUSED, reply->error);
}

static void on_error(struct connection *connection, struct source *source, const struct pg_reply *reply)
{
    struct sender *sender = source->sender;

    if (connection->batch.head || pg_should_retry(reply))
        log_event(pg_should_retry(reply) || goes_singly(source) ? LEVEL_DEBUG : LEVEL_WARN,
                  "round trip failed", "database", sender->database->name, "error", reply->error);
    else
        database_note_health(sender->database, reply->error);
    if (!goes_singly(source) || !connection->batch.head)
        pause_source(source);
    for (struct report *report; (report = g_queue_pop_head(&connection->batch));) {
        report->failures++;
        if (goes_singly(source))
            on_lone_error(source, report, reply);
        else if (pg_should_retry(reply) && report->failures < TRIES_IN_A_BATCH)
            g_queue_push_tail(&source->waiting, report);
        else
            g_queue_push_tail(&sender->isolated->waiting, report);
    }
}

static void adapt_batch_size(struct source *source, size_t reports, int64_t took_ms)
{
    if (goes_singly(source))
        return;
    source->slow = took_ms > SLOW_MS;
    if (reports > 0 && took_ms > BATCH_TARGET_MS)
        source->most = MAX(reports * BATCH_TARGET_MS / (size_t)took_ms, 1);
    else if (reports > 0 && took_ms < BATCH_TARGET_MS / 2)
        source->most = MIN(2 * source->most, MAX_BATCH);
}

static void on_slow(void *arg)
{
    struct connection *connection = arg;

    timer_stop(&connection->slow_timer);
    claims_release(connection->asked);
    connection->awaited = false;
    schedule_sending(NULL);
}

static void on_reply(void *arg, const struct pg_reply *reply)
{
    struct connection *connection = arg;
    struct source *source = connection->source;
    enum statement_state state = statement_state(reply);

    /* First, so that the next statement leaves before this one's calls are started. */
    schedule_sending(NULL);
    if (timer_running(&connection->slow_timer))
        claims_release(connection->asked);
    timer_stop(&connection->slow_timer);
    source->sender->database->answers = reply->rows || *reply->sqlstate;
    metric_add(&round_trips, 1, source->sender->database->name, state == STATEMENT_RAN ? "ok" : "error");
    if (reply->sent)
        adapt_batch_size(source, connection->batch.length, clock_ms() - reply->sent_ms);

    if (state == STATEMENT_RAN) {
        on_answer(connection, source, reply);
    } else if (state == STATEMENT_STUCK) {
        source->stuck = true;
        on_unavailable(connection, source, PG_STILL_RUNNING, false);
    } else if (state == STATEMENT_READ_ONLY) {
        on_read_only(connection, source);
    } else if (*reply->sqlstate) {
        on_error(connection, source, reply);
    } else {
        on_unavailable(connection, source, reply->error, reply->sent);
    }
    source->busy = false;
    connection->source = NULL;
    connection->awaited = false;
}

static struct source *add_source(struct sender *sender, const void *origin, size_t most)
{
    struct source *source =
        NEW(struct source, sender, origin, .most = most, .slow = most == 1, .lock_key = pg_new_lock_key());

    sender->sources = g_slist_prepend(sender->sources, source);
    return source;
}

static struct source *source_of(struct sender *sender, const void *origin)
{
    FOR_EACH (struct source, source, sender->sources)
        if (source->origin == origin)
            return source;
    return add_source(sender, origin, MAX_BATCH);
}

/* Fills `asked`, by queue, for a statement of this source. Returns whether it asks for any. */
static bool plan_claims(const struct source *source, int64_t reports, int64_t *asked)
{
    struct sender *sender = source->sender;
    bool any = false;

    for (size_t i = 0; i < queue_count; i++) {
        const struct source *own = source_of(sender, &queues[i]);

        /* A queue takes no work while its outcomes cannot be recorded, and waits for no other's statement. */
        bool blocked = own->busy || own->stuck || own->waiting.length >= own->most || own->held >= MAX_HELD ||
                       (source->slow && source != own && source != sender->claims_only);
        size_t most = MIN(own->most, MAX(MAX_CLAIMS / queue_count, 1));

        asked[i] = blocked ? 0 : claims_reserve(sender->claims, i, most, reports);
        any |= asked[i] > 0;
    }
    return any;
}

static struct connection *idle_connection(struct sender *sender)
{
    FOR_EACH (struct connection, connection, sender->connections)
        if (!connection->source)
            return connection;

    struct connection *connection =
        NEW(struct connection, statement_connect(sender->database), .asked = g_new0(int64_t, queue_count));

    sender->connections = g_slist_append(sender->connections, connection);
    return connection;
}

/* Now and then, since another database can take this one's place behind the same address. */
static bool should_identify(const struct database *database)
{
    return !database->installation || clock_ms() - database->identified_ms >= HEARTBEAT_MS;
}

/* Sends the source's next statement if it has reports or claims, or if `anyway`. Returns whether it claims.
 */
static bool send_statement(struct source *source, bool anyway)
{
    struct sender *sender = source->sender;
    struct connection *connection = idle_connection(sender);

    reports_batch(&source->waiting, source->most, &connection->batch);

    bool claims = plan_claims(source, connection->batch.length, connection->asked);

    if (claims || connection->batch.head || anyway) {
        /* An isolated report that meets a lock makes way quickly, since most behind it will work. */
        struct statement statement = {.reports = &connection->batch,
                                      .asked = connection->asked,
                                      .worker = worker_name,
                                      .lock_key = source->lock_key,
                                      .lock_timeout = source == sender->isolated ? "50ms" : "1s",
                                      .identifies = should_identify(sender->database)};
        bool may_run_long =
            connection->batch.head && !((struct report *)connection->batch.head->data)->submission;

        connection->source = source;
        connection->awaited = !source->slow;
        source->busy = true;
        statement_send(connection->pg, &statement,
                       clock_ms() + (may_run_long ? REPORTS_TIMEOUT_MS : ANSWER_TIMEOUT_MS), on_reply,
                       connection);
        timer_start(&connection->slow_timer, SLOW_MS, on_slow, connection);
        if (!goes_singly(source))
            timer_start(&sender->heartbeat, HEARTBEAT_MS, schedule_sending, NULL);
    }
    return claims;
}

static bool is_awaited(const struct sender *sender)
{
    FOR_EACH (struct connection, connection, sender->connections)
        if (connection->awaited)
            return true;
    return false;
}

static bool is_ready(const struct source *source)
{
    return !source->busy && !timer_running(&source->pause) && (source->slow || !is_awaited(source->sender));
}

/* The first that has something to send. It goes to the end of the list. */
static struct source *next_source(struct sender *sender)
{
    FOR_EACH (struct source, source, sender->sources) {
        if ((source->waiting.head || source->stuck) && is_ready(source)) {
            sender->sources = g_slist_append(g_slist_remove(sender->sources, source), source);
            return source;
        }
    }
    return NULL;
}

/* Sends what can be sent now. Returns whether it asked for commands. */
static bool send_statements(struct sender *sender)
{
    bool claims = false;

    for (struct source *source; (source = next_source(sender));)
        claims |= send_statement(source, true);
    if (!worker_is_draining && is_ready(sender->claims_only) && !is_awaited(sender)) {
        claims |= send_statement(sender->claims_only,
                                 !sender->database->answers || !timer_running(&sender->heartbeat));
        if (!sender->claims_only->busy)
            claims_watch(sender->claims);
    }
    return claims;
}

/* The first to be served gets the room that is left, so they take turns at being first. */
static void send_all(void *unused)
{
    static size_t first;
    size_t start = first;

    (void)unused;
    for (size_t i = start; i < start + database_count; i++)
        if (send_statements(&senders[i % database_count]) && first == start)
            first = i + 1;
}

static void add_report(struct sender *sender, const void *origin, struct report *report)
{
    report->home = source_of(sender, origin);
    g_queue_push_tail(&report->home->waiting, report);
    schedule_sending(NULL);
}

static void report_call(const struct call *call, enum outcome outcome, json_t *result, int64_t retry_after_ms)
{
    add_report(&senders[call->database - databases], call->queue,
               report_of_command(&call->command, outcome, result, retry_after_ms));
    json_decref(result);
}

void report_submit(const void *origin, const json_t *report, bool is_repeat, report_callback *done, void *arg)
{
    struct submission *submission = submission_new(database_count, is_repeat, done, arg);

    for (size_t i = 0; i < database_count; i++)
        add_report(&senders[i], origin, report_of_submission(report, submission));
}

static bool start(void)
{
    const char *name = setting_text(config_next("worker", NULL)->settings, "name");

    worker_name = name ? g_strdup(name) : g_strdup_printf("%s:%d", g_get_host_name(), getpid());
    senders = g_new0(struct sender, database_count);
    for (size_t i = 0; i < database_count; i++) {
        senders[i].database = &databases[i];
        senders[i].claims = claims_open(&databases[i], schedule_sending);
        senders[i].claims_only = add_source(&senders[i], NULL, MAX_BATCH);
        senders[i].isolated = add_source(&senders[i], NULL, 1);
        senders[i].failing = add_source(&senders[i], NULL, 1);
        metric_set(&held_reports, 0, databases[i].name, NULL);
    }
    queues_report_to(report_call, schedule_sending);
    schedule_sending(NULL);
    return true;
}

static bool busy(void)
{
    for (const struct sender *sender = senders; sender < senders + database_count; sender++) {
        FOR_EACH (struct source, source, sender->sources)
            if (source->waiting.head || source->held)
                return true;
        FOR_EACH (struct connection, connection, sender->connections)
            if (connection->batch.head || (connection->source && sender->database->answers))
                return true;
    }
    return false;
}

const struct service round_trip_service = {.start = start, .busy = busy};
