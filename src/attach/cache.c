/*
 * Which tables each definition is attached to: those with a trigger that
 * depends on our function. A restore makes such triggers without calling us,
 * so any change to any table has the list read again, with one index scan.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_trigger.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/memutils.h"

#include "attach/attachment.h"
#include "pg/catalog.h"

typedef struct Entry {
    Oid table;
    char *definition;
} Entry;

static MemoryContext entriesContext;
static List *entries;
static uint64 changesSeen = 1;
static uint64 changesRead;

static void NoteChange(Datum argument pg_attribute_unused(), Oid relation pg_attribute_unused())
{
    changesSeen++;
}

static void ReadTrigger(Relation triggers, Oid trigger)
{
    ScanKeyData key;

    ScanKeyInit(&key, Anum_pg_trigger_oid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(trigger));
    SysScanDesc scan = systable_beginscan(triggers, TriggerOidIndexId, true, NULL, 1, &key);
    HeapTuple tuple = systable_getnext(scan);
    Form_pg_trigger form = tuple ? (Form_pg_trigger)GETSTRUCT(tuple) : NULL;

    if (form && TRIGGER_FOR_BEFORE(form->tgtype) && form->tgnargs > 0) {
        bool isNull;
        Datum arguments = heap_getattr(tuple, Anum_pg_trigger_tgargs, RelationGetDescr(triggers), &isNull);
        const char *firstArgument = VARDATA_ANY(DatumGetByteaPP(arguments));
        MemoryContext caller = MemoryContextSwitchTo(entriesContext);
        Entry *entry = palloc(sizeof(Entry));

        *entry = (Entry){form->tgrelid, pstrdup(firstArgument)};
        entries = lappend(entries, entry);
        MemoryContextSwitchTo(caller);
    }
    systable_endscan(scan);
}

static void ReadEntries(void)
{
    Relation dependencies = table_open(DependRelationId, AccessShareLock);
    Relation triggers = table_open(TriggerRelationId, AccessShareLock);
    ScanKeyData keys[2];
    HeapTuple tuple;

    ScanKeyInit(&keys[0], Anum_pg_depend_refclassid, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(ProcedureRelationId));
    ScanKeyInit(&keys[1], Anum_pg_depend_refobjid, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(FindOwnFunction(STATEMENT_TRIGGER_FUNCTION)));
    SysScanDesc scan = systable_beginscan(dependencies, DependReferenceIndexId, true, NULL, 2, keys);

    while ((tuple = systable_getnext(scan))) {
        Form_pg_depend dependency = (Form_pg_depend)GETSTRUCT(tuple);

        if (dependency->classid == TriggerRelationId)
            ReadTrigger(triggers, dependency->objid);
    }
    systable_endscan(scan);
    table_close(triggers, AccessShareLock);
    table_close(dependencies, AccessShareLock);
}

static List *Entries(void)
{
    if (!entriesContext) {
        entriesContext = AllocSetContextCreate(TopMemoryContext, "saga attachments", ALLOCSET_SMALL_SIZES);
        CacheRegisterRelcacheCallback(NoteChange, (Datum)0);
    }
    while (changesRead != changesSeen) {
        uint64 changes = changesSeen;

        entries = NIL;
        MemoryContextReset(entriesContext);
        ReadEntries();
        changesRead = changes;
    }
    return entries;
}

bool AttachExists(const char *definition)
{
    foreach_ptr (const Entry, entry, Entries())
        if (!definition || strcmp(entry->definition, definition) == 0)
            return true;
    return false;
}

List *AttachedTables(const SagaState *sagas, int count)
{
    List *tables = NIL;

    foreach_ptr (const Entry, entry, Entries()) {
        for (int i = 0; i < count; i++) {
            if (strcmp(sagas[i].definition, entry->definition) == 0) {
                tables = list_append_unique_oid(tables, entry->table);
                break;
            }
        }
    }
    list_sort(tables, list_oid_cmp);
    return tables;
}
