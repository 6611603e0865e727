/*
 * An attachment is four triggers on the user's table, each with the definition
 * as its first argument. The BEFORE UPDATE row trigger is the record: its
 * column list names the key and the state column, and its arguments hold the
 * rest. PostgreSQL keeps that right through renames, dumps and new partitions.
 */
#pragma once

#include "postgres.h"

#include "executor/tuptable.h"
#include "utils/rel.h"

#include "attach/attach.h"
#include "pg/query.h"

typedef struct Attachment {
    const char *definition;
    const char *idPrefix;
    const char *searchPath; /* for the table's own triggers, when we write to it */
    bool startsOnInsert;
    bool ignoresWrites;
    bool mapsStates;
    List *states; /* of strings: a state, its value, the next state... */

    /* Of the relation that it was read from, which may be a partition. */
    Oid relation;
    Oid owner;
    bool isPartitioned;
    bool isInherited;
    bool mayDivertWrites; /* a trigger or a rule of the user's could keep an UPDATE from a row */
    bool mayDeferChecks;
    AttrNumber idColumn;
    AttrNumber stateColumn; /* or InvalidAttrNumber */
    Oid idType;             /* under any domain */
} Attachment;

/* ---- attachment.c: the record ---- */

extern void AttachmentCreate(Relation table, const Attachment *attachment);
extern bool AttachmentDrop(Relation table, const char *definition); /* false if there was none */

/* NULL if the table is not attached, or no longer. */
extern Attachment *AttachmentRead(Relation table, const char *definition);
extern List *AttachmentReadAll(Relation table);

/* The attachment of the table that saga_attach was given, from that of any of its partitions. */
extern Attachment *AttachmentOfWholeTable(Attachment *attachment);

extern const Trigger *AttachmentTrigger(Relation table, const char *definition, int16 level, int16 timing);

/* What the state column holds in a state, or NULL to leave it alone. */
extern const char *AttachmentValue(const Attachment *attachment, const char *state);

/* ---- cache.c: where to look ---- */

#define ROW_TRIGGER_FUNCTION "attached_row"
#define STATEMENT_TRIGGER_FUNCTION "attached_statement"

/* The OIDs of the tables that these sagas' definitions are attached to, in the order to lock them. */
extern List *AttachedTables(const SagaState *sagas, int count);

/* ---- keys.c: a saga's id is the prefix and its row's key, as PostgreSQL prints it ---- */

/* The type that such keys are searched by, or InvalidOid if it cannot be a key. */
extern Oid KeySearchType(Oid idType);

extern char *SagaIdOfRow(const Attachment *attachment, TupleTableSlot *row); /* NULL for a NULL key */
extern bool KeyOfSaga(const Attachment *attachment, const SagaState *saga, Datum *key);

/* ---- statements.c: SQL on the user's table, inside the engine ---- */

extern char *TableSql(const Attachment *attachment);
extern const char *ColumnSql(const Attachment *attachment, AttrNumber column);

extern Value ReadStateValue(const Attachment *attachment, const char *string);

/* Runs as the table's owner. A value of UNKNOWNOID is a C string, to be read as the state column's type. */
extern QueryResult RunAsTableOwner(const Attachment *attachment, const char *sql, const Value *values,
                                   int count);

/* True in a trigger that one of those statements fired itself. */
extern bool FiredByOurStatement(void);

extern int TriggerDepth(void);

/* ---- rows.c: inside the engine ---- */

/* The id of one of the sagas that has a row, or NULL. */
extern const char *AnySagaWithRow(const Attachment *attachment, const SagaState *sagas, int count);

extern List *SagasWithStaleRows(const Attachment *attachment, const SagaState *sagas,
                                int count); /* their ids */

/* Writes the present state of those of the sagas that exist, and keeps them still until the commit. */
extern void CatchUpRows(const char *definition, const List *sagaIds);

/* ---- refusals.c: inside the engine ---- */

/* RunAsTableOwner, for a statement that fires the table's triggers and constraints. */
extern void RunHidingRows(const Attachment *attachment, const char *sql, const Value *values, int count);
extern void CheckDeferredConstraints(const Attachment *attachment);
extern void RaiseCaughtWithoutRow(MemoryContext context, const char *table, bool callerMayRead);
extern bool MayReadAll(const Attachment *attachment, Oid role);

/* In deferred.c. What statements defer while WritingTo is set will not quote a row either. */
extern const Attachment *WritingTo;
extern void WatchDeferredConstraints(void);

/* Passes over the rows of finished sagas that refuse, with a warning. */
extern void CatchUpAllRows(const char *definition, bool checksDeferred);

/* ---- old_rows.c ---- */

/* What the state column of an inserted row says of its order. */
typedef enum RowAge {
    ROW_NEW,
    ROW_UNDER_WAY, /* a provider has been called for it */
    ROW_FINISHED,
    ROW_NO_STATE /* AgeOfRow gives ROW_NEW for it */
} RowAge;

extern RowAge AgeOfRow(Attachment *attachment, TupleTableSlot *row);

/* ---- removal.c ---- */

/* Raises an error if the table, or this partition of it, has the row of an unfinished saga. */
extern void CheckNoSagaNeeds(const Attachment *attachment, const char *action);

/* The same for a row that a statement has just deleted, or given another key. */
extern void CheckSagaKeepsRow(Attachment *attachment, TupleTableSlot *row, const char *action);

/* ---- partitions.c ---- */

/* Gives each partition of an attached table its TRUNCATE trigger, and takes it from any other table. */
extern void TendPartitions(void);

/* ---- checks.c: raises an error unless the attachment can work. Inside the engine. ---- */

extern void CheckAttachment(Relation table, const Attachment *attachment);
