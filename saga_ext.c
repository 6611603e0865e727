/* Loads the module. The SQL-callable functions are in src/api. */
#include "pg/catalog.h"
#include "pg/engine.h"
#include "storage/definitions.h"
#include "storage/activation.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void); // NOLINT(bugprone-reserved-identifier): PostgreSQL's name

/*
 * glibc keeps only twice as much free memory as the largest block that was ever freed.
 * Without this one, every batch of a hundred would page its memory in anew.
 */
static void KeepMemoryBetweenCalls(void)
{
    pfree(palloc((Size)1024 * 1024));
}

void _PG_init(void)
{
    KeepMemoryBetweenCalls();
    CatalogWatch(FindDefinitionTable);
    EngineOnEnter(RefreshActivation);
    EngineDefineSettings();
}
