/*
 * Inserted rows start their sagas, or catch up with sagas that came first.
 *
 * Only row triggers reach every partition, so they collect the rows, in a
 * batch that the statement's triggers open and close. A row inserted straight
 * into a partition finds no batch and is handled alone.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "lib/ilist.h"
#include "nodes/makefuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "attach/attachment.h"
#include "driver/calls.h"
#include "engine/engine.h"

#define BATCH_ROWS 500
#define BATCH_BYTES ((Size)4 * 1024 * 1024)

typedef struct Batch {
    Oid table;
    const char *definition;
    int triggerDepth;
    SubTransactionId subtransaction;

    MemoryContext rowsContext;
    List *sagaIds;
    List *inputs; /* one for each id, with start_on_insert */
    Size bytes;

    dlist_node link;
    MemoryContextCallback unlink;
} Batch;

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

/* With its input gone, any start is a duplicate of it, and a new order would show an old one's payment. */
static void CheckNotErased(char *const *sagaIds, int count)
{
    static KeptQuery findErased = {
        .sql =
            "SELECT saga_id FROM saga.saga s WHERE saga_id = ANY ($1) AND (SELECT data IS NULL "
            "FROM saga.history WHERE ordinal = s.ordinal AND saga_id = s.saga_id AND version = 1) LIMIT 1"};
    QueryResult erased = RUN(&findErased, TextArrayValue(sagaIds, count));

    if (erased.count > 0)
        ereport(ERROR, errcode(ERRCODE_SAGA_ID_REUSED),
                errmsg("saga \"%s\" already exists", ResultText(erased, 0, 0)),
                errdetail("It was erased, so its input cannot be compared with the row."),
                errhint("Give the row a new key."));
}

static void StartSagasOfRows(const char *definition, List *sagaIds, List *inputs)
{
    int count = list_length(sagaIds);
    Request *requests = palloc0(sizeof(Request) * count);
    char **known = palloc(sizeof(char *) * count);
    int knownCount = 0;

    for (int i = 0; i < count; i++) {
        requests[i].event.kind = EVENT_START;
        requests[i].definition = definition;
        requests[i].sagaId = list_nth(sagaIds, i);
        requests[i].data = list_nth(inputs, i);
    }
    StartSagas(requests, count);
    for (int i = 0; i < count; i++) {
        RaiseIfProblem(requests[i].problem);
        if (requests[i].disposition == DISPOSITION_DUPLICATE)
            known[knownCount++] = list_nth(sagaIds, i);
    }
    if (knownCount > 0) {
        CheckNotErased(known, knownCount);
        CatchUpRows(definition, known, knownCount);
    }
}

static void HandleRows(const char *definition, List *sagaIds, List *inputs)
{
    Engine engine;

    if (sagaIds == NIL)
        return;

    EngineEnter(&engine);
    if (inputs != NIL) {
        StartSagasOfRows(definition, sagaIds, inputs);
    } else {
        char **ids = palloc(sizeof(char *) * list_length(sagaIds));

        for (int i = 0; i < list_length(sagaIds); i++)
            ids[i] = list_nth(sagaIds, i);
        CatchUpRows(definition, ids, list_length(sagaIds));
    }
    EngineLeave(&engine);
}

static Batch *FindBatch(Oid table, const char *definition)
{
    dlist_iter iterator;

    dlist_foreach (iterator, &batches) {
        Batch *batch = dlist_container(Batch, link, iterator.cur);

        if (batch->table == table && strcmp(batch->definition, definition) == 0 &&
            batch->subtransaction == GetCurrentSubTransactionId() && batch->triggerDepth == TriggerDepth())
            return batch;
    }
    return NULL;
}

void ArrivalsBegin(const Attachment *attachment)
{
    MemoryContext context = NewContext(CurTransactionContext);
    Batch *batch = MemoryContextAlloc(context, sizeof(Batch));

    *batch = (Batch){.table = attachment->relation,
                     .definition = MemoryContextStrdup(context, attachment->definition),
                     .triggerDepth = TriggerDepth(),
                     .subtransaction = GetCurrentSubTransactionId(),
                     .rowsContext = NewContext(context)};
    LinkWhileAllocated(&batches, &batch->link, &batch->unlink, context);
}

void ArrivalsEnd(Oid table, const char *definition)
{
    Batch *batch = FindBatch(table, definition);

    if (batch) {
        HandleRows(definition, batch->sagaIds, batch->inputs);
        MemoryContextDelete(GetMemoryChunkContext(batch));
    }
}

static void AddToBatch(Batch *batch, const char *sagaId, const Jsonb *input)
{
    MemoryContext caller = MemoryContextSwitchTo(batch->rowsContext);

    batch->sagaIds = lappend(batch->sagaIds, pstrdup(sagaId));
    if (input) {
        batch->inputs = lappend(batch->inputs, DatumGetJsonbPCopy(PointerGetDatum(input)));
        batch->bytes += VARSIZE(input);
    }
    MemoryContextSwitchTo(caller);

    if (list_length(batch->sagaIds) >= BATCH_ROWS || batch->bytes >= BATCH_BYTES) {
        HandleRows(batch->definition, batch->sagaIds, batch->inputs);
        MemoryContextReset(batch->rowsContext);
        batch->sagaIds = batch->inputs = NIL;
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

void RowInserted(Attachment *attachment, Relation table, TupleTableSlot *row, HeapTuple tuple)
{
    bool hasMoved = EndsMove(attachment, tuple);
    char *sagaId = SagaIdOfRow(attachment, row);
    Jsonb *input = NULL;

    if (attachment->startsOnInsert && !hasMoved) {
        RaiseIfProblem(CheckId(psprintf("the saga id in column \"%s\"",
                                        get_attname(attachment->relation, attachment->idColumn, false)),
                               sagaId));
        input = RowAsJson(table, tuple);
        RaiseIfProblem(CheckJson("a row that starts a saga", input));
    } else if (!sagaId || attachment->stateColumn == InvalidAttrNumber || FiredByOurStatement()) {
        return;
    }

    Batch *batch =
        hasMoved ? NULL : FindBatch(AttachmentOfWholeTable(attachment)->relation, attachment->definition);

    if (batch)
        AddToBatch(batch, sagaId, input);
    else
        HandleRows(attachment->definition, list_make1(sagaId), input ? list_make1(input) : NIL);
}
