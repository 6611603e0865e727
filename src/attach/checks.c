/* What is checked of an attachment, so that no report fails later on a mistake that shows now. */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "catalog/pg_inherits.h"
#include "utils/lsyscache.h"

#include "attach/attachment.h"
#include "definition/definition.h"
#include "pg/problem.h"
#include "storage/children.h"

static Form_pg_attribute Column(Relation table, AttrNumber column)
{
    return TupleDescAttr(RelationGetDescr(table), column - 1);
}

static void CheckTable(Relation table)
{
    const char *detail = NULL;

    if (table->rd_rel->relpersistence == RELPERSISTENCE_TEMP)
        detail = "Other sessions cannot write to a temporary table.";
    else if (table->rd_rel->relispartition)
        detail = "It is a partition. Attach the partitioned table.";
    else if (table->rd_rel->relkind == RELKIND_RELATION &&
             find_inheritance_children(RelationGetRelid(table), NoLock) != NIL)
        detail = "Its inheritance children would not have its triggers.";

    if (detail)
        ereport(ERROR, errcode(ERRCODE_SAGA_ATTACHMENT),
                errmsg("cannot attach table \"%s\"", RelationGetRelationName(table)),
                errdetail("%s", detail));
}

static bool LeadsAnIndex(Relation table, AttrNumber column)
{
    bool found = false;
    ListCell *cell;

    foreach (cell, RelationGetIndexList(table)) {
        Relation index = index_open(lfirst_oid(cell), AccessShareLock);

        found |= index->rd_index->indisvalid && index->rd_index->indkey.values[0] == column &&
                 (index->rd_rel->relam == BTREE_AM_OID || index->rd_rel->relam == HASH_AM_OID) &&
                 index->rd_indcollation[0] == Column(table, column)->attcollation &&
                 RelationGetIndexPredicate(index) == NIL;
        index_close(index, AccessShareLock);
    }
    return found;
}

static void RefuseColumnIf(const char *detail, Relation table, Form_pg_attribute column, const char *use)
{
    if (detail)
        ereport(ERROR, errcode(ERRCODE_SAGA_ATTACHMENT),
                errmsg("column \"%s\" of table \"%s\" cannot be the %s", NameStr(column->attname),
                       RelationGetRelationName(table), use),
                errdetail("%s", detail));
}

static void CheckIdColumn(Relation table, const Attachment *attachment)
{
    Form_pg_attribute column = Column(table, attachment->idColumn);
    const char *detail = NULL;

    if (!OidIsValid(KeySearchType(attachment->idType)))
        detail = psprintf("It is of type %s, and a key is an integer, uuid, text or varchar.",
                          format_type_be(column->atttypid));
    else if (OidIsValid(column->attcollation) && !get_collation_isdeterministic(column->attcollation))
        detail = "Its collation is nondeterministic, and saga ids are compared byte by byte.";
    else if (!LeadsAnIndex(table, attachment->idColumn))
        detail = "No index begins with it, so every change of state would scan the table.";
    RefuseColumnIf(detail, table, column, "id_column");
}

static void CheckStateColumn(Relation table, const Attachment *attachment)
{
    Form_pg_attribute column = Column(table, attachment->stateColumn);
    const char *detail = NULL;

    if (attachment->stateColumn == attachment->idColumn)
        detail = "It is the id_column.";
    else if (column->attgenerated || column->attidentity)
        detail = "It is generated.";
    RefuseColumnIf(detail, table, column, "state_column");
}

static void CheckStatesExist(const Attachment *attachment, List *states)
{
    for (int i = 0; i < list_length(attachment->states); i += 2) {
        char *state = list_nth(attachment->states, i);
        StringInfoData known;

        if (list_member(states, makeString(state)))
            continue;
        initStringInfo(&known);
        foreach_ptr (String, name, states)
            appendStringInfo(&known, "%s%s", known.len > 0 ? ", " : "", strVal(name));
        ereport(ERROR, errcode(ERRCODE_SAGA_ATTACHMENT),
                errmsg("saga definition \"%s\" has no state \"%s\"", attachment->definition, state),
                errhint("Its states are %s.", known.data));
    }
}

typedef struct Trial {
    const char *table;
    const char *state;
} Trial;

static void NameTrial(void *argument)
{
    const Trial *trial = argument;

    errcontext("checking that the state_column of table \"%s\" can hold the value for state \"%s\"",
               trial->table, trial->state);
}

static void TryCheckConstraints(const Attachment *attachment, const char *value)
{
    QueryResult checks = RUN_SQL("SELECT conname::text, pg_get_expr(conbin, conrelid) FROM pg_constraint"
                                 " WHERE conrelid = $1 AND contype = 'c' AND conkey = ARRAY[$2]",
                                 OidValue(attachment->relation), SmallintValue(attachment->stateColumn));
    Value parameter = DatumValue(UNKNOWNOID, CStringGetDatum(value));

    for (uint64 row = 0; row < checks.count; row++) {
        char *sql = psprintf("SELECT FROM (SELECT $1) r (%s) WHERE NOT (%s)",
                             ColumnSql(attachment, attachment->stateColumn), ResultText(checks, row, 1));

        if (RunAsTableOwner(attachment, sql, &parameter, 1).count > 0)
            ereport(
                ERROR, errcode(ERRCODE_CHECK_VIOLATION),
                errmsg("value \"%s\" violates check constraint \"%s\"", value, ResultText(checks, row, 0)));
    }
}

/* A table of statuses is passed over unless the owner can see all of it. */
static void TryForeignKeys(const Attachment *attachment, const char *value)
{
    static KeptQuery findKeys = {
        .sql = "SELECT k.conname::text,"
               "       format('SELECT FROM %s WHERE %I OPERATOR(%s.%s) $1',"
               "              k.confrelid::regclass, a.attname, o.oprnamespace::regnamespace, o.oprname)"
               " FROM pg_constraint k JOIN pg_class t ON t.oid = k.confrelid"
               " JOIN pg_attribute a ON a.attrelid = t.oid AND a.attnum = k.confkey[1]"
               " JOIN pg_operator o ON o.oid = k.conpfeqop[1]"
               " WHERE k.conrelid = $1 AND k.contype = 'f' AND k.conkey = ARRAY[$2] AND k.conparentid = 0"
               "   AND NOT t.relrowsecurity AND has_column_privilege($3, t.oid, a.attnum, 'SELECT')"
               "   AND has_schema_privilege($3, t.relnamespace, 'USAGE')"
               "   AND has_schema_privilege($3, o.oprnamespace, 'USAGE')"};
    QueryResult keys = RUN(&findKeys, OidValue(attachment->relation), SmallintValue(attachment->stateColumn),
                           OidValue(attachment->owner));
    Value parameter = DatumValue(UNKNOWNOID, CStringGetDatum(value));

    for (uint64 row = 0; row < keys.count; row++)
        if (RunAsTableOwner(attachment, ResultText(keys, row, 1), &parameter, 1).count == 0)
            ereport(ERROR, errcode(ERRCODE_FOREIGN_KEY_VIOLATION),
                    errmsg("value \"%s\" violates foreign key constraint \"%s\"", value,
                           ResultText(keys, row, 0)));
}

/* Tries each state's value on the column's type, and on the constraints that read only this column. */
static void CheckValues(const Attachment *attachment, List *states)
{
    foreach_ptr (String, name, states) {
        Trial trial = {get_rel_name(attachment->relation), strVal(name)};
        const char *value = AttachmentValue(attachment, trial.state);
        ErrorContextCallback context = {error_context_stack, NameTrial, &trial};

        if (!value)
            continue;
        error_context_stack = &context;
        RunAsTableOwner(attachment, "SELECT $1", VALUE_LIST(DatumValue(UNKNOWNOID, CStringGetDatum(value))));
        TryCheckConstraints(attachment, value);
        TryForeignKeys(attachment, value);
        error_context_stack = context.previous;
    }
}

/* Both would start a saga of the same id, so every insert would fail. */
static void CheckIdsDiffer(Relation table, const Attachment *attachment)
{
    foreach_ptr (const Attachment, other, AttachmentReadAll(table)) {
        if (attachment->startsOnInsert && other->startsOnInsert && other->idColumn == attachment->idColumn &&
            strcmp(other->idPrefix, attachment->idPrefix) == 0 &&
            strcmp(other->definition, attachment->definition) != 0)
            ereport(ERROR, errcode(ERRCODE_SAGA_ATTACHMENT),
                    errmsg("table \"%s\" already starts sagas with id_prefix \"%s\"",
                           RelationGetRelationName(table), other->idPrefix),
                    errdetail("They are of definition \"%s\".", other->definition),
                    errhint("Give each definition a prefix of its own."));
    }
}

static List *WithState(List *states, const char *state)
{
    return state == NULL ? states : list_append_unique(states, makeString(pstrdup(state)));
}

static int CompareStates(const ListCell *left, const ListCell *right)
{
    return strcmp(strVal(lfirst(left)), strVal(lfirst(right)));
}

static List *WithStatesOf(List *states, const SagaPlan *plan)
{
    char label[LABEL_SIZE];

    for (int status = STATUS_RUNNING; status <= STATUS_CANCELLED; status++)
        states = WithState(states, status == STATUS_RUNNING ? FIRST_STATE : StatusNames[status]);
    for (const StepPlan *step = plan->steps; step < plan->steps + plan->stepCount; step++) {
        states = WithState(states, step->state);
        for (Holdup holdup = 0; holdup < HOLDUPS; holdup++)
            states = WithState(states, MachineStepState(step, holdup, label));
    }
    list_sort(states, CompareStates);
    return states;
}

/* The names, as String, of the children that stand by until the parent has decided. */
static List *ChildrenThatStandBy(const Definition *parent)
{
    List *names = NIL;

    for (int step = 0; step < parent->plan.stepCount; step++) {
        foreach_ptr (char, name, parent->plan.steps[step].hasUndo ? parent->specs[step].children : NIL)
            names = list_append_unique(names, makeString(name));
    }
    return names;
}

/* A map may name the state before any parent is defined. */
static bool MayStandBy(const Attachment *attachment, const Definition *latest)
{
    ListCell *cell;

    if (attachment->mapsStates && latest->plan.pivot == NO_STEP &&
        AttachmentValue(attachment, STANDING_BY_STATE) != NULL)
        return true;
    foreach (cell, FindParentDefinitionIds(attachment->definition)) {
        if (list_member(ChildrenThatStandBy(DefinitionById(lfirst_int(cell))),
                        makeString(pstrdup(attachment->definition))))
            return true;
    }
    return false;
}

void CheckAttachment(Relation table, const Attachment *attachment)
{
    const Definition *latest = LatestDefinition(attachment->definition);
    ListCell *cell;

    if (latest == NULL)
        ereport(ERROR, errcode(ERRCODE_SAGA_DEFINITION_NOT_FOUND),
                errmsg("saga definition \"%s\" does not exist", attachment->definition));
    CheckTable(table);
    CheckIdColumn(table, attachment);
    CheckIdsDiffer(table, attachment);
    if (attachment->stateColumn == InvalidAttrNumber)
        return;

    List *states = WithState(NIL, MayStandBy(attachment, latest) ? STANDING_BY_STATE : NULL);

    states = WithStatesOf(states, &latest->plan);
    foreach (cell, FindEarlierDefinitionIds(&latest->row))
        states = WithStatesOf(states, &DefinitionById(lfirst_int(cell))->plan);
    CheckStateColumn(table, attachment);
    CheckStatesExist(attachment, states);
    CheckValues(attachment, states);
}

static void CheckTablesOf(const char *definition, List *states)
{
    ListCell *cell;

    foreach (cell, AttachedTables(&(SagaState){.definition = definition}, 1)) {
        Relation table = try_table_open(lfirst_oid(cell), AccessShareLock);

        if (!table)
            continue;

        const Attachment *attachment = AttachmentRead(table, definition);

        table_close(table, NoLock);
        /* A map omits the new states, and they leave the column alone. */
        if (attachment && attachment->stateColumn != InvalidAttrNumber && !attachment->mapsStates)
            CheckValues(attachment, states);
    }
}

void AttachCheckStates(const char *name, const Definition *definition)
{
    CheckTablesOf(name, WithStatesOf(NIL, &definition->plan));
    foreach_ptr (String, child, ChildrenThatStandBy(definition))
        CheckTablesOf(strVal(child), WithState(NIL, STANDING_BY_STATE));
}
