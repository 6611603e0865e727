/*
 * Who may use the extension. The column privileges of saga.access are the one
 * record, and every other privilege on our objects is kept equal to what it
 * gives. PostgreSQL then does the checking, also in users' views and functions.
 */
#pragma once

#include "postgres.h"

#define ACCESS_HINT "Use saga_grant(role, kind) and saga_revoke(role, kind)."

extern Oid RecordTable(void);
extern void LockRecord(void);
extern bool IsRecordedAdmin(Oid role);
extern void RecordAccess(const char *grantee, const char *kind, bool isGiven); /* it refuses NULL */

/* Makes a role's privileges equal to the record, or with NULL everyone's. Returns whose were not, or NULL. */
extern char *AlignPrivileges(const Oid *onlyRole);
extern bool IsChangingPrivileges(void);

/* Takes back every privilege, and gives those of the record as if from outside the running script. */
extern void SealPrivileges(void);
