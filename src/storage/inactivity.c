/* The rows of saga.inactivity, and what the other tables say about when the database last acted. */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lock.h"

#include "pg/catalog.h"
#include "pg/engine.h"
#include "pg/problem.h"
#include "pg/query.h"
#include "storage/activation.h"

/* A kind of advisory lock that SQL cannot take. */
#define LOCK_KIND_ACTIVATION 0x5348

const char *const InactiveCauseNames[INACTIVE_CAUSES] = {NULL, "dump", "copy", "recovery", "by_hand"};

void LockActivation(bool isExclusive)
{
    LOCKTAG tag;

    SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, 0, 0, LOCK_KIND_ACTIVATION);
    (void)LockAcquire(&tag, isExclusive ? ExclusiveLock : ShareLock, false, false);
}

InactiveCause FindInactivity(void)
{
    static KeptQuery query = {
        .sql =
            "SELECT cause FROM saga.inactivity WHERE activated_at IS NULL ORDER BY noticed_at DESC LIMIT 1",
        .readsLatest = true};
    QueryResult found = QueryRun(&query, NULL, 0);

    return found.count == 0 ? INACTIVE_NOT
                            : ChoiceOf("cause", ResultText(found, 0, 0), InactiveCauseNames, INACTIVE_CAUSES);
}

TimestampTz FindLatestNotice(void)
{
    static KeptQuery query = {
        .sql = "SELECT coalesce(max(noticed_at), 'infinity') FROM saga.inactivity WHERE activated_at IS NULL",
        .readsLatest = true};

    return ResultBigint(QueryRun(&query, NULL, 0), 0, 0);
}

static Value Caller(void)
{
    return TextValue(GetUserNameFromId(GetUserId(), false));
}

void BeginInactivity(InactiveCause cause, const char *note)
{
    static KeptQuery query = {
        .sql = "INSERT INTO saga.inactivity (cause, noticed_at, noticed_by, note) VALUES ($1, $2, $3, $4)"};

    RUN(&query, TextValue(InactiveCauseNames[cause]), TimeValue(EngineNow()), Caller(), TextValue(note));
    CatalogAnnounceChange();
}

void EndInactivity(const char *note, TimestampTz lostSince)
{
    static KeptQuery query = {.sql = "UPDATE saga.inactivity SET activated_at = $1, activated_by = $2, "
                                     "activation_note = $3, lost_since = $4 WHERE activated_at IS NULL"};

    RUN(&query, TimeValue(EngineNow()), Caller(), TextValue(note), TimeValue(lostSince));
    /* A row that is newer than the transaction's snapshot. */
    if (FindInactivity() != INACTIVE_NOT)
        ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
                errmsg("could not serialize access due to concurrent update"));
    CatalogAnnounceChange();
}

/* Each part reads the end of an index, or only what is unfinished. History has what later calls overwrote. */
static Activity FindActivityBefore(TimestampTz time)
{
    static KeptQuery query = {
        .sql = "SELECT greatest("
               "(SELECT max(finished_at) FROM saga.saga WHERE finished_at < $1), "
               "(SELECT max(CASE WHEN updated_at < $1 THEN updated_at ELSE (SELECT max(occurred_at) "
               "  FROM saga.history h WHERE h.ordinal = s.ordinal AND h.saga_id = s.saga_id AND occurred_at "
               "< $1) "
               " END) FROM (SELECT * FROM saga.saga WHERE wake_at IS NOT NULL "
               "            UNION ALL SELECT * FROM saga.saga WHERE finished_at >= $1) s), "
               "(SELECT max(claimed_at) FROM saga.outbox WHERE lane = '' AND claimed_at < $1), "
               "(SELECT max(updated_at) FROM saga.hold WHERE status = 'held' AND updated_at < $1), "
               "(SELECT max(updated_at) FROM saga.hold WHERE saga_id IS NULL AND status <> 'held' "
               " AND updated_at < $1), "
               "(SELECT max(updated_at) FROM saga.effect WHERE updated_at < $1), "
               "(SELECT max(received_at) FROM saga.consumer_inbox WHERE received_at < $1), "
               "(SELECT emitted_at FROM saga.event WHERE emitted_at < $1 ORDER BY id DESC LIMIT 1)), "
               "(SELECT swept_at FROM saga.last_sweep WHERE swept_at < $1)",
        .readsLatest = true};
    QueryResult found = RUN(&query, TimeValue(time));

    return (Activity){.called = ResultBigint(found, 0, 0), .swept = ResultBigint(found, 0, 1)};
}

Activity FindActivity(void)
{
    return FindActivityBefore(DT_NOEND);
}

TimestampTz FindLostSince(void)
{
    static KeptQuery query = {.sql = "SELECT min(noticed_at) FROM saga.inactivity WHERE activated_at IS NULL",
                              .readsLatest = true};
    TimestampTz noticedAt = ResultBigint(QueryRun(&query, NULL, 0), 0, 0);
    Activity activity = FindActivityBefore(noticedAt);
    TimestampTz latest = Max(activity.called, activity.swept);

    return latest != 0 ? latest : noticedAt;
}

List *FindLostTimes(void)
{
    static KeptQuery query = {
        .sql =
            "SELECT DISTINCT since, activated_at, since >= (SELECT min(created_at) FROM saga.installation) "
            "FROM saga.inactivity, coalesce(lost_since, $1) since WHERE since IS NOT NULL ORDER BY 2",
        .readsLatest = true};
    QueryResult found = RUN(&query, TimeOrNull(FindInactivity() == INACTIVE_NOT ? 0 : FindLostSince()));
    List *times = NIL;

    for (uint64 row = 0; row < found.count; row++) {
        LostTime *time = palloc(sizeof(LostTime));

        *time =
            (LostTime){ResultBigint(found, row, 0), ResultBigint(found, row, 1), ResultBool(found, row, 2)};
        times = lappend(times, time);
    }
    ResultFree(found);
    return times;
}

List *FindSagasLiveSince(TimestampTz time)
{
    static KeptQuery query = {.sql = "SELECT saga_id FROM saga.saga WHERE wake_at IS NOT NULL UNION ALL "
                                     "SELECT saga_id FROM saga.saga WHERE finished_at >= $1 ORDER BY 1",
                              .readsLatest = true};
    QueryResult found = RUN(&query, TimeValue(time));
    List *ids = NIL;

    for (uint64 row = 0; row < found.count; row++)
        ids = lappend(ids, ResultText(found, row, 0));
    ResultFree(found);
    return ids;
}

bool WasStartedAfter(const char *sagaId, TimestampTz time)
{
    return READ_LATEST("SELECT FROM saga.saga WHERE saga_id = $1 AND started_at > $2", TextValue(sagaId),
                       TimeValue(time))
               .count > 0;
}
