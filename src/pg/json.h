/* Short ways to read and build jsonb. */
#pragma once

#include "postgres.h"

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

extern JsonbValue *JsonRoot(Jsonb *json); /* a scalar comes unwrapped */
extern bool JsonIsObject(const JsonbValue *value);
extern bool JsonIsArray(const JsonbValue *value);
extern int JsonLength(const JsonbValue *container);
extern JsonbValue *JsonElement(const JsonbValue *array, int index);
extern JsonbValue *JsonField(const JsonbValue *object, const char *key);      /* NULL if absent */
extern JsonbValue *JsonGivenField(const JsonbValue *object, const char *key); /* or if JSON null */
extern char *JsonString(const JsonbValue *value);                             /* NULL for anything else */

/* A whole number, or a string of digits, which is how drivers give a bigint. False for anything else. */
extern bool JsonInteger(const JsonbValue *value, int64 *integer);

/* Whether it is a string that holds a JSON object or array, as when a driver encodes what was already JSON.
 */
extern bool JsonIsEncodedTwice(const JsonbValue *value);

/* For a message, such as "an array". It quotes nothing of the value, which may be personal. */
extern const char *JsonTypePhrase(const JsonbValue *value);

/* Steps through the object that the iterator was made for. */
extern bool JsonNextField(JsonbIterator **iterator, char **key, JsonbValue *value);

/* The first key of the object that is not in the NULL-terminated list, or NULL. */
extern char *JsonUnknownKey(const JsonbValue *object, const char *const *keys);

extern Jsonb *JsonArrayOf(const List *elements); /* each a Jsonb that is no scalar */
extern bool JsonEquals(Jsonb *left, Jsonb *right);

/* RFC 7386. The target may be NULL. */
extern Jsonb *JsonMergePatch(const JsonbValue *target, JsonbValue *patch);

/* An object under construction. Starts out zeroed; NULL values become JSON null. */
typedef struct JsonObject {
    JsonbParseState *state;
    MemoryContext scratch;
} JsonObject;

extern void JsonPutText(JsonObject *object, const char *key, const char *string);
extern void JsonPutInteger(JsonObject *object, const char *key, int64 integer);
extern void JsonPutBool(JsonObject *object, const char *key, bool value);
extern void JsonPutJsonb(JsonObject *object, const char *key, Jsonb *json);
extern Jsonb *JsonFinish(JsonObject *object);
