#include "storage/owners.h"

#include "pg/query.h"

#define DIGEST "sha256(convert_to($1, 'UTF8'))"

/* Here and not in the update script, which a restored dump never runs. */
void RecordEarlierOwners(void)
{
    static KeptQuery any = {.sql = "SELECT 1 FROM saga.owner ORDER BY digest LIMIT 1"};
    static KeptQuery record = {.sql =
                                   "INSERT INTO saga.owner (token, ordinal, step_number, is_final, digest) "
                                   "SELECT token, ordinal, step_number, true, digest "
                                   "FROM saga.unrecorded_owner ORDER BY digest ON CONFLICT DO NOTHING"};

    if (QueryRun(&any, NULL, 0).count == 0)
        QueryRun(&record, NULL, 0);
}

bool InsertOwner(const char *object, const Applicant *applicant, bool isFinal)
{
    return RUN_SQL("INSERT INTO saga.owner (token, ordinal, step_number, is_final, digest) "
                   "VALUES ($2, (SELECT ordinal FROM saga.saga WHERE saga_id = $3 AND token = $2), $4, "
                   "$5, " DIGEST ") ON CONFLICT DO NOTHING",
                   TextValue(object), BigintValue(applicant->token), TextValue(applicant->sagaId),
                   IntValue(applicant->stepNumber), BoolValue(isFinal))
               .count > 0;
}

void DecideOwner(const char *object, const Applicant *applicant, bool isOwner)
{
    RUN_SQL("UPDATE saga.owner SET is_final = true, token = CASE WHEN $3 THEN token END "
            "WHERE digest = " DIGEST " AND token = $2 AND NOT is_final",
            TextValue(object), BigintValue(applicant->token), BoolValue(isOwner));
}

Ownership FindOwnership(const char *object, const Applicant *applicant)
{
    QueryResult found = RUN_SQL("SELECT token IS NOT DISTINCT FROM $2, is_final "
                                "FROM saga.owner WHERE digest = " DIGEST,
                                TextValue(object), BigintValue(applicant->token));

    return found.count == 0 ? (Ownership){0} : (Ownership){ResultBool(found, 0, 0), ResultBool(found, 0, 1)};
}
