/* saga_effect_begin and saga_effect_end. */
#include "postgres.h"

#include "machine/words.h"
#include "participant/effects.h"
#include "pg/engine.h"
#include "pg/json.h"
#include "pg/problem.h"
#include "pg/result.h"

static JsonbValue *CommandField(const JsonbValue *json, const char *name, enum jbvType type,
                                const char *expected)
{
    JsonbValue *field = JsonGivenField(json, name);

    if (field && field->type != type)
        RaiseIfProblem(WrongType(psprintf("the command's \"%s\"", name), expected, field, NULL));
    return field;
}

static char *CommandText(const JsonbValue *json, const char *name)
{
    return JsonString(CommandField(json, name, jbvString, "a string"));
}

static EffectCommand ReadCommand(Jsonb *argument)
{
    static const char *const modes[] = {"execute", "lookup"};

    RaiseIfProblem(CheckGiven("command", argument != NULL));
    JsonbValue *json = JsonRoot(argument);
    if (!JsonIsObject(json))
        RaiseIfProblem(
            WrongType("command", "a JSON object", json, "Pass to_jsonb() of a row from saga_claim()."));

    EffectCommand command = {.effectId = CommandText(json, "effect_id"),
                             .sagaId = CommandText(json, "saga_id"),
                             .key = CommandText(json, "idempotency_key"),
                             .expiresAt = DT_NOEND};
    RaiseIfProblem(CheckId("the command's \"effect_id\"", command.effectId));
    RaiseIfProblem(CheckId("the command's \"idempotency_key\"", command.key));
    if (command.sagaId)
        RaiseIfProblem(CheckId("the command's \"saga_id\"", command.sagaId));

    /* These two have no default: a lookup or an undo taken for an execution would charge someone. */
    command.isLookup =
        ChoiceOf("the command's \"mode\"", CommandText(json, "mode"), modes, lengthof(modes)) == 1;

    JsonbValue *undo = CommandField(json, "undo", jbvBool, "true or false");
    RaiseIfProblem(CheckGiven("the command's \"undo\"", undo != NULL));
    command.undo = undo && undo->val.boolean;

    JsonbValue *attempt = JsonGivenField(json, "attempt");
    if (attempt)
        RaiseIfProblem(ReadInteger("the command's \"attempt\"", attempt, &command.attempt));
    if (attempt && command.attempt < 1)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("the command's \"attempt\" must be at least 1"));

    char *expiresAt = CommandText(json, "expires_at");
    if (expiresAt)
        command.expiresAt = DatumGetTimestampTz(DirectFunctionCall3(
            timestamptz_in, CStringGetDatum(expiresAt), ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
    return command;
}

static Outcome ReadOutcome(const char *name)
{
    /* "error" is a worker's word for a command that it cannot send, and no participant's answer. */
    StaticAssertStmt(OUTCOME_ERROR == OUTCOMES - 1,
                     "the outcomes of a participant come before OUTCOME_ERROR");
    return ChoiceOf("outcome", name, OutcomeNames, OUTCOME_ERROR);
}

SQL_FUNCTION(saga_effect_begin)
{
    EffectCommand command = ReadCommand(JsonbArgument(fcinfo, 0));
    Engine engine = EngineEnter();
    Reply reply = BeginEffect(&command);

    MemoryContextSwitchTo(engine.callerContext);

    Datum row = RESULT_ROW(fcinfo, BoolValue(reply.outcome == OUTCOME_NONE),
                           TextValue(OutcomeNames[reply.outcome]), JsonbDatumValue(reply.result));

    EngineLeave(&engine);
    /* Even "absent" is a promise: that no earlier attempt will run. */
    MakeCommitDurable();
    return row;
}

SQL_FUNCTION(saga_effect_end)
{
    EffectCommand command = ReadCommand(JsonbArgument(fcinfo, 0));
    Outcome outcome = ReadOutcome(TextArgument(fcinfo, 1));
    Jsonb *result = JsonbArgument(fcinfo, 2);

    RaiseIfProblem(CheckJson("result", result));
    if (outcome == OUTCOME_ABSENT && !command.undo)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("only an undo can end with outcome \"absent\""));
    Engine engine = EngineEnter();
    EndEffect(&command, outcome, result);
    EngineLeave(&engine);
    MakeCommitDurable();
    PG_RETURN_VOID();
}
