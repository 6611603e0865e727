/* What every SQL-callable function runs inside: SPI, a pinned search_path, the clock and the caller. */
#pragma once

#include "postgres.h"

#include "fmgr.h"
#include "utils/timestamp.h"

typedef struct Engine {
    MemoryContext callerContext; /* for what must outlive EngineLeave */
    int settingsLevel;
} Engine;

/* Whatever is allocated between these two is freed by EngineLeave. An error needs no clean-up. They nest. */
extern Engine EngineEnter(void);
extern void EngineLeave(Engine *engine);
extern uint64 EngineCallsEnded; /* in this session, so that a cache can tell when another call has run */
extern void EngineOnEnter(void (*work)(void)); /* what each EngineEnter ends with */

/* The wall clock plus saga.time_shift. In SQL: saga.now(). */
extern TimestampTz EngineNow(void);

extern void EngineDefineSettings(void);
extern bool SkipsLocked; /* saga.skip_locked */

/* Users' code runs as a role of theirs, under a search_path that the caller cannot choose. */
typedef struct Impersonation {
    Oid savedUser;
    int savedContext;
    int settingsLevel;
} Impersonation;

extern void ImpersonationBegin(Impersonation *saved, Oid role, const char *searchPath);
extern void ImpersonationEnd(Impersonation *saved);

/* The search_path to store for later impersonation. Call it before EngineEnter. */
extern char *CallerSearchPath(void);

extern bool IsRestoringDump(void);

/*
 * For what someone outside will rely on and not repeat. The commit is flushed, and waits for any
 * synchronous standby, whatever synchronous_commit says. Call it after EngineLeave.
 */
extern void MakeCommitDurable(void);

/* Whether the client's own SELECT makes this call, outside a transaction block, so the commit is next. */
extern bool CallEndsTransaction(FunctionCallInfo fcinfo);
