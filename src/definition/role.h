/*
 * The role that a version's function steps run as. It is the owner of the version's marker: an empty
 * function in schema saga that is no member of the extension. PostgreSQL takes an owner through a rename,
 * REASSIGN OWNED, a dump and pg_upgrade, and will not drop it.
 */
#pragma once

#include "postgres.h"

#include "utils/jsonb.h"

#include "storage/definitions.h"

/* NULL for a definition that has no function step. */
extern char *RoleMarkerName(const char *name, int32 version, Jsonb *json);

/* Replaces any marker of that name. With the rights of the current user. */
extern void CreateRoleMarker(const char *marker, Oid role);

/* InvalidOid if the marker is gone, or may have passed to a role that nobody chose. */
extern Oid MarkedRole(const char *marker, const char *definedBy);

/*
 * Makes the marker for a row that comes without one: from release 0.1.0, which kept only the role's name,
 * or through logical replication, which carries no DDL. Returns its name, or NULL if it needs none.
 */
extern const char *MarkLoadedRow(const DefinitionRow *row);
