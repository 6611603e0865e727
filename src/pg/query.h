/*
 * Kept plans over the extension's own tables, run as their owner. Only between
 * EngineEnter and EngineLeave, and never on a user's table or function.
 *
 *     QueryResult result = RUN_SQL("SELECT ... WHERE saga_id = $1", TextValue(id));
 *
 * Plans use index scans and nested loops whatever the statistics say, since
 * the live tables are often analyzed while empty.
 */
#pragma once

#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"
#include "utils/timestamp.h"

#include "pg/compat.h"

typedef struct Value {
    Oid type;
    bool isNull;
    Datum datum;
} Value;

typedef struct KeptQuery {
    const char *sql;
    bool readsLatest; /* sees all that is committed, at any isolation level; read-only */
    bool readsActive; /* sees only what the active snapshot does; read-only */
    SPIPlanPtr plan;
    SPIPlanPtr batchPlan;
    TupleDesc batchColumns;
} KeptQuery;

typedef struct QueryResult {
    uint64 count; /* rows returned, or else changed */
    SPITupleTable *table;
} QueryResult;

/* Rows for one statement to handle together. Starts out zeroed. */
typedef struct Rows {
    Value *values;
    int width;
    int count;
    int capacity;
} Rows;

#define VALUE_LIST(...) (Value[]){__VA_ARGS__}, (int)(sizeof((Value[]){__VA_ARGS__}) / sizeof(Value))
#define RUN(query, ...) QueryRun(query, VALUE_LIST(__VA_ARGS__))
#define ADD_ROW(rows, ...) RowsAdd(rows, VALUE_LIST(__VA_ARGS__))

/* For a query that needs no name. Its plan is kept at the place of the call, so the text must be constant. */
#define KEPT(...)                                                                                            \
    ({                                                                                                       \
        static KeptQuery kept = {__VA_ARGS__};                                                               \
        &kept;                                                                                               \
    })
#define RUN_SQL(text, ...) RUN(KEPT(.sql = (text)), __VA_ARGS__)
#define READ_LATEST(text, ...) RUN(KEPT(.sql = (text), .readsLatest = true), __VA_ARGS__)

/*
 * INSERT ... ON CONFLICT, for a key that two transactions may add at once. One of them would fail while
 * REINDEX CONCURRENTLY keeps a copy of the key, unless the clause names no key. So that form goes first.
 */
#define UPSERT(insert, onConflict, returning, ...)                                                           \
    QueryUpsert(KEPT(.sql = insert " ON CONFLICT DO NOTHING " returning),                                    \
                KEPT(.sql = insert " ON CONFLICT " onConflict " " returning), VALUE_LIST(__VA_ARGS__))

/* Likewise for rows, and it returns the new ones. Unless all are new, the clause then meets those too. */
#define UPSERT_ROWS(insert, onConflict, returning, rows)                                                     \
    QueryUpsertRows(KEPT(.sql = insert " ON CONFLICT DO NOTHING " returning),                                \
                    KEPT(.sql = insert " ON CONFLICT " onConflict), rows)

/* SPI_connect, for EngineEnter. */
extern void QueryConnect(void);

extern QueryResult QueryRun(KeptQuery *query, const Value *values, int count);
extern QueryResult QueryUpsert(KeptQuery *add, KeptQuery *upsert, const Value *values, int count);

/* The query names the rows as "%s AS r (a, b)". With no rows it is not run. */
extern QueryResult QueryRunRows(KeptQuery *query, const Rows *rows);
extern QueryResult QueryUpsertRows(KeptQuery *add, KeptQuery *upsert, const Rows *rows);
extern void ChangeLockedRows(KeptQuery *query, const Rows *rows); /* an error unless it changes each */
extern void RowsAdd(Rows *rows, const Value *values, int width);

/* True while one of these queries runs; the guard triggers let nothing else write. */
extern bool QueryIsRunning(void);

/* Rows and columns count from 0. Values live until ResultFree or EngineLeave. */
extern Value ResultValue(QueryResult result, uint64 row, int column);
extern Datum ResultDatum(QueryResult result, uint64 row, int column);  /* 0 for NULL */
extern char *ResultText(QueryResult result, uint64 row, int column);   /* a copy, or NULL */
extern Jsonb *ResultJsonb(QueryResult result, uint64 row, int column); /* or NULL */
extern List *ResultInts(QueryResult result);                           /* its first column */
extern void ResultFree(QueryResult result);

#define ResultIsNull(result, row, column) (ResultValue(result, row, column).isNull)
#define ResultInt(result, row, column) DatumGetInt32(ResultDatum(result, row, column))
#define ResultBigint(result, row, column) DatumGetInt64(ResultDatum(result, row, column)) /* or a time */
#define ResultTid(result, row, column) (*(ItemPointer)DatumGetPointer(ResultDatum(result, row, column)))
#define ResultBool(result, row, column) DatumGetBool(ResultDatum(result, row, column))

extern void SplitValues(const Value *values, int count, Datum *datums, bool *nulls);
extern Value ArrayValue(Datum *elements, int count, Oid type);
extern Value TextListValue(const List *strings);
extern Value IntListValue(const List *numbers); /* NULL if it is empty */
extern Value BigintArrayValue(const int64 *numbers, int count);

static inline char *StringOf(Value value) /* a copy, or NULL */
{
    return value.isNull ? NULL : TextDatumGetCString(value.datum);
}

static inline Value DatumValue(Oid type, Datum datum)
{
    return (Value){.type = type, .datum = datum};
}

static inline Value NullValue(Oid type)
{
    return (Value){.type = type, .isNull = true};
}

static inline Value NullIf(bool isNull, Value value)
{
    return isNull ? NullValue(value.type) : value;
}

static inline Value TextValue(const char *string)
{
    return string ? DatumValue(TEXTOID, CStringGetTextDatum(string)) : NullValue(TEXTOID);
}

static inline Value JsonbDatumValue(const void *json) /* toasted or not */
{
    return json ? DatumValue(JSONBOID, PointerGetDatum(json)) : NullValue(JSONBOID);
}

static inline Value OidValue(Oid value)
{
    return DatumValue(OIDOID, ObjectIdGetDatum(value));
}

static inline Value TidValue(ItemPointer tid)
{
    return DatumValue(TIDOID, PointerGetDatum(tid));
}

static inline Value BoolValue(bool value)
{
    return DatumValue(BOOLOID, BoolGetDatum(value));
}

static inline Value SmallintValue(int value)
{
    return DatumValue(INT2OID, Int16GetDatum((int16)value));
}

static inline Value IntValue(int32 value)
{
    return DatumValue(INT4OID, Int32GetDatum(value));
}

static inline Value BigintValue(int64 value)
{
    return DatumValue(INT8OID, Int64GetDatum(value));
}

static inline Value TimeValue(TimestampTz value)
{
    return DatumValue(TIMESTAMPTZOID, TimestampTzGetDatum(value));
}

static inline Value TimeOrNull(TimestampTz value)
{
    return NullIf(value == 0, TimeValue(value));
}

static inline Value IntervalValue(int64 micros)
{
    Interval *interval = palloc0(sizeof(Interval));

    interval->time = micros;
    return DatumValue(INTERVALOID, IntervalPGetDatum(interval));
}
