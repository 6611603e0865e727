/* Which saga owns a provider's object. */
#pragma once

#include "postgres.h"

typedef struct Applicant {
    const char *sagaId;
    int64 token;
    int stepNumber;
} Applicant;

typedef struct Ownership {
    bool isOwner;
    bool isFinal;
} Ownership;

/* Those of sagas that came before this table, if it is empty. */
extern void RecordEarlierOwners(void);

/* Returns false if the object has a row already. */
extern bool InsertOwner(const char *object, const Applicant *applicant, bool isFinal);

/* Makes the applicant's offer final, or leaves the object to a saga elsewhere. */
extern void DecideOwner(const char *object, const Applicant *applicant, bool isOwner);
extern Ownership FindOwnership(const char *object, const Applicant *applicant);
