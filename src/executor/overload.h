/*
 * Which sagas to begin when a queue has more than its workers can do. Taken oldest first, each
 * would begin just as its time runs out, and be charged and refunded.
 */
#pragma once

#include "storage/claims.h"

/* What a claim does with a queue's first calls. */
typedef struct Admission {
    int room;       /* the most that it takes */
    bool isCrowded; /* they have waited long */
    bool holdsBack; /* some of these do */
    List *laterQueues;

    /*
     * The queue is its own later queue, and its room allows for the sagas that have begun. If first calls
     * waited for those as well, none would be on their way, and it would be idle for the length of a wait.
     */
    bool goesFirst;

    /* Of those that were due by then, it takes so many whatever the unmeasured queues say. */
    TimestampTz overdueAt;
    int overdueRoom;
} Admission;

extern Admission AdmissionTo(const char *queue, TimestampTz now);
extern void NoteAdmitted(const char *queue, int count);
