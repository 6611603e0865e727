/* saga_reconcile, and the functions for its orphans and its runs. */
#include "postgres.h"

#include "miscadmin.h"

#include "executor/batch.h"
#include "executor/reconcile.h"
#include "pg/engine.h"
#include "pg/json.h"
#include "pg/result.h"
#include "storage/orphans.h"
#include "storage/reconciliation.h"

/* For the caller's clock. A wrong time zone is off by more. */
#define MOST_AHEAD (5 * USECS_PER_MINUTE)

/* A statement's empty cell is no value. */
static const char *OptionalId(const JsonbValue *element, const char *name)
{
    const JsonbValue *value = JsonGivenField(element, name);
    char *id = NULL;

    if (value == NULL || (value->type == jbvString && value->val.string.len == 0))
        return NULL;
    RaiseIfProblem(ReadId(name, value, &id));
    RaiseIfProblem(CheckId(name, id));
    return id;
}

static bool IsTrue(const JsonbValue *element, const char *name)
{
    const JsonbValue *value = JsonGivenField(element, name);

    if (value != NULL && value->type != jbvBool)
        RaiseIfProblem(WrongType(name, "true or false", value, NULL));
    return value != NULL && value->val.boolean;
}

static PageElement ReadElement(const JsonbValue *json)
{
    static const char *const keys[] = {"effect_id", "stands",    "reference", "idempotency_key", "result",
                                       "event_id",  "elsewhere", "saga_id",   "orphan",          NULL};

    if (!JsonIsObject(json))
        RaiseIfProblem(WrongType("each effect", "an object", json, NULL));

    const char *unknown = JsonUnknownKey(json, keys);

    if (unknown != NULL)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("unknown key \"%s\"", Excerpt(unknown)),
                errhint("Use one of: %s.", ListChoices(keys, lengthof(keys))));

    JsonbValue *result = JsonGivenField(json, "result");
    PageElement element = {.effectId = OptionalId(json, "effect_id"),
                           .stands = IsTrue(json, "stands"),
                           .isElsewhere = IsTrue(json, "elsewhere") || IsTrue(json, "orphan"),
                           .isOrphanElsewhere = IsTrue(json, "orphan"),
                           .madeBy = OptionalId(json, "saga_id"),
                           .reference = OptionalId(json, "reference"),
                           .idempotencyKey = OptionalId(json, "idempotency_key"),
                           .eventId = OptionalId(json, "event_id"),
                           .result = result == NULL ? NULL : JsonbValueToJsonb(result)};

    RaiseIfProblem(CheckGiven("effect_id", element.effectId != NULL));
    RaiseIfProblem(CheckGiven("stands", JsonGivenField(json, "stands") != NULL));
    RaiseIfProblem(CheckJson("result", element.result));
    return element;
}

static void NameElement(void *index)
{
    errcontext("element %d of effects, counting from 1", *(const int *)index + 1);
}

static void ReadElements(Jsonb *effects, ListingPage *page)
{
    RaiseIfProblem(CheckGiven("effects", effects != NULL));

    const JsonbValue *elements = JsonRoot(effects);
    int index = 0;
    ErrorContextCallback context = {.previous = error_context_stack, .callback = NameElement, .arg = &index};

    if (!JsonIsArray(elements))
        RaiseIfProblem(
            WrongType("effects", "a JSON array", elements,
                      "Each element is an object such as {\"effect_id\": \"...\", \"stands\": true}."));
    page->count = JsonLength(elements);
    RaiseIfProblem(CheckCount("the number of effects", page->count));
    page->elements = palloc(sizeof(PageElement) * page->count);

    error_context_stack = &context;
    for (; index < page->count; index++)
        page->elements[index] = ReadElement(JsonElement(elements, index));
    error_context_stack = context.previous;
}

/* With a time that is too late, a listing would seem to contradict what happened after it. */
static TimestampTz AsOfArgument(FunctionCallInfo fcinfo, int position)
{
    RaiseIfProblem(CheckGiven("as_of", !PG_ARGISNULL(position)));

    TimestampTz asOf = PG_GETARG_TIMESTAMPTZ(position);

    if (TIMESTAMP_NOT_FINITE(asOf) || asOf > Max(EngineNow(), GetCurrentTimestamp()) + MOST_AHEAD)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("as_of must be a time in the past, not %s", timestamptz_to_str(asOf)),
                errhint("Give the time at which the listing began, with its time zone."));
    return asOf;
}

SQL_FUNCTION(saga_reconcile)
{
    ListingPage page = {.queue = IdArgument(fcinfo, 0, "queue")};
    bool foundDifference = false;

    page.asOf = AsOfArgument(fcinfo, 2);
    RefuseInsideStepFunction("saga_reconcile");
    InitMaterializedSRF(fcinfo, 0);

    Engine engine = EngineEnter();

    ReadElements(JsonbArgument(fcinfo, 1), &page);
    Reconcile(&page,
              (CallOptions){.skipsLocked = SkipsLocked, .endsTransaction = CallEndsTransaction(fcinfo)});
    for (const PageElement *element = page.elements; element < page.elements + page.count; element++) {
        Value columns[] = {TextValue(element->effectId), TextValue(element->sagaId),
                           TextValue(FindingNames[element->finding])};

        foundDifference |= element->finding != FINDING_AGREES && element->finding != FINDING_UNDECIDED;
        ReturnNext(fcinfo, columns, lengthof(columns));
    }
    EngineLeave(&engine);
    /* The caller moves on, and may never list it again. */
    if (foundDifference)
        MakeCommitDurable();
    return (Datum)0;
}

SQL_FUNCTION(saga_dismiss)
{
    const char *effectId = IdArgument(fcinfo, 0, "effect_id");
    const char *note = TextArgument(fcinfo, 1);

    RaiseIfProblem(CheckGiven("note", note != NULL));
    RaiseIfProblem(CheckNote("note", note));
    if (note == NULL || note[strspn(note, " \t\r\n")] == '\0')
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("a dismissal needs a note"),
                errhint("Say why the effect may stand."));

    Engine engine = EngineEnter();

    bool wasListed = DismissOrphan(effectId, GetUserNameFromId(GetUserId(), false), note, EngineNow());

    EngineLeave(&engine);
    PG_RETURN_BOOL(wasListed);
}

SQL_FUNCTION(saga_reconcile_every)
{
    const char *queue = IdArgument(fcinfo, 0, "queue");
    int64 every = PG_ARGISNULL(1) ? 0 : DurationArgument(fcinfo, 1, "every", MIN_DURATION);

    Engine engine = EngineEnter();

    ExpectReconciliation(queue, every, EngineNow());
    EngineLeave(&engine);
    PG_RETURN_VOID();
}

SQL_FUNCTION(saga_reconcile_claim)
{
    Run run = {.queue = IdArgument(fcinfo, 0, "queue")};
    int64 every = DurationArgument(fcinfo, 1, "every", MIN_DURATION);

    run.lease = DurationArgument(fcinfo, 2, "lease", MIN_DURATION);
    InitMaterializedSRF(fcinfo, 0);

    Engine engine = EngineEnter();

    if (ClaimRun(&run, every, EngineNow()))
        ReturnNext(fcinfo, VALUE_LIST(BigintValue(run.number), JsonbDatumValue(run.progress)));
    EngineLeave(&engine);
    return (Datum)0;
}

SQL_FUNCTION(saga_reconcile_save)
{
    Run run = {.queue = IdArgument(fcinfo, 0, "queue"), .progress = JsonbArgument(fcinfo, 2)};

    RaiseIfProblem(CheckGiven("run", !PG_ARGISNULL(1)));
    RaiseIfProblem(CheckJson("progress", run.progress));
    RaiseIfProblem(CheckGiven("finished", !PG_ARGISNULL(3)));
    run.number = PG_GETARG_INT64(1);
    run.lease = DurationArgument(fcinfo, 4, "lease", 0);

    Engine engine = EngineEnter();

    bool isCallers = SaveRun(&run, PG_GETARG_BOOL(3), EngineNow());

    EngineLeave(&engine);
    PG_RETURN_BOOL(isCallers);
}
