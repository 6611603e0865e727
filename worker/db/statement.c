#include "statement.h"

#include "queue/queue.h"
#include "reports.h"

#define PAYLOAD_BEGINS ",\"payload\":"
#define PAYLOAD_ENDS ",\"result\":"

enum parameter {
    PARAMETER_QUEUES = REPORT_FIELDS, /* an array for each report_field comes first */
    PARAMETER_COUNTS,
    ARRAY_PARAMETERS,
    PARAMETER_WORKER = ARRAY_PARAMETERS,
    PARAMETER_LOCK_KEY,
    PARAMETER_LOCK_TIMEOUT,
    PARAMETER_IDENTIFIES,
    PARAMETERS,
};

enum answer_column {
    ANSWER_STATE,
    ANSWER_IS_ACTIVE,
    ANSWER_INSTALLATION,
    ANSWER_DISPOSITION,
    ANSWER_REASON,
    ANSWER_QUEUE,
    ANSWER_LEASE_MS,
    ANSWER_COMMAND, /* and on: each command_column before the payload */
};

/*
 * The outer join gives the state a row when nothing else has one. OFFSET keeps the planner from moving the
 * test of the state to after the call. The lease is measured from the statement's start on the engine's own
 * clock, which is later than our sending it, so we err on the short side.
 */
static const char sql[] =
    "WITH readiness AS MATERIALIZED (SELECT"
    "  CASE WHEN current_setting('transaction_read_only')::bool THEN 'read only'"
    "   WHEN pg_try_advisory_xact_lock($12::bigint) THEN 'ready' ELSE 'stuck' END AS state,"
    "  set_config('lock_timeout', $13::text, true), " REPORTING_SETTINGS ","
    "  saga_is_active() AS is_active, CASE WHEN $14::bool THEN saga_installation() END AS installation,"
    "  statement_timestamp() + " TIME_SHIFT " AS began)"
    " SELECT r.state, r.is_active, r.installation, x.disposition, x.reason, x.queue,"
    "  floor(1000 * date_part('epoch', x.expires_at - r.began))::bigint,"
    "  CASE WHEN x.queue IS NOT NULL THEN (SELECT to_json(c) FROM (SELECT x.saga_id, x.command, x.definition,"
    "   x.step, x.version, x.queue, x.action, x.mode, x.undo, x.attempt, x.effect_id, x.idempotency_key,"
    "   x.payload, x.result, x.expires_at, x.meta, x.may_retry) c) END,"
    "  x.saga_id, x.command, x.step, x.action, x.effect_id, x.idempotency_key, x.meta ->> 'traceparent',"
    "  x.mode, x.undo, x.may_retry, x.attempt"
    " FROM readiness r LEFT JOIN LATERAL (SELECT * FROM saga_exchange($9, $10, $11, $1, $2, $3, $4, $5, $6, "
    "$7, $8)"
    "  WHERE r.state = 'ready' OFFSET 0) x ON true";

struct pg *statement_connect(const struct database *database)
{
    struct pg *pg = pg_open(database->settings);

    pg_expect_often(pg, sql);
    return pg;
}

/* To an array that is still open. Between quotes, only the quote and the backslash mean anything. */
static void append_element(GString *array, const char *text)
{
    if (array->len > strlen("{"))
        g_string_append_c(array, ',');
    if (!text) {
        g_string_append(array, "NULL");
        return;
    }
    g_string_append_c(array, '"');
    for (size_t plain; text[plain = strcspn(text, "\"\\")]; text += plain + 1) {
        g_string_append_c(g_string_append_len(array, text, plain), '\\');
        g_string_append_c(array, text[plain]);
    }
    g_string_append_c(g_string_append(array, text), '"');
}

static void fill_arrays(GString **arrays, const struct statement *statement)
{
    for (const GList *link = statement->reports->head; link; link = link->next)
        for (int i = 0; i < REPORT_FIELDS; i++)
            append_element(arrays[i], ((const struct report *)link->data)->fields[i]);
    for (size_t i = 0; i < queue_count; i++) {
        char count[24];

        if (statement->asked[i] == 0)
            continue;
        (void)snprintf(count, sizeof(count), "%lld", (long long)statement->asked[i]);
        append_element(arrays[PARAMETER_QUEUES], queues[i].name);
        append_element(arrays[PARAMETER_COUNTS], count);
    }
}

void statement_send(struct pg *pg, const struct statement *statement, int64_t deadline_ms, pg_callback *done,
                    void *arg)
{
    GString *arrays[ARRAY_PARAMETERS];
    const char *params[PARAMETERS] = {[PARAMETER_WORKER] = statement->worker,
                                      [PARAMETER_LOCK_KEY] = statement->lock_key,
                                      [PARAMETER_LOCK_TIMEOUT] = statement->lock_timeout,
                                      [PARAMETER_IDENTIFIES] = statement->identifies ? "t" : "f"};

    for (int i = 0; i < ARRAY_PARAMETERS; i++)
        arrays[i] = g_string_new("{");
    fill_arrays(arrays, statement);
    for (int i = 0; i < ARRAY_PARAMETERS; i++)
        params[i] = g_string_append_c(arrays[i], '}')->str;
    pg_query(pg, sql, PARAMETERS, params, deadline_ms, done, arg);
    for (int i = 0; i < ARRAY_PARAMETERS; i++)
        g_string_free(arrays[i], true);
}

enum statement_state statement_state(const struct pg_reply *reply)
{
    if (!reply->rows)
        return text_equal(reply->sqlstate, READ_ONLY) ? STATEMENT_READ_ONLY : STATEMENT_FAILED;

    const char *state = PQgetvalue(reply->rows, 0, ANSWER_STATE);

    return text_equal(state, "ready")   ? STATEMENT_RAN
           : text_equal(state, "stuck") ? STATEMENT_STUCK
                                        : STATEMENT_READ_ONLY;
}

void statement_note_state(const struct pg_reply *reply, struct database *database)
{
    database_note_state(database, text_equal(PQgetvalue(reply->rows, 0, ANSWER_IS_ACTIVE), "t"),
                        PQgetvalue(reply->rows, 0, ANSWER_INSTALLATION));
}

const char *statement_disposition(const struct pg_reply *reply, int row)
{
    return PQgetvalue(reply->rows, row, ANSWER_DISPOSITION);
}

const char *statement_reason(const struct pg_reply *reply, int row)
{
    return PQgetvalue(reply->rows, row, ANSWER_REASON);
}

/*
 * Cut from the command's JSON, so that the database writes it once. Neither mark can occur earlier: a quote
 * in a string follows a backslash, and jsonb has a space after each comma.
 */
static char *payload_of(const char *command)
{
    const char *start = strstr(command, PAYLOAD_BEGINS) + strlen(PAYLOAD_BEGINS);

    return g_strndup(start, strstr(start, PAYLOAD_ENDS) - start);
}

struct queue *statement_deliver(const struct pg_reply *reply, int row, const struct database *database)
{
    if (row >= PQntuples(reply->rows) || PQgetisnull(reply->rows, row, ANSWER_QUEUE))
        return NULL;

    struct queue *queue = queue_find(PQgetvalue(reply->rows, row, ANSWER_QUEUE));
    int64_t lease_ms = strtoll(PQgetvalue(reply->rows, row, ANSWER_LEASE_MS), NULL, 10);
    const char *columns[COMMAND_COLUMNS];

    for (int i = 0; i < COLUMN_PAYLOAD; i++)
        columns[i] = PQgetvalue(reply->rows, row, ANSWER_COMMAND + i);

    g_autofree char *payload = payload_of(columns[COLUMN_TEXT]);

    columns[COLUMN_PAYLOAD] = payload;
    queue_accept(queue, database, columns, reply->sent_ms + lease_ms);
    return queue;
}
