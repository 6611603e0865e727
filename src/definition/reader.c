#include "definition/reader.h"

#include "engine/json.h"

void RefuseKey(const Reader *reader, const char *key, const char *complaint, const char *hint)
{
    ereport(ERROR, errcode(ERRCODE_SAGA_INVALID_DEFINITION),
            errmsg("invalid saga definition: %s%skey \"%s\": %s", reader->place ? reader->place : "",
                   reader->place ? ", " : "", Excerpt(key), complaint),
            hint ? errhint("%s", hint) : 0);
}

void RefuseUnknownKeys(const Reader *reader, const char *const *known)
{
    const char *key = JsonFields(reader->object, known, NULL);
    int count = 0;

    if (key == NULL)
        return;
    while (known[count] != NULL)
        count++;
    RefuseKey(reader, key, "unknown key", psprintf("The keys here are: %s.", ListChoices(known, count)));
}

static void RefuseIfProblem(const Reader *reader, const char *key, const Problem *problem)
{
    if (problem != NULL)
        RefuseKey(reader, key, problem->message, problem->hint);
}

static char *ReadString(const Reader *reader, const char *key, const char *hint)
{
    JsonbValue *value = JsonField(reader->object, key);

    if (value != NULL && value->type != jbvString)
        RefuseKey(reader, key, "must be a string", hint);
    return JsonString(value);
}

char *ReadName(const Reader *reader, const char *key)
{
    char *name = ReadString(reader, key, "Write a name in double quotes. For none, leave the key out.");

    if (name != NULL)
        RefuseIfProblem(reader, key, CheckId("the value", name));
    return name;
}

bool ReadFlag(const Reader *reader, const char *key)
{
    JsonbValue *value = JsonField(reader->object, key);

    if (value != NULL && value->type != jbvBool)
        RefuseKey(reader, key, "must be true or false", "Write it without quotes.");
    return value != NULL && value->val.boolean;
}

int64 ReadDuration(const Reader *reader, const char *key, int64 fallback)
{
    char *text = ReadString(reader, key, "Write a duration with its unit, such as \"90 seconds\".");
    int64 micros = fallback;

    if (text != NULL)
        RefuseIfProblem(reader, key, ParseDuration("the value", text, MIN_DURATION, &micros));
    return micros;
}

int ReadChoice(const Reader *reader, const char *key, const char *const *names, int count)
{
    char *text = ReadString(reader, key, psprintf("Use one of: %s.", ListChoices(names, count)));
    int choice = 0;

    if (text != NULL)
        RefuseIfProblem(reader, key, CheckChoice("value", text, names, count, &choice));
    return choice;
}

SagaPath *ReadPath(const Reader *reader, const char *key)
{
    char *source = ReadString(reader, key, PATH_HINT);
    SagaPath *path = NULL;
    const char *complaint = source == NULL ? NULL : CompilePath(source, &path);

    if (complaint != NULL)
        RefuseKey(reader, key, complaint, PATH_HINT);
    return path;
}

bool ReadObject(const Reader *reader, const char *key, Reader *inner)
{
    inner->object = JsonField(reader->object, key);
    if (inner->object == NULL)
        return false;
    if (!JsonIsObject(inner->object))
        RefuseKey(reader, key, "must be an object", "Write its keys and values between braces.");
    inner->place = psprintf("%s%sin \"%s\"", reader->place ? reader->place : "", reader->place ? ", " : "",
                            Excerpt(key));
    return true;
}
