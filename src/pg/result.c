#include "pg/result.h"

#include "access/htup_details.h"

#define MAX_COLUMNS 32

static void Split(const Value *values, int count, Datum *datums, bool *nulls)
{
    for (int i = 0; i < count; i++) {
        datums[i] = values[i].datum;
        nulls[i] = values[i].isNull;
    }
}

Datum ResultRow(FunctionCallInfo fcinfo, const Value *values, int count)
{
    Datum datums[MAX_COLUMNS];
    bool nulls[MAX_COLUMNS];

    if (fcinfo->flinfo->fn_extra == NULL) {
        MemoryContext previous = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
        TupleDesc columns;

        get_call_result_type(fcinfo, NULL, &columns);
        fcinfo->flinfo->fn_extra = BlessTupleDesc(columns);
        MemoryContextSwitchTo(previous);
    }
    Split(values, count, datums, nulls);
    return HeapTupleGetDatum(heap_form_tuple(fcinfo->flinfo->fn_extra, datums, nulls));
}

void ReturnNext(FunctionCallInfo fcinfo, const Value *values, int count)
{
    const ReturnSetInfo *set = (ReturnSetInfo *)fcinfo->resultinfo;
    Datum datums[MAX_COLUMNS];
    bool nulls[MAX_COLUMNS];

    Split(values, count, datums, nulls);
    tuplestore_putvalues(set->setResult, set->setDesc, datums, nulls);
}
