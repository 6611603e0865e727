/* Triggers that keep the tables to the engine. They write nothing, so a restore passes them. */
#include "postgres.h"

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

typedef struct Progress {
    Status status;
    int64 version;
} Progress;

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

/* This one binds the engine too. */
SQL_FUNCTION(saga_guard_transition)
{
    TriggerData *trigger = TriggerOf(fcinfo, true);

    if (!TRIGGER_FIRED_BY_UPDATE(trigger->tg_event))
        elog(ERROR, "saga.guard_transition must fire for each updated row");

    TupleDesc table = RelationGetDescr(trigger->tg_relation);
    Progress before = ProgressOf(trigger->tg_trigslot);
    Progress after = ProgressOf(trigger->tg_newslot);

    if (!MachineStatusMayFollow(before.status, after.status) || after.version < before.version ||
        (before.status != after.status && after.version == before.version))
        ereport(ERROR, errcode(ERRCODE_SAGA_WRITE_REFUSED),
                errmsg("saga \"%s\" cannot go from %s at version %lld to %s at version %lld",
                       SPI_getvalue(trigger->tg_trigtuple, table, SPI_fnumber(table, "saga_id")),
                       StatusNames[before.status], (long long)before.version, StatusNames[after.status],
                       (long long)after.version));
    return PointerGetDatum(trigger->tg_newtuple);
}

SQL_FUNCTION(saga_catalog_changed)
{
    CatalogAnnounceChange();
    return PointerGetDatum(NULL);
}
