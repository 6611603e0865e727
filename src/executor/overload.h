/*
 * Which sagas to begin when a queue has more than its workers can do. Taken oldest first, each
 * would begin just as its time runs out, and be charged and refunded.
 */
#pragma once

#include "storage/claims.h"

/* What a claim does with a queue's first calls. */
typedef struct Admission {
    bool isCrowded;    /* if not, it takes the oldest, and the rest does not apply */
    int room;          /* it takes at most that many of the newest, */
    List *laterQueues; /* and none that one of these holds back */
} Admission;

extern Admission AdmissionTo(const char *queue, TimestampTz now);
extern void NoteAdmitted(const char *queue, int count);

/* Whether a command has waited so long that its queue's pace is worth measuring. */
extern bool IsBehind(const Offer *offer, TimestampTz now);
