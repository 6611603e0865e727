#include "session.h"

#include "common/text.h"

#include <openssl/crypto.h>
#include <openssl/rand.h>
#include <pthread.h>

#define MAX_SESSIONS 32
#define MAX_SESSIONS_OF_ROLE 4
#define MAX_WAITING 6 /* each holds one of the server's connections */
#define TOKEN_BYTES 33

struct session {
    PGconn *connection; /* NULL in a free slot */
    char *token;
    char *role;
    int64_t opened_ms;
    int64_t active_ms;
    bool busy;
    int waiting;
};

static struct session sessions[MAX_SESSIONS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t released = PTHREAD_COND_INITIALIZER;
static int64_t idle_limit_ms;
static int64_t lifetime_limit_ms;

void sessions_configure(long idle_seconds, long lifetime_seconds)
{
    idle_limit_ms = 1000 * idle_seconds;
    lifetime_limit_ms = 1000 * lifetime_seconds;
}

static bool has_expired(const struct session *session)
{
    return clock_ms() - session->active_ms > idle_limit_ms ||
           clock_ms() - session->opened_ms > lifetime_limit_ms;
}

static void close_session(struct session *session)
{
    PQfinish(session->connection);
    free(session->token);
    free(session->role);
    *session = (struct session){0};
}

/* A role that has its share gives up its stalest session, so that nobody can take every slot. */
static struct session *slot_for(const char *role)
{
    struct session *vacant = NULL;
    struct session *stalest = NULL;
    int owned = 0;

    for (struct session *s = sessions; s < sessions + MAX_SESSIONS; s++) {
        if (!s->connection) {
            vacant = s;
        } else if (text_equal(s->role, role)) {
            owned++;
            if (!s->busy && (!stalest || s->active_ms < stalest->active_ms))
                stalest = s;
        }
    }
    if (vacant && owned < MAX_SESSIONS_OF_ROLE)
        return vacant;
    if (stalest)
        close_session(stalest);
    return stalest;
}

char *session_open(PGconn *connection)
{
    unsigned char random[TOKEN_BYTES];
    char *token = NULL;
    /* The server's name for the role: it cuts a long one short. */
    const char *role = PQparameterStatus(connection, "session_authorization") ?: PQuser(connection);

    if (RAND_bytes(random, sizeof(random)) != 1)
        abort();

    pthread_mutex_lock(&lock);
    struct session *slot = slot_for(role);

    if (slot) {
        token = g_base64_encode(random, sizeof(random));
        *slot = (struct session){.connection = connection,
                                 .token = g_strdup(token),
                                 .role = g_strdup(role),
                                 .opened_ms = clock_ms(),
                                 .active_ms = clock_ms()};
    }
    pthread_mutex_unlock(&lock);

    if (!slot)
        PQfinish(connection);
    return token;
}

static struct session *find(const char *token)
{
    size_t length = strlen(token);

    for (struct session *s = sessions; s < sessions + MAX_SESSIONS; s++)
        if (s->connection && strlen(s->token) == length && CRYPTO_memcmp(s->token, token, length) == 0)
            return has_expired(s) ? NULL : s;
    return NULL;
}

struct session *session_acquire(const char *token, bool counts_as_activity, bool *crowded)
{
    pthread_mutex_lock(&lock);
    struct session *session = find(token);

    *crowded = session && session->waiting >= MAX_WAITING;
    if (*crowded)
        session = NULL;
    if (session)
        session->waiting++;
    /* A session that ends meanwhile takes its count with it. */
    while (session && session->busy) {
        pthread_cond_wait(&released, &lock);
        session = find(token);
    }
    if (session) {
        session->waiting--;
        session->busy = true;
        if (counts_as_activity)
            session->active_ms = clock_ms();
    }
    pthread_mutex_unlock(&lock);
    return session;
}

PGconn *session_connection(const struct session *session)
{
    return session->connection;
}

void session_release(struct session *session, bool end)
{
    pthread_mutex_lock(&lock);
    session->busy = false;
    if (end)
        close_session(session);
    pthread_cond_broadcast(&released);
    pthread_mutex_unlock(&lock);
}

void sessions_reap(bool all)
{
    pthread_mutex_lock(&lock);
    for (struct session *s = sessions; s < sessions + MAX_SESSIONS; s++)
        if (s->connection && !s->busy && (all || has_expired(s)))
            close_session(s);
    pthread_mutex_unlock(&lock);
}
