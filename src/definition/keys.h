/* Groups of keys that decode.c reads, each without regard to the other steps. */
#pragma once

#include "definition/definition.h"
#include "definition/reader.h"

extern bool ReadArgs(const Reader *reader, StepSpec *spec); /* returns whether there are any */
extern void ReadFailureKeys(const Reader *reader, StepPlan *step);
extern void ReadExpose(const Reader *reader); /* only checks it: saga_explain reads the JSON */
extern void ReadChildren(const Reader *reader, StepPlan *step, StepSpec *spec);
extern void ReadFacts(const Reader *top, Definition *definition);

/* For a path of the top level, which may be NULL. */
extern void RefuseUnlessReadsInput(const Reader *reader, const char *key, const SagaPath *path);
