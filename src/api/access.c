/* saga_grant and saga_revoke, and what undoes any other GRANT on our objects. */
#include "postgres.h"

#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "commands/event_trigger.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "parser/parse_func.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "pg/catalog.h"
#include "pg/engine.h"
#include "pg/problem.h"
#include "pg/query.h"
#include "storage/access.h"

static Oid ExtensionId(void)
{
    return get_extension_oid("saga_ext", false);
}

static bool IsInOwnScript(void)
{
    return creating_extension && CurrentExtensionObject == ExtensionId();
}

/* EXECUTE says the same, unless event triggers were off when someone granted it. */
static void CheckIsAdmin(const char *function)
{
    if (!has_privs_of_role(GetUserId(), CatalogOwner()) && !IsRecordedAdmin(GetUserId()))
        aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FUNCTION, function);
}

static Datum ChangeAccess(FunctionCallInfo fcinfo, bool isGiven)
{
    const char *grantee = PG_ARGISNULL(0) ? NULL : NameStr(*PG_GETARG_NAME(0));
    Engine engine = EngineEnter();

    LockRecord();
    CheckIsAdmin(isGiven ? "saga_grant" : "saga_revoke");
    RecordAccess(grantee, TextArgument(fcinfo, 1), isGiven);
    AlignPrivileges(&(Oid){get_role_oid(grantee, false)});
    EngineLeave(&engine);
    PG_RETURN_VOID();
}

SQL_FUNCTION(saga_grant)
{
    return ChangeAccess(fcinfo, true);
}

SQL_FUNCTION(saga_revoke)
{
    return ChangeAccess(fcinfo, false);
}

/*
 * Ends each script. What a script grants counts as the extension's initial
 * privileges, which pg_dump leaves out and DROP ROLE overlooks. So the script
 * leaves every object to its owner, and the roles get theirs as if from outside.
 */
SQL_FUNCTION(saga_seal_privileges)
{
    if (!IsInOwnScript())
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("saga.seal_privileges() can only be called from a script of saga_ext"));
    Engine engine = EngineEnter();
    SealPrivileges();
    EngineLeave(&engine);
    PG_RETURN_VOID();
}

static bool IsMember(Oid catalog, Oid object)
{
    return getExtensionOfObject(catalog, object) == ExtensionId();
}

static bool NamesOurObject(const GrantStmt *grant, Node *object)
{
    if (grant->targtype == ACL_TARGET_ALL_IN_SCHEMA)
        return strcmp(strVal(object), "saga") == 0 ||
               OidIsValid(get_relname_relid("saga_instances", get_namespace_oid(strVal(object), true)));

    switch (grant->objtype) {
    case OBJECT_SCHEMA:
        return strcmp(strVal(object), "saga") == 0;
    case OBJECT_TABLE:
    case OBJECT_SEQUENCE:
        return IsMember(RelationRelationId, RangeVarGetRelid((RangeVar *)object, NoLock, true));
    case OBJECT_FUNCTION:
    case OBJECT_PROCEDURE:
    case OBJECT_ROUTINE:
        return IsMember(ProcedureRelationId,
                        LookupFuncWithArgs(grant->objtype, (ObjectWithArgs *)object, true));
    default:
        return false;
    }
}

/* Any other GRANT in the database must neither wait for us nor cost more. */
static bool MayChangeOurPrivileges(const Node *statement)
{
    if (IsA(statement, CreateSchemaStmt)) {
        foreach_ptr (Node, element, ((const CreateSchemaStmt *)statement)->schemaElts)
            if (IsA(element, GrantStmt))
                return true;
    } else if (IsA(statement, GrantStmt)) {
        foreach_ptr (Node, object, ((const GrantStmt *)statement)->objects)
            if (NamesOurObject((const GrantStmt *)statement, object))
                return true;
    }
    return false;
}

/* NULL unless the statement names just one role, as each in a dump does. */
static const Oid *OnlyGranteeOf(const Node *statement, Oid *id)
{
    if (!IsA(statement, GrantStmt) || list_length(((const GrantStmt *)statement)->grantees) != 1)
        return NULL;

    const RoleSpec *role = linitial_node(RoleSpec, ((const GrantStmt *)statement)->grantees);

    *id = role->roletype == ROLESPEC_PUBLIC ? ACL_ID_PUBLIC : get_rolespec_oid(role, false);
    return id;
}

/*
 * Of a dump's grants only the record's matter. The others would be undone one by one, or fail if they
 * are made by a role that could once pass privileges on. Each becomes a GRANT on all objects of no schema.
 */
static void SkipGrantOfDump(Node *statement)
{
    if (!IsA(statement, GrantStmt))
        return;

    GrantStmt *grant = (GrantStmt *)statement;

    if (!grant->is_grant || grant->targtype != ACL_TARGET_OBJECT || list_length(grant->objects) != 1)
        return;
    if (grant->objtype == OBJECT_TABLE && superuser() &&
        RangeVarGetRelid(linitial_node(RangeVar, grant->objects), NoLock, true) == RecordTable())
        return;
    grant->targtype = ACL_TARGET_ALL_IN_SCHEMA;
    grant->objects = NIL;
}

/* The statement is undone and not refused, since a blanket GRANT is meant for the schema's other objects. */
SQL_FUNCTION(saga_privileges_change)
{
    const EventTriggerData *event = EventTriggerOf(fcinfo);

    if (IsChangingPrivileges() || QueryIsRunning() || IsInOwnScript() ||
        !MayChangeOurPrivileges(event->parsetree))
        PG_RETURN_VOID();

    bool isRestoring = IsRestoringDump();

    LockRecord();
    if (strcmp(event->event, "ddl_command_start") == 0) {
        if (isRestoring)
            SkipGrantOfDump(event->parsetree);
        PG_RETURN_VOID();
    }

    Engine engine = EngineEnter();
    const char *roles = AlignPrivileges(OnlyGranteeOf(event->parsetree, &(Oid){0}));

    if (roles != NULL && !isRestoring)
        ereport(WARNING, errcode(ERRCODE_WARNING_PRIVILEGE_NOT_GRANTED),
                errmsg("GRANT and REVOKE do not apply to the objects of saga_ext"),
                errdetail("The privileges of %s on them were set to what their kinds of access give.", roles),
                errhint(ACCESS_HINT));
    EngineLeave(&engine);
    PG_RETURN_VOID();
}
