#include "pg/digest.h"

#include "mb/pg_wchar.h"
#include "port/pg_bswap.h"
#include "utils/builtins.h"

#include "pg/compat.h"

const char *Sha256(const char *string)
{
    int encoding = GetDatabaseEncoding();

    if (encoding != PG_SQL_ASCII && encoding != PG_MULE_INTERNAL)
        string = pg_server_to_any(string, (int)strlen(string), PG_UTF8);
    return VARDATA(DatumGetPointer(DirectFunctionCall1(sha256_bytea, CStringGetTextDatum(string))));
}

int64 DigestAsNumber(const char *digest)
{
    uint64 number;

    memcpy(&number, digest, sizeof(number));
    return (int64)pg_ntoh64(number);
}
