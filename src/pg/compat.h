/* Every difference between the supported majors of PostgreSQL, 15 to 18, but those of compat_tables.h. */
#pragma once

#include "postgres.h"

#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "storage/sinvaladt.h"
#include "utils/acl.h"
#include "utils/guc.h"

#if PG_VERSION_NUM < 150000
#error "saga_ext needs PostgreSQL 15 or later"
#endif

static inline bool RoleMayExecute(Oid role, Oid function)
{
#if PG_VERSION_NUM >= 160000
    return object_aclcheck(ProcedureRelationId, function, role, ACL_EXECUTE) == ACLCHECK_OK;
#else
    return pg_proc_aclcheck(function, role, ACL_EXECUTE) == ACLCHECK_OK;
#endif
}

static inline bool RoleMayUseSchema(Oid role, Oid schema)
{
#if PG_VERSION_NUM >= 160000
    return object_aclcheck(NamespaceRelationId, schema, role, ACL_USAGE) == ACLCHECK_OK;
#else
    return pg_namespace_aclcheck(schema, role, ACL_USAGE) == ACLCHECK_OK;
#endif
}

/* Memory for a check hook's "extra"; NULL if there is none. */
static inline void *SettingExtraAllocate(Size size)
{
#if PG_VERSION_NUM >= 160000
    return guc_malloc(LOG, size);
#else
    return malloc(size);
#endif
}

/* A loop over a List of pointers, as PostgreSQL has it from 17 on. */
// NOLINTBEGIN(bugprone-macro-parentheses): they declare a variable
#ifndef foreach_ptr
#define foreach_ptr(type, name, list)                                                                        \
    for (type *name = NULL, *name##Once = (type *)1; name##Once != NULL; name##Once = NULL)                  \
        for (ForEachState name##At = {(list), 0};                                                            \
             name##At.i < list_length(name##At.l) && (name = list_nth(name##At.l, name##At.i), true);        \
             name##At.i++)
#endif
// NOLINTEND(bugprone-macro-parentheses)

/* NULL if it has gone. */
static inline PGPROC *ProcessOfTransaction(VirtualTransactionId transaction)
{
#if PG_VERSION_NUM >= 170000
    return ProcNumberGetProc(transaction.procNumber);
#else
    return BackendIdGetProc(transaction.backendId);
#endif
}
