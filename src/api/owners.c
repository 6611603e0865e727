/* saga_own: a provider's object, such as a payment, belongs to the first saga that asks for it. */
#include "postgres.h"

#include "pg/durable.h"
#include "pg/engine.h"
#include "pg/problem.h"
#include "pg/query.h"

#define STEP_DIGITS 2
#define TOKEN_DIGITS 16
#define DIGEST "sha256(convert_to($1, 'UTF8'))"

/* One database needs only "take". Several agree through "offer" to each, then "take" or "yield" at home. */
typedef enum Mode {
    MODE_TAKE,
    MODE_LOOK,
    MODE_OFFER,
    MODE_YIELD,
} Mode;

static const char *const ModeNames[] = {"take", "look", "offer", "yield"};

typedef struct Applicant {
    const char *sagaId;
    int64 token;
    int stepNumber;
} Applicant;

/* The saga may be in another database, so it is known by what its effect id ends in: see EffectId. */
static Applicant ReadApplicant(const char *sagaId, const char *effectId)
{
    const char *dash = strrchr(effectId, '-');

    if (dash == NULL || strlen(dash + 1) != STEP_DIGITS + TOKEN_DIGITS ||
        strspn(dash + 1, "0123456789abcdef") != STEP_DIGITS + TOKEN_DIGITS)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("invalid effect_id \"%s\"", Excerpt(effectId)),
                errhint("Pass the effect_id that saga_claim() returned."));
    return (Applicant){.sagaId = sagaId,
                       .token = (int64)strtou64(dash + 1 + STEP_DIGITS, NULL, 16),
                       .stepNumber = (int)strtol(pnstrdup(dash + 1, STEP_DIGITS), NULL, 16) + 1};
}

/* Here and not in the update script, which a restored dump never runs. */
static void RecordEarlierOwners(void)
{
    static KeptQuery any = {.sql = "SELECT 1 FROM saga.owner ORDER BY digest LIMIT 1"};
    static KeptQuery record = {.sql =
                                   "INSERT INTO saga.owner (token, ordinal, step_number, is_final, digest) "
                                   "SELECT token, ordinal, step_number, true, digest "
                                   "FROM saga.unrecorded_owner ORDER BY digest ON CONFLICT DO NOTHING"};

    if (QueryRun(&any, NULL, 0).count == 0)
        QueryRun(&record, NULL, 0);
}

static void Write(const char *object, const Applicant *applicant, Mode mode)
{
    static KeptQuery insert = {
        .sql =
            "INSERT INTO saga.owner (token, ordinal, step_number, is_final, digest) "
            "VALUES ($2, (SELECT ordinal FROM saga.saga WHERE saga_id = $3 AND token = $2), $4, $5, " DIGEST
            ") ON CONFLICT DO NOTHING"};
    static KeptQuery decide = {
        .sql = "UPDATE saga.owner SET is_final = true, token = CASE WHEN $3 THEN token END "
               "WHERE digest = " DIGEST " AND token = $2 AND NOT is_final"};
    Value token = BigintValue(applicant->token);
    bool isNew = mode != MODE_YIELD && RUN(&insert, TextValue(object), token, TextValue(applicant->sagaId),
                                           IntValue(applicant->stepNumber), BoolValue(mode == MODE_TAKE))
                                               .count > 0;

    if (!isNew && mode != MODE_OFFER)
        RUN(&decide, TextValue(object), token, BoolValue(mode == MODE_TAKE));
}

PG_FUNCTION_INFO_V1(saga_own);
Datum saga_own(PG_FUNCTION_ARGS)
{
    static KeptQuery find = {.sql = "SELECT token IS NOT DISTINCT FROM $2, is_final "
                                    "FROM saga.owner WHERE digest = " DIGEST};
    const char *object = IdArgument(fcinfo, 0, "object");
    const char *sagaId = IdArgument(fcinfo, 1, "saga_id");
    Applicant applicant = ReadApplicant(sagaId, IdArgument(fcinfo, 2, "effect_id"));
    int mode = 0;
    Engine engine;

    RaiseIfProblem(CheckChoice("mode", TextArgument(fcinfo, 3), ModeNames, lengthof(ModeNames), &mode));
    EngineEnter(&engine);
    RecordEarlierOwners();
    if (mode != MODE_LOOK)
        Write(object, &applicant, (Mode)mode);

    QueryResult found = RUN(&find, TextValue(object), BigintValue(applicant.token));
    bool isOwner = found.count > 0 && DatumGetBool(ResultDatum(found, 0, 0));
    bool isFinal = found.count > 0 && DatumGetBool(ResultDatum(found, 0, 1));

    EngineLeave(&engine);
    MakeCommitDurable(); /* the provider is called next */
    if (mode == MODE_LOOK && !isFinal)
        PG_RETURN_NULL();
    PG_RETURN_BOOL(isOwner);
}
