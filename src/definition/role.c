#include "definition/role.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "commands/extension.h"
#include "commands/trigger.h"
#include "common/hashfn.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

#include "pg/catalog.h"
#include "pg/engine.h"
#include "pg/json.h"

#define MARKER_NAME_BYTES 24

/* Without decoding, so that no definition can fail a restore. */
static bool HasFunctionStep(const JsonbValue *steps)
{
    check_stack_depth();
    for (int i = 0; JsonIsArray(steps) && i < JsonLength(steps); i++) {
        const JsonbValue *step = JsonElement(steps, i);

        if (JsonField(step, "function") != NULL || HasFunctionStep(JsonField(step, "parallel")))
            return true;
    }
    return false;
}

/* The hash keeps a marker that came with a schema from fitting some other definition's row. */
char *RoleMarkerName(const char *name, int32 version, Jsonb *json)
{
    if (!HasFunctionStep(JsonField(JsonRoot(json), "steps")))
        return NULL;

    uint64 seed = hash_bytes_extended((const unsigned char *)name, (int)strlen(name), 0);
    uint64 hash =
        hash_bytes_extended((const unsigned char *)VARDATA(json), (int)VARSIZE(json) - VARHDRSZ, seed);
    char *plain = pnstrdup(name, MARKER_NAME_BYTES);

    for (char *letter = plain; *letter != '\0'; letter++) {
        *letter = (char)pg_ascii_tolower((unsigned char)*letter);
        if (strchr("abcdefghijklmnopqrstuvwxyz0123456789", *letter) == NULL)
            *letter = '_';
    }
    return psprintf("role_of_%s_v%d_%016llx", plain, version, (unsigned long long)hash);
}

static void Execute(const char *sql)
{
    if (SPI_execute(sql, false, 0) < 0)
        elog(ERROR, "could not execute \"%s\"", sql);
}

void CreateRoleMarker(const char *marker, Oid role)
{
    const char *function = psprintf("FUNCTION %s()", quote_qualified_identifier("saga", marker));
    const char *owner = quote_identifier(GetUserNameFromId(role, false));

    if (OidIsValid(FindOwnFunction(marker)))
        Execute(psprintf("DROP %s", function));
    Execute(psprintf("CREATE %s RETURNS void LANGUAGE sql AS ''", function));
    Execute(psprintf(
        "COMMENT ON %s IS 'Never called. Its owner runs the function steps of one version of a saga.'",
        function));
    Execute(psprintf("REVOKE ALL ON %s FROM PUBLIC", function));
    Execute(psprintf("ALTER %s OWNER TO %s", function, owner));
    Execute(psprintf("GRANT EXECUTE ON %s TO %s WITH GRANT OPTION", function, owner));
    /* A member would be left out of dumps. */
    if (creating_extension)
        Execute(psprintf("ALTER EXTENSION %s DROP %s",
                         quote_identifier(get_extension_name(CurrentExtensionObject)), function));
    Execute(psprintf("ALTER %s DEPENDS ON EXTENSION saga_ext", function));
}

static bool HasGrantOption(HeapTuple function, Oid role)
{
    bool isNull;
    Datum stored = SysCacheGetAttr(PROCOID, function, Anum_pg_proc_proacl, &isNull);

    if (isNull)
        return false;

    Acl *acl = DatumGetAclPCopy(stored);
    bool hasOption = false;

    for (int i = 0; i < ACL_NUM(acl); i++)
        hasOption |= ACL_DAT(acl)[i].ai_grantee == role && ACLITEM_GET_GOPTIONS(ACL_DAT(acl)[i]) != 0;
    pfree(acl);
    return hasOption;
}

/*
 * A restore with --no-owner gives every marker to the superuser who restores. The owner's explicit grant
 * option tells that from a deliberate change of owner, which takes the grant along. A restore with
 * --no-privileges loses the grant, and then the owner must have the name that defined the saga.
 */
Oid MarkedRole(const char *marker, const char *definedBy)
{
    HeapTuple tuple =
        marker == NULL ? NULL : SearchSysCache1(PROCOID, ObjectIdGetDatum(FindOwnFunction(marker)));

    if (tuple == NULL)
        return InvalidOid;

    Oid owner = ((Form_pg_proc)GETSTRUCT(tuple))->proowner;
    bool wasChosen = HasGrantOption(tuple, owner) || owner == get_role_oid(definedBy, true);

    ReleaseSysCache(tuple);
    return wasChosen ? owner : InvalidOid;
}

/* A change that has just been made on the publisher, where the role's name is still the right one. */
static bool IsAppliedChange(void)
{
    if (SessionReplicationRole != SESSION_REPLICATION_ROLE_REPLICA)
        return false;
    Execute("SELECT FROM pg_stat_subscription WHERE pid = pg_backend_pid() AND relid IS NULL");
    return SPI_processed > 0;
}

const char *MarkLoadedRow(const DefinitionRow *row)
{
    const char *marker =
        row->roleMarker != NULL ? row->roleMarker : RoleMarkerName(row->name, row->version, row->json);
    Oid role = get_role_oid(row->definedBy, true);

    if (marker == NULL || !OidIsValid(role))
        return marker;
    Engine engine = EngineEnter();
    if (row->roleMarker == NULL || IsAppliedChange())
        CreateRoleMarker(marker, role);
    EngineLeave(&engine);
    return marker;
}
