#include "definition/given_time.h"

#include "catalog/pg_collation.h"
#include "utils/builtins.h"

#include "pg/errors.h"
#include "pg/json.h"

#define DATE "^[0-9]{4}-[0-9]{2}-[0-9]{2}"

/* RFC 3339, and what Java and PostgreSQL print: no seconds, a space for the T, a short offset. */
#define LOCAL_TIME DATE "[Tt ][0-9]{2}:[0-9]{2}(:[0-9]{2}([.][0-9]+)?)?"
#define INSTANT LOCAL_TIME "([Zz]|[+-][0-9]{2}(:?[0-9]{2})?)$"

static bool Matches(const char *string, const char *pattern)
{
    return DatumGetBool(DirectFunctionCall2Coll(textregexeq, C_COLLATION_OID, CStringGetTextDatum(string),
                                                CStringGetTextDatum(pattern)));
}

static const char *Complain(const SagaPath *path, const char *found)
{
    return psprintf("path \"%s\" must give a duration such as \"90 minutes\" or an instant such as "
                    "\"2030-01-31T09:00:00+09:00\", and %s",
                    Excerpt(path->source), found);
}

static const char *WhyNoInstant(const char *string)
{
    if (Matches(string, LOCAL_TIME "$"))
        return "lacks its offset";
    if (Matches(string, LOCAL_TIME))
        return "must have only Z or an offset after its time, with no space";
    return "has no time such as T09:00:00Z after its date";
}

const char *ReadGivenTime(const SagaPath *path, const JsonbValue *value, GivenTime *time)
{
    const char *string = JsonString(value);

    if (string == NULL)
        return Complain(path, psprintf("found %s", JsonTypePhrase(value)));
    *time = (GivenTime){.isInstant = Matches(string, DATE)};
    if (!time->isInstant) {
        const Problem *problem = ParseDuration("the value", string, 0, &time->micros);

        return problem == NULL ? NULL : Complain(path, problem->message);
    }

    Datum arguments[] = {CStringGetDatum(string), ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)};
    Datum instant = 0;

    if (!Matches(string, INSTANT))
        return Complain(path, psprintf("\"%s\" %s", Excerpt(string), WhyNoInstant(string)));
    if (TryFunctionCall(timestamptz_in, lengthof(arguments), arguments, &instant) != NULL)
        return Complain(path, psprintf("there is no such time as \"%s\"", Excerpt(string)));
    time->micros = DatumGetTimestampTz(instant);
    return NULL;
}

const char *EvaluateTime(const SagaPath *path, Jsonb *document, GivenTime *time)
{
    JsonbValue *value = NULL;
    const char *complaint = EvaluatePath(path, document, &value);

    return complaint != NULL ? complaint : ReadGivenTime(path, value, time);
}
