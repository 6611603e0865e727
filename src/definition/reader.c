#include "definition/reader.h"

#include "pg/json.h"

#define MAX_COUNT 1000000

char *KeyPlace(const char *place, const char *key)
{
    return psprintf("%s%skey \"%s\"", place ? place : "", place ? ", " : "", Excerpt(key));
}

void RefuseKey(const Reader *reader, const char *key, const char *complaint, const char *hint)
{
    ereport(ERROR, errcode(ERRCODE_SAGA_INVALID_DEFINITION),
            errmsg("invalid saga definition: %s: %s", KeyPlace(reader->place, key), complaint),
            hint ? errhint("%s", hint) : 0);
}

void RefuseType(const Reader *reader, const char *key, const char *expected, const char *hint)
{
    const JsonbValue *value = JsonField(reader->object, key);

    RefuseKey(reader, key,
              value == NULL ? "is missing" : psprintf("must be %s, not %s", expected, JsonTypePhrase(value)),
              hint);
}

void RefuseUnknownKeys(const Reader *reader, const char *const *known)
{
    const char *key = JsonUnknownKey(reader->object, known);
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
        RefuseType(reader, key, "a string", hint);
    return JsonString(value);
}

void NoteText(const Reader *reader, const char *key, TextKind kind, const char *text)
{
    KeyText *written = palloc(sizeof(KeyText));

    *written = (KeyText){.kind = kind, .place = reader->place, .key = key, .text = text};
    *reader->texts = lappend(*reader->texts, written);
}

static char *ReadText(const Reader *reader, const char *key, TextKind kind, const char *hint)
{
    char *text = ReadString(reader, key, hint);

    if (text != NULL)
        NoteText(reader, key, kind, text);
    return text;
}

char *ReadName(const Reader *reader, const char *key)
{
    char *name =
        ReadText(reader, key, TEXT_NAME, "Write a name in double quotes. For none, leave the key out.");

    if (name != NULL)
        RefuseIfProblem(reader, key, CheckId("the value", name));
    return name;
}

char *ReadMessage(const Reader *reader, const char *key)
{
    return ReadText(reader, key, TEXT_MESSAGE, "Put the message in double quotes.");
}

bool ReadFlag(const Reader *reader, const char *key)
{
    JsonbValue *value = JsonField(reader->object, key);

    if (value != NULL && value->type != jbvBool)
        RefuseType(reader, key, "true or false", "Write it without quotes.");
    return value != NULL && value->val.boolean;
}

int64 ReadDuration(const Reader *reader, const char *key, int64 fallback)
{
    char *text =
        ReadText(reader, key, TEXT_DURATION, "Write a duration with its unit, such as \"90 seconds\".");
    int64 micros = fallback;

    if (text != NULL)
        RefuseIfProblem(reader, key, DecodeDuration("the value", text, MIN_DURATION, &micros));
    return micros;
}

int64 ReadTime(const Reader *reader, const char *key, int64 fallback, SagaPath **path)
{
    const JsonbValue *value = JsonField(reader->object, key);

    *path = value != NULL && IsPathValue(value) ? ReadPath(reader, key) : NULL;
    return *path != NULL ? 0 : ReadDuration(reader, key, fallback);
}

int32 ReadCount(const Reader *reader, const char *key, int32 fallback, const char *hint)
{
    JsonbValue *given = JsonField(reader->object, key);
    int64 count = fallback;
    const Problem *problem = given == NULL ? NULL : ReadInteger("the value", given, &count);

    if (problem != NULL)
        RefuseKey(reader, key, problem->message, hint);
    if (count < 1 || count > MAX_COUNT)
        RefuseKey(reader, key, "must be from 1 to " CppAsString2(MAX_COUNT), hint);
    return (int32)count;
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
        RefuseType(reader, key, "an object", "Write its keys and values between braces.");
    inner->texts = reader->texts;
    inner->place = psprintf("%s%sin \"%s\"", reader->place ? reader->place : "", reader->place ? ", " : "",
                            Excerpt(key));
    return true;
}
