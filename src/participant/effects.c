/*
 * The participant's side of a command: run it once, answer lookups, and let
 * an undo bar the command that it overtook. All deliveries of one effect take
 * turns on its row, so a lookup waits for an execution that is under way.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"

#include "pg/durable.h"
#include "pg/engine.h"
#include "pg/json.h"
#include "pg/problem.h"
#include "pg/query.h"
#include "machine/pack.h"
#include "machine/words.h"

typedef struct Delivery {
    const char *effectId;
    const char *sagaId; /* or NULL */
    const char *key;
    int64 attempt; /* 0 if not named */
    bool undo;
    bool isLookup;
    TimestampTz expiresAt;
} Delivery;

/* What is on record of the effect, or of its undo, under the latest key that was begun. */
typedef struct Record {
    const char *key;
    int64 attempt;
    bool isRunning; /* begun and not ended */
    Outcome outcome;
    Jsonb *result;
} Record;

typedef struct Effect {
    Record forward;
    Record undo;
} Effect;

/* OUTCOME_NONE says to run the command. */
typedef struct Reply {
    Outcome outcome;
    Jsonb *result;
} Reply;

/* JSON null counts as absent. */
static JsonbValue *GivenField(const JsonbValue *command, const char *name)
{
    JsonbValue *field = JsonField(command, name);

    return field && field->type != jbvNull ? field : NULL;
}

static JsonbValue *CommandField(const JsonbValue *command, const char *name, enum jbvType type,
                                const char *expected)
{
    JsonbValue *field = GivenField(command, name);

    if (field && field->type != type)
        RaiseIfProblem(WrongType(psprintf("the command's \"%s\"", name), expected, field, NULL));
    return field;
}

static char *CommandText(const JsonbValue *command, const char *name)
{
    JsonbValue *field = CommandField(command, name, jbvString, "a string");

    return field ? JsonString(field) : NULL;
}

static Delivery ReadDelivery(Jsonb *json)
{
    static const char *const modes[] = {"execute", "lookup"};

    RaiseIfProblem(CheckGiven("command", json != NULL));
    JsonbValue *command = JsonRoot(json);
    if (!JsonIsObject(command))
        RaiseIfProblem(
            WrongType("command", "a JSON object", command, "Pass to_jsonb() of a row from saga_claim()."));

    Delivery delivery = {.effectId = CommandText(command, "effect_id"),
                         .sagaId = CommandText(command, "saga_id"),
                         .key = CommandText(command, "idempotency_key"),
                         .expiresAt = DT_NOEND};
    RaiseIfProblem(CheckId("the command's \"effect_id\"", delivery.effectId));
    RaiseIfProblem(CheckId("the command's \"idempotency_key\"", delivery.key));
    if (delivery.sagaId)
        RaiseIfProblem(CheckId("the command's \"saga_id\"", delivery.sagaId));

    /* These two have no default: a lookup or an undo taken for an execution would charge someone. */
    int mode;
    RaiseIfProblem(
        CheckChoice("the command's \"mode\"", CommandText(command, "mode"), modes, lengthof(modes), &mode));
    delivery.isLookup = mode == 1;

    JsonbValue *undo = CommandField(command, "undo", jbvBool, "true or false");
    RaiseIfProblem(CheckGiven("the command's \"undo\"", undo != NULL));
    delivery.undo = undo && undo->val.boolean;

    JsonbValue *attempt = GivenField(command, "attempt");
    if (attempt)
        RaiseIfProblem(ReadInteger("the command's \"attempt\"", attempt, &delivery.attempt));
    if (attempt && delivery.attempt < 1)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("the command's \"attempt\" must be at least 1"));

    char *expiresAt = CommandText(command, "expires_at");
    if (expiresAt)
        delivery.expiresAt = DatumGetTimestampTz(DirectFunctionCall3(
            timestamptz_in, CStringGetDatum(expiresAt), ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
    return delivery;
}

static Outcome ReadOutcome(const char *name)
{
    int outcome;

    /* "error" is a worker's word for a command that it cannot send, and no participant's answer. */
    StaticAssertStmt(OUTCOME_ERROR == OUTCOMES - 1,
                     "the outcomes of a participant come before OUTCOME_ERROR");
    RaiseIfProblem(CheckChoice("outcome", name, OutcomeNames, OUTCOME_ERROR, &outcome));
    return (Outcome)outcome;
}

static Record ReadRecord(QueryResult row, int column)
{
    char *outcome = ResultText(row, 0, column + 3);

    return (Record){.key = ResultText(row, 0, column),
                    .attempt = DatumGetInt64(ResultDatum(row, 0, column + 1)),
                    .isRunning = DatumGetBool(ResultDatum(row, 0, column + 2)),
                    .outcome = outcome ? ReadOutcome(outcome) : OUTCOME_NONE,
                    .result = ResultJsonb(row, 0, column + 4)};
}

static Effect LockEffect(const Delivery *delivery)
{
    static KeptQuery lock = {
        .sql = "INSERT INTO saga.effect (effect_id, saga_id, updated_at) VALUES ($1, $2, $3)"
               " ON CONFLICT (effect_id) DO UPDATE SET updated_at = excluded.updated_at"
               " RETURNING idempotency_key, attempt, is_running, outcome, result,"
               "           undo_key, undo_attempt, undo_is_running, undo_outcome, undo_result"};
    QueryResult row =
        RUN(&lock, TextValue(delivery->effectId), TextValue(delivery->sagaId), TimeValue(EngineNow()));

    return (Effect){.forward = ReadRecord(row, 0), .undo = ReadRecord(row, 5)};
}

static void StoreRecord(const Delivery *delivery, const Effect *effect, bool undo)
{
    static KeptQuery storeForward = {
        .sql = "UPDATE saga.effect SET (idempotency_key, attempt, is_running, outcome, result)"
               " = ($2, $3, $4, $5, $6) WHERE effect_id = $1"};
    static KeptQuery storeUndo = {
        .sql = "UPDATE saga.effect SET (undo_key, undo_attempt, undo_is_running, undo_outcome, undo_result)"
               " = ($2, $3, $4, $5, $6) WHERE effect_id = $1"};
    const Record *record = undo ? &effect->undo : &effect->forward;

    RUN(undo ? &storeUndo : &storeForward, TextValue(delivery->effectId), TextValue(record->key),
        BigintValue(record->attempt), BoolValue(record->isRunning),
        TextValue(record->outcome == OUTCOME_NONE ? NULL : OutcomeNames[record->outcome]),
        JsonbDatumValue(record->result));
}

static bool HasKey(const Record *record, const char *key)
{
    return record->key && key && strcmp(record->key, key) == 0;
}

static Reply Because(Outcome outcome, const char *reason)
{
    JsonObject result = {0};

    JsonPutText(&result, "reason", reason);
    return (Reply){outcome, JsonFinish(&result)};
}

static bool MayStand(Outcome outcome)
{
    return outcome == OUTCOME_SUCCEEDED || outcome == OUTCOME_PENDING || outcome == OUTCOME_UNKNOWN;
}

static Reply Admit(Effect *effect, const Delivery *delivery, TimestampTz now)
{
    Record *record = delivery->undo ? &effect->undo : &effect->forward;
    bool isKnownKey = HasKey(record, delivery->key);
    bool isInDoubt = isKnownKey && record->outcome == OUTCOME_UNKNOWN;
    bool isOvertaken = !delivery->undo && effect->undo.key;
    bool isSuperseded = delivery->attempt > 0 && delivery->attempt < record->attempt;

    /* Someone committed between begin and end, so the work may or may not have been done. */
    if (record->isRunning)
        return Because(OUTCOME_UNKNOWN, "not_ended");
    if (isKnownKey && record->outcome != OUTCOME_NONE && !isInDoubt)
        return (Reply){record->outcome, record->result};

    /* From here on a late execution cannot belie this answer, whatever the two clocks say. */
    record->attempt = Max(record->attempt, delivery->attempt);

    if (isInDoubt && (delivery->isLookup || isOvertaken || isSuperseded || now >= delivery->expiresAt))
        return (Reply){OUTCOME_UNKNOWN, record->result};
    if (isOvertaken)
        return Because(OUTCOME_REJECTED, "undo_came_first");
    if (isSuperseded)
        return Because(OUTCOME_RETRY, "superseded");
    if (delivery->isLookup)
        return (Reply){OUTCOME_ABSENT, NULL};
    if (delivery->undo && effect->forward.isRunning)
        return Because(OUTCOME_RETRY, "not_ended");
    if (delivery->undo && !MayStand(effect->forward.outcome)) {
        *record = (Record){.key = delivery->key, .attempt = record->attempt, .outcome = OUTCOME_ABSENT};
        return (Reply){OUTCOME_ABSENT, NULL};
    }
    if (now >= delivery->expiresAt)
        return Because(OUTCOME_RETRY, "expired");

    if (!isKnownKey)
        *record = (Record){.key = delivery->key, .attempt = record->attempt};
    record->isRunning = true;
    return (Reply){OUTCOME_NONE, NULL};
}

PG_FUNCTION_INFO_V1(saga_effect_begin);
Datum saga_effect_begin(PG_FUNCTION_ARGS)
{
    Delivery delivery = ReadDelivery(JsonbArgument(fcinfo, 0));
    TupleDesc shape;
    Engine engine;

    if (get_call_result_type(fcinfo, NULL, &shape) != TYPEFUNC_COMPOSITE)
        elog(ERROR, "saga_effect_begin must return a row");

    EngineEnter(&engine);
    Effect effect = LockEffect(&delivery);
    Reply reply = Admit(&effect, &delivery, EngineNow());
    StoreRecord(&delivery, &effect, delivery.undo);

    bool runs = reply.outcome == OUTCOME_NONE;
    Datum values[] = {BoolGetDatum(runs), runs ? (Datum)0 : CStringGetTextDatum(OutcomeNames[reply.outcome]),
                      PointerGetDatum(reply.result)};
    bool nulls[] = {false, runs, reply.result == NULL};
    MemoryContext inside = MemoryContextSwitchTo(engine.callerContext);
    Datum row = HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(shape), values, nulls));
    MemoryContextSwitchTo(inside);
    EngineLeave(&engine);
    /* Even "absent" is a promise: that no earlier attempt will run. */
    MakeCommitDurable();
    return row;
}

/* Whether an answer that was given may be replaced without running the command again. */
static bool MayFollow(Outcome stored, Outcome outcome)
{
    if (stored == OUTCOME_PENDING || stored == OUTCOME_UNKNOWN)
        return outcome != OUTCOME_RETRY && outcome != OUTCOME_UNKNOWN;
    return stored == OUTCOME_SUCCEEDED && outcome == OUTCOME_REVERSED;
}

/*
 * An undo that ended before the effect succeeded has not undone it. The saga sends it again under the
 * same key, and must not get the old answer. The key stays, to go on barring the effect.
 */
static void ForgetEarlyUndo(const Delivery *delivery, Effect *effect)
{
    if (effect->undo.outcome != OUTCOME_SUCCEEDED && effect->undo.outcome != OUTCOME_ABSENT)
        return;
    effect->undo.outcome = OUTCOME_NONE;
    effect->undo.result = NULL;
    StoreRecord(delivery, effect, true);
}

PG_FUNCTION_INFO_V1(saga_effect_end);
Datum saga_effect_end(PG_FUNCTION_ARGS)
{
    Delivery delivery = ReadDelivery(JsonbArgument(fcinfo, 0));
    Outcome outcome = ReadOutcome(TextArgument(fcinfo, 1));
    Jsonb *result = JsonbArgument(fcinfo, 2);
    Engine engine;

    RaiseIfProblem(CheckJson("result", result));
    if (outcome == OUTCOME_ABSENT && !delivery.undo)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("only an undo can end with outcome \"absent\""));

    EngineEnter(&engine);
    Effect effect = LockEffect(&delivery);
    Record *record = delivery.undo ? &effect.undo : &effect.forward;

    if (!HasKey(record, delivery.key) || (!record->isRunning && record->outcome == OUTCOME_NONE))
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("command with idempotency key \"%s\" was not begun", delivery.key),
                errhint("Call saga_effect_end() only after saga_effect_begin() has said to run."));

    if (record->isRunning || MayFollow(record->outcome, outcome)) {
        /* "retry" is no answer to keep, and it ends no doubt. */
        if (outcome != OUTCOME_RETRY) {
            record->outcome = outcome;
            record->result = result;
        }
        record->isRunning = false;
        StoreRecord(&delivery, &effect, delivery.undo);
        if (!delivery.undo && outcome == OUTCOME_SUCCEEDED)
            ForgetEarlyUndo(&delivery, &effect);
    } else if (outcome != record->outcome) {
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("command with idempotency key \"%s\" has already ended as \"%s\"", delivery.key,
                       OutcomeNames[record->outcome]));
    }
    EngineLeave(&engine);
    MakeCommitDurable();
    PG_RETURN_VOID();
}
