/* The rows that SQL-callable functions return. */
#pragma once

#include "postgres.h"

#include "funcapi.h"

#include "pg/query.h"

#define RESULT_ROW(fcinfo, ...) ResultRow(fcinfo, VALUE_LIST(__VA_ARGS__))
#define RETURN_NEXT(fcinfo, ...) ReturnNext(fcinfo, VALUE_LIST(__VA_ARGS__))

/* In the current memory context. */
extern Datum ResultRow(FunctionCallInfo fcinfo, const Value *values, int count);

/* After InitMaterializedSRF. */
extern void ReturnNext(FunctionCallInfo fcinfo, const Value *values, int count);
