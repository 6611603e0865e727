#include "storage/access.h"

#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "commands/extension.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "pg/catalog.h"
#include "pg/engine.h"
#include "pg/query.h"
#include "storage/definitions.h"

static bool IsChanging;

Oid RecordTable(void)
{
    return FindOwnRelation("access");
}

/* PostgreSQL fails the second of two transactions that change one object's privileges, so they take turns. */
void LockRecord(void)
{
    LockRelationOid(RecordTable(), ShareRowExclusiveLock);
}

/* Runs the first column of each row as the owner. */
static void RunStatements(QueryResult statements)
{
    Impersonation saved;

    ImpersonationBegin(&saved, CatalogOwner(), "pg_catalog, pg_temp");
    IsChanging = true;
    PG_TRY();
    {
        for (uint64 row = 0; row < statements.count; row++)
            if (SPI_execute(ResultText(statements, row, 0), false, 0) != SPI_OK_UTILITY)
                elog(ERROR, "could not run \"%s\"", ResultText(statements, row, 0));
    }
    PG_FINALLY();
    {
        IsChanging = false;
    }
    PG_END_TRY();
    ImpersonationEnd(&saved);
}

char *AlignPrivileges(const Oid *onlyRole)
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
    Value role = onlyRole == NULL ? NullValue(OIDOID) : OidValue(*onlyRole);
    QueryResult changes = RUN(&findChanges, role);

    if (changes.count == 0)
        return NULL;
    RunStatements(changes);

    /* CASCADE misses a column privilege that was passed on under a grant option for the whole table. */
    bool hasRevoked = ResultBool(changes, 0, 4);
    QueryResult left = hasRevoked ? RUN(&findChanges, role) : (QueryResult){0};

    if (left.count > 0)
        ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
                errmsg("cannot take back the privileges of %s on %s", ResultText(left, 0, 3),
                       ResultText(left, 0, 2)),
                errdetail("They were not granted by its owner."),
                errhint("Have the role that granted them revoke them. psql's \\dp names it."));
    return ResultText(changes, 0, 1);
}

bool IsChangingPrivileges(void)
{
    return IsChanging;
}

bool IsRecordedAdmin(Oid role)
{
    return pg_attribute_aclcheck(RecordTable(), get_attnum(RecordTable(), "admin"), role, ACL_SELECT) ==
           ACLCHECK_OK;
}

void RecordAccess(const char *grantee, const char *kind, bool isGiven)
{
    RUN_SQL("SELECT saga.record_access($1::name, $2, $3)", TextValue(grantee), TextValue(kind),
            BoolValue(isGiven));
}

/* Only on objects from before the update: nobody can be relying on a new one. */
static void WarnOfLostPrivileges(void)
{
    const char *roles = ResultText(
        READ_LATEST(
            "SELECT string_agg(DISTINCT role, ', ' ORDER BY role) FROM saga.holding"
            " WHERE NOT held <@ due AND object IN (SELECT object FROM saga.member"
            "  WHERE (is_public OR classid <> $1)"
            "  AND objid = ANY (nullif(current_setting('saga_update.earlier_objects', true), '')::oid[]))",
            OidValue(ProcedureRelationId)),
        0, 0);

    if (roles != NULL)
        ereport(WARNING, errmsg("privileges that saga_grant did not give were taken from %s", roles),
                errhint(ACCESS_HINT));
}

void SealPrivileges(void)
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

    WarnOfLostPrivileges();

    QueryResult record = QueryRun(&copyRecord, NULL, 0);

    RunStatements(QueryRun(&revokeAll, NULL, 0));
    /* After an error, PostgreSQL ends the script and clears this itself. */
    creating_extension = false;
    RunStatements(record);
    AlignPrivileges(NULL);
    creating_extension = true;
}
