/* Whether the database may act on what it remembers. After it has gone back in time, it may not. */
#pragma once

#include "postgres.h"

#include "nodes/pg_list.h"
#include "utils/timestamp.h"

typedef enum InactiveCause {
    INACTIVE_NOT,
    INACTIVE_AFTER_DUMP,
    INACTIVE_AFTER_COPY,
    INACTIVE_AFTER_RECOVERY,
    INACTIVE_BY_HAND,
    INACTIVE_CAUSES
} InactiveCause;

/* home.c. The first runs in each EngineEnter, and the others give what it found. */
extern void RefreshActivation(void);
extern InactiveCause WhyInactive(void);
extern TimestampTz InactiveSince(void); /* by the latest cause; DT_NOEND if none is on record */

static inline bool DatabaseIsActive(void)
{
    return WhyInactive() == INACTIVE_NOT;
}

/* inactivity.c */
extern const char *const InactiveCauseNames[INACTIVE_CAUSES];

/* Until the transaction ends. Whoever ends an inactivity takes it exclusively, and so misses no new row. */
extern void LockActivation(bool isExclusive);
extern InactiveCause FindInactivity(void);
extern TimestampTz FindLatestNotice(void);
extern void BeginInactivity(InactiveCause cause, const char *note);
extern void EndInactivity(const char *note, TimestampTz lostSince);

/* The latest trace of a call, and the latest sweep; 0 for none. */
typedef struct Activity {
    TimestampTz called;
    TimestampTz swept;
} Activity;

extern Activity FindActivity(void);

/* Of an inactive database: the last moment that it remembers from before. */
extern TimestampTz FindLostSince(void);

typedef struct LostTime {
    TimestampTz since;
    TimestampTz until;    /* 0 while the database is inactive */
    bool hadInstallation; /* false for a backup from before saga_installation() */
} LostTime;

/* Oldest first. */
extern List *FindLostTimes(void);

/* The ids of the sagas that are unfinished or have finished since then, in order. */
extern List *FindSagasLiveSince(TimestampTz time);

extern bool WasStartedAfter(const char *sagaId, TimestampTz time);

/* sequences.c: moves event ids and hold generations past any that an earlier life of the database drew. */
extern void MoveSequencesForward(void);

/* Starts are accepted while inactive, and a restore sets the sequences last of all. */
static inline void BeforeDrawingId(void)
{
    if (!DatabaseIsActive())
        MoveSequencesForward();
}
