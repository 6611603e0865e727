#include "postgres.h"

#include "executor/await.h"
#include "executor/batch.h"
#include "pg/engine.h"

SQL_FUNCTION(saga_await)
{
    Await await = {.sagaId = IdArgument(fcinfo, 0, "saga_id"),
                   .maxWait = DurationArgument(fcinfo, 1, "max_wait", 0),
                   .locale = TextArgument(fcinfo, 3)};
    int count = 0;
    char **states = PG_ARGISNULL(2) ? NULL : IdArrayArgument(fcinfo, 2, "states", &count);

    for (int i = 0; i < count; i++)
        await.states = lappend(await.states, states[i]);
    RaiseIfProblem(CheckGiven("locale", await.locale != NULL));
    RefuseInsideStepFunction("saga_await");

    Engine engine = EngineEnter();
    Datum explanation = SPI_datumTransfer(JsonbPGetDatum(AwaitSaga(&await)), false, -1);

    EngineLeave(&engine);
    return explanation;
}
