#include "pg.h"

#include "common/log.h"
#include "loop.h"

#include <openssl/ssl.h>

#define STATEMENT_NAME "saga_worker"
#define NO_SUCH_STATEMENT "26000"
#define PREPARE_TIMEOUT_MS 5000

struct query {
    char *sql;
    GPtrArray *params;
    int64_t deadline_ms;
    struct timer deadline;
    int64_t sent_ms; /* 0 until it is sent */
    pg_callback *done;
    void *arg;
    struct pg *pg;
};

struct pg {
    const json_t *settings;
    PGconn *conn;
    bool connecting;
    PGconn *new_conn; /* from the thread that connects */
    struct event *readable;
    struct event *writable;
    PGresult *result;
    GQueue queries; /* only the first may have been sent */
    struct timer timer;
    const char *frequent_sql;
    bool prepared; /* frequent_sql is, in this session */
    bool needs_renewal;
};

static GSList *connections;

static void advance(void *arg);

/* libpq's asynchronous connect still blocks on DNS, and ignores connect_timeout between several hosts. */
static void connect_blocking(void *arg)
{
    struct pg *pg = arg;

    /* What comes before dbname is a default that the connection string overrides. */
    const char *keywords[] = {"connect_timeout",  "keepalives_idle",           "keepalives_interval",
                              "tcp_user_timeout", "fallback_application_name", "dbname",
                              "password",         "client_encoding",           NULL};
    const char *timeout = getenv("PGCONNECT_TIMEOUT") ? NULL : "5";
    const char *values[] = {timeout,
                            "5",
                            "2",
                            "15000",
                            "saga-worker",
                            json_text_at(pg->settings, "conninfo"),
                            json_text_at(pg->settings, "password"),
                            "UTF8",
                            NULL};

    pg->new_conn = must(PQconnectdbParams(keywords, values, true));
}

static void query_free(struct query *query)
{
    timer_stop(&query->deadline);
    g_ptr_array_unref(query->params);
    free(query->sql);
    free(query);
}

static void fail_query(struct query *query, const char *error)
{
    query->done(query->arg,
                &(struct pg_reply){
                    .error = error, .sqlstate = "", .sent = query->sent_ms != 0, .sent_ms = query->sent_ms});
    query_free(query);
}

static void disconnect(struct pg *pg)
{
    g_clear_pointer(&pg->readable, event_free);
    g_clear_pointer(&pg->writable, event_free);
    g_clear_pointer(&pg->result, PQclear);
    g_clear_pointer(&pg->conn, PQfinish);
    pg->prepared = false;
    pg->needs_renewal = false;
}

static void fail_connection(struct pg *pg, const char *message)
{
    g_autofree char *error = g_strndup(message, strcspn(message, "\n"));
    GQueue failed = pg->queries;

    g_queue_init(&pg->queries);
    disconnect(pg);
    while (failed.head)
        fail_query(g_queue_pop_head(&failed), error);
}

static const char *result_error(const PGresult *result)
{
    /* DETAIL is left out: it may quote a customer's data. */
    return PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY) ?: PQresultErrorMessage(result);
}

static void complete_query(struct pg *pg)
{
    PGresult *result = pg->result;
    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *severity = PQresultErrorField(result, PG_DIAG_SEVERITY_NONLOCALIZED);
    bool ok = PQresultStatus(result) == PGRES_TUPLES_OK || PQresultStatus(result) == PGRES_COMMAND_OK;

    if (!ok && (!sqlstate || !text_equal(severity, "ERROR") || PQstatus(pg->conn) != CONNECTION_OK)) {
        fail_connection(pg, result_error(result));
        return;
    }
    /* Something between us and the server has changed the session after all. */
    if (pg->prepared && text_equal(sqlstate, NO_SUCH_STATEMENT))
        pg->prepared = false;
    if (text_equal(sqlstate, READ_ONLY))
        pg_renew(pg);

    struct query *query = g_queue_pop_head(&pg->queries);

    pg->result = NULL;
    timer_start(&pg->timer, 0, advance, pg);
    query->done(query->arg, &(struct pg_reply){
                                .rows = ok ? result : NULL,
                                .error = ok ? NULL : result_error(result),
                                .sqlstate = ok ? "" : sqlstate,
                                .sent = true,
                                .sent_ms = query->sent_ms,
                            });
    PQclear(result);
    query_free(query);
}

static bool flush(struct pg *pg)
{
    int state = PQflush(pg->conn);

    if (state == 1)
        event_add(pg->writable, NULL);
    return state >= 0;
}

/* A proxy's TLS records can be larger than libpq reads at once, and no socket event tells of the rest. */
static bool receive(struct pg *pg)
{
    const SSL *tls;

    do {
        if (!PQconsumeInput(pg->conn))
            return false;
    } while ((tls = PQsslStruct(pg->conn, "OpenSSL")) && SSL_pending(tls) > 0);
    return true;
}

static void on_socket(int fd, short events, void *arg)
{
    struct pg *pg = arg;
    const struct query *query = g_queue_peek_head(&pg->queries);

    (void)fd, (void)events;
    if (!receive(pg) || !flush(pg)) {
        fail_connection(pg, PQresultErrorField(pg->result, PG_DIAG_SQLSTATE) ? result_error(pg->result)
                                                                             : PQerrorMessage(pg->conn));
        return;
    }

    /* The commit follows the last result, so only the end of them all is an answer. */
    while (!PQisBusy(pg->conn) && query && query->sent_ms) {
        PGresult *result = PQgetResult(pg->conn);

        if (!result) {
            complete_query(pg);
            return;
        }
        PQclear(pg->result);
        pg->result = result;
    }
}

static void on_notice(void *arg, const PGresult *notice)
{
    (void)arg;
    log_event(LEVEL_INFO, "database notice", "detail", result_error(notice));
}

/* Only while no query is on its way. */
static void query_first(struct pg *pg, const char *sql, pg_callback *done)
{
    pg_query(pg, sql, 0, NULL, clock_ms() + PREPARE_TIMEOUT_MS, done, pg);
    g_queue_push_head(&pg->queries, g_queue_pop_tail(&pg->queries));
}

static void on_prepared(void *arg, const struct pg_reply *reply)
{
    ((struct pg *)arg)->prepared = reply->rows != NULL;
}

void pg_ignore_reply(void *arg, const struct pg_reply *reply)
{
    (void)arg, (void)reply;
}

/* A pooler has no one server process to name at login, so it makes up a number. */
static void on_backend_pid(void *arg, const struct pg_reply *reply)
{
    struct pg *pg = arg;

    if (reply->rows && strtol(PQgetvalue(reply->rows, 0, 0), NULL, 10) == PQbackendPID(pg->conn)) {
        g_autofree char *sql = g_strdup_printf("PREPARE " STATEMENT_NAME " AS %s", pg->frequent_sql);

        query_first(pg, sql, on_prepared);

        /* So that a statement which we give up ends too, and frees its locks. */
        query_first(pg, "SET client_connection_check_interval = '1s'", pg_ignore_reply);
    }
}

static void on_connected(void *arg)
{
    struct pg *pg = arg;

    pg->connecting = false;
    pg->conn = pg->new_conn;
    if (PQstatus(pg->conn) != CONNECTION_OK || PQsetnonblocking(pg->conn, true) != 0) {
        fail_connection(pg, PQerrorMessage(pg->conn));
        return;
    }
    PQsetNoticeReceiver(pg->conn, on_notice, NULL);
    pg->readable = watch_new(PQsocket(pg->conn), EV_READ, on_socket, pg);
    pg->writable = must(event_new(loop, PQsocket(pg->conn), EV_WRITE, on_socket, pg));
    if (pg->frequent_sql)
        query_first(pg, "SELECT pg_backend_pid()", on_backend_pid);
    advance(pg);
}

static void advance(void *arg)
{
    struct pg *pg = arg;
    struct query *query = g_queue_peek_head(&pg->queries);
    int64_t now = clock_ms();

    if (!query || query->sent_ms || pg->connecting || now >= query->deadline_ms)
        return;
    if (pg->needs_renewal && PQtransactionStatus(pg->conn) == PQTRANS_IDLE)
        disconnect(pg);
    if (!pg->conn) {
        pg->connecting = true;
        run_in_thread(connect_blocking, on_connected, pg);
        return;
    }
    query->sent_ms = now;

    const char *const *params = (const char *const *)query->params->pdata;
    bool sent =
        pg->prepared && text_equal(query->sql, pg->frequent_sql)
            ? PQsendQueryPrepared(pg->conn, STATEMENT_NAME, query->params->len, params, NULL, NULL, 0)
            : PQsendQueryParams(pg->conn, query->sql, query->params->len, NULL, params, NULL, NULL, 0);

    if (!sent || !flush(pg))
        fail_connection(pg, PQerrorMessage(pg->conn));
}

static void on_deadline(void *arg)
{
    struct query *query = arg;
    struct pg *pg = query->pg;

    /* Even if the first was not sent: a transaction may stand open, waiting for it. */
    if (query == g_queue_peek_head(&pg->queries)) {
        fail_connection(pg, pg->conn ? "the database did not answer in time" : "could not connect in time");
        return;
    }
    g_queue_remove(&pg->queries, query);
    fail_query(query, "the database was busy for too long");
}

struct pg *pg_open(const json_t *settings)
{
    struct pg *pg = NEW(struct pg, .settings = settings);

    connections = g_slist_prepend(connections, pg);
    return pg;
}

char *pg_new_lock_key(void)
{
    return g_strdup_printf("%lld", (long long)((uint64_t)g_random_int() << 32 | g_random_int()));
}

void pg_renew(struct pg *pg)
{
    pg->needs_renewal = pg->conn != NULL;
}

void pg_expect_often(struct pg *pg, const char *sql)
{
    pg->frequent_sql = sql;
}

void pg_close_all(void)
{
    FOR_EACH (struct pg, each, connections)
        disconnect(each);
}

void pg_query(struct pg *pg, const char *sql, int count, const char *const *params, int64_t deadline_ms,
              pg_callback *done, void *arg)
{
    struct query *query =
        NEW(struct query, .sql = g_strdup(sql), .params = g_ptr_array_new_with_free_func(free),
            .deadline_ms = deadline_ms, .done = done, .arg = arg, .pg = pg);

    for (int i = 0; i < count; i++)
        g_ptr_array_add(query->params, g_strdup(params[i]));
    g_queue_push_tail(&pg->queries, query);
    timer_start(&query->deadline, deadline_ms - clock_ms(), on_deadline, query);
    timer_start(&pg->timer, 0, advance, pg);
}
