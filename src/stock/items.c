#include "stock/items.h"

#include "pg/json.h"

#define ITEMS_HINT "Items look like [{\"sku\": \"SKU-A\", \"quantity\": 1}]."

int CompareLines(const void *left, const void *right)
{
    return strcmp(((const Line *)left)->sku, ((const Line *)right)->sku);
}

static Problem *BadItems(const Problem *cause)
{
    return MakeProblem(ERRCODE_SAGA_STOCK, cause->detail, cause->hint != NULL ? cause->hint : ITEMS_HINT,
                       "%s", cause->message);
}

static Problem *ReadLine(const JsonbValue *json, Line *line)
{
    if (!JsonIsObject(json))
        return WrongType("it", "an object", json, NULL);

    JsonbValue *sku = JsonField(json, "sku");
    JsonbValue *quantity = JsonField(json, "quantity");

    if (sku == NULL || quantity == NULL)
        return MakeProblem(ERRCODE_SAGA_STOCK, NULL, NULL, "it has no \"%s\"",
                           sku == NULL ? "sku" : "quantity");

    Problem *problem = ReadId("\"sku\"", sku, &line->sku);

    if (problem == NULL)
        problem = CheckId("\"sku\"", line->sku);
    if (problem == NULL)
        problem = ReadInteger("\"quantity\"", quantity, &line->quantity);
    if (problem == NULL && (line->quantity < 1 || line->quantity > MAX_QUANTITY))
        problem = MakeProblem(ERRCODE_SAGA_STOCK, NULL, NULL, "\"quantity\" must be from 1 to 10^15");
    return problem;
}

Problem *ReadItems(const JsonbValue *json, Items *items)
{
    if (!JsonIsArray(json) || JsonLength(json) == 0)
        return BadItems(WrongType("the items", "an array of at least one line", json, NULL));

    int given = JsonLength(json);

    if (given > MAX_LINES)
        return MakeProblem(ERRCODE_PROGRAM_LIMIT_EXCEEDED,
                           psprintf("There are %d, and the limit is %d.", given, MAX_LINES),
                           "Split the order.", "the items have too many lines");

    Line *lines = palloc(sizeof(Line) * given);

    for (int i = 0; i < given; i++) {
        Problem *problem = ReadLine(JsonElement(json, i), &lines[i]);

        if (problem != NULL) {
            problem->message = psprintf("line %d of the items: %s", i + 1, problem->message);
            return BadItems(problem);
        }
    }
    qsort(lines, given, sizeof(Line), CompareLines);

    *items = (Items){.lines = lines, .count = 1};
    for (int i = 1; i < given; i++) {
        if (CompareLines(&lines[i], &lines[items->count - 1]) == 0)
            lines[items->count - 1].quantity += lines[i].quantity;
        else
            lines[items->count++] = lines[i];
    }
    return NULL;
}
