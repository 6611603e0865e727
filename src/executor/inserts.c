/*
 * Inserted rows start their sagas, or catch up with sagas that came first.
 *
 * Only row triggers reach every partition, so they collect the rows, in a
 * batch that the statement's triggers open and close. A row inserted straight
 * into a partition finds no batch and is handled alone.
 */
#include "executor/inserts.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "lib/ilist.h"
#include "nodes/makefuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "executor/requests.h"
#include "pg/engine.h"
#include "storage/sagas.h"

#define BATCH_ROWS 500
#define BATCH_BYTES ((Size)4 * 1024 * 1024)

typedef struct NewRow {
    char *sagaId;
    Jsonb *input; /* to start its saga with; NULL to catch up with it, if it exists */
} NewRow;

typedef struct Inserted {
    Oid table;
    const char *definition;
    int triggerDepth;
    SubTransactionId subtransaction;

    MemoryContext rowsContext;
    List *rows;
    Size bytes;

    dlist_node link;
    MemoryContextCallback unlink;
} Inserted;

/* A row that an UPDATE took from one partition, and is about to insert into another. */
typedef struct Move {
    const char *definition;
    TransactionId transaction;
    CommandId command;
    dlist_node link;
    MemoryContextCallback unlink;
} Move;

/* Innermost first. An element leaves its list when its memory goes, so an error needs no clean-up. */
static dlist_head batches = DLIST_STATIC_INIT(batches);
static dlist_head moves = DLIST_STATIC_INIT(moves);

static void Unlink(void *link)
{
    dlist_delete(link);
}

static void LinkWhileAllocated(dlist_head *list, dlist_node *link, MemoryContextCallback *unlink,
                               MemoryContext context)
{
    *unlink = (MemoryContextCallback){.func = Unlink, .arg = link};
    MemoryContextRegisterResetCallback(context, unlink);
    dlist_push_head(list, link);
}

static MemoryContext NewContext(MemoryContext parent)
{
    return AllocSetContextCreate(parent, "saga inserted rows", ALLOCSET_START_SMALL_SIZES);
}

static void HandleRows(const char *definition, const List *rows)
{
    List *knownIds = NIL;
    int count = 0;

    if (rows == NIL)
        return;
    Engine engine = EngineEnter();
    Request *starts = palloc(sizeof(Request) * list_length(rows));

    foreach_ptr (const NewRow, row, rows) {
        if (row->input == NULL)
            knownIds = lappend(knownIds, row->sagaId);
        else
            starts[count++] = (Request){.event.kind = EVENT_START,
                                        .definition = definition,
                                        .sagaId = row->sagaId,
                                        .data = row->input};
    }
    if (count > 0)
        StartSagas(starts, count, (CallOptions){0});
    for (int i = 0; i < count; i++) {
        RaiseIfProblem(starts[i].problem);
        if (starts[i].disposition == DISPOSITION_DUPLICATE)
            knownIds = lappend(knownIds, unconstify(char *, starts[i].sagaId));
    }
    if (knownIds != NIL)
        CatchUpRows(definition, knownIds);
    EngineLeave(&engine);
}

static Inserted *FindBatch(Oid table, const char *definition)
{
    dlist_iter iterator;

    dlist_foreach (iterator, &batches) {
        Inserted *batch = dlist_container(Inserted, link, iterator.cur);

        if (batch->table == table && strcmp(batch->definition, definition) == 0 &&
            batch->subtransaction == GetCurrentSubTransactionId() && batch->triggerDepth == TriggerDepth())
            return batch;
    }
    return NULL;
}

void InsertsBegin(const Attachment *attachment)
{
    MemoryContext context = NewContext(CurTransactionContext);
    Inserted *batch = MemoryContextAlloc(context, sizeof(Inserted));

    *batch = (Inserted){.table = attachment->relation,
                        .definition = MemoryContextStrdup(context, attachment->definition),
                        .triggerDepth = TriggerDepth(),
                        .subtransaction = GetCurrentSubTransactionId(),
                        .rowsContext = NewContext(context)};
    LinkWhileAllocated(&batches, &batch->link, &batch->unlink, context);
}

void InsertsEnd(Oid table, const char *definition)
{
    Inserted *batch = FindBatch(table, definition);

    if (batch) {
        HandleRows(definition, batch->rows);
        MemoryContextDelete(GetMemoryChunkContext(batch));
    }
}

static void AddToBatch(Inserted *batch, const char *sagaId, const Jsonb *input)
{
    MemoryContext caller = MemoryContextSwitchTo(batch->rowsContext);
    NewRow *row = palloc(sizeof(NewRow));

    *row = (NewRow){pstrdup(sagaId), input ? DatumGetJsonbPCopy(PointerGetDatum(input)) : NULL};
    batch->rows = lappend(batch->rows, row);
    batch->bytes += input ? VARSIZE(input) : 0;
    MemoryContextSwitchTo(caller);

    if (list_length(batch->rows) >= BATCH_ROWS || batch->bytes >= BATCH_BYTES) {
        HandleRows(batch->definition, batch->rows);
        MemoryContextReset(batch->rowsContext);
        batch->rows = NIL;
        batch->bytes = 0;
    }
}

void RowLeftPartition(const Attachment *attachment, HeapTuple tuple)
{
    MemoryContext context = NewContext(CurTransactionContext);
    Move *move = MemoryContextAlloc(context, sizeof(Move));

    *move = (Move){.definition = MemoryContextStrdup(context, attachment->definition),
                   .transaction = GetCurrentTransactionId(),
                   .command = HeapTupleHeaderGetCmax(tuple->t_data)};
    LinkWhileAllocated(&moves, &move->link, &move->unlink, context);
}

/* A move fires DELETE and then INSERT triggers. Taken for a new row, an old order would be charged. */
static bool EndsMove(const Attachment *attachment, HeapTuple tuple)
{
    dlist_iter iterator;

    dlist_foreach (iterator, &moves) {
        Move *move = dlist_container(Move, link, iterator.cur);

        if (move->transaction == HeapTupleHeaderGetRawXmin(tuple->t_data) &&
            move->command == HeapTupleHeaderGetCmin(tuple->t_data) &&
            strcmp(move->definition, attachment->definition) == 0) {
            MemoryContextDelete(GetMemoryChunkContext(move));
            return true;
        }
    }
    return false;
}

static Jsonb *RowAsJson(Relation table, HeapTuple tuple)
{
    /* to_jsonb learns its argument's type from the expression that calls it. */
    Const *argument = makeNullConst(table->rd_rel->reltype, -1, InvalidOid);
    FmgrInfo toJsonb;

    fmgr_info(F_TO_JSONB, &toJsonb);
    fmgr_info_set_expr((Node *)makeFuncExpr(F_TO_JSONB, JSONBOID, list_make1(argument), InvalidOid,
                                            InvalidOid, COERCE_EXPLICIT_CALL),
                       &toJsonb);
    return DatumGetJsonbP(FunctionCall1(&toJsonb, heap_copy_tuple_as_datum(tuple, RelationGetDescr(table))));
}

/* Nobody knows what was done for it, so it can neither start afresh nor be left without a saga. */
static void CheckSagaExists(const Attachment *attachment, const char *sagaId)
{
    Engine engine = EngineEnter();

    if (FindSaga(sagaId, false).definitionId == 0)
        ereport(ERROR, errcode(ERRCODE_SAGA_WRITE_REFUSED),
                errmsg("cannot start saga \"%s\" for a row that says it is under way", sagaId),
                errdetail("Column \"%s\" shows a state that comes after a step with an effect, which would "
                          "be repeated.",
                          get_attname(attachment->relation, attachment->stateColumn, false)),
                errhint("Import orders once they have finished. If new rows have this value, make it the "
                        "column's default."));
    EngineLeave(&engine);
}

void RowInserted(Attachment *attachment, Relation table, TupleTableSlot *row, HeapTuple tuple)
{
    bool hasMoved = EndsMove(attachment, tuple);
    char *sagaId = SagaIdOfRow(attachment, row);
    Jsonb *input = NULL;
    bool mayStart = attachment->startsOnInsert && !hasMoved;
    RowAge age = mayStart ? AgeOfRow(attachment, row) : ROW_NEW;

    if (age == ROW_UNDER_WAY && sagaId)
        CheckSagaExists(attachment, sagaId);
    if (mayStart && age == ROW_NEW) {
        RaiseIfProblem(CheckId(psprintf("the saga id in column \"%s\"",
                                        get_attname(attachment->relation, attachment->idColumn, false)),
                               sagaId));
        input = RowAsJson(table, tuple);
        RaiseIfProblem(CheckJson("a row that starts a saga", input));
    } else if (!sagaId || attachment->stateColumn == InvalidAttrNumber || FiredByOurStatement()) {
        return;
    }

    Inserted *batch =
        hasMoved ? NULL : FindBatch(AttachmentOfWholeTable(attachment)->relation, attachment->definition);

    if (batch)
        AddToBatch(batch, sagaId, input);
    else
        HandleRows(attachment->definition, list_make1(&((NewRow){sagaId, input})));
}
