/* What each child of a saga step starts with. */
#include "postgres.h"

#include "miscadmin.h"

#include "definition/definition.h"

#define MAX_ITEMS 1000
#define MAX_BYTES_OF_ALL (64 * MAX_JSON_BYTES)

/* The whole document is copied for each item only if one path reads both. */
static Jsonb *DocumentWith(JsonbValue *item, Jsonb *document)
{
    JsonObject object = {0};
    JsonbIterator *fields = document == NULL ? NULL : JsonbIteratorInit(&document->root);
    JsonbValue value;
    char *key;

    while (fields != NULL && JsonNextField(&fields, &key, &value))
        JsonPutJsonb(&object, key, JsonbValueToJsonb(&value));
    JsonPutJsonb(&object, "item", JsonbValueToJsonb(item));
    return JsonFinish(&object);
}

static const char *RenderForItems(const Template *args, Jsonb *document, const JsonbValue *items,
                                  List **inputs)
{
    JsonbValue **shared = palloc0(sizeof(JsonbValue *) * (args == NULL ? 0 : list_length(args->paths)));
    bool readsBoth = false;
    Size size = 0;

    for (int i = 0; args != NULL && i < list_length(args->paths); i++) {
        const SagaPath *path = list_nth(args->paths, i);
        const char *complaint = path->readsItem ? NULL : EvaluatePath(path, document, &shared[i]);

        if (complaint != NULL)
            return complaint;
        readsBoth |= path->readsItem && path->readsSaga;
    }
    for (int i = 0; i < JsonLength(items); i++) {
        Jsonb *input = JsonbValueToJsonb(JsonElement(items, i));

        CHECK_FOR_INTERRUPTS();
        if (args != NULL) {
            Jsonb *own = DocumentWith(JsonElement(items, i), readsBoth ? document : NULL);
            const char *complaint = RenderTemplate(args, own, shared, &input);

            if (complaint != NULL)
                return psprintf("for the item at index %d, %s", i, complaint);
            pfree(own);
        }
        size += VARSIZE(input);
        if (size > MAX_BYTES_OF_ALL)
            return "the children's inputs pass their limit of 64 MB in all";
        *inputs = lappend(*inputs, input);
    }
    return NULL;
}

const char *RenderChildInputs(const StepSpec *spec, Jsonb *document, List **inputs)
{
    JsonbValue *items = NULL;
    Jsonb *input = NULL;
    const char *complaint = NULL;

    *inputs = NIL;
    if (spec->each == NULL) {
        if (spec->args != NULL)
            complaint = RenderTemplate(spec->args, document, NULL, &input);
        else
            input = JsonbValueToJsonb(JsonField(JsonRoot(document), "input"));
        *inputs = list_make1(input);
        return complaint;
    }
    complaint = EvaluatePath(spec->each, document, &items);
    if (complaint != NULL)
        return complaint;
    if (!JsonIsArray(items))
        return psprintf("path \"%s\" must give a list, not %s", Excerpt(spec->each->source),
                        JsonTypePhrase(items));
    if (JsonLength(items) > MAX_ITEMS)
        return psprintf("path \"%s\" gives %d items, and the limit is %d", Excerpt(spec->each->source),
                        JsonLength(items), MAX_ITEMS);
    return RenderForItems(spec->args, document, items, inputs);
}
