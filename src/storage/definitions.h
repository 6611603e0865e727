/* The versions of definitions, and their steps as rows. */
#pragma once

#include "postgres.h"

#include "access/htup.h"
#include "access/tupdesc.h"
#include "nodes/pg_list.h"
#include "utils/jsonb.h"
#include "utils/timestamp.h"

#include "machine/plan.h"

typedef struct DefinitionRow {
    int32 id; /* 0 if there is none */
    const char *name;
    int32 version;
    Jsonb *json;
    const char *definedBy;
    const char *searchPath;
    const char *roleMarker; /* NULL without function steps */
    List *childIds;         /* the versions of its saga steps' alternatives, in order */
} DefinitionRow;

typedef struct StepRow {
    const char *queue;
    const char *action;
    const char *undo;
    bool isConditional;
    Micros staleAfter; /* or 0 */
} StepRow;

/* These see all that is committed, at any isolation level. */
extern DefinitionRow FindDefinition(int32 id);
extern int32 FindLatestDefinitionId(const char *name);           /* or 0 */
extern int32 FindDefinitionId(const char *name, int32 version);  /* or 0 */
extern List *FindEarlierDefinitionIds(const DefinitionRow *row); /* latest first */

/* The name's last version, and of DefinitionRow those that have this JSON, oldest first. */
extern int32 FindLastVersion(const char *name);
extern List *FindVersionsLike(const char *name, Jsonb *json);

/* Returns false if another transaction took that version. Takes a StepRow for each step of the plan. */
extern bool InsertDefinition(const DefinitionRow *row, const SagaPlan *plan, const StepRow *steps,
                             TimestampTz now);
extern DefinitionRow LockDefinition(int32 id);
extern void UpdateDefiner(int32 id, const char *definedBy, const char *searchPath);

/* For a trigger on the table. */
extern DefinitionRow DefinitionOfTuple(HeapTuple tuple, TupleDesc columns);
extern HeapTuple WithRoleMarker(HeapTuple tuple, TupleDesc columns, const char *marker);

/* NULL if a definition uses the queue, and else all that are used. */
extern char *ListQueuesUnlessUsed(const char *queue);

extern Oid FindDefinitionTable(void);
extern Oid FindOwnRelation(const char *name); /* for storage alone */
