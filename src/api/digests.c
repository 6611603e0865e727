/* What is remembered of a purged id and of an erased input: the first bytes of a SHA-256. */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"
#include "utils/uuid.h"

#include "pg/problem.h"

/* Enough to tell orders apart, and too few to pick a name or a phone number out of guesses. */
#define INPUT_DIGEST_BYTES 3

/* Of its UTF-8, so that a restore into another encoding finds the same. */
static const char *Sha256(const char *string)
{
    int encoding = GetDatabaseEncoding();

    if (encoding != PG_SQL_ASCII && encoding != PG_MULE_INTERNAL)
        string = pg_server_to_any(string, (int)strlen(string), PG_UTF8);
    return VARDATA(DatumGetPointer(DirectFunctionCall1(sha256_bytea, CStringGetTextDatum(string))));
}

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
