/* saga_define. */
#include "definition/definition.h"

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "attach/attach.h"
#include "pg/compat.h"
#include "definition/reader.h"
#include "definition/role.h"
#include "pg/catalog.h"
#include "pg/engine.h"
#include "pg/query.h"
#include "pg/spelling.h"

const char *FindStepFunction(const char *name, Oid role, Oid *function)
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
    *role = MarkedRole(definition->roleMarker, definition->definedBy);
    if (!OidIsValid(*role))
        return psprintf("version %d of saga definition \"%s\" has no role to run its functions: give its "
                        "JSON to saga_define() again, as the role that should run them",
                        definition->version, definition->name);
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

static void StoreSteps(int32 id, const Definition *definition)
{
    static KeptQuery query = {.sql = "INSERT INTO saga.step (definition_id, step_number, name, kind, "
                                     "branch_of, queue, action, undo, state, "
                                     "is_pivot, is_conditional, stale_after) SELECT * FROM %s AS r"};
    Rows rows = {0};

    for (int index = 0; index < definition->plan.stepCount; index++) {
        const StepPlan *step = &definition->plan.steps[index];
        const StepSpec *spec = &definition->specs[index];
        Interval *staleAfter = palloc0(sizeof(Interval));

        staleAfter->time = spec->staleAfter;
        ADD_ROW(&rows, IntValue(id), IntValue(index + 1), TextValue(step->name),
                TextValue(StepKindNames[step->kind]), NullIf(step->stage == index, IntValue(step->stage + 1)),
                TextValue(spec->queue), TextValue(spec->forward.action), TextValue(spec->undo.action),
                TextValue(step->state), BoolValue(index == definition->plan.pivot),
                BoolValue(spec->isConditional),
                NullIf(spec->staleAfter == 0, DatumValue(INTERVALOID, IntervalPGetDatum(staleAfter))));
    }
    QueryRunRows(&query, &rows);
}

/* One call of saga_define. */
typedef struct Draft {
    const char *name;
    Jsonb *json;
    const char *searchPath;
    const Definition *definition;
} Draft;

static void MarkCaller(const char *marker)
{
    Oid caller = GetUserId();
    Impersonation owner;

    ImpersonationBegin(&owner, CatalogOwner(), "pg_catalog, pg_temp");
    CreateRoleMarker(marker, caller);
    ImpersonationEnd(&owner);
}

static Value CallerName(void)
{
    return TextValue(GetUserNameFromId(GetUserId(), false));
}

/* What is stored stays usable, so that a deploy script can be run again, or rolled back. */
static void Validate(const Draft *draft)
{
    static KeptQuery query = {.sql = "SELECT bool_or(definition = $2) FROM saga.definition WHERE name = $1"};
    QueryResult found = RUN(&query, TextValue(draft->name), JsonbDatumValue(draft->json));
    const char *doubt = ResultIsNull(found, 0, 0) ? NameDoubt(draft->name) : NULL;

    if (doubt != NULL)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("name \"%s\" %s", draft->name, doubt),
                errhint("Remove that character. Names are matched exactly."));
    ValidateDefinition(draft->definition, DatumGetBool(ResultDatum(found, 0, 0)));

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
    static KeptQuery lock = {.sql = "SELECT definition_id, role_marker, defined_by FROM saga.definition "
                                    "WHERE name = $1 AND role_marker IS NOT NULL AND "
                                    "saga.marked_role(role_marker, defined_by) IS NULL "
                                    "AND definition = $2 ORDER BY version FOR UPDATE"};
    static KeptQuery adopt = {
        .sql = "UPDATE saga.definition SET defined_by = $2, search_path = $3 WHERE definition_id = $1"};
    QueryResult found = RUN(&lock, TextValue(draft->name), JsonbDatumValue(draft->json));

    /* Another caller may have adopted them while this one waited. */
    AcceptInvalidationMessages();
    for (uint64 row = 0; row < found.count; row++) {
        const char *marker = ResultText(found, row, 1);

        if (OidIsValid(MarkedRole(marker, ResultText(found, row, 2))))
            continue;
        RUN(&adopt, ResultValue(found, row, 0), CallerName(), TextValue(draft->searchPath));
        MarkCaller(marker);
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

/* Returns the version, or 0 if another transaction took that number first. */
static int32 TryToStore(const Draft *draft)
{
    static KeptQuery latest = {.sql = "SELECT version, definition = $2, role_marker, defined_by "
                                      "FROM saga.definition WHERE name = $1 ORDER BY version DESC LIMIT 1"};
    static KeptQuery insert = {.sql = "INSERT INTO saga.definition (name, version, definition, defined_at, "
                                      "defined_by, search_path, role_marker) "
                                      "VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (name, version) DO "
                                      "NOTHING RETURNING definition_id"};
    QueryResult found = RUN(&latest, TextValue(draft->name), JsonbDatumValue(draft->json));
    int32 version = found.count == 0 ? 0 : DatumGetInt32(ResultDatum(found, 0, 0));

    if (found.count == 1 && DatumGetBool(ResultDatum(found, 0, 1))) {
        NoteOtherRole(draft, ResultText(found, 0, 2), ResultText(found, 0, 3));
        return version;
    }

    const char *marker = RoleMarkerName(draft->name, version + 1, draft->json);
    QueryResult stored =
        RUN(&insert, TextValue(draft->name), IntValue(version + 1), JsonbDatumValue(draft->json),
            TimeValue(EngineNow()), CallerName(), TextValue(draft->searchPath), TextValue(marker));

    if (stored.count == 0)
        return 0;
    if (marker != NULL)
        MarkCaller(marker);
    StoreSteps(DatumGetInt32(ResultDatum(stored, 0, 0)), draft->definition);
    AttachCheckStates(draft->name, version + 1);
    return version + 1;
}

PG_FUNCTION_INFO_V1(saga_define);
Datum saga_define(PG_FUNCTION_ARGS)
{
    Draft draft = {.name = IdArgument(fcinfo, 0, "name"),
                   .json = JsonbArgument(fcinfo, 1),
                   .searchPath = CallerSearchPath()};
    int32 version = 0;
    Engine engine;

    RaiseIfProblem(CheckGiven("definition", draft.json != NULL));
    RaiseIfProblem(CheckJson("definition", draft.json));
    EngineEnter(&engine);
    draft.definition = DecodeDefinition(draft.json);
    Validate(&draft);
    AdoptVersions(&draft);
    while (version == 0)
        version = TryToStore(&draft);
    EngineLeave(&engine);
    PG_RETURN_INT32(version);
}
