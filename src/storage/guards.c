/* Triggers that keep the tables to the engine. They write nothing, so a restore passes them. */
#include "storage/guards.h"

#include "commands/trigger.h"
#include "utils/rel.h"

#include "machine/words.h"
#include "pg/catalog.h"
#include "pg/problem.h"
#include "pg/query.h"

SQL_FUNCTION(saga_guard_write)
{
    TriggerData *trigger = TriggerOf(fcinfo, false);

    if (!QueryIsRunning())
        ereport(ERROR, errcode(ERRCODE_SAGA_WRITE_REFUSED),
                errmsg("cannot change table saga.%s directly", RelationGetRelationName(trigger->tg_relation)),
                errhint("Use saga_advance(), saga_cancel(), saga_resolve(), saga_restock(), saga_erase() or "
                        "saga_purge()."));
    return PointerGetDatum(NULL);
}

void CheckTransition(const char *sagaId, Progress before, Progress after)
{
    if (!MachineStatusMayFollow(before.status, after.status) || after.version < before.version ||
        (before.status != after.status && after.version == before.version))
        ereport(ERROR, errcode(ERRCODE_SAGA_WRITE_REFUSED),
                errmsg("saga \"%s\" cannot go from %s at version %lld to %s at version %lld", sagaId,
                       StatusNames[before.status], (long long)before.version, StatusNames[after.status],
                       (long long)after.version));
}

static Datum Column(TupleTableSlot *row, const char *name)
{
    int number = SPI_fnumber(row->tts_tupleDescriptor, name);

    if (number <= 0)
        elog(ERROR, "saga.guard_transition must fire on saga.saga");

    bool isNull;
    Datum value = slot_getattr(row, number, &isNull);

    if (isNull)
        ereport(ERROR, errcode(ERRCODE_SAGA_WRITE_REFUSED),
                errmsg("a saga must have a status and a version"));
    return value;
}

static Progress ProgressOf(TupleTableSlot *row)
{
    return (Progress){.status = ChoiceOf("status", TextDatumGetCString(Column(row, "status")), StatusNames,
                                         lengthof(StatusNames)),
                      .version = DatumGetInt64(Column(row, "version"))};
}

SQL_FUNCTION(saga_guard_transition)
{
    TriggerData *trigger = TriggerOf(fcinfo, true);

    if (!TRIGGER_FIRED_BY_UPDATE(trigger->tg_event))
        elog(ERROR, "saga.guard_transition must fire for each updated row");

    CheckTransition(TextDatumGetCString(Column(trigger->tg_trigslot, "saga_id")),
                    ProgressOf(trigger->tg_trigslot), ProgressOf(trigger->tg_newslot));
    return PointerGetDatum(trigger->tg_newtuple);
}

SQL_FUNCTION(saga_catalog_changed)
{
    CatalogAnnounceChange();
    return PointerGetDatum(NULL);
}
