/* saga_own: a provider's object, such as a payment, belongs to the first saga that asks for it. */
#include "postgres.h"

#include "executor/command.h"
#include "pg/engine.h"
#include "pg/problem.h"
#include "storage/owners.h"

/* One database needs only "take". Several agree through "offer" to each, then "take" or "yield" at home. */
typedef enum Mode {
    MODE_TAKE,
    MODE_LOOK,
    MODE_OFFER,
    MODE_YIELD,
} Mode;

static const char *const ModeNames[] = {"take", "look", "offer", "yield"};

/* The saga may be in another database, so it is known by what its effect id ends in: see EffectId. */
static Applicant ReadApplicant(const char *sagaId, const char *effectId)
{
    int64 token = 0;
    int step = 0;

    if (!ReadEffectId(effectId, &token, &step))
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("invalid effect_id \"%s\"", Excerpt(effectId)),
                errhint("Pass the effect_id that saga_claim() returned."));
    return (Applicant){.sagaId = sagaId, .token = token, .stepNumber = step + 1};
}

SQL_FUNCTION(saga_own)
{
    const char *object = IdArgument(fcinfo, 0, "object");
    const char *sagaId = IdArgument(fcinfo, 1, "saga_id");
    Applicant applicant = ReadApplicant(sagaId, IdArgument(fcinfo, 2, "effect_id"));
    Mode mode = ChoiceOf("mode", TextArgument(fcinfo, 3), ModeNames, lengthof(ModeNames));
    Engine engine = EngineEnter();

    RecordEarlierOwners();

    bool isNew =
        (mode == MODE_TAKE || mode == MODE_OFFER) && InsertOwner(object, &applicant, mode == MODE_TAKE);

    if (!isNew && (mode == MODE_TAKE || mode == MODE_YIELD))
        DecideOwner(object, &applicant, mode == MODE_TAKE);

    Ownership ownership = FindOwnership(object, &applicant);

    EngineLeave(&engine);
    MakeCommitDurable(); /* the provider is called next */
    if (mode == MODE_LOOK && !ownership.isFinal)
        PG_RETURN_NULL();
    PG_RETURN_BOOL(ownership.isOwner);
}
