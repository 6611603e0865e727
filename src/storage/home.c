/*
 * Notices that the database was copied or recovered, by comparing where it runs with where it has run.
 * The first call that can write records the verdict, because later calls change the evidence.
 */
#include "postgres.h"

#include <sys/stat.h>

#include "access/xact.h"
#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "commands/extension.h"
#include "miscadmin.h"

#include "pg/catalog.h"
#include "pg/query.h"
#include "storage/activation.h"

#define LONGEST_FAILOVER (5 * USECS_PER_MINUTE)

typedef struct Verdict {
    int32 key;
    InactiveCause cause;
    TimestampTz since;
    bool isRecorded;
    bool isOfStandby;
} Verdict;

typedef struct Place {
    bool isHome;
    bool isSameDatabase; /* on another timeline, or after pg_upgrade */
} Place;

static InactiveCause Cause;
static TimestampTz Since;

/* 0 on a standby. */
static TimeLineID Timeline(void)
{
    return RecoveryInProgress() ? 0 : GetWALInsertionTimeLine();
}

#define HERE BigintValue((int64)GetSystemIdentifier()), BigintValue(MyDatabaseId), BigintValue(Timeline())

/* pg_upgrade makes a new system, and keeps each database's OID. A test suite may empty every table. */
static Place FindPlace(void)
{
    static KeptQuery query = {
        .sql = "SELECT bool_or(system_id = $1 AND database_id = $2 AND $3 IN (timeline, 0)), "
               "coalesce(bool_or(database_id = $2) FILTER (WHERE system_id = $1), bool_or(database_id = $2), "
               "true) "
               "FROM saga.home",
        .readsLatest = true};
    QueryResult found = RUN(&query, HERE);

    return (Place){.isHome = ResultBool(found, 0, 0), .isSameDatabase = ResultBool(found, 0, 1)};
}

/* A server writes this file as it ends recovery. If the file is gone, now is the latest that it can have
 * been. */
static TimestampTz TimelineBegin(void)
{
    char path[MAXPGPATH];
    struct stat status;

    TLHistoryFilePath(path, Timeline());
    return stat(path, &status) == 0 ? time_t_to_timestamptz(status.st_mtime) : GetCurrentTimestamp();
}

/* A template with only definitions and stock remembers nothing to act on. */
static InactiveCause JudgeMove(Place place)
{
    Activity activity = FindActivity();
    TimestampTz latest = Max(activity.called, activity.swept);

    if (!place.isSameDatabase && activity.called != 0)
        return INACTIVE_AFTER_COPY;
    if (place.isSameDatabase && Timeline() > 1 && latest != 0 && TimelineBegin() - latest > LONGEST_FAILOVER)
        return INACTIVE_AFTER_RECOVERY;
    return INACTIVE_NOT;
}

static void RecordMove(void)
{
    static KeptQuery insert = {.sql = "INSERT INTO saga.home (system_id, database_id, timeline) "
                                      "VALUES ($1, $2, $3)"};

    LockActivation(false);

    Place place = FindPlace();

    if (place.isHome)
        return;

    InactiveCause cause = JudgeMove(place);

    if (cause != INACTIVE_NOT)
        BeginInactivity(cause, NULL);
    RUN(&insert, HERE);
    /* Even a quick failover can lose commits, and the ids that they drew. */
    if (!place.isSameDatabase || Timeline() > 1)
        MoveSequencesForward();
    /* So that a rollback makes us look again. */
    CatalogAnnounceChange();
}

static bool CanWrite(void)
{
    return !XactReadOnly && !IsInParallelMode() && !RecoveryInProgress();
}

/* The rows are read last: a call that changed the evidence meanwhile has also left its verdict. */
static Verdict Judge(void)
{
    Place place = FindPlace();
    Verdict verdict = {.isRecorded = place.isHome || CanWrite(), .isOfStandby = RecoveryInProgress()};

    if (!verdict.isRecorded)
        verdict.cause = JudgeMove(place);
    else if (!place.isHome)
        RecordMove();
    if (verdict.cause == INACTIVE_NOT)
        verdict.cause = FindInactivity();
    verdict.since = verdict.cause == INACTIVE_NOT ? DT_NOEND : FindLatestNotice();
    return verdict;
}

static bool IsOutdated(const Verdict *verdict)
{
    return (verdict->isOfStandby && !RecoveryInProgress()) || (!verdict->isRecorded && CanWrite());
}

void RefreshActivation(void)
{
    static Cache cache = {.entrySize = sizeof(Verdict), .isById = true};
    const int32 key = 0;

    /* An update from a version without these tables. */
    if (creating_extension) {
        Cause = INACTIVE_NOT;
        return;
    }

    Verdict *known = CacheFind(&cache, &key);

    if (known == NULL || IsOutdated(known)) {
        Verdict verdict = Judge();

        known = CacheAdd(&cache, &key);
        *known = verdict;
    }
    Cause = known->cause;
    Since = known->since;
}

InactiveCause WhyInactive(void)
{
    return Cause;
}

TimestampTz InactiveSince(void)
{
    return Since;
}
