/* Checks a definition against the database, and stores it. */
#include "postgres.h"

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "definition/definition.h"
#include "definition/reader.h"
#include "definition/role.h"
#include "pg/catalog.h"
#include "pg/compat.h"
#include "pg/engine.h"
#include "pg/spelling.h"

/* Finds "schema.name" as (jsonb) RETURNS jsonb for the role to call, or returns a phrase that says why not.
 */
static const char *FindStepFunction(const char *name, Oid role, Oid *function)
{
    Oid argument = JSONBOID;
    List *parts;

    if (!SplitIdentifierString(pstrdup(name), '.', &parts) || list_length(parts) != 2)
        return psprintf("\"%s\" is not of the form schema.name", name);

    Oid schema = get_namespace_oid(linitial(parts), true);

    *function = GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(lsecond(parts)),
                                PointerGetDatum(buildoidvector(&argument, 1)), ObjectIdGetDatum(schema));
    if (!OidIsValid(*function) || isAnyTempNamespace(schema))
        return psprintf("function %s(jsonb) does not exist", name);
    if (get_func_prokind(*function) != PROKIND_FUNCTION || get_func_rettype(*function) != JSONBOID ||
        get_func_retset(*function))
        return psprintf("%s(jsonb) is not a function that returns one jsonb", name);
    if (!RoleMayUseSchema(role, schema) || !RoleMayExecute(role, *function))
        return psprintf("role \"%s\" may not execute function %s(jsonb)", GetUserNameFromId(role, false),
                        name);
    return NULL;
}

const char *ResolveStepFunction(const Definition *definition, int step, bool undo, Oid *role, Oid *function)
{
    *role = MarkedRole(definition->row.roleMarker, definition->row.definedBy);
    if (!OidIsValid(*role))
        return psprintf("version %d of saga definition \"%s\" has no role to run its functions: give its "
                        "JSON to saga_define() again, as the role that should run them",
                        definition->row.version, definition->row.name);
    return FindStepFunction(CommandSpecOf(definition, step, undo)->action, *role, function);
}

static void CheckFunction(const StepPlan *step, const char *key, const char *name)
{
    Oid function;
    const char *complaint = name == NULL ? NULL : FindStepFunction(name, GetUserId(), &function);

    if (complaint != NULL)
        RefuseKey(&(Reader){.place = psprintf("step \"%s\"", step->name)}, key, complaint,
                  "A step's function is declared (command jsonb) RETURNS jsonb, and runs as the role that "
                  "calls saga_define().");
}

/* One call of saga_define. */
typedef struct Draft {
    const char *name;
    Jsonb *json;
    const char *searchPath;
    const Definition *definition;
    List *childIds;
} Draft;

static void MarkCaller(const char *marker)
{
    Oid caller = GetUserId();
    Impersonation owner;

    ImpersonationBegin(&owner, CatalogOwner(), "pg_catalog, pg_temp");
    CreateRoleMarker(marker, caller);
    ImpersonationEnd(&owner);
}

/* What is stored stays usable, so that a deploy script can be run again, or rolled back. */
static void Validate(const Draft *draft)
{
    const char *doubt = FindLastVersion(draft->name) == 0 ? NameDoubt(draft->name) : NULL;

    if (doubt != NULL)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("name \"%s\" %s", draft->name, doubt),
                errhint("Remove that character. Names are matched exactly."));
    ValidateDefinition(draft->definition, FindVersionsLike(draft->name, draft->json) != NIL);

    for (int index = 0; index < draft->definition->plan.stepCount; index++) {
        const StepPlan *step = &draft->definition->plan.steps[index];

        if (step->kind == STEP_FUNCTION) {
            CheckFunction(step, "function", draft->definition->specs[index].forward.action);
            CheckFunction(step, "undo", draft->definition->specs[index].undo.action);
        }
    }
}

/*
 * Gives the caller the versions that have lost their role, and so the sagas in flight. Only those with the
 * caller's own JSON, and under the caller's path: nobody comes to run code that another chose.
 */
static void AdoptVersions(const Draft *draft)
{
    foreach_ptr (const DefinitionRow, alike, FindVersionsLike(draft->name, draft->json)) {
        DefinitionRow row = *alike;

        if (row.roleMarker == NULL || OidIsValid(MarkedRole(row.roleMarker, row.definedBy)))
            continue;
        /* Another caller may have adopted it while this one waited. */
        row = LockDefinition(row.id);
        AcceptInvalidationMessages();
        if (OidIsValid(MarkedRole(row.roleMarker, row.definedBy)))
            continue;
        UpdateDefiner(row.id, GetUserNameFromId(GetUserId(), false), draft->searchPath);
        MarkCaller(row.roleMarker);
    }
}

/* As with CREATE OR REPLACE FUNCTION, the owner stays. A superuser's deploy must not raise the steps' rights.
 */
static void NoteOtherRole(const Draft *draft, const char *marker, const char *definedBy)
{
    Oid role = MarkedRole(marker, definedBy);

    if (OidIsValid(role) && role != GetUserId())
        ereport(NOTICE,
                errmsg("saga definition \"%s\" is unchanged, and its function steps still run as role \"%s\"",
                       draft->name, GetUserNameFromId(role, false)),
                errhint("To change that, use REASSIGN OWNED, or as a superuser: ALTER FUNCTION saga.%s() "
                        "OWNER TO %s;",
                        quote_identifier(marker), quote_identifier(GetUserNameFromId(GetUserId(), false))));
}

/* Returns false if another transaction took that number first. */
static bool TryToStore(const Draft *draft, int32 version)
{
    const SagaPlan *plan = &draft->definition->plan;
    StepRow *steps = palloc(sizeof(StepRow) * plan->stepCount);
    DefinitionRow row = {.name = draft->name,
                         .version = version,
                         .json = draft->json,
                         .definedBy = GetUserNameFromId(GetUserId(), false),
                         .searchPath = draft->searchPath,
                         .childIds = draft->childIds,
                         .roleMarker = RoleMarkerName(draft->name, version, draft->json)};

    for (int index = 0; index < plan->stepCount; index++) {
        const StepSpec *spec = &draft->definition->specs[index];

        steps[index] = (StepRow){spec->queue, spec->forward.action, spec->undo.action, spec->isConditional,
                                 spec->staleAfter};
    }
    if (!InsertDefinition(&row, plan, steps, EngineNow()))
        return false;
    if (row.roleMarker != NULL)
        MarkCaller(row.roleMarker);
    return true;
}

int32 StoreDefinition(const char *name, Jsonb *json, const char *searchPath, bool *isNew)
{
    Draft draft = {
        .name = name, .json = json, .searchPath = searchPath, .definition = DecodeDefinition(json)};

    Validate(&draft);
    draft.childIds = PinChildren(draft.definition);
    AdoptVersions(&draft);
    for (;;) {
        int32 version = FindLastVersion(name);
        const List *alike = FindVersionsLike(name, json);
        const DefinitionRow *last = alike == NIL ? NULL : llast(alike);

        *isNew = last == NULL || last->version < version || !equal(last->childIds, draft.childIds);
        if (!*isNew) {
            NoteOtherRole(&draft, last->roleMarker, last->definedBy);
            return last->version;
        }
        if (TryToStore(&draft, version + 1))
            return version + 1;
    }
}
