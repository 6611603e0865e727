/*
 * Keeps ids from repeating in a database that does not know the last one drawn. They then go on from the
 * clock's microseconds, which no earlier life can have reached: it drew fewer than a million a second.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/rel.h"

#include "pg/engine.h"
#include "pg/problem.h"
#include "pg/query.h"
#include "storage/activation.h"

/* A kind of advisory lock that SQL cannot take. */
#define LOCK_KIND_SEQUENCES 0x5349

/* Others go on drawing meanwhile, so a shorter jump could land behind them. */
#define SHORTEST_JUMP 10000

static void MoveSequence(const char *name, int64 to, int64 shortestJump)
{
    static KeptQuery query = {.sql = "SELECT setval(s, $2) FROM to_regclass('saga.' || $1) s "
                                     "WHERE coalesce(pg_sequence_last_value(s), 0) <= $2 - $3"};
    LOCKTAG tag;

    SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, 0, 0, LOCK_KIND_SEQUENCES);
    (void)LockAcquire(&tag, ExclusiveLock, false, false);
    ResultFree(RUN(&query, TextValue(name), BigintValue(to), BigintValue(shortestJump)));
    LockRelease(&tag, ExclusiveLock, false);
}

/* By the real clock, since saga.time_shift can go back. */
void MoveSequencesForward(void)
{
    MoveSequence("event_id", GetCurrentTimestamp(), SHORTEST_JUMP);
    MoveSequence("hold_generation", GetCurrentTimestamp(), SHORTEST_JUMP);
}

/*
 * Fires on a subscriber, with a column and its sequence as arguments, or with none. The clock covers
 * the events that were delivered before the subscription began, and so left no row.
 */
SQL_FUNCTION(saga_follow_publisher)
{
    const TriggerData *trigger = TriggerOf(fcinfo, true);

    if (QueryIsRunning() || IsRestoringDump())
        return PointerGetDatum(NULL);

    Engine engine = EngineEnter();

    MoveSequencesForward();
    if (trigger->tg_trigger->tgnargs == 2) {
        TupleDesc table = RelationGetDescr(trigger->tg_relation);
        HeapTuple row =
            TRIGGER_FIRED_BY_UPDATE(trigger->tg_event) ? trigger->tg_newtuple : trigger->tg_trigtuple;
        const char *drawn = SPI_getvalue(row, table, SPI_fnumber(table, trigger->tg_trigger->tgargs[0]));

        if (drawn != NULL)
            MoveSequence(trigger->tg_trigger->tgargs[1], pg_strtoint64(drawn), 1);
    }
    EngineLeave(&engine);
    return PointerGetDatum(NULL);
}
