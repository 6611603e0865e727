/* Stored definitions, parsed once in each backend. */
#include "postgres.h"

#include "utils/memutils.h"

#include "definition/definition.h"
#include "pg/catalog.h"

typedef struct ById {
    int32 id;
    const Definition *definition;
} ById;

typedef struct ByName {
    char name[MAX_ID_BYTES + 1];
    int32 latestId;
} ByName;

static const Definition *Load(int32 id)
{
    /* It joins the cache only once it is whole. */
    MemoryContext context =
        AllocSetContextCreate(CurrentMemoryContext, "saga_ext definition", ALLOCSET_SMALL_SIZES);
    MemoryContext previous = MemoryContextSwitchTo(context);
    DefinitionRow row = FindDefinition(id);

    if (row.id == 0)
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("saga definition %d is missing", id));

    Definition *definition = DecodeDefinition(row.json);

    definition->row = row;
    MemoryContextSwitchTo(previous);
    MemoryContextSetParent(context, CatalogContext());
    return definition;
}

const Definition *DefinitionById(int32 id)
{
    static Cache cache = {.entrySize = sizeof(ById), .isById = true};
    const ById *known = CacheFind(&cache, &id);

    if (known != NULL)
        return known->definition;

    const Definition *definition = Load(id);

    return ((ById *)CacheAdd(&cache, &id))->definition = definition;
}

const Definition *LatestDefinition(const char *name)
{
    static Cache cache = {.entrySize = sizeof(ByName)};

    if (strlen(name) > MAX_ID_BYTES)
        return NULL;

    const ByName *known = CacheFind(&cache, name);
    int32 id = known != NULL ? known->latestId : FindLatestDefinitionId(name);

    if (known == NULL && id != 0)
        ((ByName *)CacheAdd(&cache, name))->latestId = id;
    return id == 0 ? NULL : DefinitionById(id);
}

Problem *NoSuchDefinition(const char *name)
{
    return MakeProblem(ERRCODE_SAGA_DEFINITION_NOT_FOUND, NULL,
                       "Create it with saga_define(). The view saga_definitions lists them.",
                       "saga definition \"%s\" does not exist", Excerpt(name));
}
