/* saga_define. */
#include "definition/definition.h"

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "attach/attach.h"
#include "compat.h"
#include "definition/reader.h"
#include "engine/engine.h"
#include "engine/query.h"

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

/* Returns the version, or 0 if another transaction took that number first. */
static int32 TryToStore(const char *name, Jsonb *json, const Definition *definition, const char *searchPath)
{
    /* A version whose role is gone can run no function, so the same JSON then makes a new one. */
    static KeptQuery latest = {
        .sql = "SELECT version, definition = $2 AND to_regrole(quote_ident(defined_by)) IS NOT NULL "
               "FROM saga.definition WHERE name = $1 ORDER BY version DESC LIMIT 1"};
    static KeptQuery insert = {
        .sql =
            "INSERT INTO saga.definition (name, version, definition, defined_at, defined_by, search_path) "
            "VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (name, version) DO NOTHING RETURNING definition_id"};
    QueryResult found = RUN(&latest, TextValue(name), JsonbDatumValue(json));
    int32 version = found.count == 0 ? 0 : DatumGetInt32(ResultDatum(found, 0, 0));

    if (found.count == 1 && DatumGetBool(ResultDatum(found, 0, 1)))
        return version;

    QueryResult stored =
        RUN(&insert, TextValue(name), IntValue(version + 1), JsonbDatumValue(json), TimeValue(EngineNow()),
            TextValue(GetUserNameFromId(GetUserId(), false)), TextValue(searchPath));

    if (stored.count == 0)
        return 0;
    StoreSteps(DatumGetInt32(ResultDatum(stored, 0, 0)), definition);
    AttachCheckStates(name, version + 1);
    return version + 1;
}

PG_FUNCTION_INFO_V1(saga_define);
Datum saga_define(PG_FUNCTION_ARGS)
{
    const char *name = IdArgument(fcinfo, 0, "name");
    Jsonb *json = JsonbArgument(fcinfo, 1);
    const char *searchPath = CallerSearchPath();
    int32 version = 0;
    Engine engine;

    RaiseIfProblem(CheckGiven("definition", json != NULL));
    RaiseIfProblem(CheckJson("definition", json));
    EngineEnter(&engine);

    const Definition *definition = ParseDefinition(json);

    for (int index = 0; index < definition->plan.stepCount; index++) {
        const StepPlan *step = &definition->plan.steps[index];

        if (step->kind == STEP_FUNCTION) {
            CheckFunction(step, "function", definition->specs[index].forward.action);
            CheckFunction(step, "undo", definition->specs[index].undo.action);
        }
    }
    while (version == 0)
        version = TryToStore(name, json, definition, searchPath);

    EngineLeave(&engine);
    PG_RETURN_INT32(version);
}
