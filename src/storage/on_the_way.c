#include "storage/on_the_way.h"

#include "pg/catalog.h"
#include "pg/problem.h"
#include "storage/queue_head.h"

#define FEW_QUEUES 8
#define MOST_UNSORTED 64
#define LEAST_REST (INT64CONST(20) * 1000)

typedef struct Bound {
    char queue[MAX_ID_BYTES + 1];
    List *ordinals; /* of int64 * */
} Bound;

/* It ends with the memory of the call that made it. */
typedef struct Census {
    MemoryContextCallback end;
    MemoryContext context;
    int askedCount;
    HTAB *byQueue;
    TimestampTz standsUntil; /* since other sessions lease too */
    List *unsorted;          /* what this call has leased since */
} Census;

static Census *Current;

static void EndCensus(void *census)
{
    if (Current == census)
        Current = NULL;
}

static List *AddOrdinal(List *ordinals, int64 ordinal)
{
    MemoryContext previous = MemoryContextSwitchTo(Current->context);

    ordinals = lappend(ordinals, CopyOf(&ordinal, sizeof(ordinal)));
    MemoryContextSwitchTo(previous);
    return ordinals;
}

static Value ArrayOf(const List *ordinals)
{
    int64 *numbers = palloc(sizeof(int64) * list_length(ordinals));

    for (int i = 0; i < list_length(ordinals); i++)
        numbers[i] = *(int64 *)list_nth(ordinals, i);
    return BigintArrayValue(numbers, list_length(ordinals));
}

#define LEASES                                                                                               \
    "SELECT ordinal, (SELECT definition_id FROM saga.saga WHERE saga_id = l.saga_id) AS definition_id, "     \
    "step_number FROM saga.outbox l WHERE "
#define QUEUES_AHEAD_OF(sagas)                                                                               \
    "SELECT queue, ordinal FROM (" sagas " OFFSET 0) o, LATERAL (SELECT queue FROM saga.step "               \
    "WHERE definition_id = o.definition_id AND step_number > o.step_number OFFSET 0) s WHERE queue IS NOT "  \
    "NULL"

static void SortByQueue(QueryResult found)
{
    for (uint64 row = 0; row < found.count; row++) {
        bool isKnown;
        Bound *bound = hash_search(Current->byQueue, ResultText(found, row, 0), HASH_ENTER, &isKnown);

        bound->ordinals = AddOrdinal(isKnown ? bound->ordinals : NIL, ResultBigint(found, row, 1));
    }
    ResultFree(found);
    Current->unsorted = NIL;
}

static void TakeCensus(void)
{
    static KeptQuery query = {
        .sql = QUEUES_AHEAD_OF(
            LEASES IS_LEASE " UNION ALL SELECT ordinal, definition_id, step_number FROM saga.between_calls")};
    TimestampTz began = GetCurrentTimestamp();

    Current->byQueue = TableByName(sizeof(Bound), Current->context);
    SortByQueue(QueryRun(&query, NULL, 0));
    Current->standsUntil = GetCurrentTimestamp() + RestAfter(began, LEAST_REST, USECS_PER_MINUTE);
}

Value OrdinalsOnTheWay(const char *queue)
{
    if (Current == NULL) {
        Current = palloc(sizeof(Census));
        *Current = (Census){.end = {.func = EndCensus, .arg = Current}, .context = CurrentMemoryContext};
        MemoryContextRegisterResetCallback(CurrentMemoryContext, &Current->end);
    }
    if (++Current->askedCount <= FEW_QUEUES)
        return NullValue(INT8ARRAYOID);
    if (GetCurrentTimestamp() >= Current->standsUntil)
        TakeCensus();
    else if (list_length(Current->unsorted) > MOST_UNSORTED)
        SortByQueue(RUN_SQL(QUEUES_AHEAD_OF(LEASES "ordinal = ANY ($1)"), ArrayOf(Current->unsorted)));

    const Bound *bound = hash_search(Current->byQueue, queue, HASH_FIND, NULL);

    return ArrayOf(list_concat_copy(bound != NULL ? bound->ordinals : NIL, Current->unsorted));
}

void NoteLease(int64 ordinal)
{
    if (Current != NULL && Current->byQueue != NULL)
        Current->unsorted = AddOrdinal(Current->unsorted, ordinal);
}
