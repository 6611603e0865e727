#include "engine/query.h"

#include "access/htup_details.h"
#include "jit/jit.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "engine/catalog.h"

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

static int Execute(SPIPlanPtr plan, bool readsLatest, const Value *values, int count)
{
    Datum datums[MAX_PARAMETERS];
    char nulls[MAX_PARAMETERS];

    for (int i = 0; i < count; i++) {
        datums[i] = values[i].datum;
        nulls[i] = values[i].isNull ? 'n' : ' ';
    }
    if (readsLatest)
        return SPI_execute_snapshot(plan, datums, nulls, GetLatestSnapshot(), InvalidSnapshot, false, true,
                                    0);
    return SPI_execute_plan(plan, datums, nulls, false, 0);
}

/* The one place that acts as the owner. */
static QueryResult Run(const KeptQuery *query, SPIPlanPtr *plan, const char *sql, const Value *values,
                       int count)
{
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

    PG_TRY();
    {
        if (*plan == NULL)
            *plan = Prepare(sql, values, count);

        int code = Execute(*plan, query->readsLatest, values, count);

        if (code < 0)
            elog(ERROR, "could not run \"%s\": %s", query->sql, SPI_result_code_string(code));
    }
    PG_FINALLY();
    {
        IsRunning = wasRunning;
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
    return Run(query, &query->plan, query->sql, values, count);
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

/* One row is plain parameters, which the planner folds in. Several are an array for each column. */
static char *SqlOverRows(const char *sql, int width, bool isBatch)
{
    const char *marker = strstr(sql, "%s");
    StringInfoData text;

    initStringInfo(&text);
    appendStringInfo(&text, "%.*s(SELECT ", (int)(marker - sql), sql);
    for (int column = 1; column <= width; column++)
        appendStringInfo(&text, isBatch ? "unnest($%d)%s" : "$%d%s", column, column < width ? ", " : ")");
    appendStringInfoString(&text, marker + 2);
    return text.data;
}

static Value ColumnArray(const Rows *rows, int column, Datum *datums, bool *nulls)
{
    Oid type = rows->values[column].type;
    int length = rows->count;
    int lowerBound = 1;
    int16 size;
    bool byValue;
    char alignment;

    for (int row = 0; row < rows->count; row++) {
        const Value *value = &rows->values[(Size)row * rows->width + column];

        datums[row] = value->datum;
        nulls[row] = value->isNull;
    }
    get_typlenbyvalalign(type, &size, &byValue, &alignment);
    return DatumValue(get_array_type(type),
                      PointerGetDatum(construct_md_array(datums, nulls, 1, &length, &lowerBound, type, size,
                                                         byValue, alignment)));
}

QueryResult QueryRunRows(KeptQuery *query, const Rows *rows)
{
    if (rows->count == 0)
        return (QueryResult){0};

    bool isBatch = rows->count > 1;
    SPIPlanPtr *plan = isBatch ? &query->batchPlan : &query->plan;
    const char *sql = *plan == NULL ? SqlOverRows(query->sql, rows->width, isBatch) : NULL;

    if (!isBatch)
        return Run(query, plan, sql, rows->values, rows->width);

    Value *arrays = palloc(sizeof(Value) * rows->width);
    Datum *datums = palloc(sizeof(Datum) * rows->count);
    bool *nulls = palloc(rows->count);

    for (int column = 0; column < rows->width; column++)
        arrays[column] = ColumnArray(rows, column, datums, nulls);

    QueryResult result = Run(query, plan, sql, arrays, rows->width);

    for (int column = 0; column < rows->width; column++)
        pfree(DatumGetPointer(arrays[column].datum));
    return result;
}

Value ResultValue(QueryResult result, uint64 row, int column)
{
    Value value = {.type = TupleDescAttr(result.table->tupdesc, column)->atttypid};

    value.datum = heap_getattr(result.table->vals[row], column + 1, result.table->tupdesc, &value.isNull);
    return value;
}

bool ResultIsNull(QueryResult result, uint64 row, int column)
{
    return heap_attisnull(result.table->vals[row], column + 1, result.table->tupdesc);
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

void ResultFree(QueryResult result)
{
    SPI_freetuptable(result.table);
}

Value TextArrayValue(char *const *strings, int count)
{
    Datum *datums = palloc(sizeof(Datum) * count);

    for (int i = 0; i < count; i++)
        datums[i] = CStringGetTextDatum(strings[i]);
    return DatumValue(TEXTARRAYOID,
                      PointerGetDatum(construct_array(datums, count, TEXTOID, -1, false, TYPALIGN_INT)));
}
