/* What saga_explain needs of C: the machine's view, and texts that the install script could not carry. */
#include "postgres.h"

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

SQL_FUNCTION(saga_outlook)
{
    bytea *bytes = PG_GETARG_BYTEA_PP(0);
    SagaPlan plan = {.stepCount = MAX_STEPS, .pivot = Min(Max(PG_GETARG_INT32(2), 0), MAX_STEPS) - 1};
    int status = ChoiceOf("status", TextArgument(fcinfo, 1), StatusNames, lengthof(StatusNames));
    Saga saga = {.steps = palloc0(sizeof(Step) * MAX_STEPS), .status = (uint8)status};

    if (!MachineUnpack(&saga, MAX_STEPS, (const uint8_t *)VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes)))
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("a saga's stored steps are not valid"));

    return RESULT_ROW(fcinfo, TextValue(MachineCustomerPhase(&plan, &saga, NULL)),
                      BoolValue(MachineCanCancel(&saga)), BoolValue(saga.turnedBack));
}
