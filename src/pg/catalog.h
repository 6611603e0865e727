/*
 * Memory for what a backend caches of rarely changed tables: definitions,
 * attachments, paused queues. A table joins with a statement trigger on
 * saga.catalog_changed(), and is read with a KeptQuery that has readsLatest.
 */
#pragma once

#include "postgres.h"

#include "nodes/pg_list.h"
#include "utils/hsearch.h"

/* Entries that begin with their key: a name, or with isById an int32. Starts out with only the first two
 * fields. */
typedef struct Cache {
    Size entrySize;
    bool isById;
    HTAB *entries;
    uint64 epoch;
} Cache;

extern void *CacheFind(Cache *cache, const void *key); /* or NULL */
extern void *CacheAdd(Cache *cache, const void *key);  /* the caller sets all but the key */

/* For what the entries point to. EngineEnter may empty all caches, but this lasts until the transaction ends.
 */
extern MemoryContext CatalogContext(void);

/* A hash table of entries that begin with an id, and an order for a list of them or of strings. */
extern HTAB *TableByName(Size entrySize, MemoryContext context);
extern int CompareStrings(const ListCell *left, const ListCell *right);

extern Oid FindOwnFunction(const char *name); /* in saga, with no arguments; or InvalidOid */
extern Oid OwnerOfRelation(Oid relation);     /* or InvalidOid */
extern Oid CatalogOwner(void);                /* who runs our queries */

/* Changes are announced as invalidations of this table. Only storage may name one. */
extern void CatalogWatch(Oid (*findTable)(void));
extern void CatalogRefresh(void);
extern void CatalogAnnounceChange(void);

static inline void *CopyOf(const void *source, Size size)
{
    return memcpy(palloc(size), source, size);
}
