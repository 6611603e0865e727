#include "conninfo.h"

#include <libpq-fe.h>
#include <string.h>

bool conninfo_valid(const char *conninfo)
{
    /* A bare word is a database name, as it is to psql. */
    if (!conninfo || (!strchr(conninfo, '=') && !strstr(conninfo, "://")))
        return true;

    PQconninfoOption *options = PQconninfoParse(conninfo, NULL);
    bool valid = options != NULL;

    PQconninfoFree(options);
    return valid;
}
