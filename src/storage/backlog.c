#include "storage/backlog.h"

#include "machine/plan.h"
#include "storage/history.h"
#include "storage/on_the_way.h"

/* In the definitions that call queue $1. What is later than any call to a queue is later than its first. */
#define FIRST_CALLS_AND_LATER_STEPS                                                                          \
    "(SELECT DISTINCT definition_id FROM saga.step WHERE queue = $1) d, "                                    \
    "LATERAL (SELECT queue, min(step_number) AS step_number, "                                               \
    "min(coalesce(branch_of, step_number)) AS stage_end FROM saga.step "                                     \
    "WHERE definition_id = d.definition_id GROUP BY queue) this, "                                           \
    "LATERAL (SELECT queue, step_number, branch_of, "                                                        \
    "bool_or(kind IN ('wait', 'sleep') AND step_number >= this.step_number) OVER so_far AS has_rested, "     \
    "min(step_number) FILTER (WHERE is_pivot) OVER so_far AS pivot FROM saga.step "                          \
    "WHERE definition_id = d.definition_id WINDOW so_far AS (ORDER BY step_number)) later "                  \
    "WHERE later.step_number > this.stage_end AND (later.pivot < later.step_number) IS NOT TRUE "            \
    "AND (later.queue <> this.queue OR later.queue = this.queue AND later.has_rested)"

List *FindLaterQueues(const char *queue, MemoryContext context)
{
    QueryResult found =
        READ_LATEST("SELECT later.queue, definition_id, count(DISTINCT later.step_number)::int + "
                    "(later.queue = $1)::int, "
                    "bool_and(EXISTS (SELECT FROM saga.step s WHERE s.definition_id = d.definition_id "
                    "AND s.step_number IN (later.step_number, later.branch_of) AND s.is_conditional)) "
                    "FROM " FIRST_CALLS_AND_LATER_STEPS " AND this.queue = $1 GROUP BY 1, 2 ORDER BY 1",
                    TextValue(queue));
    MemoryContext previous = MemoryContextSwitchTo(context);
    List *queues = NIL;
    LaterQueue *later = NULL;

    for (uint64 row = 0; row < found.count; row++) {
        char *name = ResultText(found, row, 0);

        if (later == NULL || strcmp(later->name, name) != 0) {
            later = palloc0(sizeof(LaterQueue));
            later->name = name;
            later->isOwn = strcmp(name, queue) == 0;
            queues = lappend(queues, later);
        }
        later->definitionIds = lappend_int(later->definitionIds, ResultInt(found, row, 1));
        later->calls = Max(later->calls, ResultInt(found, row, 2));
        later->mayBeSkipped |= ResultBool(found, row, 3);
    }
    MemoryContextSwitchTo(previous);
    return queues;
}

bool IsLaterQueue(const char *queue)
{
    return READ_LATEST("SELECT FROM " FIRST_CALLS_AND_LATER_STEPS " AND later.queue = $1 LIMIT 1",
                       TextValue(queue))
               .count > 0;
}

List *FindAllParentDefinitionIds(void)
{
    static KeptQuery query = {.sql = "SELECT definition_id FROM saga.definition WHERE children IS NOT NULL",
                              .readsLatest = true};

    return ResultInts(QueryRun(&query, NULL, 0));
}

List *FindWaitingRoots(const char *queue, TimestampTz now)
{
    QueryResult found =
        RUN_SQL("SELECT saga_id, definition_id, (SELECT data FROM saga.history WHERE ordinal = s.ordinal "
                "AND saga_id = s.saga_id AND " IS_START ") FROM saga.saga s WHERE saga_id = ANY (ARRAY("
                "SELECT coalesce((SELECT root_id FROM saga.child WHERE saga_id = o.saga_id), saga_id) "
                "FROM saga.outbox o WHERE lane = $1 AND is_first_call AND due_at <= $2 ORDER BY due_at DESC "
                "LIMIT 16))",
                TextValue(queue), TimeValue(now));
    List *roots = NIL;

    for (uint64 row = 0; row < found.count; row++) {
        WaitingRoot *root = palloc(sizeof(WaitingRoot));

        *root =
            (WaitingRoot){ResultText(found, row, 0), ResultInt(found, row, 1), ResultJsonb(found, row, 2)};
        roots = lappend(roots, root);
    }
    return roots;
}

/* When the saga of row "o" made its first call. NULL until that has been answered. */
#define SET_OUT_AT                                                                                           \
    "(SELECT claimed_at FROM saga.history WHERE ordinal = o.ordinal AND saga_id = o.saga_id "                \
    "AND claimed_at IS NOT NULL ORDER BY version LIMIT 1)"
#define PARENT_NEEDS_QUEUE(definition, step) "($8::int[])[array_position($7::int[], " definition ")] > " step
#define ANCESTOR_NEEDS_QUEUE(id)                                                                             \
    "EXISTS (WITH RECURSIVE up AS (SELECT parent_id, step_number FROM saga.child WHERE saga_id = " id " "    \
    "UNION ALL SELECT c.parent_id, c.step_number FROM up JOIN saga.child c ON c.saga_id = up.parent_id) "    \
    "SELECT FROM up WHERE " PARENT_NEEDS_QUEUE(                                                              \
        "(SELECT definition_id FROM saga.saga WHERE saga_id = up.parent_id)", "up.step_number") ")"
#define NEEDS_QUEUE(definition, upwards)                                                                     \
    "(EXISTS (SELECT FROM saga.step WHERE queue = $1 AND step_number > o.step_number AND definition_id "     \
    "= " definition                                                                                          \
    " OFFSET 0) OR $7 IS NOT NULL AND (" PARENT_NEEDS_QUEUE(definition, "o.step_number") " OR " upwards "))"

/* A parent stands for the children that it has yet to start. */
#define SAGAS(definition)                                                                                    \
    "CASE WHEN $7 IS NOT NULL AND " PARENT_NEEDS_QUEUE(definition,                                           \
                                                       "o.step_number") " THEN $10::float8 ELSE 1 END"
#define ITS_DEFINITION "(SELECT definition_id FROM saga.saga WHERE saga_id = o.saga_id)"

/* With $11, only the sagas of those ordinals are looked at, and not all that are leased or resting. */
#define EARLIER_LANES                                                                                        \
    "ARRAY(SELECT e.queue FROM saga.step s, LATERAL (SELECT queue FROM saga.step WHERE definition_id = "     \
    "s.definition_id AND step_number < s.step_number OFFSET 0) e WHERE s.queue = $1 AND e.queue <> $1) "     \
    "|| $9::text[] || CASE WHEN $11 IS NULL THEN ''::text END"
#define LISTED_OUTBOX "(SELECT * FROM saga.outbox WHERE ordinal = ANY ($11) OFFSET 0) listed"
#define LISTED_RESTS "(SELECT * FROM saga.between_calls WHERE ordinal = ANY ($11) OFFSET 0) listed"
#define SET_OUT_IN_TIME "set_out_at BETWEEN $3 AND $2 - $6"
#define CALLS                                                                                                \
    "(SELECT * FROM saga.outbox WHERE lane = ANY (" EARLIER_LANES                                            \
    ") AND NOT is_first_call AND due_at >= $3 "                                                              \
    "UNION ALL SELECT * FROM " LISTED_OUTBOX " WHERE lane = '' AND due_at >= $3)"
#define RESTS                                                                                                \
    "(SELECT * FROM saga.between_calls WHERE $11 IS NULL AND " SET_OUT_IN_TIME                               \
    " UNION ALL SELECT * FROM " LISTED_RESTS " WHERE " SET_OUT_IN_TIME ")"

#define IN_EARLIER_CALLS                                                                                     \
    "SELECT " SAGAS(ITS_DEFINITION) ", lane <> '' AND due_at < $4, $2 - coalesce(" SET_OUT_AT                \
                                    ", claimed_at, due_at) FROM " CALLS                                      \
                                    " o WHERE NOT undo AND " NEEDS_QUEUE(ITS_DEFINITION,                     \
                                                                         ANCESTOR_NEEDS_QUEUE("o.saga_id"))
#define ON_THE_WAY                                                                                           \
    "SELECT sagas, CASE WHEN NOT is_held_up THEN lead END FROM calling WHERE greatest(lead, '0') >= $6"
#define BETWEEN_CALLS                                                                                        \
    "SELECT " SAGAS(                                                                                         \
        "o.definition_id") ", $2 - set_out_at FROM " RESTS " o "                                             \
                           "WHERE " NEEDS_QUEUE(                                                             \
                               "o.definition_id",                                                            \
                               ANCESTOR_NEEDS_QUEUE("(SELECT saga_id FROM saga.history WHERE ordinal = "     \
                                                    "o.ordinal AND " IS_START " AND token = o.token)"))

/* A new saga is taken to need as long for the way as the quickest of the latest to arrive. */
#define IN_LANE "FROM saga.outbox WHERE lane = $1 AND NOT is_first_call AND due_at BETWEEN $3 AND $2"
#define IN_THE_QUEUE                                                                                         \
    "SELECT count(*), (SELECT min(due_at - " SET_OUT_AT ") FROM (SELECT ordinal, saga_id, due_at " IN_LANE   \
    " ORDER BY due_at DESC LIMIT 50) o WHERE NOT EXISTS (SELECT FROM calling WHERE is_held_up)) " IN_LANE

/*
 * A saga's lead is how long before a new one it reaches the queue, which serves so many "turns" meanwhile.
 * Time in an earlier queue's backlog is no lead, since it comes out of the new saga's own.
 */
double CountAhead(const LaterQueue *queue, Prospect prospect)
{
    QueryResult found = RUN_SQL(
        "WITH calling (sagas, is_held_up, lead) AS (" IN_EARLIER_CALLS "), "
        "ahead (sagas, lead) AS (" IN_THE_QUEUE " UNION ALL " ON_THE_WAY " UNION ALL " BETWEEN_CALLS ") "
        "SELECT greatest(max(unserved), 0) FROM ("
        "SELECT sum(sum(sagas)) OVER (ORDER BY turns) - turns AS unserved FROM ("
        "SELECT sagas, greatest(floor(date_part('epoch', lead - $6) * $5), 0) AS turns FROM ahead) a GROUP "
        "BY turns) t",
        TextValue(queue->name), TimeValue(prospect.now), TimeValue(prospect.now - prospect.life),
        TimeValue(prospect.now - prospect.heldUpAfter),
        DatumValue(FLOAT8OID, Float8GetDatum(prospect.sagasAMicro * USECS_PER_SEC)),
        IntervalValue(prospect.ago), IntListValue(queue->ways.parentIds), IntListValue(queue->ways.lastSteps),
        TextListValue(queue->ways.earlierQueues), DatumValue(FLOAT8OID, Float8GetDatum(queue->width)),
        queue->ways.parentIds == NIL ? OrdinalsOnTheWay(queue->name) : NullValue(INT8ARRAYOID));

    return DatumGetFloat8(ResultDatum(found, 0, 0));
}

void SetBetweenCalls(BetweenCalls *changes, const SagaRow *saga, int step)
{
    if (step == NO_STEP)
        ADD_ROW(&changes->left, BigintValue(saga->ordinal), BigintValue(saga->token));
    else
        ADD_ROW(&changes->entered, BigintValue(saga->ordinal), BigintValue(saga->token), TextValue(saga->id),
                TimeValue(saga->updatedAt), IntValue(saga->definitionId), IntValue(step + 1));
}

void WriteBetweenCalls(const BetweenCalls *changes)
{
    static KeptQuery enter = {
        .sql = "INSERT INTO saga.between_calls SELECT ordinal, token, coalesce(" SET_OUT_AT
               ", now), definition_id, step_number "
               "FROM %s AS o (ordinal, token, saga_id, now, definition_id, step_number) ON CONFLICT "
               "(ordinal, token) DO UPDATE "
               "SET definition_id = excluded.definition_id, step_number = excluded.step_number"};
    static KeptQuery leave = {.sql = "DELETE FROM saga.between_calls b USING %s AS r (ordinal, token) "
                                     "WHERE b.ordinal = r.ordinal AND b.token = r.token"};

    QueryRunRows(&enter, &changes->entered);
    QueryRunRows(&leave, &changes->left);
}
