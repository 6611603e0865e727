#include "pg/catalog.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "commands/extension.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "pg/query.h"

/*
 * Changes are announced as invalidations of saga.definition. PostgreSQL sends
 * those at commit, replays them locally on rollback, and ships them to standbys.
 */
static Oid WatchedTable;
static Oid Owner;
static bool IsFresh;
static bool IsVerified;
static uint64 Epoch;
static MemoryContext Context;

static void OnInvalidation(Datum argument pg_attribute_unused(), Oid relation)
{
    if (relation == InvalidOid || relation == WatchedTable)
        IsFresh = false;
}

static Oid FindWatchedTable(void)
{
    Oid table = get_relname_relid("definition", get_namespace_oid("saga", false));

    if (!OidIsValid(table))
        elog(ERROR, "table saga.definition does not exist");
    return table;
}

static Oid OwnerOf(Oid table)
{
    HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(table));

    if (!HeapTupleIsValid(tuple))
        elog(ERROR, "cache lookup failed for relation %u", table);

    Oid owner = ((Form_pg_class)GETSTRUCT(tuple))->relowner;

    ReleaseSysCache(tuple);
    return owner;
}

static void CheckSchemaVersion(void)
{
    static KeptQuery query = {.sql = "SELECT extversion FROM pg_extension WHERE extname = 'saga_ext'",
                              .readsLatest = true};
    QueryResult result = QueryRun(&query, NULL, 0);
    const char *installed = result.count == 1 ? ResultText(result, 0, 0) : "unknown";

    if (strcmp(installed, SAGA_VERSION) != 0)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("the saga_ext library has version %s, but this database has version %s", SAGA_VERSION,
                       installed),
                errhint("Run ALTER EXTENSION saga_ext UPDATE, or reconnect if that has been done."));
}

void CatalogRefresh(void)
{
    /* An update locks this table first, so a call either ends before it or sees the new version. */
    if (OidIsValid(WatchedTable))
        LockRelationOid(WatchedTable, AccessShareLock);
    AcceptInvalidationMessages();
    if (IsFresh && IsVerified)
        return;

    if (Epoch == 0)
        CacheRegisterRelcacheCallback(OnInvalidation, (Datum)0);
    Epoch++;
    IsVerified = false;
    /* Set first: a change that arrives during the refresh must bring another. */
    IsFresh = true;

    /* A call further up the stack may still be using it. */
    if (Context != NULL)
        MemoryContextSetParent(Context, TopTransactionContext);
    Context = NULL;
    Context = AllocSetContextCreate(CacheMemoryContext, "saga_ext catalog", ALLOCSET_SMALL_SIZES);

    WatchedTable = FindWatchedTable();
    LockRelationOid(WatchedTable, AccessShareLock);
    Owner = OwnerOf(WatchedTable);
    if (creating_extension)
        return;
    CheckSchemaVersion();
    IsVerified = true;
}

uint64 CatalogEpoch(void)
{
    return Epoch;
}

MemoryContext CatalogContext(void)
{
    return Context;
}

Oid CatalogOwner(void)
{
    return Owner;
}

void CatalogForget(void)
{
    IsFresh = false;
}

void CatalogAnnounceChange(void)
{
    CacheInvalidateRelcacheByRelid(FindWatchedTable());
}

PG_FUNCTION_INFO_V1(saga_catalog_changed);
Datum saga_catalog_changed(PG_FUNCTION_ARGS)
{
    CatalogAnnounceChange();
    return PointerGetDatum(NULL);
}
