/* A saga in the words that users see. */
#pragma once

#include "machine.h"

#define LABEL_SIZE 64
#define FIRST_STATE "ACCEPTED"
#define STANDING_BY_STATE "AWAITING_PARENT"

/* Both return a constant or the buffer. The reason is NULL while there is none. */
extern const char *MachineState(const SagaPlan *plan, const Saga *saga, char buffer[LABEL_SIZE]);
extern const char *MachineReason(const SagaPlan *plan, const Saga *saga, char buffer[LABEL_SIZE]);
extern StepStatus MachineStepStatus(const Step *step);

typedef enum Holdup {
    HOLDUP_PENDING,
    HOLDUP_UNKNOWN,
    HOLDUP_REJECTED,
    HOLDUPS
} Holdup;

/* The state while the saga waits at a step. NULL if it never waits there in that way. */
extern const char *MachineStepState(const StepPlan *step, Holdup holdup, char buffer[LABEL_SIZE]);

/*
 * For the customer's screen. Of the plan it needs only the number of steps and the pivot.
 * The array says which steps have a value to expose, and may be NULL.
 */
extern const char *MachineCustomerPhase(const SagaPlan *plan, const Saga *saga, const bool *exposes);

extern const char *const StepKindNames[STEP_KINDS];
extern const char *const StatusNames[STATUS_CANCELLED + 1];
extern const char *const StepStatusNames[STEP_STATUSES];
extern const char *const OutcomeNames[OUTCOMES];
extern const char *const ResolutionNames[RESOLUTIONS];
extern const char *const DispositionNames[DISPOSITIONS];
extern const char *const CaseKindNames[CASE_KINDS];
