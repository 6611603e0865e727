#include "pg/query.h"

#include "access/htup_details.h"
#include "jit/jit.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "utils/array.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "pg/catalog.h"

#define MAX_PARAMETERS 32

/*
 * PostgreSQL may plan a kept query again at any execution, so these hold
 * during each. Going through the settings machinery would cost more than the query.
 */
static const struct {
    bool *setting;
    bool value;
} PlannerChoices[] = {
    {&enable_seqscan, false},   {&enable_bitmapscan, false}, {&enable_hashjoin, false},
    {&enable_mergejoin, false}, {&enable_material, false},   {&enable_memoize, false},
    {&jit_enabled, false},      {&enable_indexscan, true},   {&enable_tidscan, true},
    {&enable_nestloop, true},
};

static bool IsRunning;

/* The rows of the running query, which reads them as a trigger reads a transition table. */
static EphemeralNamedRelationData Batch = {
    .md = {.name = "saga_ext batch", .enrtype = ENR_NAMED_TUPLESTORE, .enrtuples = 10}};

void QueryConnect(void)
{
    if (SPI_connect() != SPI_OK_CONNECT || SPI_register_relation(&Batch) != SPI_OK_REL_REGISTER)
        elog(ERROR, "could not connect to SPI");
}

bool QueryIsRunning(void)
{
    return IsRunning;
}

static SPIPlanPtr Prepare(const char *sql, const Value *values, int count)
{
    Oid types[MAX_PARAMETERS];

    for (int i = 0; i < count; i++)
        types[i] = values[i].type;

    SPIPlanPtr plan = SPI_prepare_cursor(sql, count, types, CURSOR_OPT_GENERIC_PLAN);

    if (plan == NULL || SPI_keepplan(plan) != 0)
        elog(ERROR, "could not prepare \"%s\": %s", sql, SPI_result_code_string(SPI_result));
    return plan;
}

static int Execute(SPIPlanPtr plan, const KeptQuery *query, const Value *values, int count)
{
    Datum datums[MAX_PARAMETERS];
    char nulls[MAX_PARAMETERS];

    for (int i = 0; i < count; i++) {
        datums[i] = values[i].datum;
        nulls[i] = values[i].isNull ? 'n' : ' ';
    }
    if (query->readsLatest)
        return SPI_execute_snapshot(plan, datums, nulls, GetLatestSnapshot(), InvalidSnapshot, false, true,
                                    0);
    return SPI_execute_plan(plan, datums, nulls, query->readsActive, 0);
}

/* The one place that acts as the owner. */
static QueryResult Run(const KeptQuery *query, SPIPlanPtr *plan, const char *sql, const Value *values,
                       int count, Tuplestorestate *batch)
{
    EphemeralNamedRelationData outerBatch = Batch;
    MemoryContext context = CurrentMemoryContext;
    bool savedChoices[lengthof(PlannerChoices)];
    bool wasRunning = IsRunning;
    Oid user;
    int securityContext;

    if (count > MAX_PARAMETERS)
        elog(ERROR, "too many parameters for \"%s\"", query->sql);

    GetUserIdAndSecContext(&user, &securityContext);
    SetUserIdAndSecContext(CatalogOwner(), securityContext | SECURITY_LOCAL_USERID_CHANGE);
    for (size_t i = 0; i < lengthof(PlannerChoices); i++) {
        savedChoices[i] = *PlannerChoices[i].setting;
        *PlannerChoices[i].setting = PlannerChoices[i].value;
    }
    IsRunning = true;
    Batch.md.tupdesc = query->batchColumns;
    Batch.reldata = batch;

    PG_TRY();
    {
        if (*plan == NULL)
            *plan = Prepare(sql, values, count);

        int code = Execute(*plan, query, values, count);

        if (code < 0)
            elog(ERROR, "could not run \"%s\": %s", query->sql, SPI_result_code_string(code));
    }
    PG_FINALLY();
    {
        IsRunning = wasRunning;
        Batch = outerBatch;
        for (size_t i = 0; i < lengthof(PlannerChoices); i++)
            *PlannerChoices[i].setting = savedChoices[i];
        SetUserIdAndSecContext(user, securityContext);
    }
    PG_END_TRY();

    MemoryContextSwitchTo(context);
    return (QueryResult){.count = SPI_processed, .table = SPI_tuptable};
}

QueryResult QueryRun(KeptQuery *query, const Value *values, int count)
{
    return Run(query, &query->plan, query->sql, values, count, NULL);
}

QueryResult QueryUpsert(KeptQuery *add, KeptQuery *upsert, const Value *values, int count)
{
    QueryResult added = QueryRun(add, values, count);

    if (added.count > 0)
        return added;
    ResultFree(added);
    return QueryRun(upsert, values, count);
}

void SplitValues(const Value *values, int count, Datum *datums, bool *nulls)
{
    for (int i = 0; i < count; i++) {
        datums[i] = values[i].datum;
        nulls[i] = values[i].isNull;
    }
}

void RowsAdd(Rows *rows, const Value *values, int width)
{
    if (rows->count == rows->capacity) {
        rows->capacity = rows->capacity == 0 ? 2 : rows->capacity * 2;

        Size size = sizeof(Value) * width * rows->capacity;

        rows->values = rows->count == 0 ? palloc(size) : repalloc_huge(rows->values, size);
        rows->width = width;
    }
    memcpy(&rows->values[(Size)rows->count++ * width], values, sizeof(Value) * width);
}

/* The rows are the tuplestore, or else one row of plain parameters, which the planner folds in. */
static char *SqlOverRows(const char *sql, int width, bool isBatch)
{
    const char *marker = strstr(sql, "%s");
    StringInfoData text;

    initStringInfo(&text);
    appendBinaryStringInfo(&text, sql, (int)(marker - sql));
    if (isBatch) {
        appendStringInfoString(&text, quote_identifier(Batch.md.name));
    } else {
        appendStringInfoString(&text, "(SELECT ");
        for (int column = 1; column <= width; column++)
            appendStringInfo(&text, "$%d%s", column, column < width ? ", " : ")");
    }
    appendStringInfoString(&text, marker + 2);
    return text.data;
}

static TupleDesc KeptColumnsOf(const Rows *rows)
{
    MemoryContext previous = MemoryContextSwitchTo(CacheMemoryContext);
    TupleDesc columns = CreateTemplateTupleDesc(rows->width);

    MemoryContextSwitchTo(previous);
    for (int column = 0; column < rows->width; column++)
        TupleDescInitEntry(columns, (AttrNumber)(column + 1), psprintf("column%d", column + 1),
                           rows->values[column].type, -1, 0);
    return columns;
}

static Tuplestorestate *StoreOf(const Rows *rows, TupleDesc columns)
{
    Tuplestorestate *store = tuplestore_begin_heap(false, false, MAX_KILOBYTES);
    Datum datums[MAX_PARAMETERS];
    bool nulls[MAX_PARAMETERS];

    for (int row = 0; row < rows->count; row++) {
        SplitValues(&rows->values[(Size)row * rows->width], rows->width, datums, nulls);
        tuplestore_putvalues(store, columns, datums, nulls);
    }
    return store;
}

QueryResult QueryRunRows(KeptQuery *query, const Rows *rows)
{
    if (rows->count == 0)
        return (QueryResult){0};

    bool isBatch = rows->count > 1;
    SPIPlanPtr *plan = isBatch ? &query->batchPlan : &query->plan;
    const char *sql = *plan == NULL ? SqlOverRows(query->sql, rows->width, isBatch) : NULL;

    if (!isBatch)
        return Run(query, plan, sql, rows->values, rows->width, NULL);
    if (rows->width > MAX_PARAMETERS)
        elog(ERROR, "too many columns for \"%s\"", query->sql);
    if (query->batchColumns == NULL)
        query->batchColumns = KeptColumnsOf(rows);

    Tuplestorestate *store = StoreOf(rows, query->batchColumns);
    QueryResult result = Run(query, plan, sql, NULL, 0, store);

    tuplestore_end(store);
    return result;
}

QueryResult QueryUpsertRows(KeptQuery *add, KeptQuery *upsert, const Rows *rows)
{
    QueryResult added = QueryRunRows(add, rows);

    if (added.count < (uint64)rows->count)
        QueryRunRows(upsert, rows);
    return added;
}

void ChangeLockedRows(KeptQuery *query, const Rows *rows)
{
    if (QueryRunRows(query, rows).count != (uint64)rows->count)
        elog(ERROR, "a locked row changed before \"%s\"", query->sql);
}

Value ResultValue(QueryResult result, uint64 row, int column)
{
    Value value = {.type = TupleDescAttr(result.table->tupdesc, column)->atttypid};

    value.datum = heap_getattr(result.table->vals[row], column + 1, result.table->tupdesc, &value.isNull);
    return value;
}

Datum ResultDatum(QueryResult result, uint64 row, int column)
{
    Value value = ResultValue(result, row, column);

    return value.isNull ? (Datum)0 : value.datum;
}

char *ResultText(QueryResult result, uint64 row, int column)
{
    return StringOf(ResultValue(result, row, column));
}

Jsonb *ResultJsonb(QueryResult result, uint64 row, int column)
{
    Value value = ResultValue(result, row, column);

    return value.isNull ? NULL : DatumGetJsonbP(value.datum);
}

List *ResultInts(QueryResult result)
{
    List *numbers = NIL;

    for (uint64 row = 0; row < result.count; row++)
        numbers = lappend_int(numbers, ResultInt(result, row, 0));
    return numbers;
}

void ResultFree(QueryResult result)
{
    SPI_freetuptable(result.table);
}

Value ArrayValue(Datum *elements, int count, Oid type)
{
    int16 length;
    bool isByValue;
    char alignment;

    get_typlenbyvalalign(type, &length, &isByValue, &alignment);
    return DatumValue(get_array_type(type),
                      PointerGetDatum(construct_array(elements, count, type, length, isByValue, alignment)));
}

Value BigintArrayValue(const int64 *numbers, int count)
{
    Datum *datums = palloc(sizeof(Datum) * count);

    for (int i = 0; i < count; i++)
        datums[i] = Int64GetDatum(numbers[i]);
    return ArrayValue(datums, count, INT8OID);
}

Value IntListValue(const List *numbers)
{
    Datum *datums = palloc(sizeof(Datum) * list_length(numbers));

    for (int i = 0; i < list_length(numbers); i++)
        datums[i] = Int32GetDatum(list_nth_int(numbers, i));
    return NullIf(numbers == NIL, ArrayValue(datums, list_length(numbers), INT4OID));
}

Value TextListValue(const List *strings)
{
    Datum *datums = palloc(sizeof(Datum) * list_length(strings));

    for (int i = 0; i < list_length(strings); i++)
        datums[i] = CStringGetTextDatum(list_nth(strings, i));
    return ArrayValue(datums, list_length(strings), TEXTOID);
}
