/*
 * A sweep goes once over all that was due when it began. It fires the timers first, and puts off
 * function steps until then, so that a slow one delays no timer and no other saga's commit.
 */
#pragma once

#include "attach/attach.h"
#include "executor/batch.h"

#define CALLS_BUDGET USECS_PER_SEC

typedef struct Sweep {
    MemoryContext context;  /* for what must outlive a transaction */
    const char *searchPath; /* under which saga_sweep_loop commits; NULL in saga_sweep */
    bool endsTransaction;   /* as in CallOptions */
    bool hasTimedOutOnLock; /* many sagas may want that lock, so the rest hardly wait */

    TimestampTz dueBy;
    TimestampTz position; /* all that was due earlier has been tried */
    List *tried;          /* the ids of those due at exactly that time */

    List *postponed;        /* the ids of sagas that have a function to call */
    TimestampTz callsUntil; /* by the real clock; 0 while it fires timers */
    int calls;

    int room;         /* how many more sagas SweepSagas may change or postpone */
    bool hasOneSaga;  /* in the batch that it is trying */
    bool hasLeftWork; /* which the next sweep can do at once */
} Sweep;

/* saga_sweep, which returns how many sagas and holds it changed, and saga_sweep_loop, which commits. */
extern int SweepSome(int limit, bool endsTransaction);
extern void SweepFor(int64 micros);

/* sweep.c */
extern void SweepBegin(Sweep *sweep);
/* Tries a page of sagas, and changes at most limit. Returns how many, or -1 once none is left. */
extern int SweepTimers(Sweep *sweep, int page, int limit);
/* Calls the functions of the postponed sagas from that place on. Returns how many it changed. */
extern int SweepCalls(Sweep *sweep, int first, int count);
/* Also notes that a sweep ran. Returns how many holds it expired. */
extern int SweepHolds(int limit);

/* sweep_batch.c: the ids are in order. Returns how many sagas it changed. */
extern int SweepSagas(Sweep *sweep, char **ids, int count);
extern void SweepNoteError(Sweep *sweep, const ErrorData *error);
extern void SweepCheckDeferred(const Sweep *sweep);

/* halt.c: returns false if the saga is locked, finished or halted already. */
extern bool HaltSaga(const Sweep *sweep, const char *id, const ErrorData *error);
extern bool HaltQuietly(const Sweep *sweep, const char *id, const ErrorData *error); /* with no warning */

/* call_limit.c: for how long a function may run if it is called now, or 0 to postpone it. */
extern int64 SweepCallLimit(Sweep *sweep, const Batch *batch);
extern ErrorData *TryWithin(int64 micros, bool (*work)(void *), void *argument, bool *wasCutOff);
extern void SweepWriteStates(StateWrites writes, bool isAlone);
extern bool SweepIsOutOfTime(void); /* its statement_timeout is near */
