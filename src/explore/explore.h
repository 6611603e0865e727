/*
 * The explorer: walks every interleaving of the state machine with a model of
 * the world, checks the promises on the way, and collects the distinct endings.
 *
 * Like the machine it includes no PostgreSQL header. Memory and interruption
 * are the caller's, and a callback may leave by longjmp.
 *
 * The model keeps ledgers of its own, so it sees an effect that the saga does
 * not. choices.c says what counts as a fault, and promises.c what is promised.
 * It leaves out:
 *
 * - SQL, contention for stock, the inbox, the worker, and any second family.
 * - Durations. Timers fire in any order, except that a hold whose ttl reaches
 *   the deadline does not expire first, and a timer that runs out takes any
 *   shorter hold or deadline with it. No report has a retry_after.
 * - More than two attempts of a command, or two changes of key by operators.
 * - Results. A payload is only a number, and any "when" may be true or false.
 * - Reports that name neither attempt nor key, lost notices of a reversal, and
 *   operators who lie.
 * - Amendments and migrations of a saga with children.
 * - A second restore, a request that outlasts one, and anything done by hand
 *   in the lost time that a lookup could not find afterwards. Restores are
 *   explored only with well-behaved participants, whose steps all have lookups.
 */
#pragma once

#include "machine/pack.h"
#include "machine/words.h"

#define MAX_FAULTS 6
#define MAX_MEMBERS 64 /* sagas of one family, where a list has two items */

typedef enum Participant {
    PARTICIPANT_WELL_BEHAVED, /* honours keys and expires_at, and an undo leaves a tombstone */
    PARTICIPANT_REPLAYING,    /* replays the answer stored under a key, and nothing more */
    PARTICIPANT_NAIVE,        /* sets or clears the effect as it is told, and its undo always says yes */
    PARTICIPANTS
} Participant;

#define ALL_PARTICIPANTS ((1U << PARTICIPANTS) - 1)

extern const char *const ParticipantNames[PARTICIPANTS];

/* What may be done to a saga in flight, besides the amendment that a step under "on_reject" waits for. */
typedef enum Change {
    CHANGE_AMEND = 1,
    CHANGE_EXTEND = 2,
    CHANGE_RESTORE = 4, /* once in a story */
    CHANGE_SECOND_EFFECT = 8
} Change;

typedef struct ExploreOptions {
    const SagaPlan *plan;
    const SagaPlan *otherVersion; /* to migrate to and from; or NULL */
    unsigned changes;             /* a set of Change */
    unsigned participants;        /* a bit for each Participant */
    int maxFaults;
    bool hasOperators; /* without them a review is the end */
    size_t maxBytes;   /* for the states, below 4 GB */

    /* What a saga step's children run, or NULL past its last alternative. */
    const SagaPlan *(*childPlan)(const SagaPlan *parent, int step, int alternative);
    /* Like realloc(), but it never fails, and a size of zero frees. */
    void *(*resize)(void *block, size_t size);
    /* Asked every few moves; false stops the search. May be NULL. */
    bool (*mayGoOn)(void *argument);
    void *argument;
} ExploreOptions;

typedef enum SearchEnd {
    SEARCH_COMPLETE,
    SEARCH_OUT_OF_MEMORY,
    SEARCH_INTERRUPTED,
    SEARCH_FAMILY_TOO_LARGE,
    SEARCH_BROKEN_PROMISE
} SearchEnd;

/* Names the shortest way to some state. */
typedef uint32_t Trail;

typedef struct Findings {
    SearchEnd end;
    int faultsCovered; /* every story with this many was walked; -1 for none */
    uint32_t states;
    uint64_t moves;
    uint32_t endings;
    const char *brokenPromise; /* a sentence */
    Trail brokenAt;
} Findings;

/* A state in which nothing is on its way, and the saga is finished or waits for a person. */
typedef struct Ending {
    Status status;
    char reason[LABEL_SIZE]; /* or empty */
    bool isStanding[MAX_STEPS];
    uint16_t cases[MAX_STEPS][2];   /* open ones, by step and undo */
    uint16_t childCases[MAX_STEPS]; /* those anywhere below a saga step */
    unsigned participants;          /* with which it can happen */
    int faults;
    Trail trail;
} Ending;

typedef struct Explorer Explorer;

extern Explorer *Explore(const ExploreOptions *options, Findings *findings);

/* Endings are in the order of their stories: by faults, then by length. */
extern void ExplorerEnding(Explorer *explorer, uint32_t index, Ending *ending);

/* Tells the story a line at a time, and returns the kind of participant in it. */
extern Participant ExplorerTell(Explorer *explorer, Trail trail,
                                void (*hear)(const char *line, void *argument), void *argument);

extern void ExplorerFree(Explorer *explorer);
