#include "storage/reconciliation.h"

void BeginPage(const char *queue, TimestampTz asOf, bool counts, TimestampTz now)
{
    /* It locks the row even when it changes nothing. */
    UPSERT("INSERT INTO saga.reconciliation AS q (queue, watched_since, reconciled_at) VALUES ($1, $2, $3)",
           "(queue) DO UPDATE SET watched_since = coalesce(q.watched_since, $2), "
           "reconciled_at = $3 WHERE NOT q.has_runs AND $3 > coalesce(q.reconciled_at, '-infinity')",
           "", TextValue(queue), NullIf(!counts, TimeValue(now)), NullIf(!counts, TimeValue(Min(asOf, now))));
}

#define RUN_ON_STEP(query, of, value)                                                                        \
    RUN(query, BigintValue((of)->saga->ordinal), TextValue((of)->saga->id), IntValue((of)->step + 1),        \
        TextValue((of)->name), TextValue((of)->undoName), value)

bool StepChangedAfter(const SagaStep *step, TimestampTz time)
{
    static KeptQuery query = {
        .sql =
            "SELECT FROM saga.history WHERE ordinal = $1 AND saga_id = $2 AND occurred_at > $6 AND (command "
            "IN ($4, $5) OR $3 IN (SELECT step_number FROM saga.step_changes(step_changes))) LIMIT 1"};

    if (step->saga->updatedAt <= time)
        return false;

    QueryResult found = RUN_ON_STEP(&query, step, TimeValue(time));

    ResultFree(found);
    return found.count > 0;
}

List *ReadSightings(const SagaStep *step)
{
    static KeptQuery query = {
        .sql =
            "SELECT reference, as_of, stands FROM saga.sighting WHERE token = $6 AND step_number = $3 "
            "AND as_of >= (SELECT coalesce(max(occurred_at), '-infinity') FROM saga.history "
            "WHERE ordinal = $1 AND saga_id = $2 AND (command = $5 OR command = $4 AND event = 'reversed'))"};
    QueryResult found = RUN_ON_STEP(&query, step, BigintValue(step->saga->token));
    List *sightings = NIL;

    for (uint64 row = 0; row < found.count; row++) {
        Sighting *sighting = palloc(sizeof(Sighting));

        *sighting = (Sighting){.reference = ResultBigint(found, row, 0),
                               .asOf = ResultBigint(found, row, 1),
                               .stands = ResultBool(found, row, 2),
                               .element = FROM_EARLIER_PAGE};
        sightings = lappend(sightings, sighting);
    }
    ResultFree(found);
    return sightings;
}

void AddSighting(Rows *sightings, const SagaStep *step, const Sighting *sighting)
{
    ADD_ROW(sightings, BigintValue(step->saga->token), BigintValue(sighting->reference),
            TimeValue(sighting->asOf), SmallintValue(step->step + 1), BoolValue(sighting->stands));
}

/* A later listing replaces an earlier one, and so does a correction of the same listing. */
void WriteSightings(const Rows *sightings)
{
    UPSERT_ROWS(
        "INSERT INTO saga.sighting AS t (token, reference, as_of, step_number, stands) SELECT * FROM %s AS r",
        "(token, step_number, reference) DO UPDATE SET as_of = excluded.as_of, stands = excluded.stands "
        "WHERE excluded.as_of > t.as_of OR excluded.as_of = t.as_of AND excluded.stands <> t.stands",
        "", sightings);
}

void ExpectReconciliation(const char *queue, int64 every, TimestampTz now)
{
    UPSERT(
        "INSERT INTO saga.reconciliation AS q (queue, every, watched_since) VALUES ($1, $2, $3)",
        "(queue) DO UPDATE SET every = $2, has_runs = false, watched_since = coalesce(q.watched_since, $3)",
        "", TextValue(queue), NullIf(every == 0, IntervalValue(every)), TimeValue(now));
}

bool ClaimRun(Run *run, int64 every, TimestampTz now)
{
    /* The number comes from the clock, so that a restored database does not give one out again. */
    static KeptQuery claim = {
        .sql =
            "UPDATE saga.reconciliation SET run = greatest($3, run + 1), leased_until = $4 WHERE queue = $1 "
            "AND coalesce(leased_until, reconciled_at + every, '-infinity') <= $2 RETURNING run, progress"};

    UPSERT("INSERT INTO saga.reconciliation AS q (queue, every, watched_since, has_runs) "
           "VALUES ($1, $2, $3, true)",
           "(queue) DO UPDATE SET every = $2, has_runs = true, watched_since = coalesce(q.watched_since, $3) "
           "WHERE q.every IS DISTINCT FROM $2 OR NOT q.has_runs",
           "", TextValue(run->queue), IntervalValue(every), TimeValue(now));

    QueryResult claimed =
        RUN(&claim, TextValue(run->queue), TimeValue(now), BigintValue(now), TimeValue(now + run->lease));

    if (claimed.count == 0)
        return false;
    run->number = ResultBigint(claimed, 0, 0);
    run->progress = ResultJsonb(claimed, 0, 1);
    return true;
}

bool SaveRun(const Run *run, bool isFinished, TimestampTz now)
{
    static KeptQuery renew = {.sql = "UPDATE saga.reconciliation SET progress = $3, leased_until = $4 "
                                     "WHERE queue = $1 AND run = $2"};
    static KeptQuery finish = {.sql = "UPDATE saga.reconciliation SET progress = $3, reconciled_at = $4, "
                                      "run = NULL, leased_until = NULL WHERE queue = $1 AND run = $2"};

    return RUN(isFinished ? &finish : &renew, TextValue(run->queue), BigintValue(run->number),
               JsonbDatumValue(run->progress), TimeValue(isFinished ? now : now + run->lease))
               .count > 0;
}
