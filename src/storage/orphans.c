#include "storage/orphans.h"

void AddOrphan(PendingOrphans *pending, const Orphan *orphan)
{
    const char *reference = orphan->reference != NULL ? orphan->reference : "";

    if (orphan->stands) {
        ADD_ROW(&pending->standing, TextValue(orphan->effectId), TextValue(reference),
                TextValue(orphan->queue), TimeValue(orphan->asOf), TextValue(orphan->sagaId),
                BoolValue(orphan->isListed));
        return;
    }
    if (strcmp(reference, orphan->effectId) == 0)
        ADD_ROW(&pending->fallenPayments, TextValue(reference), TextValue(orphan->queue),
                TimeValue(orphan->asOf));
    ADD_ROW(&pending->fallen, TextValue(orphan->effectId), TextValue(reference), TimeValue(orphan->asOf));
}

void AddNotOrphan(PendingOrphans *pending, const char *effectId, bool isKnown)
{
    ADD_ROW(&pending->forgotten, TextValue(effectId), BoolValue(isKnown));
}

static List *IdsIn(QueryResult result)
{
    List *ids = NIL;

    for (uint64 row = 0; row < result.count; row++) {
        if (!ResultIsNull(result, row, 0))
            ids = lappend(ids, ResultText(result, row, 0));
    }
    return ids;
}

#define FALL "UPDATE saga.orphan t SET stands = false, as_of = r.as_of "
#define IS_NOT_OLDER "(r.as_of > t.as_of OR r.as_of = t.as_of AND t.stands)"

List *WriteOrphans(const PendingOrphans *pending)
{
    static KeptQuery forget = {
        .sql = "DELETE FROM saga.orphan t USING %s AS r (effect_id, is_known) "
               "WHERE t.effect_id = r.effect_id AND t.dismissed_at IS NULL AND (r.is_known OR t.is_listed)"};
    static KeptQuery unlist = {
        .sql = FALL "FROM %s AS r (effect_id, reference, as_of) WHERE t.effect_id = r.effect_id "
                    "AND (t.reference IN (r.reference, '') OR r.reference = '') AND " IS_NOT_OLDER};
    static KeptQuery unlistPayments = {
        .sql = FALL "FROM %s AS r (reference, queue, as_of) "
                    "WHERE t.reference = r.reference AND t.queue = r.queue AND " IS_NOT_OLDER};

    QueryRunRows(&forget, &pending->forgotten);
    QueryRunRows(&unlist, &pending->fallen);
    QueryRunRows(&unlistPayments, &pending->fallenPayments);
    return IdsIn(UPSERT_ROWS(
        "INSERT INTO saga.orphan AS t (effect_id, reference, queue, as_of, saga_id, is_listed, found_at, "
        "stands) SELECT r.*, saga.now(), true FROM %s AS r",
        "(effect_id, reference) DO UPDATE SET as_of = excluded.as_of, stands = true, "
        "is_listed = t.is_listed OR excluded.is_listed, saga_id = coalesce(excluded.saga_id, t.saga_id) "
        "WHERE excluded.as_of > t.as_of OR excluded.as_of = t.as_of AND NOT t.stands",
        "RETURNING saga_id", &pending->standing));
}

bool DismissOrphan(const char *effectId, const char *actor, const char *note, TimestampTz now)
{
    static KeptQuery query = {
        .sql = "UPDATE saga.standing_orphan SET dismissed_by = $2, note = $3, dismissed_at = $4 "
               "WHERE effect_id = $1 AND is_listed AND dismissed_at IS NULL"};

    return RUN(&query, TextValue(effectId), TextValue(actor), TextValue(note), TimeValue(now)).count > 0;
}

bool PaymentHasOwner(const char *reference)
{
    return RUN_SQL("SELECT FROM saga.owner WHERE digest = sha256(convert_to($1, 'UTF8'))",
                   TextValue(reference))
               .count > 0;
}

const char *FindOrphanOf(const char *sagaId)
{
    return ResultText(READ_LATEST("SELECT (array_agg(effect_id ORDER BY effect_id))[1] FROM "
                                  "saga.standing_orphan WHERE saga_id = $1",
                                  TextValue(sagaId)),
                      0, 0);
}

List *FindSagasWithOrphans(void)
{
    static KeptQuery query = {.sql = "SELECT DISTINCT saga_id FROM saga.standing_orphan o "
                                     "WHERE (SELECT true FROM saga.saga s WHERE s.saga_id = o.saga_id)",
                              .readsLatest = true};

    return IdsIn(QueryRun(&query, NULL, 0));
}

/* A child that is started again has the token of its orphan. A payment with no mark has none. */
List *LockRestarts(const List *sagaIds, TimestampTz lostSince)
{
    return IdsIn(RUN_SQL("SELECT saga_id FROM saga.saga s WHERE saga_id = ANY ($1) AND finished_at IS NULL "
                         "AND (SELECT true FROM saga.standing_orphan o WHERE o.saga_id = s.saga_id AND "
                         "CASE WHEN o.effect_id = o.saga_id THEN s.started_at > $2 "
                         "ELSE right(o.effect_id, 16) <> encode(int8send(s.token), 'hex') END LIMIT 1) "
                         "ORDER BY saga_id FOR UPDATE OF s",
                         TextListValue(sagaIds), TimeValue(lostSince)));
}
