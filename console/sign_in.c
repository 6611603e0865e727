#include "api.h"

#include "common/log.h"
#include "session.h"

#include <microhttpd.h>
#include <semaphore.h>
#include <unistd.h>

/* A refusal keeps its turn for a second, so this is also how many guesses a second are answered. */
#define SIGN_INS_AT_ONCE 4

static const char *configured_database;
static sem_t turns;

void sign_in_configure(const char *database)
{
    configured_database = database;
    /* libpq would take the Unix socket, where a stock server asks for no password. */
    setenv("PGHOST", "127.0.0.1", false);
    sem_init(&turns, 0, SIGN_INS_AT_ONCE);
}

/* libpq reads only dbname as a connection string. It overrides what is before it, and not what follows. */
static PGconn *connect_as(const char *role, const char *password)
{
    const char *keywords[] = {"fallback_application_name",
                              "connect_timeout",
                              "keepalives_idle",
                              "keepalives_interval",
                              "tcp_user_timeout",
                              "dbname",
                              "client_encoding",
                              "user",
                              "password",
                              NULL};
    const char *values[] = {"saga-console",      "10",   "20", "5",      "30000",
                            configured_database, "UTF8", role, password, NULL};

    return must(PQconnectdbParams(keywords, values, true));
}

/* A notice may quote customer data, and libpq would print it. */
static void ignore_notice(void *unused, const char *message)
{
    (void)unused, (void)message;
}

/* libpq gives no SQLSTATE for a failed connection. The server's own words follow its severity. */
static struct reply explain_refusal(const char *message)
{
    const char *said = g_strrstr(message, ":  ");

    if (strstr(message, "authentication failed"))
        return reply_error(MHD_HTTP_UNAUTHORIZED, "The role or the password is wrong.");
    return reply_error(MHD_HTTP_UNAUTHORIZED, "The database refused the sign-in: %s",
                       said ? said + 3 : message);
}

static struct reply refuse(const PGconn *connection)
{
    /* Without the role, which is where people type their password by mistake. */
    if (PQconnectionUsedPassword(connection)) {
        log_event(LEVEL_WARN, "the database refused a sign-in");
        return explain_refusal(PQerrorMessage(connection));
    }

    /* One answer for both, or it would tell a stranger which roles exist. */
    if (PQstatus(connection) == CONNECTION_OK)
        log_event(LEVEL_WARN, "refused a sign-in, because the database asked for no password", "hint",
                  "connect where pg_hba.conf says scram-sha-256, not trust, peer or cert");
    else
        log_event(LEVEL_WARN, "could not connect", "error", PQerrorMessage(connection));
    return reply_error(MHD_HTTP_UNAUTHORIZED,
                       "The database refused the sign-in, could not be reached, or did not ask for the "
                       "password. The console's log says which.");
}

static struct reply admit(PGconn *connection, const char *role)
{
    PQsetNoticeProcessor(connection, ignore_notice, NULL);

    g_autofree char *token = session_open(connection);

    if (!token)
        return reply_error(MHD_HTTP_SERVICE_UNAVAILABLE, "Too many people are signed in. Try again later.");
    log_event(LEVEL_INFO, "signed in", "role", role);
    return reply_json(MHD_HTTP_OK, json_take_text(json_pack("{s:s}", "token", token)));
}

struct reply sign_in(const char *role, const char *password)
{
    /* For an empty one, libpq would use the console's own PGUSER, PGPASSWORD or .pgpass. */
    if (!role || !*role || !password || !*password)
        return reply_error(MHD_HTTP_BAD_REQUEST, "Give a role and its password.");
    if (sem_trywait(&turns) != 0)
        return reply_error(MHD_HTTP_TOO_MANY_REQUESTS, "Too many sign-ins at once. Try again in a moment.");

    PGconn *connection = connect_as(role, password);
    struct reply reply;

    if (PQstatus(connection) == CONNECTION_OK && PQconnectionUsedPassword(connection)) {
        reply = admit(connection, role);
    } else {
        reply = refuse(connection);
        PQfinish(connection);
        sleep(1);
    }
    sem_post(&turns);
    return reply;
}
