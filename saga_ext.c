/* Loads the module. The SQL-callable functions are in src/api. */
#include "pg/engine.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void); // NOLINT(bugprone-reserved-identifier): PostgreSQL's name

void _PG_init(void)
{
    EngineDefineSettings();
}
