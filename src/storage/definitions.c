#include "storage/definitions.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

#include "machine/words.h"
#include "pg/problem.h"
#include "pg/record.h"

#define SELECT_ROWS "SELECT d FROM saga.definition d WHERE "

Oid FindOwnRelation(const char *name)
{
    Oid relation = get_relname_relid(name, get_namespace_oid("saga", false));

    if (!OidIsValid(relation))
        elog(ERROR, "relation saga.%s does not exist", name);
    return relation;
}

Oid FindDefinitionTable(void)
{
    return FindOwnRelation("definition");
}

static List *IdsOf(Value array)
{
    Datum *elements;
    int count = 0;
    List *ids = NIL;

    if (!array.isNull)
        deconstruct_array(DatumGetArrayTypeP(array.datum), INT4OID, sizeof(int32), true, TYPALIGN_INT,
                          &elements, NULL, &count);
    for (int i = 0; i < count; i++)
        ids = lappend_int(ids, DatumGetInt32(elements[i]));
    return ids;
}

static DefinitionRow ReadRow(Datum record)
{
    static KeptColumns wanted = {.names = {"definition_id", "name", "version", "definition", "defined_by",
                                           "search_path", "role_marker", "children"}};
    Value values[MAX_RECORD_COLUMNS];

    ReadRecord(record, &wanted, values);
    /* A trigger sees a row before its constraints are checked. */
    for (int i = 0; wanted.names[i + 2] != NULL; i++)
        RaiseIfProblem(CheckGiven(wanted.names[i], !values[i].isNull));
    return (DefinitionRow){DatumGetInt32(values[0].datum),
                           StringOf(values[1]),
                           DatumGetInt32(values[2].datum),
                           DatumGetJsonbPCopy(values[3].datum),
                           StringOf(values[4]),
                           StringOf(values[5]),
                           StringOf(values[6]),
                           IdsOf(values[7])};
}

static DefinitionRow OnlyRow(QueryResult found)
{
    return found.count == 1 ? ReadRow(ResultDatum(found, 0, 0)) : (DefinitionRow){0};
}

DefinitionRow FindDefinition(int32 id)
{
    return OnlyRow(READ_LATEST(SELECT_ROWS "definition_id = $1", IntValue(id)));
}

int32 FindLatestDefinitionId(const char *name)
{
    return ResultInt(READ_LATEST("SELECT (SELECT definition_id FROM saga.definition WHERE name = $1 "
                                 "ORDER BY version DESC LIMIT 1)",
                                 TextValue(name)),
                     0, 0);
}

int32 FindDefinitionId(const char *name, int32 version)
{
    return ResultInt(
        READ_LATEST("SELECT (SELECT definition_id FROM saga.definition WHERE name = $1 AND version = $2)",
                    TextValue(name), IntValue(version)),
        0, 0);
}

List *FindEarlierDefinitionIds(const DefinitionRow *row)
{
    QueryResult found = READ_LATEST("SELECT definition_id FROM saga.definition WHERE name = $1 AND version "
                                    "< $2 ORDER BY version DESC",
                                    TextValue(row->name), IntValue(row->version));

    return ResultInts(found);
}

int32 FindLastVersion(const char *name)
{
    return ResultInt(RUN_SQL("SELECT max(version) FROM saga.definition WHERE name = $1", TextValue(name)), 0,
                     0);
}

List *FindVersionsLike(const char *name, Jsonb *json)
{
    QueryResult found = RUN_SQL(SELECT_ROWS "name = $1 AND definition = $2 ORDER BY version", TextValue(name),
                                JsonbDatumValue(json));
    DefinitionRow *rows = palloc(sizeof(DefinitionRow) * found.count);
    List *versions = NIL;

    for (uint64 row = 0; row < found.count; row++) {
        rows[row] = ReadRow(ResultDatum(found, row, 0));
        versions = lappend(versions, &rows[row]);
    }
    return versions;
}

bool InsertDefinition(const DefinitionRow *row, const SagaPlan *plan, const StepRow *steps, TimestampTz now)
{
    static KeptQuery insertSteps = {.sql = "INSERT INTO saga.step (definition_id, step_number, name, kind, "
                                           "branch_of, queue, action, undo, state, "
                                           "is_pivot, is_conditional, stale_after) SELECT * FROM %s AS r"};
    QueryResult stored =
        UPSERT("INSERT INTO saga.definition (name, version, definition, defined_at, defined_by, search_path, "
               "role_marker, children) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
               "(name, version) DO NOTHING", "RETURNING definition_id", TextValue(row->name),
               IntValue(row->version), JsonbDatumValue(row->json), TimeValue(now), TextValue(row->definedBy),
               TextValue(row->searchPath), TextValue(row->roleMarker), IntListValue(row->childIds));
    Rows rows = {0};

    for (int index = 0; stored.count > 0 && index < plan->stepCount; index++) {
        const StepPlan *step = &plan->steps[index];

        ADD_ROW(&rows, ResultValue(stored, 0, 0), IntValue(index + 1), TextValue(step->name),
                TextValue(StepKindNames[step->kind]), NullIf(step->stage == index, IntValue(step->stage + 1)),
                TextValue(steps[index].queue), TextValue(steps[index].action), TextValue(steps[index].undo),
                TextValue(step->state), BoolValue(index == plan->pivot),
                BoolValue(steps[index].isConditional),
                NullIf(steps[index].staleAfter == 0, IntervalValue(steps[index].staleAfter)));
    }
    QueryRunRows(&insertSteps, &rows);
    return stored.count > 0;
}

DefinitionRow LockDefinition(int32 id)
{
    return OnlyRow(RUN_SQL(SELECT_ROWS "definition_id = $1 FOR UPDATE", IntValue(id)));
}

void UpdateDefiner(int32 id, const char *definedBy, const char *searchPath)
{
    RUN_SQL("UPDATE saga.definition SET defined_by = $2, search_path = $3 WHERE definition_id = $1",
            IntValue(id), TextValue(definedBy), TextValue(searchPath));
}

DefinitionRow DefinitionOfTuple(HeapTuple tuple, TupleDesc columns)
{
    return ReadRow(heap_copy_tuple_as_datum(tuple, columns));
}

HeapTuple WithRoleMarker(HeapTuple tuple, TupleDesc columns, const char *marker)
{
    int number = SPI_fnumber(columns, "role_marker");

    return heap_modify_tuple_by_cols(tuple, columns, 1, &number, (Datum[]){CStringGetTextDatum(marker)},
                                     (bool[]){false});
}

char *ListQueuesUnlessUsed(const char *queue)
{
    QueryResult found = RUN_SQL("SELECT coalesce(string_agg(DISTINCT queue, ', ' ORDER BY queue), '') "
                                "FROM saga.step HAVING bool_or(queue = $1) IS NOT TRUE",
                                TextValue(queue));

    return found.count == 0 ? NULL : ResultText(found, 0, 0);
}
