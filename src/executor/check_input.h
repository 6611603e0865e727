#pragma once

#include "definition/definition.h"

/* Whether the input has what the unconditional steps will read. */
extern Problem *CheckInput(const Definition *definition, const char *sagaId, Jsonb *input);
