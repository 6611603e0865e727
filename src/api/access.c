/*
 * Who may use the extension. The column privileges of saga.access are the one
 * record, and every other privilege on our objects is kept equal to what it
 * gives. PostgreSQL then does the checking, also in users' views and functions.
 */
#include "postgres.h"

#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "commands/event_trigger.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "parser/parse_func.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "attach/attachment.h"
#include "pg/catalog.h"
#include "pg/engine.h"
#include "pg/query.h"

#define ACCESS_HINT "Use saga_grant(role, kind) and saga_revoke(role, kind)."

static bool IsChangingPrivileges;

static Oid ExtensionId(void)
{
    return get_extension_oid("saga_ext", false);
}

static bool IsInOwnScript(void)
{
    return creating_extension && CurrentExtensionObject == ExtensionId();
}

static Oid RecordTable(void)
{
    return get_relname_relid("access", get_namespace_oid("saga", false));
}

/* PostgreSQL fails the second of two transactions that change one object's privileges, so they take turns. */
static void LockRecord(void)
{
    LockRelationOid(RecordTable(), ShareRowExclusiveLock);
}

/* Runs the first column of each row as the owner. */
static void RunStatements(QueryResult statements)
{
    Impersonation saved;

    ImpersonationBegin(&saved, CatalogOwner(), "pg_catalog, pg_temp");
    IsChangingPrivileges = true;
    PG_TRY();
    {
        for (uint64 row = 0; row < statements.count; row++)
            if (SPI_execute(ResultText(statements, row, 0), false, 0) != SPI_OK_UTILITY)
                elog(ERROR, "could not run \"%s\"", ResultText(statements, row, 0));
    }
    PG_FINALLY();
    {
        IsChangingPrivileges = false;
    }
    PG_END_TRY();
    ImpersonationEnd(&saved);
}

/* Makes a role's privileges equal to the record, or with NULL everyone's. Returns whose were not, or NULL. */
static char *AlignPrivileges(Value role)
{
    /* Revoking on a table revokes on its columns too, so what is due is granted again. */
    static KeptQuery findChanges = {
        .sql =
            "WITH wrong AS (SELECT * FROM saga.holding WHERE ($1 IS NULL OR grantee = $1)"
            "  AND NOT (held <@ due AND due <@ held))"
            " SELECT concat(CASE WHEN revokes THEN format('REVOKE ALL ON %s FROM %s CASCADE;', object, "
            "roles) END,"
            "   'GRANT ' || nullif(array_to_string(due, ', '), '') || ' ON ' || object || ' TO ' || roles),"
            "  (SELECT string_agg(DISTINCT role, ', ' ORDER BY role) FROM wrong), object, roles, revokes"
            " FROM (SELECT object, due, NOT held <@ due AS revokes, string_agg(role, ', ') AS roles"
            "  FROM wrong GROUP BY 1, 2, 3) change ORDER BY revokes DESC",
        .readsLatest = true};
    QueryResult changes = RUN(&findChanges, role);

    if (changes.count == 0)
        return NULL;
    RunStatements(changes);

    /* CASCADE misses a column privilege that was passed on under a grant option for the whole table. */
    bool hasRevoked = DatumGetBool(ResultDatum(changes, 0, 4));
    QueryResult left = hasRevoked ? RUN(&findChanges, role) : (QueryResult){0};

    if (left.count > 0)
        ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
                errmsg("cannot take back the privileges of %s on %s", ResultText(left, 0, 3),
                       ResultText(left, 0, 2)),
                errdetail("They were not granted by its owner."),
                errhint("Have the role that granted them revoke them. psql's \\dp names it."));
    return ResultText(changes, 0, 1);
}

/* EXECUTE says the same, unless event triggers were off when someone granted it. */
static void CheckIsAdmin(const char *function)
{
    Oid record = RecordTable();

    if (!has_privs_of_role(GetUserId(), CatalogOwner()) &&
        pg_attribute_aclcheck(record, get_attnum(record, "admin"), GetUserId(), ACL_SELECT) != ACLCHECK_OK)
        aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FUNCTION, function);
}

static Value ArgumentValue(FunctionCallInfo fcinfo, int position, Oid type)
{
    return NullIf(PG_ARGISNULL(position), DatumValue(type, PG_GETARG_DATUM(position)));
}

static Datum ChangeAccess(FunctionCallInfo fcinfo, bool isGiven)
{
    static KeptQuery record = {.sql = "SELECT saga.record_access($1, $2, $3)"};
    Engine engine;

    EngineEnter(&engine);
    LockRecord();
    CheckIsAdmin(isGiven ? "saga_grant" : "saga_revoke");
    RUN(&record, ArgumentValue(fcinfo, 0, NAMEOID), ArgumentValue(fcinfo, 1, TEXTOID), BoolValue(isGiven));
    AlignPrivileges(DatumValue(OIDOID, ObjectIdGetDatum(get_role_oid(NameStr(*PG_GETARG_NAME(0)), false))));
    EngineLeave(&engine);
    PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(saga_grant);
Datum saga_grant(PG_FUNCTION_ARGS)
{
    return ChangeAccess(fcinfo, true);
}

PG_FUNCTION_INFO_V1(saga_revoke);
Datum saga_revoke(PG_FUNCTION_ARGS)
{
    return ChangeAccess(fcinfo, false);
}

/* Only on objects from before the update: nobody can be relying on a new one. */
static void WarnOfLostPrivileges(void)
{
    static KeptQuery findRoles = {
        .sql = "SELECT string_agg(DISTINCT role, ', ' ORDER BY role) FROM saga.holding"
               " WHERE NOT held <@ due AND object IN (SELECT object FROM saga.member"
               "  WHERE (is_public OR classid <> $1)"
               "  AND objid = ANY (nullif(current_setting('saga_update.earlier_objects', true), '')::oid[]))",
        .readsLatest = true};
    const char *roles = ResultText(RUN(&findRoles, DatumValue(OIDOID, ProcedureRelationId)), 0, 0);

    if (roles != NULL)
        ereport(WARNING, errmsg("privileges that saga_grant did not give were taken from %s", roles),
                errhint(ACCESS_HINT));
}

/*
 * Ends each script. What a script grants counts as the extension's initial
 * privileges, which pg_dump leaves out and DROP ROLE overlooks. So the script
 * leaves every object to its owner, and the roles get theirs as if from outside.
 */
PG_FUNCTION_INFO_V1(saga_seal_privileges);
Datum saga_seal_privileges(PG_FUNCTION_ARGS)
{
    static KeptQuery copyRecord = {
        .sql = "SELECT format('GRANT SELECT (%I) ON saga.access TO %s', kind,"
               " string_agg(grantee::regrole::text, ', ')) FROM saga.grantee GROUP BY kind",
        .readsLatest = true};
    static KeptQuery revokeAll = {
        .sql = "SELECT format('REVOKE ALL ON %s FROM %s CASCADE', object, string_agg(DISTINCT role, ', '))"
               " FROM (SELECT object, 'PUBLIC' AS role FROM saga.member"
               "  UNION ALL SELECT object, role FROM saga.holding"
               "  UNION ALL SELECT object, grantee::regrole::text FROM saga.member, aclexplode(acl)"
               "   WHERE grantee NOT IN (0, owner)) holder GROUP BY object",
        .readsLatest = true};
    Engine engine;

    if (!IsInOwnScript())
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("saga.seal_privileges() can only be called from a script of saga_ext"));
    EngineEnter(&engine);
    WarnOfLostPrivileges();

    QueryResult record = QueryRun(&copyRecord, NULL, 0);

    RunStatements(QueryRun(&revokeAll, NULL, 0));
    /* After an error, PostgreSQL ends the script and clears this itself. */
    creating_extension = false;
    RunStatements(record);
    AlignPrivileges(NullValue(OIDOID));
    creating_extension = true;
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
    ListCell *cell;

    if (IsA(statement, CreateSchemaStmt)) {
        foreach (cell, ((const CreateSchemaStmt *)statement)->schemaElts)
            if (IsA(lfirst(cell), GrantStmt))
                return true;
    } else if (IsA(statement, GrantStmt)) {
        foreach (cell, ((const GrantStmt *)statement)->objects)
            if (NamesOurObject((const GrantStmt *)statement, lfirst(cell)))
                return true;
    }
    return false;
}

/* NULL unless the statement names just one role, as each in a dump does. */
static Value OnlyGranteeOf(const Node *statement)
{
    if (!IsA(statement, GrantStmt) || list_length(((const GrantStmt *)statement)->grantees) != 1)
        return NullValue(OIDOID);

    const RoleSpec *role = linitial_node(RoleSpec, ((const GrantStmt *)statement)->grantees);

    return DatumValue(OIDOID,
                      role->roletype == ROLESPEC_PUBLIC ? ACL_ID_PUBLIC : get_rolespec_oid(role, false));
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
PG_FUNCTION_INFO_V1(saga_privileges_change);
Datum saga_privileges_change(PG_FUNCTION_ARGS)
{
    if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
        ereport(ERROR, errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
                errmsg("function must be called by an event trigger"));

    const EventTriggerData *event = (EventTriggerData *)fcinfo->context;

    if (IsChangingPrivileges || QueryIsRunning() || IsInOwnScript() ||
        !MayChangeOurPrivileges(event->parsetree))
        PG_RETURN_VOID();

    bool isRestoring = IsRestoringDump();

    LockRecord();
    if (strcmp(event->event, "ddl_command_start") == 0) {
        if (isRestoring)
            SkipGrantOfDump(event->parsetree);
        PG_RETURN_VOID();
    }

    Engine engine;

    EngineEnter(&engine);

    const char *roles = AlignPrivileges(OnlyGranteeOf(event->parsetree));

    if (roles != NULL && !isRestoring)
        ereport(WARNING, errcode(ERRCODE_WARNING_PRIVILEGE_NOT_GRANTED),
                errmsg("GRANT and REVOKE do not apply to the objects of saga_ext"),
                errdetail("The privileges of %s on them were set to what their kinds of access give.", roles),
                errhint(ACCESS_HINT));
    EngineLeave(&engine);
    PG_RETURN_VOID();
}
