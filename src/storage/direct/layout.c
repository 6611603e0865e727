/* Finds a table's columns and indexes, and again whenever its entry in the relation cache is invalidated. */
#include "storage/direct/parts.h"

#include "access/table.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/pg_am.h"
#include "commands/defrem.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "storage/whole_tables.h"

static List *Specs;
static uint64 Invalidations;

static void OnInvalidation(Datum argument pg_attribute_unused(), Oid relation)
{
    Invalidations++;
    foreach_ptr (TableSpec, spec, Specs) {
        if (relation == InvalidOid || relation == spec->layout->oid)
            spec->layout->isStale = true;
    }
}

static void FindColumns(const TableSpec *spec, Layout *layout, TupleDesc columns)
{
    for (int i = 0; i < MAX_TABLE_COLUMNS && spec->columns[i].name != NULL; i++) {
        int position = SPI_fnumber(columns, spec->columns[i].name);

        if (position <= 0 || SPI_gettypeid(columns, position) != spec->columns[i].type)
            ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                    errmsg("table saga.%s has no column \"%s\" of type %s", spec->name, spec->columns[i].name,
                           format_type_be(spec->columns[i].type)),
                    errhint("Undo the change that was made to the table."));
        layout->positions[layout->width++] = (AttrNumber)position;
    }
}

static int OurColumn(const Layout *layout, AttrNumber position)
{
    int column = layout->width - 1;

    while (column >= 0 && layout->positions[column] != position)
        column--;
    return column;
}

/* Under another collation or operator class, two ids may be equal that are not. */
static bool ComparesAsColumn(Relation index, int place, Form_pg_attribute column)
{
    return index->rd_indoption[place] == 0 && index->rd_indcollation[place] == column->attcollation &&
           index->rd_opfamily[place] ==
               get_opclass_family(GetDefaultOpClass(column->atttypid, BTREE_AM_OID)) &&
           index->rd_opcintype[place] == column->atttypid;
}

static void FindSoughtColumns(const Layout *layout, TupleDesc columns, Relation index, IndexLayout *found)
{
    if (index->rd_rel->relam != BTREE_AM_OID || !index->rd_index->indisvalid ||
        found->info->ii_Predicate != NIL)
        return;
    for (int i = 0; i < Min(found->info->ii_NumIndexKeyAttrs, MAX_SOUGHT_COLUMNS); i++) {
        Oid type = index->rd_opcintype[i];
        AttrNumber position = found->info->ii_IndexAttrNumbers[i];

        found->sought[i] = OurColumn(layout, position);
        if (found->sought[i] < 0 || !ComparesAsColumn(index, i, TupleDescAttr(columns, position - 1)))
            return;
        for (int16 strategy = 1; strategy <= BTMaxStrategyNumber; strategy++)
            found->comparisons[i][strategy] =
                get_opcode(get_opfamily_member(index->rd_opfamily[i], type, type, strategy));
        found->soughtCount++;
    }
}

static IndexLayout LayoutOfIndex(const TableSpec *spec, const Layout *layout, TupleDesc columns, Oid oid)
{
    Relation index = index_open(oid, AccessShareLock);
    IndexLayout found = {
        .oid = oid, .info = BuildIndexInfo(index), .isPrimary = index->rd_index->indisprimary};

    if (index->rd_index->indisexclusion || !index->rd_index->indimmediate)
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("saga_ext cannot enforce constraint \"%s\" on table saga.%s",
                       RelationGetRelationName(index), spec->name),
                errdetail("Exclusion constraints and deferrable unique constraints are not supported."),
                errhint("Drop the constraint."));
    for (int i = 0; i < found.info->ii_NumIndexKeyAttrs; i++) {
        AttrNumber position = found.info->ii_IndexAttrNumbers[i];
        int column = OurColumn(layout, position);

        found.keyColumns |= column < 0 ? PG_UINT32_MAX : 1U << column;
        if (column >= 0 && index->rd_rel->relam == BTREE_AM_OID &&
            ComparesAsColumn(index, i, TupleDescAttr(columns, position - 1)))
            found.plainColumns |= 1U << column;
    }
    FindSoughtColumns(layout, columns, index, &found);
    index_close(index, NoLock);
    return found;
}

/* It is made in the caller's memory, so that an error leaves nothing behind. */
static Layout *ReadLayout(const TableSpec *spec, Oid oid)
{
    MemoryContext context =
        AllocSetContextCreate(CurrentMemoryContext, "saga_ext table", ALLOCSET_SMALL_SIZES);
    MemoryContext previous = MemoryContextSwitchTo(context);
    Layout *layout = palloc0(sizeof(Layout));
    uint64 invalidations = Invalidations;
    Relation relation = table_open(oid, NoLock);
    List *indexes = RelationGetIndexList(relation);

    layout->context = context;
    layout->oid = oid;
    FindColumns(spec, layout, RelationGetDescr(relation));
    layout->indexes = palloc(sizeof(IndexLayout) * list_length(indexes));
    for (int i = 0; i < list_length(indexes); i++)
        layout->indexes[layout->indexCount++] =
            LayoutOfIndex(spec, layout, RelationGetDescr(relation), list_nth_oid(indexes, i));
    layout->hasAdditions = HasAdditions(relation, layout);
    table_close(relation, NoLock);
    layout->isStale = Invalidations != invalidations;
    MemoryContextSwitchTo(previous);
    return layout;
}

static Oid FindTable(const TableSpec *spec)
{
    Oid oid = get_relname_relid(spec->name, get_namespace_oid("saga", false));

    if (!OidIsValid(oid))
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE), errmsg("table saga.%s does not exist", spec->name));
    return oid;
}

static void KeepLayout(TableSpec *spec, Layout *layout)
{
    if (spec->layout == NULL) {
        MemoryContext previous = MemoryContextSwitchTo(CacheMemoryContext);

        Specs = lappend(Specs, spec);
        MemoryContextSwitchTo(previous);
    } else {
        /* A call further up the stack may still be using it. */
        MemoryContextSetParent(spec->layout->context, TopTransactionContext);
    }
    MemoryContextSetParent(layout->context, CacheMemoryContext);
    spec->layout = layout;
}

const Layout *LockTable(TableSpec *spec, LOCKMODE mode)
{
    static bool isListening;
    Oid oid;

    /* Taking the lock may bring the news that the table has changed. */
    if (spec->layout != NULL && !spec->layout->isStale) {
        LockRelationOid(spec->layout->oid, mode);
        if (!spec->layout->isStale)
            return spec->layout;
    }
    if (!isListening)
        CacheRegisterRelcacheCallback(OnInvalidation, (Datum)0);
    isListening = true;
    do {
        oid = FindTable(spec);
        LockRelationOid(oid, mode);
    } while (oid != FindTable(spec));
    CheckTablesAreWhole();
    KeepLayout(spec, ReadLayout(spec, oid));
    return spec->layout;
}
