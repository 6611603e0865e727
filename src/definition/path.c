#include "definition/path.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "pg/errors.h"
#include "pg/json.h"

static bool StartsWith(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

static const char *SkipQuoted(const char *quote)
{
    for (quote++; *quote != '"'; quote++)
        quote += *quote == '\\';
    return quote + 1;
}

/* Reads a ."key" accessor, if that is what comes next. */
static char *TakeKey(const char **text)
{
    if (!StartsWith(*text, ".\""))
        return NULL;

    const char *start = *text + 2;

    *text = SkipQuoted(*text + 1);
    return pnstrdup(start, *text - 1 - start);
}

/* In a route, these stand for the wildcards. */
static char AnyKey[] = ".*";
static char AnyDepth[] = ".**";

static const char *NoteRoutes(SagaPath *path, const char *text, const List *current);

/* From just after a $ or an @, as far as it leads into the document. Returns where it stopped. */
static const char *NoteRoute(SagaPath *path, const char *text, List *route, const List *current)
{
    for (;;) {
        if (StartsWith(text, ".\"")) {
            route = lappend(route, TakeKey(&text));
        } else if (StartsWith(text, AnyKey)) {
            route = lappend(route, StartsWith(text, AnyDepth) ? AnyDepth : AnyKey);
            text += strlen(llast(route));
        } else if (*text == '[') {
            route = lappend(route, NULL);
            text = NoteRoutes(path, text + 1, current);
        } else if (StartsWith(text, "?(")) {
            text = NoteRoutes(path, text + 2, route);
        } else {
            break;
        }
    }
    if (StartsWith(text, ".size()") || StartsWith(text, ".keyvalue()"))
        route = lappend(route, NULL);
    path->routes = lappend(path->routes, route);
    return text;
}

/* Reads to just past the closing bracket. Current is the route to what @ stands for. */
static const char *NoteRoutes(SagaPath *path, const char *text, const List *current)
{
    check_stack_depth();
    while (*text != '\0' && *text != ')' && *text != ']') {
        if (*text == '"')
            text = SkipQuoted(text);
        else if (*text == '$' || *text == '@')
            text = NoteRoute(path, text + 1, *text == '@' ? list_copy(current) : NIL, current);
        else if (StartsWith(text, "?(")) /* on a computed value, to which no route leads */
            text = NoteRoutes(path, text + 2, list_make1(NULL));
        else if (*text == '(' || *text == '[')
            text = NoteRoutes(path, text + 1, current);
        else
            text++;
    }
    return text + (*text != '\0');
}

/* Finds what the path reads, in the form that PostgreSQL prints, where every key is quoted. */
static const char *NoteReferences(SagaPath *path)
{
    const char *text = DatumGetCString(DirectFunctionCall1(jsonpath_out, path->compiled));

    NoteRoutes(path, text, NIL);
    while (*text != '\0') {
        if (*text == '"') {
            text = SkipQuoted(text);
            continue;
        }
        if (*text++ != '$')
            continue;
        if (*text == '"')
            return "uses a variable, and there are none";

        char *root = TakeKey(&text);

        bool isItem = root != NULL && strcmp(root, "item") == 0;

        path->readsItem |= isItem;
        path->readsSaga |= !isItem;
        if (root != NULL && (isItem || strcmp(root, "id") == 0 || strcmp(root, "input") == 0))
            continue;
        if (root != NULL && strcmp(root, "results") != 0)
            return "must begin with $.id, $.input or $.results";

        char *step = root == NULL ? NULL : TakeKey(&text);

        if (step == NULL) {
            path->readsAnyResult = true;
            continue;
        }
        path->resultNames = lappend(path->resultNames, step);
        if (TakeKey(&text) != NULL)
            path->enteredResults = lappend(path->enteredResults, step);
    }
    return NULL;
}

static const char *Complain(const char *source, const char *complaint)
{
    return complaint == NULL ? NULL : psprintf("path \"%s\" %s", Excerpt(source), complaint);
}

const char *CompilePath(const char *source, SagaPath **compiled)
{
    SagaPath *path = palloc0(sizeof(SagaPath));

    path->source = source;
    path->isLax = StartsWith(source, "lax ");

    Datum text = CStringGetDatum(
        path->isLax || StartsWith(source, "strict ") ? source : psprintf("strict %s", source));
    ErrorData *error = TryFunctionCall(jsonpath_in, 1, &text, &path->compiled);

    *compiled = path;
    return Complain(source, error != NULL ? "is not valid jsonpath" : NoteReferences(path));
}

bool IsPathValue(const JsonbValue *value)
{
    if (value->type != jbvString)
        return false;

    static const char *const openings[] = {"$", "lax $", "strict $"};

    for (int i = 0; i < (int)lengthof(openings); i++) {
        int length = (int)strlen(openings[i]);

        if (value->val.string.len >= length && memcmp(value->val.string.val, openings[i], length) == 0)
            return true;
    }
    return false;
}

static bool IsPath(JsonbIteratorToken token, const JsonbValue *value)
{
    return (token == WJB_VALUE || token == WJB_ELEM) && IsPathValue(value);
}

const char *CompileTemplate(JsonbValue *shape, Template **compiled)
{
    Template *template = palloc0(sizeof(Template));
    JsonbIteratorToken token;
    JsonbValue value;

    template->shape = JsonbValueToJsonb(shape);
    *compiled = template;

    JsonbIterator *iterator = JsonbIteratorInit(&template->shape->root);

    while ((token = JsonbIteratorNext(&iterator, &value, false)) != WJB_DONE) {
        if (!IsPath(token, &value))
            continue;

        SagaPath *path;
        const char *complaint = CompilePath(JsonString(&value), &path);

        if (complaint != NULL)
            return complaint;
        template->paths = lappend(template->paths, path);
    }
    return NULL;
}

/* Like a lax path, this looks for a key in each element of an array. */
static bool EntersEncodedJson(const JsonbValue *value, const List *route, int place)
{
    if (value == NULL || place == list_length(route))
        return false;
    if (value->type != jbvBinary)
        return JsonIsEncodedTwice(value);

    const char *key = list_nth(route, place);
    JsonbValue inner;

    check_stack_depth();
    if (JsonIsObject(value) && key != AnyKey && key != AnyDepth)
        return EntersEncodedJson(
            key == NULL ? value
                        : getKeyJsonValueFromContainer(value->val.binary.data, key, (int)strlen(key), &inner),
            route, place + 1);

    int next = key == NULL || (key == AnyKey && JsonIsObject(value)) ? place + 1 : place;
    JsonbIterator *iterator = JsonbIteratorInit(value->val.binary.data);
    JsonbIteratorToken token;

    while ((token = JsonbIteratorNext(&iterator, &inner, true)) != WJB_DONE) {
        CHECK_FOR_INTERRUPTS();
        if ((token == WJB_VALUE || token == WJB_ELEM) && EntersEncodedJson(&inner, route, next))
            return true;
    }
    return false;
}

static bool BeginsAt(const List *route, const char *root)
{
    return route != NIL && linitial(route) != NULL && strcmp(linitial(route), root) == 0;
}

const char *CheckPathEncoding(const SagaPath *path, const char *root, const JsonbValue *value)
{
    foreach_ptr (const List, route, path->routes) {
        if (BeginsAt(route, root) && EntersEncodedJson(value, route, 1))
            return Complain(path->source, "reads into a string of JSON that was encoded twice");
    }
    return NULL;
}

bool PathReadsKeyOfInput(const SagaPath *path)
{
    foreach_ptr (const List, route, path->routes) {
        if (BeginsAt(route, "input") && list_length(route) > 1 && lsecond(route) != NULL)
            return true;
    }
    return false;
}

/* PostgreSQL builds jsonb from a tree some 25 times its size, which must not last as long as a batch. */
static MemoryContext EnterScratch(void)
{
    return MemoryContextSwitchTo(
        AllocSetContextCreate(CurrentMemoryContext, "saga_ext path", ALLOCSET_DEFAULT_SIZES));
}

/* Both return a copy of the one thing that is kept. */
static Jsonb *LeaveWithJson(MemoryContext outer, const Jsonb *json)
{
    MemoryContext scratch = MemoryContextSwitchTo(outer);
    Jsonb *copy = DatumGetJsonbP(datumCopy(JsonbPGetDatum(json), false, -1));

    MemoryContextDelete(scratch);
    return copy;
}

static const char *LeaveWithComplaint(MemoryContext outer, const char *complaint)
{
    MemoryContext scratch = MemoryContextSwitchTo(outer);
    const char *copy = pstrdup(complaint);

    MemoryContextDelete(scratch);
    return copy;
}

/* Exactly one value, so that a payload's shape never depends on how many things matched. */
const char *EvaluatePath(const SagaPath *path, Jsonb *document, JsonbValue **value)
{
    MemoryContext outer = EnterScratch();
    const JsonbValue *root = JsonRoot(document);
    const char *complaint = CheckPathEncoding(path, "input", JsonField(root, "input"));

    if (complaint == NULL && PathReadsResults(path))
        complaint = CheckPathEncoding(path, "results", JsonField(root, "results"));
    if (complaint == NULL && path->readsItem)
        complaint = CheckPathEncoding(path, "item", JsonField(root, "item"));
    if (complaint != NULL)
        return LeaveWithComplaint(outer, complaint);

    JsonObject noVariables = {0};
    Datum arguments[] = {JsonbPGetDatum(document), path->compiled, JsonbPGetDatum(JsonFinish(&noVariables)),
                         BoolGetDatum(false)};
    Datum found = 0;
    ErrorData *error = TryFunctionCall(jsonb_path_query_array, lengthof(arguments), arguments, &found);

    if (error != NULL)
        return LeaveWithComplaint(outer,
                                  Complain(path->source, psprintf("failed: %s", Excerpt(error->message))));

    JsonbValue *values = JsonRoot(LeaveWithJson(outer, DatumGetJsonbP(found)));

    if (JsonLength(values) > 1)
        return Complain(path->source, "found more than one value");
    if (JsonLength(values) == 1) {
        *value = JsonElement(values, 0);
        return NULL;
    }
    if (!path->isLax)
        return Complain(path->source, "found nothing");
    *value = palloc(sizeof(JsonbValue));
    (*value)->type = jbvNull;
    return NULL;
}

const char *EvaluateCondition(const SagaPath *path, Jsonb *document, bool *holds)
{
    JsonbValue *value = NULL;
    const char *complaint = EvaluatePath(path, document, &value);

    if (value == NULL)
        return complaint;
    if (value->type == jbvNull)
        return Complain(path->source,
                        "is neither true nor false: a value is missing, null or of another type");
    if (value->type != jbvBool)
        return Complain(path->source, psprintf("is neither true nor false, but %s", JsonTypePhrase(value)));
    *holds = value->val.boolean;
    return NULL;
}

static Size SizeOfValue(const JsonbValue *value)
{
    if (value->type == jbvBinary)
        return value->val.binary.len;
    if (value->type == jbvNumeric)
        return VARSIZE_ANY(value->val.numeric);
    return value->type == jbvString ? value->val.string.len : 0;
}

const char *CountTowardsPayload(const SagaPath *path, const JsonbValue *value, Size *size)
{
    *size += SizeOfValue(value);
    return Complain(path->source,
                    *size > MAX_PAYLOAD_BYTES ? "takes the payload past its limit of 4 MB" : NULL);
}

static const char *FillIn(const Template *template, Jsonb *document, JsonbValue *const *known,
                          Jsonb **payload)
{
    JsonbIterator *iterator = JsonbIteratorInit(&template->shape->root);
    JsonbParseState *state = NULL;
    JsonbValue *rendered = NULL;
    JsonbIteratorToken token;
    JsonbValue literal;
    Size size = 0;
    int nextPath = 0;

    while ((token = JsonbIteratorNext(&iterator, &literal, false)) != WJB_DONE) {
        JsonbValue *value = &literal;

        if (IsPath(token, &literal)) {
            const SagaPath *path = list_nth(template->paths, nextPath);
            const char *complaint = NULL;

            if (known != NULL && known[nextPath] != NULL)
                value = known[nextPath];
            else
                complaint = EvaluatePath(path, document, &value);
            nextPath++;

            if (complaint == NULL)
                complaint = CountTowardsPayload(path, value, &size);
            if (complaint != NULL)
                return complaint;
        }
        if (JB_ROOT_IS_SCALAR(template->shape) && token == WJB_ELEM) {
            *payload = JsonbValueToJsonb(value);
            return NULL;
        }
        rendered = pushJsonbValue(&state, token, token < WJB_BEGIN_ARRAY ? value : NULL);
    }
    *payload = JsonbValueToJsonb(rendered);
    return NULL;
}

const char *RenderTemplate(const Template *template, Jsonb *document, JsonbValue *const *known,
                           Jsonb **payload)
{
    MemoryContext outer = EnterScratch();
    Jsonb *rendered = NULL;
    const char *complaint = FillIn(template, document, known, &rendered);

    if (complaint != NULL)
        return LeaveWithComplaint(outer, complaint);
    *payload = LeaveWithJson(outer, rendered);
    return NULL;
}

Jsonb *PathDocument(const char *sagaId, Jsonb *input, Jsonb *results)
{
    JsonObject document = {0};
    JsonObject none = {0};

    JsonPutText(&document, "id", sagaId);
    JsonPutJsonb(&document, "input", input);
    JsonPutJsonb(&document, "results", results != NULL ? results : JsonFinish(&none));
    return JsonFinish(&document);
}
