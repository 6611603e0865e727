#include "pg/query.h"

#include "catalog/pg_namespace.h"
#include "utils/lsyscache.h"

#include "storage/whole_tables.h"

#define OUR_TABLES                                                                                           \
    "SELECT relname::text FROM pg_depend d JOIN pg_class c ON c.oid = d.objid "                              \
    "WHERE refclassid = 'pg_namespace'::regclass AND refobjid = to_regnamespace('saga') "                    \
    "AND classid = 'pg_class'::regclass AND "

static void RefuseAny(KeptQuery *query, const char *what)
{
    QueryResult found = QueryRun(query, NULL, 0);

    if (found.count > 0)
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("saga_ext cannot run while table saga.%s is %s", ResultText(found, 0, 0), what),
                errhint("Make it a plain table again. To go past one server, use saga_ext_proxy."));
    ResultFree(found);
}

void CheckTablesAreWhole(void)
{
    RefuseAny(KEPT(.sql = OUR_TABLES "(relkind IN ('p', 'f') OR (relhassubclass OR relispartition) AND "
                                     "EXISTS (SELECT FROM pg_inherits WHERE c.oid IN (inhparent, inhrelid)))"
                                     " ORDER BY relispartition, 1",
                   .readsLatest = true),
              "partitioned or inherited from");

    /* Citus lists there the tables of which this server keeps only an empty shell. */
    if (OidIsValid(get_relname_relid("pg_dist_partition", PG_CATALOG_NAMESPACE)))
        RefuseAny(KEPT(.sql = OUR_TABLES "c.oid IN (SELECT logicalrelid::oid FROM pg_dist_partition)",
                       .readsLatest = true),
                  "distributed");
}
