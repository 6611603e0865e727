#include "api.h"

#include "common/log.h"
#include "session.h"

#include <microhttpd.h>

#define TEXT_OID 25

/* Set for each transaction, so that a pooler may change the backend. No row means no extension. */
#define SETTINGS                                                                                             \
    "SET LOCAL statement_timeout = '15s'; SET LOCAL lock_timeout = '5s'; SET LOCAL jit = off;"               \
    "SET LOCAL search_path = pg_catalog, pg_temp;"                                                           \
    "SELECT set_config('search_path', format('pg_catalog, %s, pg_temp', extnamespace::regnamespace), true)"  \
    " FROM pg_extension WHERE extname = 'saga_ext'"

static unsigned status_of(const char *sqlstate)
{
    static const struct {
        const char *prefix;
        unsigned status;
    } statuses[] = {
        {"42501", MHD_HTTP_FORBIDDEN},       {"25006", MHD_HTTP_FORBIDDEN},
        {"SG001", MHD_HTTP_NOT_FOUND},       {"SG", MHD_HTTP_BAD_REQUEST},
        {"22", MHD_HTTP_BAD_REQUEST},        {"54", MHD_HTTP_BAD_REQUEST},
        {"57014", MHD_HTTP_GATEWAY_TIMEOUT}, {"55P03", MHD_HTTP_GATEWAY_TIMEOUT},
    };

    for (size_t i = 0; sqlstate && i < G_N_ELEMENTS(statuses); i++)
        if (after_prefix(sqlstate, statuses[i].prefix))
            return statuses[i].status;
    return MHD_HTTP_BAD_GATEWAY;
}

/* NULL where the database's own message says it best. */
static const char *in_plain_words(const char *sqlstate, const char *message)
{
    if (word_in(sqlstate, "57014"))
        return "The database took too long, so nothing was changed. Try again, or narrow the filter.";
    if (word_in(sqlstate, "55P03 40P01 40001"))
        return "Another transaction was in the way, so nothing was changed. Try again in a moment.";
    if (word_in(sqlstate, "25006"))
        return "This database is read-only, as a standby is. Nothing was changed.";
    if (!strstr(message, "saga_"))
        return NULL;
    if (word_in(sqlstate, "42501"))
        return "Your role does not have the access for this. Ask an administrator.";
    if (word_in(sqlstate, "42883"))
        return "The database has an older saga_ext than this console. Run ALTER EXTENSION saga_ext UPDATE.";
    return NULL;
}

static struct reply database_error(const PGconn *connection, const PGresult *result,
                                   const struct query *query)
{
    if (PQstatus(connection) != CONNECTION_OK)
        return reply_error(MHD_HTTP_UNAUTHORIZED, "The connection to the database was lost. Sign in again%s.",
                           query->writes ? ", and see in the timeline whether your change was recorded" : "");

    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY) ?: PQerrorMessage(connection);
    const char *detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL) ?: "";
    /* Of a refused resolution, the detail is the reason and the rest speaks of SQL. */
    const char *plain = text_equal(sqlstate, "SG007") ? detail : in_plain_words(sqlstate, message);

    if (plain)
        return reply_error(status_of(sqlstate), "%s", plain);
    return reply_error(status_of(sqlstate), "%s\n%s\n%s", message, detail,
                       PQresultErrorField(result, PG_DIAG_MESSAGE_HINT) ?: "");
}

static struct reply execute(PGconn *connection, const struct query *query, const char *const *values,
                            int count)
{
    /* A read has one snapshot, so that the functions in it see the same saga as the views. */
    PGresult *begun =
        PQexec(connection, query->writes ? "BEGIN;" SETTINGS
                                         : "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY;" SETTINGS);
    PGresult *result = NULL;
    struct reply reply;

    if (PQresultStatus(begun) != PGRES_TUPLES_OK) {
        reply = database_error(connection, begun, query);
    } else if (PQntuples(begun) == 0) {
        reply = reply_error(MHD_HTTP_BAD_GATEWAY, "The database \"%s\" does not have the extension saga_ext.",
                            PQdb(connection));
    } else {
        g_autofree char *sql = query_text(query);
        Oid types[MAX_PARAMETERS];

        for (int i = 0; i < count; i++)
            types[i] = TEXT_OID;
        result = PQexecParams(connection, sql, count, types, values, NULL, NULL, 0);
        if (PQresultStatus(result) == PGRES_TUPLES_OK && PQntuples(result) == 1)
            reply = reply_json(MHD_HTTP_OK, g_strdup(PQgetvalue(result, 0, 0)));
        else
            reply = database_error(connection, result, query);
    }

    /* This rolls back after an error, and can itself fail on a deferred trigger. */
    PGresult *ended = PQexec(connection, "COMMIT");

    if (reply.status == MHD_HTTP_OK && PQresultStatus(ended) != PGRES_COMMAND_OK) {
        free(reply.body);
        reply = database_error(connection, ended, query);
    }
    PQclear(begun);
    PQclear(result);
    PQclear(ended);
    return reply;
}

static struct reply run(PGconn *connection, const struct query *query, const json_t *arguments)
{
    const char *values[MAX_PARAMETERS] = {0};
    int count = 0;

    for (; count < MAX_PARAMETERS && query->parameters[count]; count++) {
        const char *name = query->parameters[count];
        const char *value = json_text_at(arguments, name);

        if (!value && json_object_get(arguments, name))
            return reply_error(MHD_HTTP_BAD_REQUEST, "The %s must be a string.", name);
        if (value && text_equal(name, "note"))
            value += strspn(value, WHITE_SPACE);
        if (value && *value)
            values[count] = value;
        else if (count < query->required)
            return reply_error(MHD_HTTP_BAD_REQUEST, "A %s is required.", name);
    }
    return execute(connection, query, values, count);
}

struct reply api_call(const char *name, const json_t *arguments, const char *token, bool in_background)
{
    if (text_equal(name, "sign-in"))
        return sign_in(json_text_at(arguments, "role"), json_text_at(arguments, "password"));

    const struct query *query = query_named(name);

    if (!query && !text_equal(name, "sign-out"))
        return reply_error(MHD_HTTP_NOT_FOUND, "There is no such call.");

    bool crowded = false;
    struct session *session = token ? session_acquire(token, !in_background, &crowded) : NULL;

    if (crowded)
        return reply_error(MHD_HTTP_TOO_MANY_REQUESTS, "Your earlier requests are still running.");
    if (!session)
        return reply_error(MHD_HTTP_UNAUTHORIZED, "Your session has ended. Sign in again.");

    PGconn *connection = session_connection(session);
    struct reply reply = query ? run(connection, query, arguments) : reply_json(MHD_HTTP_OK, g_strdup("{}"));

    if (!query)
        log_event(LEVEL_INFO, "signed out", "role", PQuser(connection));
    session_release(session, !query || PQstatus(connection) != CONNECTION_OK);
    return reply;
}
