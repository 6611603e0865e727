/* How the access methods and the firing of triggers differ from PostgreSQL 15 to 18. */
#pragma once

#include "postgres.h"

#include "access/genam.h"
#include "access/tableam.h"
#include "commands/trigger.h"
#include "nodes/execnodes.h"

/* From 16, a heap-only update may still need entries in summarizing indexes, such as BRIN. */
#if PG_VERSION_NUM >= 160000
typedef TU_UpdateIndexes IndexesToUpdate;
#define NO_INDEXES TU_None
#define ALL_INDEXES TU_All
#define IndexSummarizes(info) ((info)->ii_Summarizing)
#else
typedef bool IndexesToUpdate;
#define NO_INDEXES false
#define ALL_INDEXES true
#define IndexSummarizes(info) false
#endif

#if PG_VERSION_NUM >= 170000
#define IndexEndInserts(index, info) index_insert_cleanup(index, info)
#else
#define IndexEndInserts(index, info) ((void)0)
#endif

static inline IndexScanDesc IndexBeginScan(Relation table, Relation index, Snapshot snapshot, int keyCount)
{
#if PG_VERSION_NUM >= 180000
    return index_beginscan(table, index, snapshot, NULL, keyCount, 0);
#else
    return index_beginscan(table, index, snapshot, keyCount, 0);
#endif
}

/* These two are for a row that nobody else can change, so that no query needs checking again. */
static inline bool FireBeforeUpdate(EState *executor, ResultRelInfo *target, ItemPointer old,
                                    TupleTableSlot *row)
{
#if PG_VERSION_NUM >= 180000
    return ExecBRUpdateTriggers(executor, NULL, target, old, NULL, row, NULL, NULL, false);
#elif PG_VERSION_NUM >= 160000
    return ExecBRUpdateTriggers(executor, NULL, target, old, NULL, row, NULL, NULL);
#else
    return ExecBRUpdateTriggers(executor, NULL, target, old, NULL, row, NULL);
#endif
}

static inline bool FireBeforeDelete(EState *executor, ResultRelInfo *target, ItemPointer old)
{
#if PG_VERSION_NUM >= 180000
    return ExecBRDeleteTriggers(executor, NULL, target, old, NULL, NULL, NULL, NULL, false);
#elif PG_VERSION_NUM >= 160000
    return ExecBRDeleteTriggers(executor, NULL, target, old, NULL, NULL, NULL, NULL);
#else
    return ExecBRDeleteTriggers(executor, NULL, target, old, NULL, NULL);
#endif
}
