#include "claims.h"

#include "common/log.h"
#include "queue/queue.h"
#include "statement.h"

#define SMALLEST_HALF 32 /* below this, a commit costs more than the overlap gains */
#define POLL_MS 20

static const char watch_sql[] =
    "SELECT saga_wait(ARRAY(SELECT jsonb_array_elements_text($1::jsonb)), interval '1 second')";

/* One queue in one database. */
struct queue_state {
    bool empty; /* the last claim got less than it asked for */
    bool watched;
};

struct claims {
    const struct database *database;
    void (*wake)(void *unused);
    struct queue_state *queues;
    struct pg *watch;
    bool watching;
    int empty_wakeups; /* in a row */
    struct timer watch_pause;
    struct timer poll;
};

struct claims *claims_open(const struct database *database, void (*wake)(void *unused))
{
    return NEW(struct claims, .database = database, .wake = wake,
               .queues = g_new0(struct queue_state, queue_count), .watch = pg_open(database->settings));
}

/* A report may issue the next step in any queue, so with reports every queue is asked. */
int64_t claims_reserve(struct claims *claims, size_t queue, int64_t most, int64_t reports)
{
    if (worker_is_draining || !claims->database->answers || (claims->queues[queue].empty && reports == 0))
        return 0;

    int64_t share = (queues[queue].concurrency - 1) / (int64_t)database_count + 1;
    int64_t room = queue_room(&queues[queue]);

    /* Half at a time, so that the database works on one batch while the provider has the other. */
    int64_t half = MIN(share, MAX((share + 1) / 2, SMALLEST_HALF));

    /* But room for each report's next command, which then never waits in the database's queue. */
    int64_t count = MIN(MIN(room, MAX(half, MIN(reports, share))), most);

    claims->queues[queue].empty &= count == 0;
    queues[queue].reserved += count;
    return count;
}

void claims_expect_work(struct claims *claims)
{
    for (size_t i = 0; i < queue_count; i++)
        claims->queues[i].empty = false;
}

void claims_release(const int64_t *asked)
{
    for (size_t i = 0; i < queue_count; i++)
        queues[i].reserved -= asked[i];
}

void claims_take(struct claims *claims, int64_t *asked, const struct pg_reply *reply, int row)
{
    for (const struct queue *queue; (queue = statement_deliver(reply, row, claims->database)); row++) {
        claims->empty_wakeups = 0;
        asked[queue - queues]--;
    }
    for (size_t i = 0; i < queue_count; i++)
        claims->queues[i].empty |= asked[i] > 0;
}

static void on_poll(void *arg)
{
    struct claims *claims = arg;

    for (size_t i = 0; i < queue_count; i++)
        claims->queues[i].empty &= claims->queues[i].watched;
    claims->wake(NULL);
}

static void on_wakeup(void *arg, const struct pg_reply *reply)
{
    struct claims *claims = arg;
    bool woken = reply->rows && text_equal(PQgetvalue(reply->rows, 0, 0), "t");

    /* It is only a hint, so claim whatever it says. If it keeps being wrong, ask less often. */
    claims->watching = false;
    claims->empty_wakeups = woken ? MIN(claims->empty_wakeups + 1, 10) : 0;
    if (claims->empty_wakeups > 2 || !reply->rows)
        timer_start(&claims->watch_pause, woken ? 10L * claims->empty_wakeups : 250, claims->wake, NULL);
    if (!reply->rows)
        log_event(LEVEL_DEBUG, "could not wait for work", "database", claims->database->name, "error",
                  reply->error);
    for (size_t i = 0; i < queue_count; i++)
        claims->queues[i].watched = false;
    on_poll(claims);
}

void claims_watch(struct claims *claims)
{
    bool may_start = !claims->watching && !timer_running(&claims->watch_pause);
    json_auto_t *names = json_array();

    for (size_t i = 0; i < queue_count; i++) {
        struct queue_state *queue = &claims->queues[i];

        if (queue->empty && may_start) {
            queue->watched = true;
            json_array_append_new(names, json_string(queues[i].name));
        } else if (queue->empty && claims->watching && !queue->watched && !timer_running(&claims->poll)) {
            /* It became empty after the wait began. */
            timer_start(&claims->poll, POLL_MS, on_poll, claims);
        }
    }
    if (json_array_size(names)) {
        g_autofree char *text = json_to_text(names);

        claims->watching = true;
        pg_query(claims->watch, watch_sql, 1, (const char *[]){text}, clock_ms() + ANSWER_TIMEOUT_MS,
                 on_wakeup, claims);
    }
}

void claims_renew(struct claims *claims)
{
    pg_renew(claims->watch);
}
