#include "pg/result.h"

#include "access/htup_details.h"

#define MAX_COLUMNS 32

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
    SplitValues(values, count, datums, nulls);
    return HeapTupleGetDatum(heap_form_tuple(fcinfo->flinfo->fn_extra, datums, nulls));
}

void ReturnNext(FunctionCallInfo fcinfo, const Value *values, int count)
{
    const ReturnSetInfo *set = (ReturnSetInfo *)fcinfo->resultinfo;
    Datum datums[MAX_COLUMNS];
    bool nulls[MAX_COLUMNS];

    SplitValues(values, count, datums, nulls);
    tuplestore_putvalues(set->setResult, set->setDesc, datums, nulls);
}
