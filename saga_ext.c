/* The module's front door. Each SQL-callable function stands beside the code that it calls, under src/. */
#include "postgres.h"

#include "fmgr.h"

#include "executor/requests.h"
#include "pg/engine.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void); // NOLINT(bugprone-reserved-identifier): PostgreSQL's name

/*
 * A call's short-lived plans take a little more than the 128 kB that glibc
 * keeps at hand, so it would grow and shrink the heap each time. Freeing one
 * large block raises that threshold, as any sort in the session would.
 */
static void KeepHeapWarm(void)
{
    pfree(palloc((Size)512 * 1024));
}

void _PG_init(void)
{
    KeepHeapWarm();
    CallsDefineSettings();
    EngineDefineSettings();
}
