/* saga_start_each and saga_exchange, which take an array for each argument and so parse no JSON. */
#include "api/calls.h"

#include "utils/array.h"
#include "utils/lsyscache.h"

#include "executor/batch.h"
#include "executor/command.h"
#include "executor/exchange.h"
#include "pg/engine.h"
#include "pg/json.h"
#include "pg/result.h"

/* An array argument. One that is NULL has no values, and each of its elements reads as NULL. */
typedef struct Elements {
    const char *name;
    Datum *values;
    bool *nulls;
    int count;
} Elements;

/* Unless `like` is NULL, it must be as long as that one. */
static Elements ElementsOf(FunctionCallInfo fcinfo, int position, const char *name, const Elements *like)
{
    Elements elements = {.name = name};

    if (PG_ARGISNULL(position))
        return elements;

    ArrayType *array = PG_GETARG_ARRAYTYPE_P(position);
    int count = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
    int16 length;
    bool isByValue;
    char alignment;

    if (ARR_NDIM(array) > 1)
        ereport(
            ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("%s must have one dimension", name),
            errhint("A driver may take a list inside the list for another dimension. Pass it as JSON text."));
    if (like != NULL && count != like->count)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("%s and %s must have the same length", like->name, name),
                errdetail("Their lengths are %d and %d.", like->count, count));
    if (count > MAX_BATCH)
        RaiseIfProblem(CheckCount(psprintf("the number of %s", name), count));
    get_typlenbyvalalign(ARR_ELEMTYPE(array), &length, &isByValue, &alignment);
    deconstruct_array(array, ARR_ELEMTYPE(array), length, isByValue, alignment, &elements.values,
                      &elements.nulls, &elements.count);
    return elements;
}

static bool IsGiven(const Elements *elements, int i)
{
    return elements->values != NULL && !elements->nulls[i];
}

static char *TextAt(const Elements *elements, int i)
{
    return IsGiven(elements, i) ? TextDatumGetCString(elements->values[i]) : NULL;
}

/* Drivers give a missing value as JSON null. */
static Jsonb *JsonbAt(const Elements *elements, int i)
{
    Jsonb *json = IsGiven(elements, i) ? DatumGetJsonbP(elements->values[i]) : NULL;

    return json != NULL && JB_ROOT_IS_SCALAR(json) && JsonRoot(json)->type == jbvNull ? NULL : json;
}

SQL_FUNCTION(saga_start_each)
{
    const char *definition = IdArgument(fcinfo, 0, "definition");

    InitMaterializedSRF(fcinfo, 0);
    Engine engine = EngineEnter();
    Elements ids = ElementsOf(fcinfo, 1, "saga_ids", NULL);
    Elements inputs = ElementsOf(fcinfo, 2, "inputs", &ids);
    Elements metas = ElementsOf(fcinfo, 3, "metas", &ids);
    Jsonb *noInput = inputs.values == NULL ? JsonFinish(&(JsonObject){0}) : NULL;
    Request *requests = palloc0(sizeof(Request) * ids.count);

    for (int i = 0; i < ids.count; i++) {
        requests[i].definition = definition;
        requests[i].sagaId = TextAt(&ids, i);
        requests[i].data = noInput != NULL ? noInput : JsonbAt(&inputs, i);
        requests[i].meta = JsonbAt(&metas, i);
        CheckStart(&requests[i]);
    }
    ExecuteDespiteRefusals(StartSagas, requests, ids.count, BatchOptions(fcinfo));
    ReturnResults(fcinfo, requests, ids.count);
    EngineLeave(&engine);
    return (Datum)0;
}

static void CheckQueue(const Exchange *exchange, const char *name, bool hasCount)
{
    RaiseIfProblem(CheckId("an element of queues", name));
    RaiseIfProblem(CheckGiven("an element of max_counts", hasCount));
    if (FindExchangeQueue(exchange, name) != NULL)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("queues names \"%s\" twice", name));
}

static Exchange ReadQueues(FunctionCallInfo fcinfo)
{
    Elements names = ElementsOf(fcinfo, 0, "queues", NULL);
    Elements counts = ElementsOf(fcinfo, 1, "max_counts", &names);
    const char *worker = PG_ARGISNULL(2) ? NULL : IdArgument(fcinfo, 2, "worker");
    Exchange exchange = {.queues = palloc(sizeof(ExchangeQueue) * names.count)};
    int total = 0;

    CheckNameCount("queues", names.count);
    for (int i = 0; i < names.count; i++) {
        char *name = TextAt(&names, i);
        int limit = IsGiven(&counts, i) ? DatumGetInt32(counts.values[i]) : 0;

        CheckQueue(&exchange, name, IsGiven(&counts, i));
        RaiseIfProblem(CheckCount("an element of max_counts", limit));
        exchange.queues[exchange.count++] =
            (ExchangeQueue){.name = name, .claim = {.limit = limit, .worker = worker}};
        total += limit;
    }
    RaiseIfProblem(CheckCount("the sum of max_counts", total));
    return exchange;
}

static Request *ReadReports(FunctionCallInfo fcinfo, int *count)
{
    Elements ids = ElementsOf(fcinfo, 3, "saga_ids", NULL);
    Elements commands = ElementsOf(fcinfo, 4, "commands", &ids);
    Elements outcomes = ElementsOf(fcinfo, 5, "outcomes", &ids);
    Elements results = ElementsOf(fcinfo, 6, "results", &ids);
    Elements attempts = ElementsOf(fcinfo, 7, "attempts", &ids);
    Elements keys = ElementsOf(fcinfo, 8, "idempotency_keys", &ids);
    Elements eventIds = ElementsOf(fcinfo, 9, "event_ids", &ids);
    Elements delays = ElementsOf(fcinfo, 10, "retry_afters", &ids);
    Request *requests = palloc0(sizeof(Request) * ids.count);

    for (int i = 0; i < ids.count; i++) {
        Request *request = &requests[i];

        request->sagaId = TextAt(&ids, i);
        request->command = TextAt(&commands, i);
        request->data = JsonbAt(&results, i);
        request->event.attempt = IsGiven(&attempts, i) ? DatumGetInt64(attempts.values[i]) : 0;
        request->idempotencyKey = TextAt(&keys, i);
        request->eventId = TextAt(&eventIds, i);
        CheckReport(request, TextAt(&outcomes, i), IsGiven(&attempts, i));
        if (IsGiven(&delays, i))
            NoteRetryAfter(request,
                           ParseDuration("retry_after", TextAt(&delays, i), 0, &request->event.retryAfter));
    }
    *count = ids.count;
    return requests;
}

/* saga_exchange_row has these columns, and then those of saga_command. */
enum {
    ROW_REPORT,
    ROW_DISPOSITION,
    ROW_STATUS,
    ROW_STATE,
    ROW_REASON,
    ROW_SAGA_ID,
    ROW_COMMAND,
    ROW_VERSION = ROW_SAGA_ID + 4
};
#define ROW_COLUMNS (ROW_SAGA_ID + COMMAND_COLUMNS)

static void ReturnExchange(FunctionCallInfo fcinfo, const Request *reports, int count,
                           const Exchange *exchange)
{
    Value row[ROW_COLUMNS];

    for (int column = 0; column < ROW_COLUMNS; column++)
        row[column] = NullValue(InvalidOid);
    for (int i = 0; i < count; i++) {
        /* A saga_result has the same columns from the disposition to the reason. */
        FillResult(&reports[i], row);
        row[ROW_VERSION] = row[RESULT_COLUMNS - 1];
        row[ROW_SAGA_ID] = row[0];
        row[ROW_REPORT] = IntValue(i + 1);
        row[ROW_COMMAND] = TextValue(reports[i].command);
        ReturnNext(fcinfo, row, ROW_COLUMNS);
    }
    for (int column = 0; column < ROW_SAGA_ID; column++)
        row[column] = NullValue(InvalidOid);
    for (const ExchangeQueue *queue = exchange->queues; queue < exchange->queues + exchange->count; queue++) {
        for (int i = 0; i < queue->claim.count; i++) {
            DeliveryColumns(&queue->claim.deliveries[i], &row[ROW_SAGA_ID]);
            ReturnNext(fcinfo, row, ROW_COLUMNS);
        }
    }
}

SQL_FUNCTION(saga_exchange)
{
    RefuseInsideStepFunction("saga_exchange");
    InitMaterializedSRF(fcinfo, 0);
    Engine engine = EngineEnter();
    Exchange exchange = ReadQueues(fcinfo);
    int count;
    Request *reports = ReadReports(fcinfo, &count);
    bool hasClaimed = RunExchange(&exchange, reports, count, BatchOptions(fcinfo));
    bool needsFlush = hasClaimed || TookEvent(reports, count);

    ReturnExchange(fcinfo, reports, count, &exchange);
    EngineLeave(&engine);
    if (needsFlush)
        MakeCommitDurable();
    return (Datum)0;
}
