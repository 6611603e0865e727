/* The module's front door. Each SQL-callable function stands beside the code that it calls, under src/. */
#include "postgres.h"

#include "fmgr.h"

#include "engine/engine.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void); // NOLINT(bugprone-reserved-identifier): PostgreSQL's name

void _PG_init(void)
{
    EngineDefineSettings();
}
