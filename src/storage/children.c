#include "storage/children.h"

#define COLUMNS "saga_id, parent_id, root_id, step_number, item, number, alternative"
#define SELECT_LINKS "SELECT " COLUMNS " FROM saga.child c WHERE "

void InsertChildLinks(const List *links)
{
    Rows rows = {0};

    foreach_ptr (const ChildLink, link, links)
        ADD_ROW(&rows, TextValue(link->id), TextValue(link->parentId), TextValue(link->rootId),
                IntValue(link->step + 1), IntValue(link->item), IntValue(link->number),
                IntValue(link->alternative));
    QueryRunRows(KEPT(.sql = "INSERT INTO saga.child (" COLUMNS ") SELECT * FROM %s AS r"), &rows);
}

static List *ReadLinks(QueryResult found)
{
    ChildLink *read = palloc(sizeof(ChildLink) * found.count);
    List *links = NIL;

    for (uint64 row = 0; row < found.count; row++) {
        read[row] =
            (ChildLink){ResultText(found, row, 0),    ResultText(found, row, 1), ResultText(found, row, 2),
                        ResultInt(found, row, 3) - 1, ResultInt(found, row, 4),  ResultInt(found, row, 5),
                        ResultInt(found, row, 6)};
        links = lappend(links, &read[row]);
    }
    ResultFree(found);
    return links;
}

List *FindChildLinks(const List *ids)
{
    return ReadLinks(RUN_SQL(SELECT_LINKS "saga_id = ANY ($1) ORDER BY saga_id", TextListValue(ids)));
}

List *FindChildren(const char *parentId, int step, bool onlyUnfinished)
{
    return ReadLinks(RUN_SQL(
        SELECT_LINKS
        "parent_id = $1 AND step_number = $2 AND (NOT $3 OR "
        "(SELECT finished_at IS NULL FROM saga.saga WHERE saga_id = c.saga_id)) ORDER BY item, number",
        TextValue(parentId), IntValue(step + 1), BoolValue(onlyUnfinished)));
}

List *FindDescendants(const char *rootId)
{
    return ReadLinks(RUN_SQL(SELECT_LINKS "root_id = $1 ORDER BY saga_id", TextValue(rootId)));
}

List *FindParentDefinitionIds(const char *name)
{
    static KeptQuery query = {.sql = "SELECT definition_id FROM saga.definition WHERE children && "
                                     "ARRAY(SELECT definition_id FROM saga.definition WHERE name = $1)",
                              .readsLatest = true};

    return ResultInts(RUN(&query, TextValue(name)));
}
