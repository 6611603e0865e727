/* What workers and schedulers call: saga_claim, saga_wait and the sweep. */
#include "postgres.h"

#include "executor/batch.h"
#include "executor/claim.h"
#include "executor/command.h"
#include "executor/sweep.h"
#include "executor/wake.h"
#include "pg/engine.h"
#include "pg/result.h"

SQL_FUNCTION(saga_claim)
{
    int queueCount;
    char **queues = IdArrayArgument(fcinfo, 0, "queues", &queueCount);
    Claim claim = {.limit = CountArgument(fcinfo, 1, "max_count"),
                   .worker = PG_ARGISNULL(2) ? NULL : IdArgument(fcinfo, 2, "worker")};
    Value columns[COMMAND_COLUMNS];

    RefuseInsideStepFunction("saga_claim");
    InitMaterializedSRF(fcinfo, 0);
    Engine engine = EngineEnter();
    claim.now = EngineNow();
    claim.deliveries = palloc(sizeof(Delivery) * claim.limit);
    ClaimCommands(&claim, queues, queueCount);
    for (int i = 0; i < claim.count; i++) {
        DeliveryColumns(&claim.deliveries[i], columns);
        ReturnNext(fcinfo, columns, COMMAND_COLUMNS);
    }
    EngineLeave(&engine);
    /* From a claim on, the effect may exist. Neither a crash nor a failover may forget that. */
    if (claim.count > 0)
        MakeCommitDurable();
    return (Datum)0;
}

SQL_FUNCTION(saga_wait)
{
    int count;
    char **queues = IdArrayArgument(fcinfo, 0, "queues", &count);
    int64 maxWait = DurationArgument(fcinfo, 1, "max_wait", 0);
    Engine engine = EngineEnter();
    bool mayHaveWork = WaitForWork(queues, count, maxWait);

    EngineLeave(&engine);
    PG_RETURN_BOOL(mayHaveWork);
}

SQL_FUNCTION(saga_sweep)
{
    int limit = CountArgument(fcinfo, 0, "max_count");

    RefuseInsideStepFunction("saga_sweep");
    PG_RETURN_INT32(SweepSome(limit, CallEndsTransaction(fcinfo)));
}

SQL_FUNCTION(saga_sweep_loop)
{
    int64 runFor = DurationArgument(fcinfo, 0, "run_for", 0);

    if (fcinfo->context == NULL || !IsA(fcinfo->context, CallContext) ||
        ((CallContext *)fcinfo->context)->atomic)
        ereport(ERROR, errcode(ERRCODE_INVALID_TRANSACTION_TERMINATION),
                errmsg("saga_sweep_loop() cannot run inside a transaction block"),
                errhint("Send the CALL as a statement of its own, or use saga_sweep()."));
    SweepFor(runFor);
    PG_RETURN_VOID();
}

SQL_FUNCTION(saga_extend)
{
    Request request = {.sagaId = IdArgument(fcinfo, 0, "saga_id"),
                       .command = IdArgument(fcinfo, 1, "command"),
                       .event.kind = EVENT_EXTEND};

    RaiseIfProblem(CheckGiven("attempt", !PG_ARGISNULL(2)));
    request.event.attempt = PG_GETARG_INT64(2);
    request.event.until = EngineNow() + DurationArgument(fcinfo, 3, "lease", MIN_DURATION);

    Engine engine = EngineEnter();

    MoveSagas(&request, 1, (CallOptions){0});
    RaiseIfProblem(request.problem);
    EngineLeave(&engine);
    if (request.leaseEnd == 0)
        PG_RETURN_NULL();
    MakeCommitDurable();
    PG_RETURN_TIMESTAMPTZ(request.leaseEnd);
}
