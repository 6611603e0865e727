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
extern void EngineEnter(Engine *engine);
extern void EngineLeave(Engine *engine);

/* The wall clock plus saga.time_shift. In SQL: saga.now(). */
extern TimestampTz EngineNow(void);

extern void EngineDefineSettings(void);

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

/*
 * Runs work in a subtransaction, which is kept only if work returns true.
 * Returns the error that it raised, or NULL. Cancellation, deadlock,
 * serialization and lock-timeout errors are the caller's business and pass through.
 */
extern ErrorData *TryInSubtransaction(bool (*work)(void *), void *argument);

/* The same, but no error passes through. */
extern ErrorData *TryEverything(bool (*work)(void *), void *argument);
extern bool IsLostRace(const ErrorData *error);
extern bool IsCallersBusiness(const ErrorData *error); /* what would have passed through */

/* For a parser or evaluator that holds no resource: returns its complaint about the data, or NULL. */
extern ErrorData *TryFunctionCall(PGFunction function, int argumentCount, const Datum *arguments,
                                  Datum *result);
