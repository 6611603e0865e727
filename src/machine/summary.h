/* What a step has left in the world, as far as the saga knows. */
#pragma once

#include "machine.h"

/* A word of saga_summary. NULL for a step that has no effect of its own, or that nothing has happened to. */
extern const char *MachineEffectOf(const SagaPlan *plan, const Saga *saga, int index);
