/* The definitions that the machine is tested with, as plans. */
#ifndef PLANS_H
#define PLANS_H

#include "explore/explore.h"

#define SECOND ((Micros)1000000)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

typedef struct NamedPlan {
    SagaPlan plan; /* first, so that ChildPlan can find the rest */
    const char *name;
    unsigned changes;         /* that it is explored with */
    const char *otherVersion; /* the plan that it is migrated to, or NULL */
    const char *children[2];  /* the plans that its saga step runs, as alternatives */
    int fewerFaults;          /* than the others are explored with */
    const SagaPlan *variant;  /* the other version of a random plan */
} NamedPlan;

/* Ends with a NULL name. */
extern const NamedPlan Plans[];

/* Or NULL. */
extern const NamedPlan *FindNamedPlan(const char *name);
extern const SagaPlan *FindPlan(const char *name);

/* Of a named plan. */
extern const SagaPlan *ChildPlan(const SagaPlan *parent, int step, int alternative);

/* Good until the next call. */
extern const NamedPlan *RandomPlan(unsigned seed);

/* As TAP comments. */
extern void PrintPlan(const SagaPlan *plan);

#endif
