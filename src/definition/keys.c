#include "definition/keys.h"

#include "pg/json.h"

#define MAX_ALTERNATIVES 10
#define MAX_LABELS 16
#define MAX_EXPOSED 32

bool ReadArgs(const Reader *reader, StepSpec *spec)
{
    JsonbValue *args = JsonField(reader->object, "args");
    const char *complaint = args == NULL ? NULL : CompileTemplate(args, &spec->args);

    if (complaint != NULL)
        RefuseKey(
            reader, "args", complaint,
            "A string that begins with $ is a path, so pass a text such as \"$5\" in the input. " PATH_HINT);
    return args != NULL;
}

void ReadFailureKeys(const Reader *reader, StepPlan *step)
{
    static const char *const timeoutPolicies[] = {"compensate", "continue"};
    Reader onReject;

    step->isOptional = ReadFlag(reader, "optional");
    step->continuesOnTimeout =
        ReadChoice(reader, "on_timeout", timeoutPolicies, lengthof(timeoutPolicies)) == 1;
    if (!ReadObject(reader, "on_reject", &onReject))
        return;
    RefuseUnknownKeys(&onReject, (const char *const[]){"wait", "times", NULL});
    step->maxRejections =
        ReadCount(&onReject, "times", 3, "The last rejection counts, so 2 allows one more try.");
    step->rejectWait = ReadDuration(&onReject, "wait", 0);
    if (step->rejectWait == 0)
        RefuseKey(&onReject, "wait", "is missing",
                  "Say how long to wait for an amendment, such as \"10 minutes\".");
}

void ReadExpose(const Reader *reader)
{
    const char *hint = "List top-level keys of the step's result, such as [\"redirect_url\", \"code\"].";
    JsonbValue *keys = JsonField(reader->object, "expose");

    if (keys == NULL)
        return;
    if (!JsonIsArray(keys))
        RefuseType(reader, "expose", "an array of strings", hint);
    if (JsonLength(keys) > MAX_EXPOSED)
        RefuseKey(reader, "expose",
                  psprintf("lists %d keys, and the limit is %d", JsonLength(keys), MAX_EXPOSED), NULL);
    for (int i = 0; i < JsonLength(keys); i++) {
        const char *key = JsonString(JsonElement(keys, i));

        if (key == NULL)
            RefuseKey(reader, "expose",
                      psprintf("must list strings, not %s", JsonTypePhrase(JsonElement(keys, i))), hint);
        if (CheckId("a key", key) != NULL)
            RefuseKey(reader, "expose", CheckId("a key", key)->message, hint);
        if (strncmp(key, "$.", 2) == 0)
            RefuseKey(reader, "expose", psprintf("\"%s\" is a path, not a key", Excerpt(key)), hint);
        NoteText(reader, "expose", TEXT_NAME, key);
    }
}

void ReadChildren(const Reader *reader, StepPlan *step, StepSpec *spec)
{
    static const char *const requirements[] = {"all", "any"};
    const char *hint = "Name a definition, or list up to 10 to try in turn.";
    JsonbValue *names = JsonField(reader->object, "saga");
    int count = JsonIsArray(names) ? JsonLength(names) : 1;

    if (count < 1 || count > MAX_ALTERNATIVES)
        RefuseKey(reader, "saga", psprintf("lists %d definitions", count), hint);
    for (int i = 0; i < count; i++) {
        char *name = JsonString(JsonIsArray(names) ? JsonElement(names, i) : names);

        if (name == NULL)
            RefuseKey(reader, "saga", "must be a string or an array of strings", hint);
        NoteText(reader, "saga", TEXT_NAME, name);
        spec->children = lappend(spec->children, name);
    }
    spec->each = ReadPath(reader, "each");
    step->hasEach = spec->each != NULL;
    step->requiresAny = ReadChoice(reader, "require", requirements, lengthof(requirements)) == 1;
    ReadArgs(reader, spec);
}

void RefuseUnlessReadsInput(const Reader *reader, const char *key, const SagaPath *path)
{
    if (path != NULL && (PathReadsResults(path) || path->readsItem))
        RefuseKey(reader, key, psprintf("path \"%s\" must begin with $.id or $.input", Excerpt(path->source)),
                  "It is worked out when the saga starts.");
}

static void ReadFact(const Reader *reader, const char *key, FactKind kind, Definition *definition)
{
    JsonbValue *value = JsonField(reader->object, key);
    Fact *fact = palloc0(sizeof(Fact));

    if (value == NULL)
        return;
    *fact = (Fact){.kind = kind, .name = key, .constant = value};
    if (IsPathValue(value))
        fact->path = ReadPath(reader, key);
    else if (value->type == jbvString)
        NoteText(reader, key, TEXT_MESSAGE, JsonString(value));
    RefuseUnlessReadsInput(reader, key, fact->path);

    const char *complaint = fact->path == NULL ? CheckFact(fact, value) : NULL;

    if (complaint != NULL)
        RefuseKey(reader, key, complaint, PATH_HINT);
    definition->facts = lappend(definition->facts, fact);
}

void ReadFacts(const Reader *top, Definition *definition)
{
    Reader labels;
    JsonbValue value;
    char *name;

    ReadFact(top, "amount", FACT_AMOUNT, definition);
    ReadFact(top, "currency", FACT_CURRENCY, definition);
    if (!ReadObject(top, "labels", &labels))
        return;
    if (JsonLength(labels.object) > MAX_LABELS)
        RefuseKey(top, "labels",
                  psprintf("has %d labels, and the limit is %d", JsonLength(labels.object), MAX_LABELS),
                  NULL);

    JsonbIterator *fields = JsonbIteratorInit(labels.object->val.binary.data);

    while (JsonNextField(&fields, &name, &value)) {
        if (CheckId("a label's name", name) != NULL)
            RefuseKey(&labels, name, CheckId("a label's name", name)->message, NULL);
        NoteText(&labels, name, TEXT_NAME, name);
        ReadFact(&labels, name, FACT_LABEL, definition);
    }
}
