/* Loads the module. The SQL-callable functions are in src/api. */
#include "pg/catalog.h"
#include "pg/engine.h"
#include "storage/definitions.h"
#include "storage/activation.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void); // NOLINT(bugprone-reserved-identifier): PostgreSQL's name

void _PG_init(void)
{
    CatalogWatch(FindDefinitionTable);
    EngineOnEnter(RefreshActivation);
    EngineDefineSettings();
}
