/* saga-worker --reconcile. It takes no lease and stores no progress, so it disturbs no running worker. */
#include "reconcile.h"

#include "common/log.h"
#include "run.h"

#define QUERY_TIMEOUT_MS 15000
#define MAX_FAILURES 4 /* in a row */
#define EXIT_USAGE 2

/* PostgreSQL reads the time, so that whatever psql prints can be pasted. */
static const char time_sql[] = "SELECT floor(extract(epoch FROM $1::timestamptz))::bigint";
static const char interval_sql[] =
    "SELECT floor(extract(epoch FROM now() - greatest($1::interval, -$1::interval)))::bigint";

static int64_t since;
static int status;
static bool is_waiting;

static void end(int how)
{
    status = MAX(status, how);
    is_waiting = false;
}

static void await(void)
{
    for (is_waiting = true; is_waiting && !worker_is_draining;)
        event_base_loop(loop, EVLOOP_ONCE);
    if (is_waiting)
        end(EXIT_FAILURE);
}

static void refuse_since(const char *why)
{
    (void)fprintf(stderr,
                  "saga-worker: --since takes a past time such as \"2026-03-02 09:00+01\", or an interval "
                  "such as \"2 hours\": %s\n",
                  why);
    end(EXIT_USAGE);
}

static void on_time(void *arg, const struct pg_reply *reply)
{
    (void)arg;
    since = reply->rows ? strtoll(PQgetvalue(reply->rows, 0, 0), NULL, 10) : 0;
    if (reply->error && !after_prefix(reply->sqlstate, "22") && !after_prefix(reply->sqlstate, "0A")) {
        log_event(LEVEL_ERROR, "database is unavailable", "database", page_home_database()->name, "error",
                  reply->error);
        end(EXIT_FAILURE);
    } else if (reply->error) {
        refuse_since(reply->error);
    } else if (since < 0 || since > time(NULL) + 60) {
        refuse_since(since < 0 ? "this is before 1970" : "this is in the future");
    } else {
        end(EXIT_SUCCESS);
    }
}

static void read_since(const char *text)
{
    if (g_regex_match_simple("^[\\s\\d.:+-]*$", text, 0, 0) &&
        !g_regex_match_simple("\\d{4}-\\d", text, 0, 0)) {
        refuse_since("this has neither a date nor a unit");
        return;
    }

    bool is_time = g_regex_match_simple("\\d{4}[-/]\\d|\\d:\\d|today|yesterday", text, G_REGEX_CASELESS, 0);

    pg_query(page_home(), is_time ? time_sql : interval_sql, 1, &text, clock_ms() + QUERY_TIMEOUT_MS, on_time,
             NULL);
    await();
}

/* As COPY writes a text, since a saga's id may hold a tab. */
static void print_field(const char *text, char after)
{
    g_autoptr(GString) field = g_string_new(NULL);

    for (; text && *text; text++) {
        if (g_ascii_iscntrl(*text) || *text == '\\')
            g_string_append_printf(field, "\\%03o", *text);
        else
            g_string_append_c(field, *text);
    }
    (void)printf("%s%c", field->str, after);
}

static void print_finding(const struct run *run, const json_t *payment)
{
    print_field(json_text_at(payment, "finding"), '\t');
    print_field(run->section->name, '\t');
    print_field(json_text_at(payment, "saga_id"), '\t');
    print_field(json_text_at(payment, "effect.effect_id"), '\t');
    print_field(run_reference(payment), '\n');
    if (fflush(stdout) != 0 || json_text_is(payment, "finding", "unreadable"))
        status = EXIT_FAILURE;
}

static void step(void *run)
{
    run_step(run);
}

static void on_stepped(struct run *run, const char *error)
{
    static struct timer pause;
    bool gives_up = error && (run->is_refused || run->failures >= MAX_FAILURES);

    if (error)
        log_event(gives_up ? LEVEL_ERROR : LEVEL_WARN, "could not reconcile", "queue", run->section->name,
                  "error", error);
    if (run_is_finished(run))
        run_log_end(run);
    if (gives_up || run_is_finished(run))
        end(gives_up ? EXIT_FAILURE : EXIT_SUCCESS);
    else
        timer_start(&pause, error ? run->delay_ms : 0, step, run);
}

int reconcile_once(const char *since_text)
{
    static GSList *runs;
    struct run opened;

    for (const struct section *section = NULL; (section = config_next("queue", section));)
        if (run_open(&opened, section))
            runs = g_slist_append(runs, g_memdup2(&opened, sizeof(opened)));
    if (!runs) {
        config_error_at(0, "there is nothing to reconcile: no [queue] has the connector stripe or toss");
        return EXIT_USAGE;
    }
    read_since(since_text);
    if (status != EXIT_SUCCESS)
        return status;

    g_autoptr(GDateTime) utc = g_date_time_new_from_unix_utc(since);
    g_autofree char *shown = g_date_time_format_iso8601(utc);

    log_event(LEVEL_INFO, "reconciling", "since", shown);
    FOR_EACH (struct run, run, runs) {
        run->stepped = on_stepped;
        run->found = print_finding;
        run_begin(run, since);
        run_step(run);
        await();
    }
    return status;
}
