/* What an operator could do to a saga, found by trying it on a copy. */
#pragma once

#include "machine.h"

typedef struct Choice {
    bool works;         /* it would be taken, and would change something */
    const char *effect; /* a word for what it would do, or for why it would not */
    const char *refusal;
    bool turnsBack; /* it would set the undos going */
} Choice;

/* The memory for one try. */
typedef struct Trial {
    Step steps[MAX_STEPS];
    StepChange changes[MAX_STEPS];
    Decision decision;
} Trial;

/*
 * The event is a resolution, a cancel, an amendment or a migration. The last two need no revision: they work
 * if one that no step objects to would.
 */
extern Choice MachineTry(const SagaPlan *plan, const Saga *saga, Event event, Trial *trial);

/* Whether the command is open or has a case, or has a result that could be corrected. */
extern bool MachineMayResolve(const SagaPlan *plan, const Saga *saga, int step, bool undo);
