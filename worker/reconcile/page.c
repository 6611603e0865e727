/*
 * The home database is asked last, when it is known which effects the others have. So it alone lists orphans,
 * and only if every shard has answered.
 */
#include "page.h"

#include "common/secrets.h"
#include "core/loop.h"

#define TIMEOUT_MS 60000
#define CLOCKS_DIFFER_SECONDS 60

/* No rows while an abandoned statement still runs. */
#define IF_FREE " WHERE (SELECT ready FROM settings)"
#define SETTINGS                                                                                             \
    "WITH settings AS MATERIALIZED (SELECT pg_try_advisory_xact_lock($1::bigint) AS ready,"                  \
    " set_config('lock_timeout', '5s', true), " REPORTING_SETTINGS ")"

static const char begin_sql[] =
    "SELECT to_json(statement_timestamp() + " TIME_SHIFT
    ") #>> '{}', saga_installation(), (SELECT coalesce(json_agg(json_build_object("
    "'since', extract(epoch FROM since)::bigint, 'until', extract(epoch FROM until)::bigint, "
    "'had_installation', had_installation)), '[]') FROM saga_lost_times())";
static const char compare_sql[] = SETTINGS " SELECT finding, saga_id FROM saga_reconcile($3::text, "
                                           "$2::jsonb, $4::timestamptz - $5::interval)" IF_FREE;
static const char report_sql[] = SETTINGS " SELECT disposition FROM saga_advance_many($2::jsonb)" IF_FREE;

struct shard {
    const struct database *database;
    struct pg *pg;
};

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct shard *)a)->database->name, ((const struct shard *)b)->database->name);
}

static const struct shard *shard_at(size_t at)
{
    static struct shard *shards;

    if (!shards) {
        shards = g_new0(struct shard, database_count);
        for (size_t i = 0; i < database_count; i++)
            shards[i] = (struct shard){&databases[i], pg_open(databases[i].settings)};
        qsort(shards, database_count, sizeof(*shards), by_name);
    }
    return &shards[at];
}

struct pg *page_home(void)
{
    return shard_at(0)->pg;
}

const struct database *page_home_database(void)
{
    return shard_at(0)->database;
}

static bool has_failed(struct page *page, const struct pg_reply *reply, size_t rows)
{
    if ((size_t)PQntuples(reply->rows) == rows)
        return false;

    g_autofree char *error = g_strdup_printf("database %s: %s", shard_at(page->at)->database->name,
                                             reply->error ?: PG_STILL_RUNNING);

    page->done(page->arg, error);
    return true;
}

static void read_clock(struct page *page);

static void on_clock(void *arg, const struct pg_reply *reply)
{
    struct page *page = arg;

    if (has_failed(page, reply, 1))
        return;
    json_array_append_new(page->databases,
                          json_pack("{ss ss so}", "clock", PQgetvalue(reply->rows, 0, 0), "installation",
                                    PQgetvalue(reply->rows, 0, 1), "lost_times",
                                    json_from_bytes(PQgetvalue(reply->rows, 0, 2), -1)));
    if (++page->at < database_count)
        read_clock(page);
    else
        page->done(page->arg, NULL);
}

static void read_clock(struct page *page)
{
    pg_query(shard_at(page->at)->pg, begin_sql, 0, NULL, clock_ms() + TIMEOUT_MS, on_clock, page);
}

void page_begin(struct page *page)
{
    if (!page->lock_key) {
        page->lock_key = pg_new_lock_key();
        page->databases = json_array();
        page->sent = json_array();
    }
    json_array_clear(page->databases);
    page->at = 0;
    read_clock(page);
}

/* A mark shows that it is another's only if the database remembers what its own was then. */
static bool may_have_been_lost(const json_t *payment, const json_t *lost)
{
    return !(json_at(payment, "installation") && json_is_true(json_at(lost, "had_installation"))) &&
           json_integer_at(payment, "paid_at") >= json_integer_at(lost, "since") - CLOCKS_DIFFER_SECONDS &&
           (json_is_null(json_at(lost, "until")) ||
            json_integer_at(payment, "made_at") <= json_integer_at(lost, "until"));
}

static bool is_ours(const struct page *page, const json_t *payment)
{
    size_t index, place;
    json_t *database, *lost;

    json_array_foreach (page->databases, index, database) {
        if (json_text_is(database, "installation", json_text_at(payment, "installation")))
            return true;
        json_array_foreach (json_at(database, "lost_times"), place, lost)
            if (may_have_been_lost(payment, lost))
                return true;
    }
    return false;
}

static void set_finding(json_t *payment, const char *finding)
{
    json_object_set_new(payment, "finding", json_string(finding));
}

/* Whether a database has the effect's saga, or has purged it. An unknown effect that is gone agrees anywhere.
 */
static bool is_placed(const json_t *payment)
{
    return json_at(payment, "saga_id") ||
           (json_text_is(payment, "finding", "agrees") && json_is_true(json_at(payment, "effect.stands")));
}

static void compare(struct page *page);

static void conclude(struct page *page)
{
    bool has_orphan = false;
    size_t index;
    json_t *payment;

    json_array_foreach (page->payments, index, payment) {
        if (json_text_is(payment, "finding", "orphan") && !is_ours(page, payment))
            set_finding(payment, json_at(payment, "installation") ? "foreign" : "unowned");
        if (json_text_is(payment, "finding", "orphan")) {
            json_object_set_new(payment, "look_again", json_true());
            has_orphan = true;
        }
    }

    /* A saga that moves between shards can slip past the first look. */
    if (has_orphan && database_count > 1 && !page->is_second_look) {
        page->is_second_look = true;
        page->at = database_count - 1;
        compare(page);
    } else {
        page->done(page->arg, NULL);
    }
}

static void go_to_next_database(struct page *page)
{
    if (page->at == 0) {
        conclude(page);
    } else {
        page->at--;
        compare(page);
    }
}

static void on_reported(void *arg, const struct pg_reply *reply)
{
    struct page *page = arg;
    size_t row;
    json_t *payment;

    if (has_failed(page, reply, json_array_size(page->sent)))
        return;
    json_array_foreach (page->sent, row, payment) {
        const char *disposition = PQgetvalue(reply->rows, (int)row, 0);

        if (text_equal(disposition, "refused"))
            set_finding(payment, "undecided");
        else if (!word_in(disposition, "duplicate stale invalid") &&
                 json_text_is(payment, "finding", "agrees"))
            set_finding(payment, "reversed");
    }
    go_to_next_database(page);
}

/* With the secrets in its result masked, as in any report. */
static json_t *scrubbed(const json_t *element, bool is_data)
{
    json_t *copy = json_copy((json_t *)element);

    json_object_set_new(copy, "result", json_scrubbed(json_at(element, "result"), is_data));
    return copy;
}

/* An effect stands if any part of it does, so a partial refund or an inquiry needs a report of its own. */
static void report_reversals(struct page *page, const json_t *payments)
{
    json_auto_t *reports = json_array();
    size_t index, place;
    json_t *payment, *report;

    json_array_clear(page->sent);
    json_array_foreach (payments, index, payment) {
        json_array_foreach (json_at(payment, "reversals"), place, report) {
            json_array_append_new(reports, scrubbed(report, false));
            json_array_append(page->sent, payment);
        }
    }

    g_autofree char *text = json_to_text(reports);

    if (json_array_size(reports) == 0)
        go_to_next_database(page);
    else
        pg_query(shard_at(page->at)->pg, report_sql, 2, (const char *[]){page->lock_key, text},
                 clock_ms() + TIMEOUT_MS, on_reported, page);
}

static void on_compared(void *arg, const struct pg_reply *reply)
{
    struct page *page = arg;
    size_t row;
    json_t *payment;

    if (has_failed(page, reply, json_array_size(page->sent)))
        return;

    json_auto_t *settled = json_array();

    json_array_foreach (page->sent, row, payment) {
        const char *finding = PQgetvalue(reply->rows, (int)row, 0);
        bool is_here = !PQgetisnull(reply->rows, (int)row, 1);

        if (is_here || !is_placed(payment))
            set_finding(payment, finding);
        if (is_here)
            json_object_set_new(payment, "saga_id", json_string(PQgetvalue(reply->rows, (int)row, 1)));
        if (is_here && word_in(finding, "agrees taken_back"))
            json_array_append(settled, payment);
    }
    report_reversals(page, settled);
}

static void compare(struct page *page)
{
    json_auto_t *effects = json_array();
    size_t index;
    json_t *payment;

    json_array_clear(page->sent);
    json_array_foreach (page->payments, index, payment) {
        if (!json_at(payment, "effect") || (page->is_second_look && !json_at(payment, "look_again")))
            continue;

        json_t *effect = scrubbed(json_at(payment, "effect"), true);

        json_object_set_new(effect, "elsewhere",
                            json_boolean(page->at > 0 || is_placed(payment) || !is_ours(page, payment)));
        /* So that no shard starts its order again. */
        json_object_set_new(effect, "orphan",
                            json_boolean(page->is_second_look && page->at > 0 && !is_placed(payment)));
        json_array_append_new(effects, effect);
        json_array_append(page->sent, payment);
    }

    g_autofree char *text = json_to_text(effects);
    g_autofree char *lag = g_strdup_printf("%d seconds", page->lag_seconds);
    const char *params[] = {page->lock_key, text, page->queue,
                            json_text_at(json_array_get(page->databases, page->at), "clock"), lag};

    if (json_array_size(effects) == 0)
        page->done(page->arg, NULL);
    else
        pg_query(shard_at(page->at)->pg, compare_sql, G_N_ELEMENTS(params), params, clock_ms() + TIMEOUT_MS,
                 on_compared, page);
}

void page_compare(struct page *page)
{
    page->at = database_count - 1;
    page->is_second_look = false;
    compare(page);
}
