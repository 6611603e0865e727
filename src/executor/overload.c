#include "executor/overload.h"

#include "utils/array.h"
#include "utils/hsearch.h"

#include "storage/queue_head.h"
#include "pg/catalog.h"
#include "pg/problem.h"

/* Shares of the time that a command has from being due until it can no longer be claimed. */
#define BEHIND_SHARE 20 /* after a twentieth, its queue's pace is measured */
#define CROWDED_SHARE 5 /* after a fifth, first calls go newest first */
#define BACKLOG_SHARE 2 /* a queue is full when its backlog would take half */

#define LOAD_KEPT_FOR (15 * USECS_PER_MINUTE)

/* A verdict stands for thirty times what it took to reach, within these bounds. */
#define REST_FACTOR 30
#define LEAST_REST (INT64CONST(20) * 1000)
#define MOST_REST USECS_PER_SEC

/* A queue that some definitions need after this one, up to their pivots. */
typedef struct LaterQueue {
    const char *name;
    List *definitions;
} LaterQueue;

typedef struct Verdict {
    char queue[MAX_ID_BYTES + 1];
    List *laterQueues;
    Admission admission;
    TimestampTz reachedAt;
    TimestampTz standsUntil;
} Verdict;

typedef struct Head {
    TimestampTz dueAt;
    TimestampTz claimLimit;
} Head;

static HTAB *Verdicts;
static uint64 Epoch;

bool IsBehind(TimestampTz dueAt, TimestampTz claimLimit, TimestampTz now)
{
    return now - dueAt > (claimLimit - dueAt) / BEHIND_SHARE;
}

void NoteLoad(const Rows *rows)
{
    static KeptQuery insert = {
        .sql = "INSERT INTO saga.queue_load (queue, noted_at, claimed, shed) SELECT * FROM %s AS r"};

    QueryRunRows(&insert, rows);
}

void ForgetOldLoad(TimestampTz now)
{
    static KeptQuery delete = {.sql = "DELETE FROM saga.queue_load WHERE noted_at NOT BETWEEN $1 AND $2"};

    RUN(&delete, TimeValue(now - LOAD_KEPT_FOR), TimeValue(now + USECS_PER_MINUTE));
}

static List *FindLaterQueues(const char *queue)
{
    static KeptQuery query = {
        .sql = "SELECT DISTINCT later.queue, definition_id FROM saga.step this JOIN saga.step later USING "
               "(definition_id) "
               "WHERE this.queue = $1 AND later.queue <> $1 "
               "AND later.step_number > coalesce(this.branch_of, this.step_number) "
               "AND NOT EXISTS (SELECT FROM saga.step pivot WHERE pivot.definition_id = later.definition_id "
               "AND pivot.is_pivot AND pivot.step_number < later.step_number) ORDER BY 1",
        .readsLatest = true};
    QueryResult found = RUN(&query, TextValue(queue));
    MemoryContext previous = MemoryContextSwitchTo(CatalogContext());
    List *queues = NIL;
    LaterQueue *later = NULL;

    for (uint64 row = 0; row < found.count; row++) {
        char *name = ResultText(found, row, 0);

        if (later == NULL || strcmp(later->name, name) != 0) {
            later = palloc0(sizeof(LaterQueue));
            later->name = name;
            queues = lappend(queues, later);
        }
        later->definitions = lappend_int(later->definitions, DatumGetInt32(ResultDatum(found, row, 1)));
    }
    MemoryContextSwitchTo(previous);
    return queues;
}

static Verdict *VerdictOn(const char *queue)
{
    if (Epoch != CatalogEpoch()) {
        HASHCTL options = {
            .keysize = MAX_ID_BYTES + 1, .entrysize = sizeof(Verdict), .hcxt = CatalogContext()};

        Verdicts = hash_create("saga_ext overload", 8, &options, HASH_ELEM | HASH_STRINGS | HASH_CONTEXT);
        Epoch = CatalogEpoch();
    }

    Verdict *verdict = hash_search(Verdicts, queue, HASH_FIND, NULL);

    if (verdict == NULL) {
        List *laterQueues = FindLaterQueues(queue);

        verdict = hash_search(Verdicts, queue, HASH_ENTER, NULL);
        verdict->laterQueues = laterQueues;
        verdict->admission = (Admission){0};
        verdict->reachedAt = verdict->standsUntil = 0;
    }
    return verdict;
}

/* The command that has waited longest, of those that can run out of time. */
static bool FindHead(LaneId lane, TimestampTz now, Head *head)
{
    static KeptQuery query = {
        .sql = "SELECT due_at, " CLAIM_LIMIT " FROM saga.outbox WHERE lane = $1 AND is_first_call = $2 "
               "AND due_at BETWEEN $3 AND $4 AND " CLAIM_LIMIT " > $4 ORDER BY due_at LIMIT 1"};
    QueryResult found = RUN(&query, TextValue(lane.name), BoolValue(lane.hasFirstCalls),
                            TimeValue(LaneHead(lane, now)), TimeValue(now));

    if (found.count == 1)
        *head = (Head){DatumGetTimestampTz(ResultDatum(found, 0, 0)),
                       DatumGetTimestampTz(ResultDatum(found, 0, 1))};
    return found.count == 1;
}

/*
 * How many commands the queue gets through in its share of the time, or -1 if that is not known.
 * Only claims made while its head waited count: a queue that is worked once a night is not slow.
 */
static int64 Capacity(const char *queue, Head head)
{
    static KeptQuery query = {
        .sql = "SELECT min(noted_at), max(noted_at), sum(claimed) FILTER (WHERE noted_at > earliest) "
               "FROM (SELECT *, min(noted_at) OVER () AS earliest FROM (SELECT noted_at, claimed FROM "
               "saga.queue_load "
               "WHERE queue = $1 AND noted_at >= $2 AND claimed > 0 ORDER BY noted_at DESC LIMIT 1000) "
               "latest) claims"};
    QueryResult found = RUN(&query, TextValue(queue), TimeValue(head.dueAt));
    int64 span =
        DatumGetTimestampTz(ResultDatum(found, 0, 1)) - DatumGetTimestampTz(ResultDatum(found, 0, 0));
    int64 window = head.claimLimit - head.dueAt;

    if (span < Min(window / BEHIND_SHARE, USECS_PER_SEC) || span == 0)
        return -1;
    return (int64)Min((double)DatumGetInt64(ResultDatum(found, 0, 2)) / (double)span * (double)window /
                          BACKLOG_SHARE,
                      PG_INT32_MAX);
}

/* How many more sagas it can be sent. Those that are leased on their way to it count as there. */
static int64 RoomIn(const char *queue, TimestampTz now)
{
    static KeptQuery backlog = {
        .sql =
            "SELECT (SELECT count(*) FROM (SELECT FROM saga.outbox WHERE lane = $1 AND NOT is_first_call "
            "AND due_at BETWEEN $2 AND $3 LIMIT $4) waiting) + "
            "(SELECT count(*) FROM saga.outbox o WHERE " IS_LEASE " AND due_at > $3 AND NOT undo AND EXISTS ("
            "SELECT FROM saga.step WHERE queue = $1 AND step_number > o.step_number "
            "AND definition_id = (SELECT definition_id FROM saga.saga WHERE saga_id = o.saga_id)))"};
    Head head;

    if (!FindHead((LaneId){.name = queue}, now, &head) || !IsBehind(head.dueAt, head.claimLimit, now))
        return MAX_BATCH;

    int64 capacity = Capacity(queue, head);

    if (capacity < 0)
        return MAX_BATCH;
    return capacity - DatumGetInt64(ResultDatum(RUN(&backlog, TextValue(queue), TimeValue(head.dueAt),
                                                    TimeValue(now), BigintValue(capacity)),
                                                0, 0));
}

static void Reconsider(Verdict *verdict, TimestampTz now)
{
    TimestampTz began = GetCurrentTimestamp();
    Admission admission = {.room = MAX_BATCH};
    ListCell *cell;
    Head head;

    foreach (cell, verdict->laterQueues) {
        const LaterQueue *later = lfirst(cell);
        int64 room = RoomIn(later->name, now);

        if (room <= 0)
            admission.heldDefinitions = list_concat(admission.heldDefinitions, later->definitions);
        else if (room < admission.room)
            admission.room = (int)room;
    }
    admission.isCrowded = admission.room < MAX_BATCH || admission.heldDefinitions != NIL ||
                          (FindHead((LaneId){verdict->queue, true}, now, &head) &&
                           now - head.dueAt > (head.claimLimit - head.dueAt) / CROWDED_SHARE);

    MemoryContext previous = MemoryContextSwitchTo(CatalogContext());

    admission.heldDefinitions = list_copy(admission.heldDefinitions);
    MemoryContextSwitchTo(previous);
    list_free(verdict->admission.heldDefinitions);
    verdict->admission = admission;
    verdict->reachedAt = now;
    verdict->standsUntil =
        now + Min(Max((GetCurrentTimestamp() - began) * REST_FACTOR, LEAST_REST), MOST_REST);
}

Admission AdmissionTo(const char *queue, TimestampTz now)
{
    Verdict *verdict = VerdictOn(queue);

    if (now < verdict->reachedAt || now >= verdict->standsUntil || verdict->admission.room <= 0)
        Reconsider(verdict, now);
    return verdict->admission;
}

void NoteAdmitted(const char *queue, int count)
{
    VerdictOn(queue)->admission.room -= count;
}
