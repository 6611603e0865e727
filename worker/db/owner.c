/*
 * With one database, saga_own() decides. With several, a saga offers itself to each in the order of their
 * names and stops at the first that has another; its own database then keeps the verdict. Any other database
 * that does not answer is passed over, so two sagas both win only if each was cut off from the other's.
 */
#include "owner.h"

#include "common/log.h"
#include "database.h"
#include "queue/queue.h"

#define MAX_BATCH 1000
#define LONGEST_OBJECT_BYTES 200
#define STATEMENT_TIMEOUT_MS 60000
#define OTHER_DATABASE_MS 2000
#define FIND_TIMEOUT_MS 5000

/* Sorted, so that two workers' batches cannot deadlock. No rows while an abandoned statement still runs. */
static const char own_sql[] =
    "SELECT place - 1, saga_own(q ->> 0, q ->> 1, q ->> 2, q ->> 3)"
    " FROM (SELECT * FROM jsonb_array_elements($1::jsonb) WITH ORDINALITY e (q, place)"
    "       WHERE (SELECT pg_try_advisory_xact_lock($2::bigint))"
    "       ORDER BY (q ->> 0) COLLATE \"C\", place OFFSET 0) sorted";

enum mode {
    MODE_TAKE,
    MODE_LOOK,
    MODE_OFFER,
    MODE_YIELD,
};

static const char *const mode_names[] = {"take", "look", "offer", "yield"};

struct request {
    struct call *call;
    const char *object;
    void (*owned)(struct call *call);
    size_t offers; /* how many databases have been asked */
    struct question *question;
    struct timer timeout;
};

/* One saga_own() for a request. */
struct question {
    struct request *request; /* NULL once it has stopped waiting */
    enum mode mode;
};

/* A connection of its own to each database, so that no slow report stands in the way. */
struct connection {
    const struct database *database;
    struct pg *pg;
    GQueue waiting;
    struct question *batch[MAX_BATCH];
    size_t count;
    struct timer timer;
    char *lock_key;
};

static struct connection *connections; /* in the order of their databases' names */

static void send_batch(void *arg);

static struct connection *home_of(const struct request *request)
{
    struct connection *connection = connections;

    while (connection->database != request->call->database)
        connection++;
    return connection;
}

static void end_request(struct request *request, enum outcome outcome, json_t *result, int64_t retry_after_ms)
{
    request->call->reached_nobody = true;
    call_finish(request->call, outcome, result, retry_after_ms);
    free(request);
}

static void give_up(struct request *request, const char *why)
{
    end_request(request, OUTCOME_RETRY, error_result("could not learn which saga owns the object: %s", why),
                FREE_RETRY_MS);
}

static void conclude(struct request *request, bool is_owner)
{
    if (is_owner) {
        request->owned(request->call);
        free(request);
    } else {
        json_t *result = error_result("another saga owns %s", request->object);

        json_object_set_new(result, "code", json_string("payment_in_use"));
        end_request(request, request->call->command.undo ? OUTCOME_ABSENT : OUTCOME_REJECTED, result, 0);
    }
}

static void on_timeout(void *arg);

static void ask(struct request *request, struct connection *connection, enum mode mode)
{
    struct question *question = NEW(struct question, .request = request, .mode = mode);
    int64_t wait_ms =
        connection == home_of(request) ? request->call->start_by_ms - clock_ms() : OTHER_DATABASE_MS;

    g_queue_push_tail(&connection->waiting, question);
    request->question = question;
    timer_start(&request->timeout, wait_ms, on_timeout, request);
    timer_start(&connection->timer, 0, send_batch, connection);
}

static void offer_to_next(struct request *request)
{
    while (request->offers < database_count) {
        struct connection *connection = &connections[request->offers++];

        if (connection == home_of(request) || connection->database->up) {
            ask(request, connection, MODE_OFFER);
            return;
        }
    }
    ask(request, home_of(request), MODE_TAKE);
}

static void on_no_answer(struct request *request, enum mode mode, const char *why)
{
    if (mode != MODE_OFFER || &connections[request->offers - 1] == home_of(request)) {
        give_up(request, why);
        return;
    }
    log_event(LEVEL_WARN, "a database was not asked who owns an object", "saga_id",
              request->call->command.saga_id, "database", connections[request->offers - 1].database->name,
              "error", why);
    offer_to_next(request);
}

static void on_timeout(void *arg)
{
    struct request *request = arg;

    request->question->request = NULL;
    on_no_answer(request, request->question->mode, "the database did not answer in time");
}

/* `answer` is "t", "f", or "" for NULL. */
static void on_answer(struct request *request, enum mode mode, const char *answer)
{
    if (!*answer || (mode == MODE_OFFER && *answer == 't'))
        offer_to_next(request);
    else if (mode == MODE_OFFER)
        ask(request, home_of(request), MODE_YIELD);
    else
        conclude(request, *answer == 't');
}

static void on_reply(void *arg, const struct pg_reply *reply)
{
    struct connection *connection = arg;
    bool answered = PQntuples(reply->rows) > 0;

    for (size_t i = 0; i < connection->count; i++) {
        struct question *question =
            connection->batch[answered ? strtoul(PQgetvalue(reply->rows, (int)i, 0), NULL, 10) : i];
        struct request *request = question->request;

        if (request)
            timer_stop(&request->timeout);
        if (request && answered)
            on_answer(request, question->mode, PQgetvalue(reply->rows, (int)i, 1));
        else if (request && *reply->sqlstate)
            give_up(request, reply->error);
        else if (request)
            on_no_answer(request, question->mode, reply->error ?: PG_STILL_RUNNING);
        free(question);
    }
    connection->count = 0;
    timer_start(&connection->timer, 0, send_batch, connection);
}

static void send_batch(void *arg)
{
    struct connection *connection = arg;

    if (connection->count > 0)
        return;

    json_auto_t *batch = json_array();

    for (struct question *question;
         connection->count < MAX_BATCH && (question = g_queue_pop_head(&connection->waiting));) {
        const struct request *request = question->request;

        if (!request) {
            free(question);
            continue;
        }
        connection->batch[connection->count++] = question;
        json_array_append_new(batch,
                              must(json_pack("[ssss]", request->object, request->call->command.saga_id,
                                             request->call->command.effect_id, mode_names[question->mode])));
    }
    if (connection->count > 0) {
        g_autofree char *text = json_to_text(batch);

        pg_query(connection->pg, own_sql, 2, (const char *[]){text, connection->lock_key},
                 clock_ms() + STATEMENT_TIMEOUT_MS, on_reply, connection);
    }
}

void owner_require(struct call *call, const char *object, void (*owned)(struct call *call))
{
    struct request *request = NEW(struct request, .call = call, .object = object, .owned = owned);

    /* It would fail its whole batch. */
    if (!*object || strlen(object) > LONGEST_OBJECT_BYTES)
        end_request(
            request, call->command.undo ? OUTCOME_ABSENT : OUTCOME_REJECTED,
            error_result("bad payload: the provider's id must have 1 to %d bytes", LONGEST_OBJECT_BYTES), 0);
    else
        ask(request, home_of(request), database_count == 1 ? MODE_TAKE : MODE_LOOK);
}

struct search {
    size_t awaited;
    bool incomplete;
    owner_callback *done; /* NULL once called */
    void *arg;
};

static void on_found(void *arg, const struct pg_reply *reply)
{
    struct search *search = arg;
    bool found = reply->rows && !PQgetisnull(reply->rows, 0, 0);

    search->awaited--;
    search->incomplete |= !reply->rows;
    if (search->done && (found || search->awaited == 0)) {
        search->done(search->arg, found ? PQgetvalue(reply->rows, 0, 0) : search->incomplete ? NULL : "null");
        search->done = NULL;
    }
    if (search->awaited == 0)
        free(search);
}

void owner_find(const char *object, const char *presumed_saga, const char *presumed_step,
                owner_callback *done, void *arg)
{
    struct search *search = NEW(struct search, .awaited = database_count, .done = done, .arg = arg);

    for (size_t i = 0; i < database_count; i++)
        pg_query(connections[i].pg, "SELECT saga_owner($1::text, $2::text, $3::text)", 3,
                 (const char *[]){object, presumed_saga, presumed_step}, clock_ms() + FIND_TIMEOUT_MS,
                 on_found, search);
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct connection *)a)->database->name,
                  ((const struct connection *)b)->database->name);
}

static bool start(void)
{
    connections = g_malloc0(database_count * sizeof(*connections));
    for (size_t i = 0; i < database_count; i++) {
        connections[i].database = &databases[i];
        connections[i].lock_key = pg_new_lock_key();
        connections[i].pg = pg_open(databases[i].settings);
    }
    qsort(connections, database_count, sizeof(*connections), by_name);
    return true;
}

const struct service owner_service = {.start = start};
