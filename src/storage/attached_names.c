/*
 * An attachment stays with its table, so a copy that is swapped in under the table's name has none.
 * The names are remembered so that saga_health can tell.
 */
#include "storage/states.h"

#include "pg/engine.h"
#include "pg/query.h"

void RememberAttachedNames(void)
{
    static KeptQuery remember = {
        .sql = "INSERT INTO saga.attached_name SELECT DISTINCT relation::regclass::text, definition "
               "FROM saga.attachment ON CONFLICT DO NOTHING"};
    Engine engine = EngineEnter();

    QueryRun(&remember, NULL, 0);
    EngineLeave(&engine);
}

bool ForgetAttachedName(Oid table, const char *definition)
{
    Engine engine = EngineEnter();
    bool wasRemembered =
        RUN_SQL("DELETE FROM saga.attached_name WHERE table_name = $1::regclass::text AND definition = $2",
                OidValue(table), TextValue(definition))
            .count > 0;

    EngineLeave(&engine);
    return wasRemembered;
}
