/* Stored definitions, parsed once in each backend. */
#include "definition/definition.h"

#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "pg/catalog.h"
#include "pg/query.h"

/* Versions keep accumulating, so past this many the cache starts afresh. */
#define MAX_CACHED 1000

typedef struct ById {
    int32 id;
    const Definition *definition;
} ById;

typedef struct ByName {
    char name[MAX_ID_BYTES + 1];
    const Definition *latest;
} ByName;

static HTAB *Ids;
static HTAB *Names;
static uint64 Epoch;

static void OpenCache(void)
{
    if (Epoch == CatalogEpoch())
        return;

    HASHCTL ids = {.keysize = sizeof(int32), .entrysize = sizeof(ById), .hcxt = CatalogContext()};
    HASHCTL names = {.keysize = MAX_ID_BYTES + 1, .entrysize = sizeof(ByName), .hcxt = CatalogContext()};

    Ids = hash_create("saga_ext definitions", 16, &ids, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
    Names = hash_create("saga_ext latest definitions", 16, &names, HASH_ELEM | HASH_STRINGS | HASH_CONTEXT);
    Epoch = CatalogEpoch();
}

static const Definition *Load(int32 id)
{
    static KeptQuery query = {
        .sql = "SELECT definition, name, version, defined_by, search_path, role_marker FROM "
               "saga.definition WHERE definition_id = $1",
        .readsLatest = true};
    QueryResult result = RUN(&query, IntValue(id));

    if (result.count != 1)
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("saga definition %d is missing", id));

    /* It joins the cache only once it is whole. */
    MemoryContext context =
        AllocSetContextCreate(CurrentMemoryContext, "saga_ext definition", ALLOCSET_SMALL_SIZES);
    MemoryContext previous = MemoryContextSwitchTo(context);
    Definition *definition = DecodeDefinition(DatumGetJsonbPCopy(ResultDatum(result, 0, 0)));

    definition->id = id;
    definition->name = ResultText(result, 0, 1);
    definition->version = DatumGetInt32(ResultDatum(result, 0, 2));
    definition->definedBy = ResultText(result, 0, 3);
    definition->searchPath = ResultText(result, 0, 4);
    definition->roleMarker = ResultText(result, 0, 5);
    MemoryContextSwitchTo(previous);
    MemoryContextSetParent(context, CatalogContext());
    return definition;
}

const Definition *DefinitionById(int32 id)
{
    OpenCache();

    ById *entry = hash_search(Ids, &id, HASH_FIND, NULL);

    if (entry == NULL) {
        const Definition *definition = Load(id);

        entry = hash_search(Ids, &id, HASH_ENTER, NULL);
        entry->definition = definition;
        if (hash_get_num_entries(Ids) > MAX_CACHED)
            CatalogForget();
    }
    return entry->definition;
}

const Definition *LatestDefinition(const char *name)
{
    static KeptQuery query = {
        .sql = "SELECT definition_id FROM saga.definition WHERE name = $1 ORDER BY version DESC LIMIT 1",
        .readsLatest = true};

    if (strlen(name) > MAX_ID_BYTES)
        return NULL;
    OpenCache();

    ByName *entry = hash_search(Names, name, HASH_FIND, NULL);

    if (entry == NULL) {
        QueryResult result = RUN(&query, TextValue(name));

        if (result.count == 0)
            return NULL;

        const Definition *latest = DefinitionById(DatumGetInt32(ResultDatum(result, 0, 0)));

        entry = hash_search(Names, name, HASH_ENTER, NULL);
        entry->latest = latest;
    }
    return entry->latest;
}

Problem *NoSuchDefinition(const char *name)
{
    return MakeProblem(ERRCODE_SAGA_DEFINITION_NOT_FOUND, NULL,
                       "Create it with saga_define(). The view saga_definitions lists them.",
                       "saga definition \"%s\" does not exist", Excerpt(name));
}
