#include "pg/record.h"

#include "access/htup_details.h"
#include "utils/typcache.h"

static void FindColumns(KeptColumns *wanted, TupleDesc columns)
{
    if (columns->natts > MAX_RECORD_COLUMNS)
        elog(ERROR, "a table of saga_ext has more than %d columns", MAX_RECORD_COLUMNS);
    for (int i = 0; wanted->names[i] != NULL; i++) {
        wanted->positions[i] = SPI_fnumber(columns, wanted->names[i]) - 1;
        if (wanted->positions[i] < 0)
            elog(ERROR, "a table of saga_ext lacks column \"%s\"", wanted->names[i]);
    }
}

void ReadRecord(Datum record, KeptColumns *wanted, Value *values)
{
    HeapTupleHeader header = DatumGetHeapTupleHeader(record);
    HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};
    const TypeCacheEntry *type = lookup_type_cache(HeapTupleHeaderGetTypeId(header), TYPECACHE_TUPDESC);
    Datum datums[MAX_RECORD_COLUMNS];
    bool nulls[MAX_RECORD_COLUMNS];

    if (wanted->layout != type->tupDesc_identifier) {
        FindColumns(wanted, type->tupDesc);
        wanted->layout = type->tupDesc_identifier;
    }
    heap_deform_tuple(&tuple, type->tupDesc, datums, nulls);
    for (int i = 0; wanted->names[i] != NULL; i++) {
        int position = wanted->positions[i];

        values[i] = (Value){.type = TupleDescAttr(type->tupDesc, position)->atttypid,
                            .isNull = nulls[position],
                            .datum = nulls[position] ? (Datum)0 : datums[position]};
    }
}
