/* Between a row's key and its saga's id. An id that no key would print as has no row, and is no error. */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "attach/attachment.h"

Oid KeySearchType(Oid idType)
{
    switch (idType) {
    case INT2OID:
    case INT4OID:
    case INT8OID:
        return INT8OID;
    case TEXTOID:
    case VARCHAROID:
        return TEXTOID;
    case UUIDOID:
        return UUIDOID;
    default:
        return InvalidOid;
    }
}

char *SagaIdOfRow(const Attachment *attachment, TupleTableSlot *row)
{
    bool isNull;
    Datum key = slot_getattr(row, attachment->idColumn, &isNull);
    Oid output;
    bool isVarlena;

    if (isNull)
        return NULL;
    getTypeOutputInfo(attachment->idType, &output, &isVarlena);
    return psprintf("%s%s", attachment->idPrefix, OidOutputFunctionCall(output, key));
}

static bool ReadInteger(const char *string, Datum *key)
{
    int64 integer = strtoll(string, NULL, 10);
    char printed[MAXINT8LEN + 1];

    pg_lltoa(integer, printed);
    *key = Int64GetDatum(integer);
    return strcmp(printed, string) == 0;
}

static bool ReadUuid(const char *string, Datum *key)
{
    static const char shape[] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";

    if (strlen(string) != strlen(shape))
        return false;
    for (int i = 0; shape[i]; i++)
        if (!strchr(shape[i] == 'x' ? "0123456789abcdef" : "-", string[i]))
            return false;
    *key = DirectFunctionCall1(uuid_in, CStringGetDatum(string));
    return true;
}

bool KeyOfSaga(const Attachment *attachment, const SagaState *saga, Datum *key)
{
    size_t prefixLength = strlen(attachment->idPrefix);

    if (strcmp(saga->definition, attachment->definition) != 0 ||
        strncmp(saga->sagaId, attachment->idPrefix, prefixLength) != 0)
        return false;

    const char *string = saga->sagaId + prefixLength;

    switch (KeySearchType(attachment->idType)) {
    case INT8OID:
        return ReadInteger(string, key);
    case UUIDOID:
        return ReadUuid(string, key);
    default:
        *key = CStringGetTextDatum(string);
        return true;
    }
}
