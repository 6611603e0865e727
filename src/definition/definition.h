/* Definitions: the machine's plan, and the names and paths that the machine does not need. */
#pragma once

#include "postgres.h"

#include "nodes/bitmapset.h"
#include "utils/jsonb.h"

#include "definition/facts.h"
#include "definition/given_time.h"
#include "machine/words.h"
#include "pg/json.h"
#include "pg/problem.h"
#include "storage/definitions.h"

typedef struct CommandSpec {
    const char *name;   /* "payment" or "payment.undo" */
    const char *action; /* or the function */
    const char *lookup;
} CommandSpec;

typedef struct StepSpec {
    const JsonbValue *source; /* the step as it was written */
    const char *queue;
    CommandSpec forward;
    CommandSpec undo;
    SagaPath *condition;
    SagaPath *items;
    SagaPath *time; /* its ttl, wait or sleep */
    SagaPath *each;
    Template *args;
    List *paths;            /* those of all five */
    List *children;         /* the names of a saga step's alternatives */
    Bitmapset *resultsRead; /* the steps whose results its paths read */
    bool isConditional;     /* by its own "when", or its parallel step's */
    Micros staleAfter;      /* or 0 */
} StepSpec;

typedef struct Definition {
    SagaPlan plan;
    const StepSpec *specs;
    SagaPath *deadline; /* or NULL */
    List *facts;        /* of Fact */
    const char *publishTopic;
    const char *deadLetterTopic;
    List *texts;       /* of KeyText */
    DefinitionRow row; /* if it is stored */
} Definition;

/* Raises an error that names the step and the key. Allocates in the current context and points into json. */
extern Definition *DecodeDefinition(Jsonb *json);

/* The rules for a new definition. One that was stored before a rule came gets a warning in place of an error.
 */
extern void ValidateDefinition(const Definition *definition, bool isStored);

/* From the cache, inside the engine. Good until the transaction ends. */
extern const Definition *DefinitionById(int32 id);
extern const Definition *LatestDefinition(const char *name); /* or NULL */
extern Problem *NoSuchDefinition(const char *name);

/* Stores a new version, unless the latest has this JSON. Returns the version, and whether it is new. */
extern int32 StoreDefinition(const char *name, Jsonb *json, const char *searchPath, bool *isNew);

/* children.c: the version that a saga step's alternative runs. For a draft, that is the latest. */
extern const Definition *ChildDefinition(const Definition *parent, int step, int alternative);
extern List *PinChildren(const Definition *draft); /* checks them, and returns the ids for its row */

/* child_inputs.c: gives a Jsonb for each item. Returns NULL, or a phrase that says why not. */
extern const char *RenderChildInputs(const StepSpec *spec, Jsonb *document, List **inputs);

/* Finds a function step's function and the role that is to call it, or returns a phrase that says why not. */
extern const char *ResolveStepFunction(const Definition *definition, int step, bool undo, Oid *role,
                                       Oid *function);

static inline const CommandSpec *CommandSpecOf(const Definition *definition, int step, bool undo)
{
    return undo ? &definition->specs[step].undo : &definition->specs[step].forward;
}

static inline const char *PathKey(const StepSpec *spec, const SagaPath *path)
{
    if (path == spec->condition)
        return "when";
    if (path == spec->each)
        return "each";
    if (path == spec->time)
        return spec->items != NULL ? "ttl" : JsonField(spec->source, "wait") != NULL ? "wait" : "sleep";
    return path == spec->items ? "hold" : "args";
}
