/*
 * Plays a scenario against the machine in real time units, driving it as the
 * extension does. A line is one or more orders, separated by commas:
 *
 *     start | cancel | assign | sweep | halt | pass SECONDS | claim COMMAND
 *     report COMMAND OUTCOME | resolve COMMAND RESOLUTION
 *     answer COMMAND done|refused|failed|broken|postponed     what its actions answer from now on
 *     time STEP SECONDS                                       how far ahead its path's time is from now on
 *     extend COMMAND SECONDS | deactivate | activate LOST_SECONDS
 *     news STEP FROM TO                                       what the step's one child was, and is now
 *     direct go_on|pause|cancel|complete [SECONDS]            as its parent, with a limit
 *     amend [CHANGE]... | migrate PLAN [CHANGE]...
 *
 * A change is STEP payload|condition|target|short|until=SECONDS, or * deadline=SECONDS|nothing.
 * Events take attempt=N, key=N (from zero; -1 is foreign), after=SECONDS, version=N, result,
 * and seen or unseen for an event id.
 * After the line, the saga reads "DISPOSITION STATE REASON; open commands; open cases".
 */
#ifndef SCRIPT_H
#define SCRIPT_H

#include <stddef.h>

#define MAX_LINES 14

typedef struct Line {
    const char *orders;
    const char *expected;
} Line;

typedef struct Scenario {
    const char *name;
    const char *plan;
    Line lines[MAX_LINES];
} Scenario;

/* Prints TAP and returns the exit status. The list ends with NULL, and each table with a NULL name. */
extern int PlayTables(const Scenario *const *tables);

#endif
