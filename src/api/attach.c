/* saga_attach and saga_detach. */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "catalog/objectaddress.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/syscache.h"

#include "attach/attachment.h"
#include "pg/engine.h"
#include "pg/json.h"
#include "pg/problem.h"

static void CheckOwnsTable(Oid relation)
{
    HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relation));

    if (!tuple)
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
                errmsg("relation with OID %u does not exist", relation));

    FormData_pg_class table = *(Form_pg_class)GETSTRUCT(tuple);
    ReleaseSysCache(tuple);

    if (!has_privs_of_role(GetUserId(), table.relowner))
        aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(table.relkind), NameStr(table.relname));
    if (table.relkind != RELKIND_RELATION && table.relkind != RELKIND_PARTITIONED_TABLE)
        ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
                errmsg("\"%s\" is not a table", NameStr(table.relname)));
}

/* Checked before the lock too, so that a stranger cannot hold the table up. */
static Relation OpenOwnTable(FunctionCallInfo fcinfo)
{
    RaiseIfProblem(CheckGiven("relation", !PG_ARGISNULL(0)));
    CheckOwnsTable(PG_GETARG_OID(0));

    Relation table = relation_open(PG_GETARG_OID(0), AccessExclusiveLock);
    CheckOwnsTable(PG_GETARG_OID(0));
    return table;
}

static AttrNumber FindColumn(Relation table, Name name)
{
    AttrNumber column = get_attnum(RelationGetRelid(table), NameStr(*name));

    if (column <= 0)
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
                errmsg("column \"%s\" of table \"%s\" does not exist", NameStr(*name),
                       RelationGetRelationName(table)));
    return column;
}

static char *ScalarText(const JsonbValue *value, const char *state)
{
    switch (value->type) {
    case jbvString:
        return pnstrdup(value->val.string.val, value->val.string.len);
    case jbvNumeric:
        return numeric_normalize(value->val.numeric);
    case jbvBool:
        return pstrdup(value->val.boolean ? "true" : "false");
    default:
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("the value for state \"%s\" must be a string, a number or a boolean, not %s", state,
                       JsonTypePhrase(value)),
                errhint("Omit a state to leave the column alone in it."));
    }
}

static List *ReadStates(Jsonb *json)
{
    RaiseIfProblem(CheckJson("states", json));
    if (!JB_ROOT_IS_OBJECT(json))
        RaiseIfProblem(WrongType("states", "a JSON object", JsonRoot(json), NULL));

    JsonbIterator *iterator = JsonbIteratorInit(&json->root);
    JsonbValue value;
    char *state;
    List *states = NIL;

    while (JsonNextField(&iterator, &state, &value))
        states = lappend(lappend(states, state), ScalarText(&value, state));
    return states;
}

static Attachment ReadOptions(FunctionCallInfo fcinfo)
{
    static const char *const writePolicies[] = {"refuse", "ignore"};
    Jsonb *states = JsonbArgument(fcinfo, 4);
    Attachment attachment = {.definition = IdArgument(fcinfo, 1, "definition"),
                             .idPrefix = TextArgument(fcinfo, 5),
                             .searchPath = CallerSearchPath(),
                             .mapsStates = states != NULL,
                             .states = states ? ReadStates(states) : NIL};

    RaiseIfProblem(CheckGiven("id_column", !PG_ARGISNULL(2)));
    RaiseIfProblem(CheckGiven("id_prefix", attachment.idPrefix != NULL));
    RaiseIfProblem(CheckGiven("start_on_insert", !PG_ARGISNULL(6)));
    attachment.ignoresWrites =
        ChoiceOf("on_write", TextArgument(fcinfo, 7), writePolicies, lengthof(writePolicies)) == 1;
    if (attachment.idPrefix && strlen(attachment.idPrefix) >= MAX_ID_BYTES)
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("id_prefix leaves no room for a key in an id of %d bytes", MAX_ID_BYTES));
    if (states && PG_ARGISNULL(3))
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("states needs a state_column"));

    attachment.startsOnInsert = PG_GETARG_BOOL(6);
    return attachment;
}

SQL_FUNCTION(saga_attach)
{
    PreventCommandIfReadOnly("saga_attach()");

    Attachment attachment = ReadOptions(fcinfo);
    Relation table = OpenOwnTable(fcinfo);

    attachment.relation = RelationGetRelid(table);
    attachment.owner = table->rd_rel->relowner;
    attachment.idColumn = FindColumn(table, PG_GETARG_NAME(2));
    attachment.stateColumn = PG_ARGISNULL(3) ? InvalidAttrNumber : FindColumn(table, PG_GETARG_NAME(3));
    attachment.idType = getBaseType(get_atttype(attachment.relation, attachment.idColumn));

    Engine engine = EngineEnter();
    CheckAttachment(table, &attachment);
    AttachmentDrop(table, attachment.definition);
    AttachmentCreate(table, &attachment);
    relation_close(table, NoLock);
    TendPartitions();
    RememberAttachedNames();
    CatchUpAllRows(attachment.definition, CallEndsTransaction(fcinfo));
    EngineLeave(&engine);
    PG_RETURN_VOID();
}

SQL_FUNCTION(saga_detach)
{
    PreventCommandIfReadOnly("saga_detach()");

    char *definition = IdArgument(fcinfo, 1, "definition");
    Relation table = OpenOwnTable(fcinfo);

    bool wasRemembered = ForgetAttachedName(RelationGetRelid(table), definition);

    if (!AttachmentDrop(table, definition) && !wasRemembered)
        ereport(ERROR, errcode(ERRCODE_SAGA_ATTACHMENT),
                errmsg("table \"%s\" is not attached to definition \"%s\"", RelationGetRelationName(table),
                       definition));
    relation_close(table, NoLock);
    TendPartitions();
    PG_RETURN_VOID();
}
