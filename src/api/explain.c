/* What saga_explain needs of C: the machine's view, and texts that the install script could not carry. */
#include "postgres.h"

#include "utils/array.h"
#include "utils/builtins.h"

#include "machine/pack.h"
#include "machine/words.h"
#include "pg/errors.h"
#include "pg/problem.h"
#include "pg/result.h"

typedef struct Message {
    const char *name;
    const char *english;
    const char *korean; /* UTF-8, whatever the database's encoding */
} Message;

/* None speaks of money: the engine cannot tell which step is a charge. */
static const Message Messages[] = {
    {"processing", "We have your request and are working on it.", "요청을 접수하여 처리하고 있습니다."},
    {"confirmed", "Your request is confirmed.", "요청이 확정되었습니다."},
    {"action_required", "We need something more from you to go on with your request.",
     "요청을 계속 진행하려면 추가 조치가 필요합니다."},
    {"checking", "We are checking where your request stands. Please do not send it again.",
     "처리 결과를 확인하고 있습니다. 다시 요청하지 말고 기다려 주세요."},
    {"undoing", "Your request is being cancelled.", "요청을 취소하고 있습니다."},
    {"undone", "Your request was cancelled.", "요청이 취소되었습니다."},
    {"undone_after_effects", "Your request was cancelled, and what had gone through was reversed.",
     "요청이 취소되었으며, 이미 처리된 내역도 취소되었습니다."},
    {"undone_in_part", "Your request was cancelled. Our staff handled part of it separately.",
     "요청이 취소되었습니다. 일부 내역은 담당자가 별도로 처리했습니다."},
    {"undo_failed", "We could not finish cancelling your request. Our staff will look into it.",
     "취소를 완료하지 못했습니다. 담당자가 확인할 예정입니다."},
};

/* NULL if the database's encoding lacks the characters. */
static text *InDatabaseEncoding(const char *utf8)
{
    NameData encoding;
    Datum converted;

    namestrcpy(&encoding, "UTF8");
    Datum arguments[] = {CStringGetTextDatum(utf8), NameGetDatum(&encoding)};

    if (TryFunctionCall(pg_convert_from, lengthof(arguments), arguments, &converted))
        return NULL;
    return DatumGetTextPP(converted);
}

SQL_FUNCTION(saga_default_message)
{
    const char *name = text_to_cstring(PG_GETARG_TEXT_PP(0));
    const char *language = text_to_cstring(PG_GETARG_TEXT_PP(1));
    text *message = NULL;

    for (size_t i = 0; i < lengthof(Messages); i++) {
        if (strcmp(Messages[i].name, name) != 0)
            continue;
        if (strcmp(language, "en") == 0)
            message = cstring_to_text(Messages[i].english);
        else if (strcmp(language, "ko") == 0)
            message = InDatabaseEncoding(Messages[i].korean);
    }
    if (!message)
        PG_RETURN_NULL();
    PG_RETURN_TEXT_P(message);
}

static Saga UnpackedSaga(bytea *bytes, Status status)
{
    Saga saga = {.steps = palloc0(sizeof(Step) * MAX_STEPS), .status = (uint8)status};

    if (!MachineUnpack(&saga, MAX_STEPS, (const uint8_t *)VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes)))
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("a saga's stored steps are not valid"));
    return saga;
}

SQL_FUNCTION(saga_outlook)
{
    SagaPlan plan = {.stepCount = MAX_STEPS, .pivot = Min(Max(PG_GETARG_INT32(2), 0), MAX_STEPS) - 1};
    int status = ChoiceOf("status", TextArgument(fcinfo, 1), StatusNames, lengthof(StatusNames));
    Saga saga = UnpackedSaga(PG_GETARG_BYTEA_PP(0), (Status)status);
    ArrayIterator numbers = array_create_iterator(PG_GETARG_ARRAYTYPE_P(3), 0, NULL);
    bool exposes[MAX_STEPS] = {0};
    Datum number;
    bool isNull;

    while (array_iterate(numbers, &number, &isNull)) {
        if (!isNull && DatumGetInt32(number) >= 1 && DatumGetInt32(number) <= MAX_STEPS)
            exposes[DatumGetInt32(number) - 1] = true;
    }
    return RESULT_ROW(fcinfo, TextValue(MachineCustomerPhase(&plan, &saga, exposes)),
                      BoolValue(MachineCanCancel(&saga)), BoolValue(saga.turnedBack),
                      BoolValue(saga.backCause == CAUSE_NONE && !saga.isCatchingUp));
}

/* Where the forward command stands, which a step's status no longer tells once its undo has begun. */
static const char *AnswerOf(const Command *command)
{
    switch (command->phase) {
    case PHASE_OPEN:
        return command->doubt.isPending && !command->doubt.isUnknown ? "pending" : NULL;
    case PHASE_SUCCEEDED:
        return "succeeded";
    case PHASE_ACCEPTED:
        return command->hasSucceeded ? "succeeded" : NULL;
    case PHASE_REJECTED:
    case PHASE_AWAITING_AMENDMENT:
        return "rejected";
    case PHASE_GIVEN_UP:
        return command->attempt == 0 && !command->doubt.wasEver ? "not_asked" : NULL;
    default:
        return command->isPassedOver && command->cause == CAUSE_TIMED_OUT ? "not_needed" : NULL;
    }
}

SQL_FUNCTION(saga_step_answers)
{
    Saga saga = UnpackedSaga(PG_GETARG_BYTEA_PP(0), STATUS_RUNNING);

    InitMaterializedSRF(fcinfo, 0);
    for (int index = 0; index < MAX_STEPS; index++) {
        const char *answer = AnswerOf(&saga.steps[index].forward);

        if (answer != NULL)
            RETURN_NEXT(fcinfo, IntValue(index + 1), TextValue(answer),
                        BigintValue(saga.steps[index].resultVersion));
    }
    pfree(saga.steps);
    return (Datum)0;
}
