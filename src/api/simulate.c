/* saga_simulate: the explorer, for a user's definition. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "definition/definition.h"
#include "explore/explore.h"
#include "pg/engine.h"
#include "pg/result.h"
#include "pg/spelling.h"

#define MAX_MEGABYTES 256
#define MAX_ENDINGS 1000

static void *Resize(void *block, size_t size)
{
    if (block == NULL)
        return palloc(size);
    if (size > 0)
        return repalloc(block, size);
    pfree(block);
    return NULL;
}

/* By the wall clock, which saga.time_shift does not move. */
static bool HasTimeLeft(void *end)
{
    CHECK_FOR_INTERRUPTS();
    return GetCurrentTimestamp() < *(TimestampTz *)end;
}

/* A definition begins with its plan. */
static const SagaPlan *ChildPlan(const SagaPlan *parent, int step, int alternative)
{
    const Definition *definition = (const Definition *)parent;

    if (alternative == list_length(definition->specs[step].children))
        return NULL;
    return &ChildDefinition(definition, step, alternative)->plan;
}

static void AddLine(const char *line, void *lines)
{
    *(List **)lines = lappend(*(List **)lines, pstrdup(line));
}

static Value Story(Explorer *explorer, Trail trail)
{
    List *lines = NIL;

    ExplorerTell(explorer, trail, AddLine, &lines);
    return TextListValue(lines);
}

static void AddCases(List **lines, const char *subject, unsigned cases)
{
    for (int kind = 0; kind < CASE_KINDS; kind++) {
        if (cases & (1U << kind))
            AddLine(psprintf("%s: %s", subject, CaseKindNames[kind]), lines);
    }
}

static void ReturnEnding(FunctionCallInfo fcinfo, const Definition *definition, Explorer *explorer,
                         uint32 index, bool isComplete)
{
    List *standing = NIL;
    List *cases = NIL;
    List *participants = NIL;
    Ending ending;

    ExplorerEnding(explorer, index, &ending);
    for (int step = 0; step < definition->plan.stepCount; step++) {
        if (ending.isStanding[step])
            AddLine(definition->plan.steps[step].name, &standing);
        for (int undo = 0; undo <= 1; undo++)
            AddCases(&cases, CommandSpecOf(definition, step, undo)->name, ending.cases[step][undo]);
        AddCases(&cases, psprintf("a child of %s", definition->plan.steps[step].name),
                 ending.childCases[step]);
    }
    for (int participant = 0; participant < PARTICIPANTS; participant++) {
        if (ending.participants & (1U << participant))
            AddLine(ParticipantNames[participant], &participants);
    }
    RETURN_NEXT(fcinfo, TextValue(StatusNames[ending.status]),
                NullIf(ending.reason[0] == '\0', TextValue(ending.reason)), TextListValue(standing),
                TextListValue(cases), IntValue(ending.faults), TextListValue(participants),
                Story(explorer, ending.trail), BoolValue(isComplete));
}

static void WarnOfEarlyStop(const Findings *findings)
{
    if (findings->endings > MAX_ENDINGS) {
        ereport(WARNING, errcode(ERRCODE_WARNING),
                errmsg("simulation returns only the %d endings with the shortest stories", MAX_ENDINGS),
                errhint("Lower max_faults, or simulate a part of the definition."));
    }
    if (findings->end == SEARCH_COMPLETE)
        return;
    ereport(WARNING, errcode(ERRCODE_WARNING),
            findings->end == SEARCH_INTERRUPTED
                ? errmsg("simulation stopped early at max_time")
                : errmsg("simulation stopped early at its memory limit of %d MB", MAX_MEGABYTES),
            findings->faultsCovered < 0
                ? errdetail("Even endings that need no fault may be missing.")
                : errdetail("Endings that need more faults than %d may be missing.", findings->faultsCovered),
            errhint("%sower max_faults, or simulate a part of the definition.",
                    findings->end == SEARCH_INTERRUPTED ? "Raise max_time, l" : "L"));
}

static void ReportBrokenPromise(Explorer *explorer, const Findings *findings)
{
    ereport(ERROR, errcode(ERRCODE_INTERNAL_ERROR), errmsg("simulation found a fault in saga_ext itself"),
            errdetail("%s The story: %s", findings->brokenPromise,
                      OidOutputFunctionCall(F_ARRAY_OUT, Story(explorer, findings->brokenAt).datum)),
            errhint("Please report it, with the definition."));
}

static int FaultsArgument(FunctionCallInfo fcinfo)
{
    RaiseIfProblem(CheckGiven("max_faults", !PG_ARGISNULL(1)));

    int faults = PG_GETARG_INT32(1);

    if (faults < 0 || faults > MAX_FAULTS)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("max_faults must be between 0 and %d, not %d", MAX_FAULTS, faults));
    return faults;
}

static void Simulate(FunctionCallInfo fcinfo, const Definition *definition)
{
    TimestampTz end = GetCurrentTimestamp() + DurationArgument(fcinfo, 2, "max_time", 1000);
    ExploreOptions options = {.plan = &definition->plan,
                              .participants = ALL_PARTICIPANTS,
                              .maxFaults = FaultsArgument(fcinfo),
                              .maxBytes = (size_t)MAX_MEGABYTES * 1024 * 1024,
                              .childPlan = ChildPlan,
                              .resize = Resize,
                              .mayGoOn = HasTimeLeft,
                              .argument = &end};
    Findings findings;
    Explorer *explorer = Explore(&options, &findings);

    if (findings.end == SEARCH_FAMILY_TOO_LARGE)
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("cannot simulate a family of more than %d sagas", MAX_MEMBERS),
                errdetail("Each alternative counts as a saga, and each list as two items."),
                errhint("Simulate a part of the definition."));
    if (findings.end == SEARCH_BROKEN_PROMISE)
        ReportBrokenPromise(explorer, &findings);
    WarnOfEarlyStop(&findings);

    MemoryContext row =
        AllocSetContextCreate(CurrentMemoryContext, "saga_ext ending", ALLOCSET_DEFAULT_SIZES);
    MemoryContext outer = MemoryContextSwitchTo(row);

    for (uint32 index = 0; index < Min(findings.endings, MAX_ENDINGS); index++) {
        CHECK_FOR_INTERRUPTS();
        ReturnEnding(fcinfo, definition, explorer, index,
                     findings.end == SEARCH_COMPLETE && findings.endings <= MAX_ENDINGS);
        MemoryContextReset(row);
    }
    MemoryContextSwitchTo(outer);
}

static const Definition *Draft(Jsonb *json)
{
    RaiseIfProblem(CheckGiven("definition", json != NULL));
    RaiseIfProblem(CheckJson("definition", json));

    const Definition *definition = DecodeDefinition(json);

    ValidateDefinition(definition, false);
    return definition;
}

/* A quoted literal, and a parameter of no stated type, come as text even when they hold a draft. */
static const Definition *NamedOrDraft(const char *given)
{
    RaiseIfProblem(CheckGiven("definition", given != NULL));

    const Definition *definition = LatestDefinition(given);
    const char *start = SkipBlanks(given);

    if (definition != NULL)
        return definition;
    if (*start != '[' && strchr(start, '{') == NULL) {
        RaiseIfProblem(CheckId("definition", given));
        RaiseIfProblem(NoSuchDefinition(given));
    }
    return Draft(DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(start))));
}

/* Both forms, for text and for jsonb. */
SQL_FUNCTION(saga_simulate)
{
    Oid *types;
    int count;

    get_func_signature(fcinfo->flinfo->fn_oid, &types, &count);
    InitMaterializedSRF(fcinfo, 0);
    Engine engine = EngineEnter();
    Simulate(fcinfo,
             types[0] == JSONBOID ? Draft(JsonbArgument(fcinfo, 0)) : NamedOrDraft(TextArgument(fcinfo, 0)));
    EngineLeave(&engine);
    return (Datum)0;
}
