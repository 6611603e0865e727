/*
 * Memory for what a backend caches of rarely changed tables: definitions,
 * attachments, paused queues. A table joins with a statement trigger on
 * saga.catalog_changed(), and is read with a KeptQuery that has readsLatest.
 */
#pragma once

#include "postgres.h"

/* A cache is good while this number stands. It changes only in EngineEnter. */
extern uint64 CatalogEpoch(void);

/* Holds the present epoch's caches. It outlives its epoch until the transaction ends. */
extern MemoryContext CatalogContext(void);

extern Oid CatalogOwner(void);
extern void CatalogRefresh(void);
extern void CatalogAnnounceChange(void);

/* Ends the epoch at the next entry, in this backend. */
extern void CatalogForget(void);
