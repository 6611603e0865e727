/* Paths over {"id", "input", "results"}, and the payload templates made of them. */
#pragma once

#include "postgres.h"

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

#include "pg/problem.h"

#define MAX_PAYLOAD_BYTES (4 * MAX_JSON_BYTES)

#define PATH_HINT                                                                                            \
    "A path is jsonpath, such as $.input.amount, $.input.\"first-name\" or $.input.kind == \"card\"."

typedef struct SagaPath {
    const char *source;
    Datum compiled;
    bool isLax;
    bool readsAnyResult; /* one that it does not name */
    bool readsItem;
    bool readsSaga; /* anything but the item */
    List *resultNames;
    List *enteredResults; /* those of them in which it reads a key */
    List *routes;         /* for each $ and @, the keys from the root on, with NULL for a subscript */
} SagaPath;

typedef struct Template {
    Jsonb *shape;
    List *paths; /* in the order in which they stand in it */
} Template;

/* Each returns NULL, or the reason why not: a phrase that quotes the path. */
extern const char *CompilePath(const char *source, SagaPath **compiled);
extern const char *CompileTemplate(JsonbValue *shape, Template **compiled);
extern const char *EvaluatePath(const SagaPath *path, Jsonb *document, JsonbValue **value);
extern const char *EvaluateCondition(const SagaPath *path, Jsonb *document, bool *holds);
extern const char *CountTowardsPayload(const SagaPath *path, const JsonbValue *value, Size *size);

/* Likewise. "known" may be NULL, or have the values of some of the template's paths. */
extern const char *RenderTemplate(const Template *template, Jsonb *document, JsonbValue *const *known,
                                  Jsonb **payload);

/* Refuses to read into JSON that was encoded twice, where a lax path would quietly find nothing. */
extern const char *CheckPathEncoding(const SagaPath *path, const char *root, const JsonbValue *value);
extern bool PathReadsKeyOfInput(const SagaPath *path);

/* Whether a template takes the value for a path. */
extern bool IsPathValue(const JsonbValue *value);

/* The results may be NULL. */
extern Jsonb *PathDocument(const char *sagaId, Jsonb *input, Jsonb *results);

static inline bool PathReadsResults(const SagaPath *path)
{
    return path->readsAnyResult || path->resultNames != NIL;
}
