/* The stored formats. */
#pragma once

#include "saga.h"

/* All of a saga but its version, deadline, status and halt. */
extern size_t MachinePackedSizeLimit(int stepCount);
extern size_t MachinePack(const Saga *saga, int stepCount, uint8_t *bytes);

/* The saga's steps must be all zero. Returns false for bytes that MachinePack did not write. */
extern bool MachineUnpack(Saga *saga, int stepCount, const uint8_t *bytes, size_t size);

/* The steps whose StepStatus is not the one in "statuses", which it brings up to date. */
#define STEP_CHANGES_SIZE (1 + 2 * MAX_STEPS)
extern size_t MachinePackChanges(const Saga *saga, int stepCount, uint8_t *statuses, uint8_t *bytes);

/* Returns the pairs of a step's index and its StepStatus, or NULL for another format. */
extern const uint8_t *MachineUnpackChanges(const uint8_t *bytes, size_t size, size_t *count);
