#include "postgres.h"

#include "attach/attachment.h"
#include "pg/engine.h"

void TendPartitions(void)
{
    static KeptQuery tend = {.sql = "SELECT saga.tend_partitions()"};
    Engine engine;

    EngineEnter(&engine);
    QueryRun(&tend, NULL, 0);
    EngineLeave(&engine);
}
