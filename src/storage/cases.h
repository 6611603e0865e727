/* The cases of a saga. Both are for its version as it now stands. */
#pragma once

#include "storage/sagas.h"

extern void InsertCase(const SagaRow *saga, const char *command, const char *kind);
extern void CloseCase(const SagaRow *saga, const char *command, const char *kind, const char *resolution);
