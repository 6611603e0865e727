/* Triggers that keep the tables to the engine. They write nothing, so a restore passes them. */
#include "postgres.h"

#include "commands/trigger.h"
#include "utils/rel.h"

#include "engine/problem.h"
#include "engine/query.h"
#include "machine/machine.h"

static TriggerData *TriggerOf(FunctionCallInfo fcinfo)
{
    if (!CALLED_AS_TRIGGER(fcinfo))
        elog(ERROR, "a guard was not called as a trigger");
    return (TriggerData *)fcinfo->context;
}

PG_FUNCTION_INFO_V1(saga_guard_write);
Datum saga_guard_write(PG_FUNCTION_ARGS)
{
    TriggerData *trigger = TriggerOf(fcinfo);

    if (!QueryIsRunning())
        ereport(ERROR, errcode(ERRCODE_SAGA_WRITE_REFUSED),
                errmsg("cannot change table saga.%s directly", RelationGetRelationName(trigger->tg_relation)),
                errhint("Use saga_advance(), saga_cancel(), saga_resolve(), saga_restock(), saga_erase() or "
                        "saga_purge()."));
    return PointerGetDatum(NULL);
}

static Datum Column(const TriggerData *trigger, HeapTuple tuple, int number)
{
    bool isNull;
    Datum value = SPI_getbinval(tuple, RelationGetDescr(trigger->tg_relation), number, &isNull);

    if (isNull)
        ereport(ERROR, errcode(ERRCODE_SAGA_WRITE_REFUSED),
                errmsg("a saga must have a status and a version"));
    return value;
}

static Status StatusOf(Datum name)
{
    int status;

    RaiseIfProblem(
        CheckChoice("status", TextDatumGetCString(name), StatusNames, lengthof(StatusNames), &status));
    return (Status)status;
}

/* This one binds the engine too. */
PG_FUNCTION_INFO_V1(saga_guard_transition);
Datum saga_guard_transition(PG_FUNCTION_ARGS)
{
    TriggerData *trigger = TriggerOf(fcinfo);

    if (!TRIGGER_FIRED_BY_UPDATE(trigger->tg_event) || !TRIGGER_FIRED_FOR_ROW(trigger->tg_event))
        elog(ERROR, "saga.guard_transition must fire for each updated row");

    TupleDesc columns = RelationGetDescr(trigger->tg_relation);
    int statusColumn = SPI_fnumber(columns, "status");
    int versionColumn = SPI_fnumber(columns, "version");
    Status before = StatusOf(Column(trigger, trigger->tg_trigtuple, statusColumn));
    Status after = StatusOf(Column(trigger, trigger->tg_newtuple, statusColumn));
    int64 oldVersion = DatumGetInt64(Column(trigger, trigger->tg_trigtuple, versionColumn));
    int64 newVersion = DatumGetInt64(Column(trigger, trigger->tg_newtuple, versionColumn));

    if (!MachineStatusMayFollow(before, after) || newVersion < oldVersion ||
        (before != after && newVersion == oldVersion))
        ereport(ERROR, errcode(ERRCODE_SAGA_WRITE_REFUSED),
                errmsg("saga \"%s\" cannot go from %s at version %lld to %s at version %lld",
                       SPI_getvalue(trigger->tg_trigtuple, columns, SPI_fnumber(columns, "saga_id")),
                       StatusNames[before], (long long)oldVersion, StatusNames[after],
                       (long long)newVersion));
    return PointerGetDatum(trigger->tg_newtuple);
}
