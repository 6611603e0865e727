/* Does what the machine asks for inside the transaction, and hands it the answer. */
#pragma once

#include "executor/batch.h"

/* Returns false if the saga must wait for ServeStock. */
extern bool Perform(Batch *batch, LockedSaga *locked, Action action);
extern void ServeStock(Batch *batch, List *sagas);

/* function_step.c */
extern Answer CallStepFunction(Batch *batch, LockedSaga *locked, Action action, Jsonb **data);
extern Problem *CheckNotReentered(const char *sagaId);
extern void RefuseInsideStepFunction(const char *function);
