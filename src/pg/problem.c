#include "pg/problem.h"

#include "catalog/pg_type.h"
#include "lib/qunique.h"
#include "mb/pg_wchar.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/numeric.h"

#include "pg/json.h"
#include "pg/spelling.h"

/* JavaScript rounds any integer beyond this. */
#define MAX_EXACT_DOUBLE ((INT64CONST(1) << 53) - 1)

Problem *MakeProblem(int code, const char *detail, const char *hint, const char *format, ...)
{
    Problem *problem = palloc(sizeof(Problem));
    StringInfoData message;
    int needed;

    initStringInfo(&message);
    do {
        va_list arguments;

        va_start(arguments, format);
        needed = appendStringInfoVA(&message, format, arguments);
        va_end(arguments);
        enlargeStringInfo(&message, needed);
    } while (needed > 0);

    *problem = (Problem){.code = code, .message = message.data, .detail = detail, .hint = hint};
    return problem;
}

void RaiseIfProblem(const Problem *problem)
{
    if (problem != NULL)
        ereport(ERROR, errcode(problem->code), errmsg("%s", problem->message),
                problem->detail ? errdetail("%s", problem->detail) : 0,
                problem->hint ? errhint("%s", problem->hint) : 0);
}

const char *Excerpt(const char *string)
{
    int length = (int)strnlen(string, MAX_ID_BYTES + MAX_MULTIBYTE_CHAR_LEN);

    if (length <= MAX_ID_BYTES)
        return string;
    return psprintf("%s...", pnstrdup(string, pg_mbcliplen(string, length, MAX_ID_BYTES)));
}

Problem *CheckGiven(const char *what, bool isGiven)
{
    return isGiven ? NULL
                   : MakeProblem(ERRCODE_NULL_VALUE_NOT_ALLOWED, NULL, "Pass a value.", "%s must not be null",
                                 what);
}

static Problem *CheckSize(const char *what, Size size, Size limit, const char *hint)
{
    if (size <= limit)
        return NULL;
    return MakeProblem(ERRCODE_PROGRAM_LIMIT_EXCEEDED,
                       psprintf("It has %zu bytes, and the limit is %zu.", size, limit), hint,
                       "%s is too long", what);
}

Problem *CheckId(const char *what, const char *id)
{
    if (id == NULL)
        return CheckGiven(what, false);
    if (*id == '\0')
        return MakeProblem(ERRCODE_INVALID_PARAMETER_VALUE, NULL, "Use 1 to 200 bytes.",
                           "%s must not be empty", what);
    return CheckSize(what, strlen(id), MAX_ID_BYTES, "Use 1 to 200 bytes.");
}

Problem *CheckNote(const char *what, const char *note)
{
    return note == NULL ? NULL
                        : CheckSize(what, strlen(note), MAX_NOTE_BYTES,
                                    "Keep the full text elsewhere, and refer to it.");
}

static char *NumberText(const JsonbValue *value)
{
    return DatumGetCString(DirectFunctionCall1(numeric_out, NumericGetDatum(value->val.numeric)));
}

/* A value that can be stored but not printed, such as many of 1e131000, would jam its queue. */
static Problem *CheckPrintable(const char *what, const Jsonb *json)
{
    JsonbIterator *iterator = JsonbIteratorInit(unconstify(JsonbContainer *, &json->root));
    JsonbIteratorToken token;
    JsonbValue value;
    Size digits = 0;
    int depth = 0;

    while ((token = JsonbIteratorNext(&iterator, &value, false)) != WJB_DONE) {
        if (token == WJB_BEGIN_ARRAY || token == WJB_BEGIN_OBJECT) {
            depth++;
        } else if (token == WJB_END_ARRAY || token == WJB_END_OBJECT) {
            depth--;
        } else if (value.type == jbvNumeric) {
            char *number = NumberText(&value);

            digits += strlen(number);
            pfree(number);
        }
        if (depth > MAX_JSON_DEPTH)
            return MakeProblem(ERRCODE_PROGRAM_LIMIT_EXCEEDED,
                               psprintf("The limit is %d levels.", MAX_JSON_DEPTH),
                               "Flatten it, or pass it as a string.", "%s is nested too deeply", what);
        if (digits > MAX_JSON_BYTES)
            return MakeProblem(ERRCODE_PROGRAM_LIMIT_EXCEEDED,
                               psprintf("Written out, its numbers have over %zu digits.", MAX_JSON_BYTES),
                               "Pass a number with a large exponent as a string.", "%s is too long", what);
    }
    return NULL;
}

Problem *CheckJson(const char *what, const Jsonb *json)
{
    if (json == NULL)
        return NULL;

    Problem *problem = CheckSize(what, VARSIZE(json), MAX_JSON_BYTES,
                                 "Keep large values in a table of your own, and pass their key.");

    return problem != NULL ? problem : CheckPrintable(what, json);
}

Problem *CheckCount(const char *what, int64 count)
{
    if (count < 0)
        return MakeProblem(ERRCODE_INVALID_PARAMETER_VALUE, NULL, "Use 0 to 10,000.",
                           "%s must not be negative", what);
    if (count <= MAX_BATCH)
        return NULL;
    return MakeProblem(ERRCODE_PROGRAM_LIMIT_EXCEEDED,
                       psprintf("It is %lld, and the limit is %d.", (long long)count, MAX_BATCH),
                       "Make several calls.", "%s is too high", what);
}

double IntervalMicros(const Interval *interval)
{
    int years = interval->month / MONTHS_PER_YEAR;
    double days =
        years * DAYS_PER_YEAR + (double)(interval->month % MONTHS_PER_YEAR) * DAYS_PER_MONTH + interval->day;

    return days * USECS_PER_DAY + (double)interval->time;
}

static Problem *CheckDuration(const char *what, const Interval *interval, int64 least, int64 *micros)
{
    double length = IntervalMicros(interval);
    const char *hint = least > 0 ? "A duration is 1 millisecond to 5 years." : "It can be 0 to 5 years.";

    if (length < (double)least)
        return MakeProblem(ERRCODE_INVALID_PARAMETER_VALUE, NULL, hint, "%s is too short", what);
    if (length > MAX_DURATION)
        return MakeProblem(ERRCODE_PROGRAM_LIMIT_EXCEEDED, NULL, hint, "%s is too long", what);
    *micros = (int64)length;
    return NULL;
}

/* As interval_in, which raises errors. A setting is checked where no subtransaction could catch them. */
bool ParseInterval(const char *string, Interval *interval)
{
    char *fields[MAXDATEFIELDS];
    int types[MAXDATEFIELDS];
    char buffer[256];
    struct pg_itm_in parts = {0};
    int count;
    int kind;
    int failure = ParseDateTime(string, buffer, sizeof(buffer), fields, types, MAXDATEFIELDS, &count);

    if (failure == 0)
        failure = DecodeInterval(fields, types, count, INTERVAL_FULL_RANGE, &kind, &parts);
    if (failure == DTERR_BAD_FORMAT)
        failure = DecodeISO8601Interval(unconstify(char *, string), &kind, &parts);
    return failure == 0 && kind == DTK_DELTA && itmin2interval(&parts, interval) == 0;
}

Problem *DecodeDuration(const char *what, const char *string, int64 least, int64 *micros)
{
    Interval interval;

    if (!ParseInterval(string, &interval))
        return MakeProblem(ERRCODE_INVALID_PARAMETER_VALUE, NULL,
                           "Write a duration as an interval, such as \"90 seconds\".",
                           "%s is not a duration: \"%s\"", what, Excerpt(string));
    return CheckDuration(what, &interval, least, micros);
}

Problem *ParseDuration(const char *what, const char *string, int64 least, int64 *micros)
{
    Problem *problem = DecodeDuration(what, string, least, micros);

    if (problem != NULL)
        return problem;

    const char *doubt = DurationDoubt(string);

    /* IntervalStyle decides whether it belongs to the first number or to all. */
    if (doubt == NULL && string[strcspn(string, "-0123456789")] == '-')
        doubt = "it begins with a minus sign";
    if (doubt == NULL)
        return NULL;
    return MakeProblem(
        ERRCODE_INVALID_PARAMETER_VALUE, NULL,
        "Give each number its unit, as in \"90 seconds\", \"1.5 hours\" or \"1 hour 30 minutes\".",
        "%s \"%s\" is not a clear duration: %s", what, Excerpt(string), doubt);
}

Problem *WrongType(const char *what, const char *expected, const JsonbValue *value, const char *hint)
{
    return MakeProblem(ERRCODE_INVALID_PARAMETER_VALUE, NULL,
                       JsonIsEncodedTwice(value) ? ENCODED_TWICE_HINT : hint, "%s must be %s, not %s", what,
                       expected, JsonTypePhrase(value));
}

Problem *ReadInteger(const char *what, const JsonbValue *value, int64 *integer)
{
    if (JsonInteger(value, integer))
        return NULL;
    if (value != NULL && value->type == jbvNumeric)
        return MakeProblem(ERRCODE_INVALID_PARAMETER_VALUE, NULL, NULL,
                           "%s must be a whole number that fits a bigint, not %s", what,
                           Excerpt(NumberText(value)));
    if (value != NULL && value->type == jbvString)
        return MakeProblem(ERRCODE_INVALID_PARAMETER_VALUE, NULL, NULL,
                           "%s must be a whole number, not a string that does not spell one", what);
    return WrongType(what, "a whole number", value, NULL);
}

Problem *ReadId(const char *what, const JsonbValue *value, char **id)
{
    int64 number;

    *id = JsonString(value);
    if (value == NULL || value->type != jbvNumeric)
        return *id != NULL ? NULL : WrongType(what, "a string", value, NULL);
    if (!JsonInteger(value, &number) || number < -MAX_EXACT_DOUBLE || number > MAX_EXACT_DOUBLE)
        return MakeProblem(ERRCODE_INVALID_PARAMETER_VALUE, NULL, "Write it in double quotes.",
                           "%s must be a string, not a number that a driver may have rounded", what);
    *id = psprintf("%lld", (long long)number);
    return NULL;
}

char *ListChoices(const char *const *names, int count)
{
    StringInfoData list;

    initStringInfo(&list);
    for (int i = 0; i < count; i++) {
        if (names[i] != NULL)
            appendStringInfo(&list, "%s%s", list.len > 0 ? ", " : "", names[i]);
    }
    return list.data;
}

Problem *CheckChoice(const char *what, const char *string, const char *const *names, int count, int *choice)
{
    if (string == NULL)
        return CheckGiven(what, false);
    for (*choice = 0; *choice < count; (*choice)++) {
        if (names[*choice] != NULL && strcmp(names[*choice], string) == 0)
            return NULL;
    }
    *choice = 0;
    return MakeProblem(ERRCODE_INVALID_PARAMETER_VALUE, NULL,
                       psprintf("Use one of: %s.", ListChoices(names, count)), "unknown %s \"%s\"", what,
                       Excerpt(string));
}

int ChoiceOf(const char *what, const char *string, const char *const *names, int count)
{
    int choice = 0;

    RaiseIfProblem(CheckChoice(what, string, names, count, &choice));
    return choice;
}

TriggerData *TriggerOf(FunctionCallInfo fcinfo, bool needsRow)
{
    TriggerData *trigger = (TriggerData *)fcinfo->context;

    if (!CALLED_AS_TRIGGER(fcinfo) || (needsRow && !TRIGGER_FIRED_FOR_ROW(trigger->tg_event)))
        elog(ERROR, "function must be called by a %strigger", needsRow ? "row " : "");
    return trigger;
}

const EventTriggerData *EventTriggerOf(FunctionCallInfo fcinfo)
{
    if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
        ereport(ERROR, errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
                errmsg("function must be called by an event trigger"));
    return (EventTriggerData *)fcinfo->context;
}

char *TextArgument(FunctionCallInfo fcinfo, int position)
{
    return PG_ARGISNULL(position) ? NULL : TextDatumGetCString(PG_GETARG_DATUM(position));
}

Jsonb *JsonbArgument(FunctionCallInfo fcinfo, int position)
{
    return PG_ARGISNULL(position) ? NULL : PG_GETARG_JSONB_P(position);
}

char *IdArgument(FunctionCallInfo fcinfo, int position, const char *what)
{
    char *id = TextArgument(fcinfo, position);

    RaiseIfProblem(CheckId(what, id));
    return id;
}

int CountArgument(FunctionCallInfo fcinfo, int position, const char *what)
{
    RaiseIfProblem(CheckGiven(what, !PG_ARGISNULL(position)));
    RaiseIfProblem(CheckCount(what, PG_GETARG_INT32(position)));
    return PG_GETARG_INT32(position);
}

int64 DurationArgument(FunctionCallInfo fcinfo, int position, const char *what, int64 least)
{
    int64 micros = 0;

    RaiseIfProblem(CheckGiven(what, !PG_ARGISNULL(position)));
    RaiseIfProblem(CheckDuration(what, PG_GETARG_INTERVAL_P(position), least, &micros));
    return micros;
}

void CheckNameCount(const char *what, int count)
{
    if (count > MAX_NAMES)
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("%s has too many elements", what),
                errdetail("The limit is %d.", MAX_NAMES), errhint("Make several calls."));
}

/* Sorted, and each once. */
char **IdArrayArgument(FunctionCallInfo fcinfo, int position, const char *what, int *count)
{
    Datum *elements;
    bool *nulls;
    int given;

    RaiseIfProblem(CheckGiven(what, !PG_ARGISNULL(position)));

    ArrayType *array = PG_GETARG_ARRAYTYPE_P(position);

    CheckNameCount(what, ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)));
    deconstruct_array(array, TEXTOID, -1, false, TYPALIGN_INT, &elements, &nulls, &given);

    char **ids = palloc(sizeof(char *) * given);

    for (int i = 0; i < given; i++) {
        ids[i] = nulls[i] ? NULL : TextDatumGetCString(elements[i]);
        if (CheckId(what, ids[i]) != NULL)
            RaiseIfProblem(CheckId(psprintf("an element of %s", what), ids[i]));
    }
    qsort(ids, given, sizeof(char *), pg_qsort_strcmp);
    *count = (int)qunique(ids, given, sizeof(char *), pg_qsort_strcmp);
    return ids;
}
