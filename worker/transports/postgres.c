/* connector = postgres: runs each command as a function call in another database. */
#include "postgres_transaction.h"
#include "common/conninfo.h"
#include "core/pg.h"
#include "transports.h"

#include <inttypes.h>

#define PROBE_TIMEOUT_MS 5000

/* A connection and the call that it carries. There are as many as there have been calls at once. */
struct session {
    struct pg *pg;
    const struct participant *participant;
    struct call *call;    /* NULL when idle */
    struct queue *probed; /* NULL unless it carries a probe */
    struct transaction transaction;
};

struct participant {
    const json_t *settings;
    GSList *sessions;
    char *lock_key;
    char *places;
};

/*
 * The timeouts free the participant's locks when a worker hangs or is cut off. An answer must not be reported
 * ahead of its commit's flush, or a crash of the participant would take back a recorded success. A queue has
 * places for twice its concurrency, which bounds the commits that it can give up and leave waiting.
 */
static const char set_limits_sql[] = "SELECT set_config('statement_timeout', $1, true),"
                                     " set_config('idle_in_transaction_session_timeout', $1, true),"
                                     " CASE current_setting('synchronous_commit') WHEN 'off'"
                                     " THEN set_config('synchronous_commit', 'on', true) END,"
                                     " EXISTS (SELECT FROM generate_series(1, $3::int) place WHERE "
                                     "pg_try_advisory_xact_lock($2::bigint # place)) AS run";

static const char *const fixed_sql[STAGE_DONE] = {
    [STAGE_BEGIN] = "BEGIN",
    [STAGE_SET_LIMITS] = set_limits_sql,
    [STAGE_EFFECT_BEGIN] = "SELECT result, run, outcome FROM saga_effect_begin($1::jsonb)",
    [STAGE_SAVEPOINT] = "SAVEPOINT effect",
    [STAGE_REWIND] = "ROLLBACK TO SAVEPOINT effect",
    [STAGE_STORE_REJECTION] = "SELECT saga_effect_end($1::jsonb, 'rejected', $2::jsonb)",
    [STAGE_COMMIT] = "COMMIT",
    [STAGE_ROLLBACK] = "ROLLBACK",
};

static const char *function_for(const json_t *settings, const char *action)
{
    return setting_text(json_object_get(settings, "function."), action) ?: setting_text(settings, "function");
}

static void on_reply(void *arg, const struct pg_reply *reply);

static void send_statement(struct session *session)
{
    const struct call *call = session->call;
    enum stage stage = session->transaction.stage;
    const char *sql = fixed_sql[stage];
    const char *params[] = {call->command.text, NULL, NULL};
    int count = 0;
    g_autofree char *made = NULL;

    if (stage == STAGE_SET_LIMITS) {
        int64_t left_ms = call->start_by_ms - clock_ms();

        made = g_strdup_printf("%" PRId64, CLAMP(left_ms, 1, INT32_MAX));
        params[count++] = made;
        params[count++] = session->participant->lock_key;
        params[count++] = session->participant->places;
    } else if (stage == STAGE_EFFECT_BEGIN) {
        count = 1;
    } else if (stage == STAGE_CALL) {
        count = 1;
        made = g_strdup_printf("SELECT result, saga_effect_end($1::jsonb, 'succeeded', result)"
                               " FROM coalesce(%s($1::jsonb)) AS result",
                               function_for(session->participant->settings, call->command.action));
        sql = made;
    } else if (stage == STAGE_STORE_REJECTION) {
        count = 2;
        made = json_to_text(session->transaction.result);
        params[1] = made;
    }
    pg_query(session->pg, sql, count, params, stage == STAGE_BEGIN ? call->start_by_ms : call->lease_end_ms,
             on_reply, session);
}

static const char *column(const PGresult *rows, const char *name)
{
    int number = PQfnumber(rows, name);

    return number < 0 || PQntuples(rows) == 0 || PQgetisnull(rows, 0, number) ? NULL
                                                                              : PQgetvalue(rows, 0, number);
}

static void on_reply(void *arg, const struct pg_reply *reply)
{
    struct session *session = arg;
    struct transaction *transaction = &session->transaction;
    struct call *call = session->call;

    transaction_advance(transaction, &(struct statement_answer){
                                         .error = reply->error,
                                         .sqlstate = reply->sqlstate,
                                         .sent = reply->sent,
                                         .run = text_equal(column(reply->rows, "run"), "t"),
                                         .outcome = column(reply->rows, "outcome"),
                                         .result = column(reply->rows, "result"),
                                     });

    /* Queued from here, the next statement fails with the connection and never runs on a new one. */
    if (transaction->stage != STAGE_DONE) {
        send_statement(session);
        return;
    }
    session->call = NULL;
    call->provider_failed = transaction->server_down;
    call_finish(call, transaction->outcome, transaction->result, transaction->retry_after_ms);
}

static struct session *idle_session(struct participant *participant)
{
    FOR_EACH (struct session, session, participant->sessions)
        if (!session->call && !session->probed)
            return session;
    participant->sessions =
        g_slist_append(participant->sessions,
                       NEW(struct session, pg_open(participant->settings), .participant = participant));
    return g_slist_last(participant->sessions)->data;
}

static void start_call(struct call *call)
{
    struct session *session = idle_session(call->queue->state);

    session->call = call;
    session->transaction = (struct transaction){
        .lookup = call->command.lookup,
        .undo = call->command.undo,
        .has_function = function_for(session->participant->settings, call->command.action) != NULL,
    };
    send_statement(session);
}

static void on_probed(void *arg, const struct pg_reply *reply)
{
    struct session *session = arg;
    struct queue *queue = session->probed;
    bool writable = text_equal(column(reply->rows, "transaction_read_only"), "off");

    if (!writable)
        pg_renew(session->pg);
    session->probed = NULL;
    queue_probed(queue, writable);
}

static void probe(struct queue *queue)
{
    struct session *session = idle_session(queue->state);

    session->probed = queue;
    pg_query(session->pg, "SHOW transaction_read_only", 0, NULL, clock_ms() + PROBE_TIMEOUT_MS, on_probed,
             session);
}

static void check_function(const struct section *queue, const char *key, const char *name)
{
    if (name && !function_name_valid(name))
        config_error(queue, key, "%s must be a function's name, such as hotel.reserve", key);
}

static void check_queue(const struct section *queue)
{
    json_t *functions = json_object_get(queue->settings, "function.");
    const char *action;
    json_t *name;

    if (!conninfo_valid(setting_text(queue->settings, "conninfo")))
        config_error(queue, "conninfo", "conninfo is not a connection string that libpq can read");
    if (!functions && !setting_text(queue->settings, "function"))
        config_error(queue, NULL, "[queue %s] needs \"function\" or \"function.ACTION\"", queue->name);
    check_function(queue, "function", setting_text(queue->settings, "function"));
    json_object_foreach (functions, action, name) {
        g_autofree char *key = g_strdup_printf("function.%s", action);

        check_function(queue, key, json_string_value(name));
    }
}

static void *open_queue(const struct section *queue)
{
    return NEW(struct participant, .settings = queue->settings,
               .places = g_strdup_printf("%" PRId64, 2 * json_integer_at(queue->settings, "concurrency")),
               .lock_key = pg_new_lock_key());
}

static const struct config_key keys[] = {
    {.name = "conninfo", .required = true},
    {.name = "password", .type = CONFIG_SECRET},
    {.name = "function"},
    {.name = "function."},
    {.name = "concurrency", .type = CONFIG_COUNT, .fallback = "4"}, /* each call takes a connection */
    {0},
};

const struct transport postgres_transport = {
    .name = "postgres",
    .keys = keys,
    .check = check_queue,
    .open = open_queue,
    .start = start_call,
    .probe = probe,
};
