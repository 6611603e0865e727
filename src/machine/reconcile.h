/* Compares a step's record with what its provider shows. */
#pragma once

#include "machine.h"

typedef enum Finding {
    FINDING_AGREES,
    FINDING_UNDECIDED,
    FINDING_UNRECORDED,
    FINDING_TWICE,
    FINDING_TAKEN_BACK,
    FINDING_NOT_UNDONE,
    FINDING_ORPHAN,
    FINDINGS
} Finding;

extern const char *const FindingNames[FINDINGS];

#define NO_REFERENCE 0

/* What one listing said of one of the provider's objects. */
typedef struct Sighting {
    int64_t reference; /* a digest, or NO_REFERENCE */
    Micros asOf;
    bool stands;
    int32_t key; /* as in Event */
    int element; /* its place in the page, or FROM_EARLIER_PAGE */
} Sighting;

#define FROM_EARLIER_PAGE (-1)

/* For qsort. Of each reference, the sighting to believe comes first. */
extern int MachineCompareSightings(const void *left, const void *right);

typedef struct Evidence {
    const Sighting *sightings; /* sorted */
    int count;
    bool stepChanged; /* the step or its undo, after the page's as_of */
} Evidence;

/* Whether it is the first of its reference. */
extern bool MachineBelieves(const Evidence *evidence, const Sighting *sighting);

typedef struct Verdict {
    Finding finding;
    const Sighting *sighting; /* what calls for the event; NULL if nothing follows */
    Event event;

    /* With event.hasEventId: the same for the same difference, so that one that was settled stays so. */
    uint64_t fingerprint;
} Verdict;

extern Verdict MachineReconcile(const Saga *saga, int step, const Evidence *evidence);

/* Of an effect that no saga here has. */
extern Finding MachineReconcileUnknown(const Evidence *evidence, bool wasPurged);
