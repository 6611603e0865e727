/*
 * A session is a database connection under a person's own role, and a random token that leads to it.
 * The password is not kept here, so a session that loses its connection is over.
 */
#pragma once

#include <libpq-fe.h>
#include <stdbool.h>

struct session;

void sessions_configure(long idle_seconds, long lifetime_seconds);

/* Takes over the connection, and returns a token for the caller to free. NULL if there is no room. */
char *session_open(PGconn *connection);

/*
 * Waits for the session's other requests. NULL if the token is unknown or has expired, or if too many
 * wait already, which sets *crowded.
 */
struct session *session_acquire(const char *token, bool counts_as_activity, bool *crowded);
PGconn *session_connection(const struct session *session);
void session_release(struct session *session, bool end);

/* Closes the connections of expired sessions, or of all. */
void sessions_reap(bool all);
