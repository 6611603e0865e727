/* What is remembered of a purged id and of an erased input: the first bytes of a SHA-256. */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/jsonb.h"
#include "utils/uuid.h"

#include "pg/digest.h"
#include "pg/problem.h"

/* Enough to tell orders apart, and too few to pick a name or a phone number out of guesses. */
#define INPUT_DIGEST_BYTES 3

SQL_FUNCTION(saga_id_digest)
{
    pg_uuid_t *digest = palloc(sizeof(pg_uuid_t));

    memcpy(digest->data, Sha256(TextDatumGetCString(PG_GETARG_DATUM(0))), UUID_LEN);
    PG_RETURN_UUID_P(digest);
}

/* The saga's token keeps equal inputs of two sagas from showing as equal. */
SQL_FUNCTION(saga_input_digest)
{
    Jsonb *input = PG_GETARG_JSONB_P(1);
    const char *salted = psprintf("%lld %s", (long long)PG_GETARG_INT64(0),
                                  JsonbToCString(NULL, &input->root, VARSIZE(input)));

    PG_RETURN_BYTEA_P(cstring_to_text_with_len(Sha256(salted), INPUT_DIGEST_BYTES));
}
