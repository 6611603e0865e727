#include "pg/catalog.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "commands/extension.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "pg/problem.h"
#include "pg/query.h"

/*
 * Changes are announced as invalidations of saga.definition. PostgreSQL sends
 * those at commit, replays them locally on rollback, and ships them to standbys.
 */
#define MAX_ENTRIES 2000

static Oid (*FindWatchedTable)(void);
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

void CatalogWatch(Oid (*findTable)(void))
{
    FindWatchedTable = findTable;
}

/* The schema is private, so this avoids the lookups that check rights. */
Oid FindOwnFunction(const char *name)
{
    return GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name),
                           PointerGetDatum(buildoidvector(NULL, 0)),
                           ObjectIdGetDatum(get_namespace_oid("saga", true)));
}

Oid OwnerOfRelation(Oid relation)
{
    HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relation));

    if (!HeapTupleIsValid(tuple))
        return InvalidOid;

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
    Owner = OwnerOfRelation(WatchedTable);
    if (!OidIsValid(Owner))
        elog(ERROR, "cache lookup failed for relation %u", WatchedTable);
    if (creating_extension)
        return;
    CheckSchemaVersion();
    IsVerified = true;
}

HTAB *TableByName(Size entrySize, MemoryContext context)
{
    HASHCTL options = {.keysize = MAX_ID_BYTES + 1, .entrysize = entrySize, .hcxt = context};

    return hash_create("saga_ext names", 16, &options, HASH_ELEM | HASH_STRINGS | HASH_CONTEXT);
}

int CompareStrings(const ListCell *left, const ListCell *right)
{
    return strcmp(lfirst(left), lfirst(right));
}

void *CacheFind(Cache *cache, const void *key)
{
    if (cache->epoch != Epoch) {
        HASHCTL options = {.keysize = cache->isById ? sizeof(int32) : MAX_ID_BYTES + 1,
                           .entrysize = cache->entrySize,
                           .hcxt = Context};

        cache->entries = hash_create("saga_ext cache", 16, &options,
                                     HASH_ELEM | HASH_CONTEXT | (cache->isById ? HASH_BLOBS : HASH_STRINGS));
        cache->epoch = Epoch;
    }
    return hash_search(cache->entries, key, HASH_FIND, NULL);
}

void *CacheAdd(Cache *cache, const void *key)
{
    /* Versions and queues keep accumulating, so past this many all caches start afresh. */
    if (hash_get_num_entries(cache->entries) >= MAX_ENTRIES)
        IsFresh = false;
    return hash_search(cache->entries, key, HASH_ENTER, NULL);
}

MemoryContext CatalogContext(void)
{
    return Context;
}

Oid CatalogOwner(void)
{
    return Owner;
}

void CatalogAnnounceChange(void)
{
    CacheInvalidateRelcacheByRelid(FindWatchedTable());
}
