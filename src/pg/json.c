#include "pg/json.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/numeric.h"

#include "pg/errors.h"
#include "pg/spelling.h"

JsonbValue *JsonRoot(Jsonb *json)
{
    JsonbValue *root = palloc(sizeof(JsonbValue));

    if (!JsonbExtractScalar(&json->root, root))
        JsonbToJsonbValue(json, root);
    return root;
}

bool JsonIsObject(const JsonbValue *value)
{
    return value != NULL && value->type == jbvBinary && JsonContainerIsObject(value->val.binary.data);
}

bool JsonIsArray(const JsonbValue *value)
{
    return value != NULL && value->type == jbvBinary && JsonContainerIsArray(value->val.binary.data);
}

int JsonLength(const JsonbValue *container)
{
    return (int)JsonContainerSize(container->val.binary.data);
}

JsonbValue *JsonElement(const JsonbValue *array, int index)
{
    return getIthJsonbValueFromContainer(array->val.binary.data, index);
}

JsonbValue *JsonField(const JsonbValue *object, const char *key)
{
    if (!JsonIsObject(object))
        return NULL;
    return getKeyJsonValueFromContainer(object->val.binary.data, key, (int)strlen(key), NULL);
}

JsonbValue *JsonGivenField(const JsonbValue *object, const char *key)
{
    JsonbValue *field = JsonField(object, key);

    return field != NULL && field->type != jbvNull ? field : NULL;
}

char *JsonString(const JsonbValue *value)
{
    if (value == NULL || value->type != jbvString)
        return NULL;
    return pnstrdup(value->val.string.val, value->val.string.len);
}

static bool IntegerOfText(const char *text, int64 *integer)
{
    char *end;

    errno = 0;
    *integer = strtoll(text, &end, 10);
    return errno == 0 && end != text && *SkipBlanks(end) == '\0';
}

bool JsonInteger(const JsonbValue *value, int64 *integer)
{
    if (value != NULL && value->type == jbvString)
        return IntegerOfText(JsonString(value), integer);
    return value != NULL && value->type == jbvNumeric &&
           IntegerOfText(numeric_normalize(value->val.numeric), integer);
}

bool JsonIsEncodedTwice(const JsonbValue *value)
{
    char *string = JsonString(value);

    if (string == NULL)
        return false;

    /* Each further encoding adds quotes and backslashes in front. */
    char first = string[strspn(string, " \t\r\n\"\\")];
    Datum argument = CStringGetDatum(string);
    Datum parsed = 0;
    bool holdsJson =
        (first == '{' || first == '[') && TryFunctionCall(json_in, 1, &argument, &parsed) == NULL;

    if (holdsJson)
        pfree(DatumGetPointer(parsed));
    pfree(string);
    return holdsJson;
}

const char *JsonTypePhrase(const JsonbValue *value)
{
    if (value == NULL || value->type == jbvNull)
        return "null";
    if (value->type == jbvString)
        return JsonIsEncodedTwice(value) ? "a string of JSON that was encoded twice" : "a string";
    if (value->type == jbvNumeric)
        return "a number";
    if (value->type == jbvBool)
        return "a boolean";
    if (JsonIsObject(value))
        return "an object";
    return JsonLength(value) == 0 ? "an empty array" : "an array";
}

bool JsonNextField(JsonbIterator **iterator, char **key, JsonbValue *value)
{
    JsonbIteratorToken token;

    while ((token = JsonbIteratorNext(iterator, value, true)) != WJB_DONE) {
        if (token == WJB_KEY) {
            *key = JsonString(value);
            JsonbIteratorNext(iterator, value, true);
            return true;
        }
    }
    return false;
}

char *JsonUnknownKey(const JsonbValue *object, const char *const *keys)
{
    JsonbIterator *iterator = JsonbIteratorInit(object->val.binary.data);
    JsonbValue value;
    char *key;

    while (JsonNextField(&iterator, &key, &value)) {
        const char *const *known = keys;

        while (*known != NULL && strcmp(*known, key) != 0)
            known++;
        if (*known == NULL)
            return key;
        pfree(key);
    }
    return NULL;
}

static JsonbValue StringValue(const char *string)
{
    if (string == NULL)
        return (JsonbValue){.type = jbvNull};
    return (JsonbValue){.type = jbvString, .val.string = {.len = (int)strlen(string), .val = (char *)string}};
}

static void Begin(JsonObject *object)
{
    if (object->state == NULL)
        pushJsonbValue(&object->state, WJB_BEGIN_OBJECT, NULL);
}

static void Put(JsonObject *object, const char *key, JsonbValue value)
{
    JsonbValue name = StringValue(key);

    Begin(object);
    pushJsonbValue(&object->state, WJB_KEY, &name);
    pushJsonbValue(&object->state, WJB_VALUE, &value);
}

void JsonPutText(JsonObject *object, const char *key, const char *string)
{
    Put(object, key, StringValue(string));
}

void JsonPutInteger(JsonObject *object, const char *key, int64 integer)
{
    Put(object, key, (JsonbValue){.type = jbvNumeric, .val.numeric = int64_to_numeric(integer)});
}

void JsonPutBool(JsonObject *object, const char *key, bool value)
{
    Put(object, key, (JsonbValue){.type = jbvBool, .val.boolean = value});
}

/* PostgreSQL unpacks the value into a tree some 25 times its size, which must not outlast the object. */
void JsonPutJsonb(JsonObject *object, const char *key, Jsonb *json)
{
    if (object->scratch == NULL)
        object->scratch =
            AllocSetContextCreate(CurrentMemoryContext, "saga_ext json", ALLOCSET_DEFAULT_SIZES);

    MemoryContext outer = MemoryContextSwitchTo(object->scratch);

    Put(object, key, json == NULL ? StringValue(NULL) : *JsonRoot(json));
    MemoryContextSwitchTo(outer);
}

Jsonb *JsonFinish(JsonObject *object)
{
    Begin(object);

    Jsonb *json = JsonbValueToJsonb(pushJsonbValue(&object->state, WJB_END_OBJECT, NULL));

    if (object->scratch != NULL)
        MemoryContextDelete(object->scratch);
    return json;
}

Jsonb *JsonArrayOf(const List *elements)
{
    JsonbParseState *state = NULL;

    pushJsonbValue(&state, WJB_BEGIN_ARRAY, NULL);
    for (int i = 0; i < list_length(elements); i++)
        pushJsonbValue(&state, WJB_ELEM, JsonRoot(list_nth(elements, i)));
    return JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_ARRAY, NULL));
}

bool JsonEquals(Jsonb *left, Jsonb *right)
{
    return compareJsonbContainers(&left->root, &right->root) == 0;
}

static JsonbValue *PushMerged(JsonbParseState **state, const JsonbValue *target, const JsonbValue *patch)
{
    JsonbIterator *kept =
        target != NULL && JsonIsObject(target) ? JsonbIteratorInit(target->val.binary.data) : NULL;
    JsonbIterator *patched = JsonbIteratorInit(patch->val.binary.data);
    bool hasTarget = kept != NULL;
    JsonbValue value;
    char *key;

    check_stack_depth();
    pushJsonbValue(state, WJB_BEGIN_OBJECT, NULL);
    while (hasTarget && JsonNextField(&kept, &key, &value)) {
        if (JsonField(patch, key) != NULL)
            continue;
        pushJsonbValue(state, WJB_KEY,
                       &(JsonbValue){.type = jbvString, .val.string = {(int)strlen(key), key}});
        pushJsonbValue(state, WJB_VALUE, &value);
    }
    while (JsonNextField(&patched, &key, &value)) {
        if (value.type == jbvNull)
            continue;
        pushJsonbValue(state, WJB_KEY,
                       &(JsonbValue){.type = jbvString, .val.string = {(int)strlen(key), key}});
        if (JsonIsObject(&value))
            PushMerged(state, hasTarget ? JsonField(target, key) : NULL, &value);
        else
            pushJsonbValue(state, WJB_VALUE, &value);
    }
    return pushJsonbValue(state, WJB_END_OBJECT, NULL);
}

Jsonb *JsonMergePatch(const JsonbValue *target, JsonbValue *patch)
{
    JsonbParseState *state = NULL;

    return JsonbValueToJsonb(JsonIsObject(patch) ? PushMerged(&state, target, patch) : patch);
}
