/* saga_define, and the role of a definition's function steps. */
#include "postgres.h"

#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "attach/attach.h"
#include "definition/definition.h"
#include "definition/role.h"
#include "pg/engine.h"

SQL_FUNCTION(saga_define)
{
    const char *name = IdArgument(fcinfo, 0, "name");
    Jsonb *json = JsonbArgument(fcinfo, 1);
    const char *searchPath = CallerSearchPath();
    bool isNew;

    RaiseIfProblem(CheckGiven("definition", json != NULL));
    RaiseIfProblem(CheckJson("definition", json));
    Engine engine = EngineEnter();
    int32 version = StoreDefinition(name, json, searchPath, &isNew);

    if (isNew)
        AttachCheckStates(name, DecodeDefinition(json));
    EngineLeave(&engine);
    PG_RETURN_INT32(version);
}

SQL_FUNCTION(saga_marked_role)
{
    Oid role = MarkedRole(TextArgument(fcinfo, 0), TextArgument(fcinfo, 1));

    if (!OidIsValid(role))
        PG_RETURN_NULL();
    PG_RETURN_TEXT_P(cstring_to_text(GetUserNameFromId(role, false)));
}

SQL_FUNCTION(saga_mark_role)
{
    const TriggerData *trigger = TriggerOf(fcinfo, true);
    HeapTuple tuple =
        TRIGGER_FIRED_BY_UPDATE(trigger->tg_event) ? trigger->tg_newtuple : trigger->tg_trigtuple;
    TupleDesc columns = RelationGetDescr(trigger->tg_relation);
    DefinitionRow row = DefinitionOfTuple(tuple, columns);
    const char *marker = MarkLoadedRow(&row);

    return PointerGetDatum(marker == NULL ? tuple : WithRoleMarker(tuple, columns, marker));
}
