#include "pg.h"

#include "common/log.h"
#include "loop.h"
#include "common/text.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

#define STATEMENT_NAME "saga_worker"
#define NO_SUCH_STATEMENT "26000"
#define READ_ONLY "25006"
#define PREPARE_TIMEOUT_MS 5000

struct query {
    char *sql;
    int count;
    char **params;
    struct timer deadline;
    int64_t sent_ms; /* 0 until it is sent */
    pg_callback *done;
    void *arg;
    struct pg *pg;
    struct query *next;
};

struct pg {
    char *conninfo;
    char *password;
    PGconn *conn;
    int socket;    /* kept, since libpq forgets it when the connection breaks */
    int dialer_fd; /* -1 unless a thread is connecting */
    bool flushing;
    PGresult *result;
    struct query *queries; /* only the first may have been sent */
    struct timer turn;
    const char *frequent_sql;
    bool prepared; /* frequent_sql is, in this session */
    bool worn;     /* see pg_renew() */
};

/*
 * libpq's asynchronous connect still blocks on DNS, and ignores connect_timeout between several hosts.
 * So a thread connects, and passes the PGconn back over a socket pair.
 */
struct dialer {
    char *conninfo;
    char *password;
    int fd;
};

static void advance(void *arg);

static char *copy_or_null(const char *text)
{
    return text ? must(strdup(text)) : NULL;
}

static void *dial(void *arg)
{
    struct dialer *dialer = arg;

    /* What comes before dbname is a default that the connection string overrides. */
    const char *keywords[] = {"connect_timeout",  "keepalives_idle",           "keepalives_interval",
                              "tcp_user_timeout", "fallback_application_name", "dbname",
                              "password",         "client_encoding",           NULL};
    const char *values[] = {getenv("PGCONNECT_TIMEOUT") ? NULL : "5",
                            "5",
                            "2",
                            "15000",
                            "saga-worker",
                            dialer->conninfo,
                            dialer->password,
                            "UTF8",
                            NULL};
    PGconn *conn = must(PQconnectdbParams(keywords, values, true));

    if (send(dialer->fd, &conn, sizeof(PGconn *), MSG_NOSIGNAL) < 0)
        PQfinish(conn);
    close(dialer->fd);
    free(dialer->conninfo);
    free(dialer->password);
    free(dialer);
    return NULL;
}

static void query_free(struct query *query)
{
    timer_stop(&query->deadline);
    for (int i = 0; i < query->count; i++)
        free(query->params[i]);
    free(query->params);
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
    watch_clear(pg->socket);
    PQclear(pg->result);
    PQfinish(pg->conn);
    pg->socket = -1;
    pg->result = NULL;
    pg->conn = NULL;
    pg->flushing = false;
    pg->prepared = false;
    pg->worn = false;
}

static void fail_connection(struct pg *pg, const char *message)
{
    char *error = must(strndup(message, strcspn(message, "\n")));
    struct query *failed = pg->queries;

    pg->queries = NULL;
    disconnect(pg);
    for (struct query *next; failed; failed = next) {
        next = failed->next;
        fail_query(failed, error);
    }
    free(error);
}

static const char *result_error(const PGresult *result)
{
    /* DETAIL is left out: it may quote a customer's data. */
    const char *primary = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);

    return primary ? primary : PQresultErrorMessage(result);
}

static void complete_query(struct pg *pg)
{
    struct query *query = pg->queries;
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
    pg->queries = query->next;
    pg->result = NULL;
    timer_start(&pg->turn, 0, advance, pg);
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

static void on_socket(void *arg, int fd, unsigned events);

static bool flush(struct pg *pg)
{
    int state = PQflush(pg->conn);

    if (state >= 0 && pg->flushing != (state == 1)) {
        pg->flushing = state == 1;
        watch_set(pg->socket, WATCH_READ | (pg->flushing ? WATCH_WRITE : 0), on_socket, pg);
    }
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

static void on_socket(void *arg, int fd, unsigned events)
{
    struct pg *pg = arg;

    (void)fd;
    (void)events;
    if (!receive(pg) || !flush(pg)) {
        fail_connection(pg, PQresultErrorField(pg->result, PG_DIAG_SQLSTATE) ? result_error(pg->result)
                                                                             : PQerrorMessage(pg->conn));
        return;
    }

    /* The commit follows the last result, so only the end of them all is an answer. */
    while (!PQisBusy(pg->conn) && pg->queries && pg->queries->sent_ms) {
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

static PGconn *end_dialing(struct pg *pg)
{
    PGconn *conn = NULL;

    /* From here the thread's send fails, and it closes the connection itself. */
    shutdown(pg->dialer_fd, SHUT_RD);
    if (recv(pg->dialer_fd, &conn, sizeof(PGconn *), MSG_DONTWAIT) <= 0)
        conn = NULL;
    watch_clear(pg->dialer_fd);
    close(pg->dialer_fd);
    pg->dialer_fd = -1;
    return conn;
}

/* Only while no query is on its way. */
static void query_first(struct pg *pg, const char *sql, pg_callback *done)
{
    struct query *rest = pg->queries;

    pg->queries = NULL;
    pg_query(pg, sql, 0, NULL, clock_ms() + PREPARE_TIMEOUT_MS, done, pg);
    pg->queries->next = rest;
}

static void on_prepared(void *arg, const struct pg_reply *reply)
{
    ((struct pg *)arg)->prepared = reply->rows != NULL;
}

static void ignore_reply(void *arg, const struct pg_reply *reply)
{
    (void)arg, (void)reply;
}

/* A pooler has no one server process to name at login, so it makes up a number. */
static void on_backend_pid(void *arg, const struct pg_reply *reply)
{
    struct pg *pg = arg;

    if (reply->rows && strtol(PQgetvalue(reply->rows, 0, 0), NULL, 10) == PQbackendPID(pg->conn)) {
        char *sql = text_format("PREPARE " STATEMENT_NAME " AS %s", pg->frequent_sql);

        query_first(pg, sql, on_prepared);

        /* So that a statement which we give up ends too, and frees its locks. */
        query_first(pg, "SET client_connection_check_interval = '1s'", ignore_reply);
        free(sql);
    }
}

static void on_dialed(void *arg, int fd, unsigned events)
{
    struct pg *pg = arg;
    char byte;

    (void)events;
    if (recv(fd, &byte, 1, MSG_DONTWAIT | MSG_PEEK) < 0)
        return;
    pg->conn = end_dialing(pg);
    if (PQstatus(pg->conn) != CONNECTION_OK || PQsetnonblocking(pg->conn, true) != 0) {
        fail_connection(pg, PQerrorMessage(pg->conn));
        return;
    }
    PQsetNoticeReceiver(pg->conn, on_notice, NULL);
    pg->socket = PQsocket(pg->conn);
    watch_set(pg->socket, WATCH_READ, on_socket, pg);
    if (pg->frequent_sql)
        query_first(pg, "SELECT pg_backend_pid()", on_backend_pid);
    advance(pg);
}

static void start_dialing(struct pg *pg)
{
    int pair[2];
    pthread_t thread;

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0) {
        fail_connection(pg, strerror(errno));
        return;
    }

    struct dialer *dialer = allocate(sizeof(*dialer));

    *dialer = (struct dialer){copy_or_null(pg->conninfo), copy_or_null(pg->password), pair[1]};
    must(pthread_create(&thread, NULL, dial, dialer) == 0 ? dialer : NULL);
    pthread_detach(thread);
    pg->dialer_fd = pair[0];
    watch_set(pair[0], WATCH_READ, on_dialed, pg);
}

static void advance(void *arg)
{
    struct pg *pg = arg;
    struct query *query = pg->queries;
    int64_t now = clock_ms();

    if (!query || query->sent_ms || pg->dialer_fd >= 0 || now >= query->deadline.due_ms)
        return;
    if (pg->worn && PQtransactionStatus(pg->conn) == PQTRANS_IDLE)
        disconnect(pg);
    if (!pg->conn) {
        start_dialing(pg);
        return;
    }
    query->sent_ms = now;

    const char *const *params = (const char *const *)query->params;
    bool sent = pg->prepared && text_equal(query->sql, pg->frequent_sql)
                    ? PQsendQueryPrepared(pg->conn, STATEMENT_NAME, query->count, params, NULL, NULL, 0)
                    : PQsendQueryParams(pg->conn, query->sql, query->count, NULL, params, NULL, NULL, 0);

    if (!sent || !flush(pg))
        fail_connection(pg, PQerrorMessage(pg->conn));
}

static void on_deadline(void *arg)
{
    struct query *query = arg;
    struct pg *pg = query->pg;
    struct query **link = &pg->queries;

    /* Even if the first was not sent: a transaction may stand open, waiting for it. */
    if (query == pg->queries) {
        fail_connection(pg, pg->conn ? "the database did not answer in time" : "could not connect in time");
        return;
    }
    while (*link != query)
        link = &(*link)->next;
    *link = query->next;
    fail_query(query, "the database was busy for too long");
}

struct pg *pg_open(const char *conninfo, const char *password)
{
    struct pg *pg = allocate(sizeof(*pg));

    *pg = (struct pg){.conninfo = copy_or_null(conninfo),
                      .password = copy_or_null(password),
                      .socket = -1,
                      .dialer_fd = -1};
    return pg;
}

void pg_make_lock_key(char key[PG_LOCK_KEY_BYTES])
{
    long long number = 0;

    must(getrandom(&number, sizeof(number), 0) > 0 ? key : NULL);
    (void)snprintf(key, PG_LOCK_KEY_BYTES, "%lld", number);
}

void pg_renew(struct pg *pg)
{
    pg->worn = pg->conn != NULL;
}

void pg_expect_often(struct pg *pg, const char *sql)
{
    pg->frequent_sql = sql;
}

void pg_close(struct pg *pg)
{
    for (struct query *next; pg->queries; pg->queries = next) {
        next = pg->queries->next;
        query_free(pg->queries);
    }
    if (pg->dialer_fd >= 0)
        PQfinish(end_dialing(pg));
    disconnect(pg);
    timer_stop(&pg->turn);
    free(pg->conninfo);
    free(pg->password);
    free(pg);
}

void pg_query(struct pg *pg, const char *sql, int count, const char *const *params, int64_t deadline_ms,
              pg_callback *done, void *arg)
{
    struct query *query = allocate(sizeof(*query));
    struct query **end = &pg->queries;

    *query = (struct query){
        .sql = must(strdup(sql)),
        .count = count,
        .params = allocate(((size_t)count + 1) * sizeof(char *)),
        .done = done,
        .arg = arg,
        .pg = pg,
    };
    for (int i = 0; i < count; i++)
        query->params[i] = copy_or_null(params[i]);
    while (*end)
        end = &(*end)->next;
    *end = query;
    timer_start(&query->deadline, deadline_ms - clock_ms(), on_deadline, query);
    timer_start(&pg->turn, 0, advance, pg);
}

bool pg_should_retry(const struct pg_reply *reply)
{
    return text_equal(reply->sqlstate, "40001") || text_equal(reply->sqlstate, "40P01");
}

bool pg_conninfo_valid(const char *conninfo)
{
    /* A bare word is a database name, as it is to psql. */
    if (!conninfo || (!strchr(conninfo, '=') && !strstr(conninfo, "://")))
        return true;

    PQconninfoOption *options = PQconninfoParse(conninfo, NULL);
    bool valid = options != NULL;

    PQconninfoFree(options);
    return valid;
}
